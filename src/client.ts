import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import type { Environment } from './adapters/home.js';
import { ClusterRun, type RunSettings, unlessAnswered } from './client/run.js';
import { type ClusterRef, clusterRefSchema } from './domain/applied.js';
import type { Answer, ApplyOptions, PlanStatus } from './domain/approval.js';
import type { BackupList, BackupResult } from './domain/backup/manifest.js';
import type { BackupQuery } from './domain/backup/query.js';
import { parseRetireInput, type RetireInput, type RetireResult } from './domain/bootstrap/retirement.js';
import { takesLock, type WorkflowArgs, type WorkflowResult, type WorkflowType } from './domain/catalog.js';
import { at } from './domain/config/tree.js';
import type { ClusterDiff } from './domain/diff/values.js';
import type { IngressResult } from './domain/ingress/result.js';
import type { ClusterPlan, RemovalPlan, RestorePlan } from './domain/plan/plan.js';
import { ProblemError } from './domain/problems.js';
import type { DestroyResult, RemoveResult, ReplaceResult } from './domain/removal/types.js';
import {
  type DestroyInput,
  type HoldInput,
  parseRemovalInput,
  parseRequest,
  type RebootInput,
  type RemovalInput,
  type RemoveInput,
  type ReplaceInput,
  type ShutdownInput,
} from './domain/request.js';
import { parseRestoreInput, type RestoreInput, type RestoreResult } from './domain/restore/types.js';
import type { ApplyResult, FirstBootResult, PowerResult } from './domain/results.js';
import type { RollResult } from './domain/roll/types.js';
import { parseSpec } from './domain/spec/parse.js';
import type { Spec, SpecInput } from './domain/spec/schema.js';
import { escapeMarkdown, lockId, type RunStatus } from './domain/status.js';
import type { RenewResult } from './domain/verify/lifetimes.js';
import type { VerifyReport } from './domain/verify/report.js';

export interface ClientOptions {
  /** Default: firstboot. */
  taskQueue?: string | undefined;
  /** How long a status query waits for a worker. Default: 10 s. */
  queryTimeoutMs?: number | undefined;
  /** Ends a run that takes no lock, for a task queue that may lose its worker for good. Default: no limit. */
  lookTimeoutMs?: number | undefined;
  /** The store's settings, as the command takes them, to approve a plan that erases. Default: `process.env`. */
  env?: Environment | undefined;
}

/** A cluster's latest changing run, as it was when it was looked up. */
export interface LatestRun {
  run: ClusterRun;
  open: boolean;
  startedAt: Date;
}

/** For the web UI, which shows them beside the run's current details. */
export function captionsOf(
  type: string,
  subject: Spec | ClusterRef,
): { staticSummary: string; staticDetails?: string } {
  const staticSummary = `${type} of ${escapeMarkdown(subject.cluster)}`;
  if (!('nodes' in subject)) return { staticSummary };
  const { nodes, store } = subject;
  const controlPlanes = nodes.filter(({ role }) => role === 'controlplane').length;
  const facts = [
    `Control planes: ${controlPlanes}`,
    `Workers: ${nodes.length - controlPlanes}`,
    `Secrets: ${store.mount}/${store.prefix}`,
  ];
  return { staticSummary, staticDetails: facts.map((fact) => `- ${escapeMarkdown(fact)}`).join('\n') };
}

export function clusterBusy(cluster: string): ProblemError {
  return new ProblemError({
    type: 'ClusterBusy',
    message: `Another run holds ${lockId(cluster)}. This one was not started.`,
    next: `Follow it with: firstboot status ${cluster} --follow, or stop it with: firstboot cancel ${cluster}`,
  });
}

function parseCluster(input: SpecInput | ClusterRef): Spec | ClusterRef {
  return clusterRefSchema.safeParse(input).data ?? parseSpec(input);
}

/**
 * Starts firstboot's workflows under the right ids. A spec is checked before it is sent, so a secret that was pasted
 * into one never reaches Temporal's history. The caller owns the Temporal client and closes it.
 */
export class FirstbootClient {
  readonly #client: Client;
  readonly #taskQueue: string;
  readonly #settings: RunSettings;
  readonly #lookTimeoutMs: number | undefined;

  constructor(
    client: Client,
    { taskQueue = 'firstboot', queryTimeoutMs = 10_000, lookTimeoutMs, env = process.env }: ClientOptions = {},
  ) {
    this.#client = client;
    this.#taskQueue = taskQueue;
    this.#settings = { queryTimeoutMs, env };
    this.#lookTimeoutMs = lookTimeoutMs;
  }

