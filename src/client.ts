import { randomUUID } from 'node:crypto';
import {
  ApplicationFailure,
  type Client,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { parseRetireInput, type RetireInput, type RetireResult } from './domain/bootstrap/retirement.js';
import type { IngressResult } from './domain/ingress/result.js';
import { type Problem, ProblemError } from './domain/problems.js';
import type { FirstBootResult } from './domain/results.js';
import type { RollPlan, RollResult } from './domain/roll/types.js';
import { parseSpec } from './domain/spec/parse.js';
import type { Spec, SpecInput } from './domain/spec/schema.js';
import { escapeMarkdown, lockId, type RunStatus, STATUS_QUERY } from './domain/status.js';
import type { RenewResult } from './domain/verify/lifetimes.js';
import type { VerifyReport } from './domain/verify/report.js';

export interface ClientOptions {
  /** Default: firstboot. */
  taskQueue?: string | undefined;
  /** How long a status query waits for a worker. Default: 10 s. */
  queryTimeoutMs?: number | undefined;
}

export interface Run<Result> {
  readonly workflowId: string;
  readonly runId: string;
  /** Rejects with a RunFailedError, or with Temporal's WorkflowFailedError if the run was cancelled or terminated. */
  result(): Promise<Result>;
  status(): Promise<RunStatus>;
  /** Asks it to stop. Nothing is undone. */
  cancel(): Promise<void>;
}

/** A run that ended in problems. `cause` is Temporal's own error. */
export class RunFailedError extends ProblemError {
  /** What the failure holds beside its problems, such as the report of a verify. */
  readonly details: Record<string, unknown>;

  constructor(problems: readonly [Problem, ...Problem[]], details: Record<string, unknown>, cause: Error) {
    super(...problems);
    this.details = details;
    this.cause = cause;
  }
}

function withProblems(error: unknown): unknown {
  if (!(error instanceof WorkflowFailedError) || !(error.cause instanceof ApplicationFailure)) return error;
  const { problems = [], ...details } = (error.cause.details?.[0] ?? {}) as { problems?: Problem[] };
  const [first, ...rest] = problems;
  return first ? new RunFailedError([first, ...rest], details, error) : error;
}

/** For the web UI, which shows them beside the run's current details. */
export function captionsOf(
  type: string,
  { cluster, nodes, store }: Spec,
): { staticSummary: string; staticDetails: string } {
  const controlPlanes = nodes.filter(({ role }) => role === 'controlplane').length;
  const facts = [
    `Control planes: ${controlPlanes}`,
    `Workers: ${nodes.length - controlPlanes}`,
    `Secrets: ${store.mount}/${store.prefix}`,
  ];
  return {
    staticSummary: `${type} of ${escapeMarkdown(cluster)}`,
    staticDetails: facts.map((fact) => `- ${escapeMarkdown(fact)}`).join('\n'),
  };
}

/**
 * Starts firstboot's workflows under the right ids. A spec is checked before it is sent, so a secret that was pasted
 * into one never reaches Temporal's history. The caller owns the Temporal client and closes it.
 */
export class FirstbootClient {
  readonly #client: Client;
  readonly #taskQueue: string;
  readonly #queryTimeoutMs: number;

  constructor(client: Client, { taskQueue = 'firstboot', queryTimeoutMs = 10_000 }: ClientOptions = {}) {
    this.#client = client;
    this.#taskQueue = taskQueue;
    this.#queryTimeoutMs = queryTimeoutMs;
  }

  /** Starts `firstBoot`. Rejects with ClusterBusy while another changing run holds the cluster. */
  start(spec: SpecInput): Promise<Run<FirstBootResult>> {
    return this.#startChange('firstBoot', spec);
  }

  /** What a run would do. The problems that it finds are in the plan, and are no rejection. */
  plan(spec: SpecInput): Promise<RollPlan> {
    return this.#runAside('planCluster', spec);
  }

  /** Starts `rollConfig`. Rejects with ClusterBusy while another changing run holds the cluster. */
  roll(spec: SpecInput): Promise<Run<RollResult>> {
    return this.#startChange('rollConfig', spec);
  }

  /** Rejects with ClusterDegraded or VerifyInconclusive, whose `details.report` is the report. */
  verify(spec: SpecInput): Promise<VerifyReport> {
    return this.#runAside('verifyCluster', spec);
  }

  /** Renews the stored kubeconfig and talosconfig, where they are due. */
  renew(spec: SpecInput): Promise<RenewResult> {
    return this.#runAside('renewCredentials', spec);
  }

  /** Loads the spec's routes into Caddy. */
  publishIngress(spec: SpecInput): Promise<IngressResult> {
    return this.#runAside('publishIngress', spec);
  }

  /** Permits one rebuild with the same secrets. */
  async retire(input: RetireInput): Promise<RetireResult> {
    const request = parseRetireInput(input);
    return (await this.#startLocked<RetireResult>('retireBootstrap', request.spec, request)).result();
  }

  /** Of the cluster's latest changing run. Undefined if Temporal knows of none. */
  async status(cluster: string): Promise<RunStatus | undefined> {
    try {
      return await this.#query(this.#client.workflow.getHandle(lockId(cluster)));
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  /** Asks the cluster's changing run to stop. False if none is running. */
  async cancel(cluster: string): Promise<boolean> {
    try {
      const { status, runId } = await this.#client.workflow.getHandle(lockId(cluster)).describe();
      if (status.name !== 'RUNNING') return false;
      await this.#client.workflow.getHandle(lockId(cluster), runId).cancel();
      return true;
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    }
  }

  async #startChange<Result>(type: string, input: SpecInput): Promise<Run<Result>> {
    const spec = parseSpec(input);
    return this.#startLocked(type, spec, spec);
  }

  async #startLocked<Result>(type: string, spec: Spec, input: unknown): Promise<Run<Result>> {
    const workflowId = lockId(spec.cluster);
    try {
      return await this.#start(type, workflowId, spec, input);
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      const message = `Another run holds ${workflowId}. This one was not started.`;
      throw new ProblemError({
        type: 'ClusterBusy',
        message,
        next: 'Wait for that run, or cancel it. Then start again.',
      });
    }
  }

  async #runAside<Result>(type: string, input: SpecInput): Promise<Result> {
    const spec = parseSpec(input);
    return (await this.#start<Result>(type, `${type}/${spec.cluster}/${randomUUID()}`, spec, spec)).result();
  }

  async #start<Result>(type: string, workflowId: string, spec: Spec, input: unknown): Promise<Run<Result>> {
    const options = { taskQueue: this.#taskQueue, workflowId, args: [input], ...captionsOf(type, spec) };
    const { firstExecutionRunId: runId } = await this.#client.workflow.start(type, options);
    // Without the run id, a handle would follow whichever run holds the cluster's id later.
    const handle = this.#client.workflow.getHandle(workflowId, runId);
    return {
      workflowId,
      runId,
      result: () =>
        handle.result().then(
          (result) => result as Result,
          (error: unknown) => Promise.reject(withProblems(error)),
        ),
      status: () => this.#query(handle),
      cancel: () => handle.cancel().then(() => {}),
    };
  }

  #query(handle: WorkflowHandle): Promise<RunStatus> {
    return this.#client.withDeadline(Date.now() + this.#queryTimeoutMs, () => handle.query<RunStatus>(STATUS_QUERY));
  }
}