  /** Starts `applyCluster`, which waits for `approve` unless `yes` is given or its plan changes nothing. */
  async apply(spec: SpecInput, options: ApplyOptions = {}): Promise<ClusterRun<ApplyResult>> {
    return this.startWorkflow('applyCluster', parseSpec(spec), {
      yes: options.yes,
      plan: options.plan,
      ignoreWindow: options.ignoreWindow,
    });
  }

  /** Starts `rebootCluster`, and approves its plan. */
  async reboot(
    input: RebootInput,
    { ignoreWindow }: Pick<ApplyOptions, 'ignoreWindow'> = {},
  ): Promise<ClusterRun<RollResult>> {
    return this.#approved(
      this.startWorkflow('rebootCluster', parseRequest('reboot', input), { attended: true, ignoreWindow }),
    );
  }

  /** Starts `holdNode`, and approves its plan. */
  async hold(
    input: HoldInput,
    { ignoreWindow }: Pick<ApplyOptions, 'ignoreWindow'> = {},
  ): Promise<ClusterRun<PowerResult>> {
    return this.#approved(
      this.startWorkflow('holdNode', parseRequest('hold', input), { attended: true, ignoreWindow }),
    );
  }

  /** Starts `shutdownCluster`, and approves its plan. */
  async shutdown(input: ShutdownInput): Promise<ClusterRun<PowerResult>> {
    return this.#approved(this.startWorkflow('shutdownCluster', parseRequest('shutdown', input), { attended: true }));
  }

  /** Answers the cluster's waiting run. Undefined if none waits. */
  async approve(cluster: string, answer?: Answer): Promise<PlanStatus | undefined> {
    return (await this.#waiting(cluster))?.approve(answer);
  }

  async reject(cluster: string, answer?: Answer): Promise<PlanStatus | undefined> {
    return (await this.#waiting(cluster))?.reject(answer);
  }

  /** Starts `firstBoot`. */
  async start(spec: SpecInput): Promise<ClusterRun<FirstBootResult>> {
    return this.startWorkflow('firstBoot', parseSpec(spec));
  }

  /** Starts `rollConfig`. */
  async roll(spec: SpecInput): Promise<ClusterRun<RollResult>> {
    return this.startWorkflow('rollConfig', parseSpec(spec));
  }

  /** What a run would do. The problems that it finds are in the plan, and are no rejection. */
  async plan(spec: SpecInput): Promise<ClusterPlan> {
    return (await this.startWorkflow('planCluster', parseSpec(spec))).result();
  }

  /** The old and new values of each configured node, with secrets masked. */
  async diff(spec: SpecInput): Promise<ClusterDiff> {
    return (await this.startWorkflow('diffCluster', parseSpec(spec))).result();
  }

  /** Rejects with ClusterDegraded or VerifyInconclusive, whose `details.report` is the report. */
  async verify(cluster: SpecInput | ClusterRef): Promise<VerifyReport> {
    return (await this.startWorkflow('verifyCluster', parseCluster(cluster))).result();
  }

  /** Renews the stored kubeconfig and talosconfig, where they are due. */
  async renew(cluster: SpecInput | ClusterRef): Promise<RenewResult> {
    return (await this.startWorkflow('renewCredentials', parseCluster(cluster))).result();
  }

  /** Loads the spec's routes into Caddy. */
  async publishIngress(cluster: SpecInput | ClusterRef): Promise<IngressResult> {
    return (await this.startWorkflow('publishIngress', parseCluster(cluster))).result();
  }

  /** Stores one encrypted snapshot of etcd, and then applies `keep`. */
  async backup(cluster: SpecInput | ClusterRef): Promise<BackupResult> {
    return (await this.startWorkflow('backupCluster', parseCluster(cluster))).result();
  }

  async backups(cluster: SpecInput | ClusterRef, query: BackupQuery = {}): Promise<BackupList> {
    return (await this.startWorkflow('listBackups', parseCluster(cluster), query)).result();
  }

  /** What `restore` would wipe and install. The problems of the machines are in the plan, and are no rejection. */
  async planRestore(input: RestoreInput): Promise<RestorePlan> {
    return (await this.startWorkflow('planRestore', parseRestoreInput(input))).result();
  }

  /** Starts `restoreCluster`, and approves its plan. */
  async restore(input: RestoreInput): Promise<ClusterRun<RestoreResult>> {
    return this.#approved(this.startWorkflow('restoreCluster', parseRestoreInput(input), { attended: true }));
  }

  /** What `remove`, `replace` or `destroy` would erase. Its `digest`, given as `plan`, holds the run to that. */
  async planRemoval(input: RemovalInput): Promise<RemovalPlan> {
    return (await this.startWorkflow('planRemoval', parseRemovalInput(input))).result();
  }

  /** Starts `removeNode`, and approves its plan. */
  async remove(input: RemoveInput): Promise<ClusterRun<RemoveResult>> {
    return this.#approved(this.startWorkflow('removeNode', parseRequest('remove', input), { attended: true }));
  }

  /** Starts `replaceNode`, and approves its plan. */
  async replace(input: ReplaceInput): Promise<ClusterRun<ReplaceResult>> {
    return this.#approved(this.startWorkflow('replaceNode', parseRequest('replace', input), { attended: true }));
  }

  /** Starts `destroyCluster`, and approves its plan. */
  async destroy(input: DestroyInput): Promise<ClusterRun<DestroyResult>> {
    return this.#approved(this.startWorkflow('destroyCluster', parseRequest('destroy', input), { attended: true }));
  }

  /** Permits one rebuild with the same secrets. */
  async retire(input: RetireInput): Promise<RetireResult> {
    return (
      await this.#approved(this.startWorkflow('retireBootstrap', parseRetireInput(input), { attended: true }))
    ).result();
  }

  /**
   * Starts any workflow with the arguments as they are, of which only the spec is checked. One that takes the lock
   * rejects with ClusterBusy while another holds the cluster.
   */
  async startWorkflow<Type extends WorkflowType>(
    type: Type,
    ...args: WorkflowArgs<Type>
  ): Promise<ClusterRun<WorkflowResult<Type>>> {
    const subject = parseCluster((at(args[0], 'spec') ?? args[0]) as SpecInput | ClusterRef);
    const { cluster } = subject;
    const place = takesLock(type)
      ? { workflowId: lockId(cluster) }
      : { workflowId: `${type}/${cluster}/${randomUUID()}`, workflowExecutionTimeout: this.#lookTimeoutMs };
    try {
      const options = { taskQueue: this.#taskQueue, args, ...place, ...captionsOf(type, subject) };
      const { workflowId, firstExecutionRunId: runId } = await this.#client.workflow.start<
        (...args: unknown[]) => Promise<unknown>
      >(type, options);
      return new ClusterRun(this.#client, { type, workflowId, runId }, this.#settings);
    } catch (error) {
      throw error instanceof WorkflowExecutionAlreadyStartedError ? clusterBusy(cluster) : error;
    }
  }

  /** Undefined if Temporal knows of no changing run of the cluster. */
  async latest(cluster: string): Promise<LatestRun | undefined> {
    try {
      const description = await this.#client.workflow.getHandle(lockId(cluster)).describe();
      const run = new ClusterRun(this.#client, description, this.#settings);
      return { run, open: description.status.name === 'RUNNING', startedAt: description.startTime };
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  /** Of the cluster's latest changing run. Undefined if Temporal knows of none. */
  async status(cluster: string): Promise<RunStatus | undefined> {
    return (await this.latest(cluster))?.run.status();
  }

  /** Asks the cluster's changing run to stop. False if none is running. */
  async cancel(cluster: string): Promise<boolean> {
    const latest = await this.latest(cluster);
    try {
      if (latest?.open) await latest.run.cancel();
      return latest?.open ?? false;
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    }
  }

  /** To call an erasing method is to approve its plan. A run that cannot be approved is not left waiting. */
  async #approved<Result>(starting: Promise<ClusterRun<Result>>): Promise<ClusterRun<Result>> {
    const run = await starting;
    const ended = run.result().then(
      () => true,
      () => true,
    );
    for (
      let status: PlanStatus | undefined;
      status?.approval !== 'waiting';
      status = await run.plan().catch(() => undefined)
    )
      if ((status && status.approval !== 'planning') || (await Promise.race([ended, sleep(100, false)]))) return run;
    await unlessAnswered(run, run.approve()).catch(async (error: unknown) => {
      await run.cancel().catch(() => {});
      throw error;
    });
    return run;
  }

  async #waiting(cluster: string): Promise<ClusterRun | undefined> {
    const latest = await this.latest(cluster);
    if (!latest?.open) return undefined;
    return (await latest.run.plan()).approval === 'waiting' ? latest.run : undefined;
  }
}
