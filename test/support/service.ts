import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, type WorkflowClientInterceptor, type WorkflowHandle } from '@temporalio/client';
import { openStore } from '../../src/adapters/store/open.js';
import { recordPrepared, specIn } from '../../src/adapters/store/prepared.js';
import { approvalRecord } from '../../src/adapters/store/run.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import type { PlanStatus } from '../../src/domain/approval.js';
import { isApprovedInStore } from '../../src/domain/catalog.js';
import { at } from '../../src/domain/config/tree.js';
import type { Problem } from '../../src/domain/problems.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { lockId, type RunStatus } from '../../src/domain/status.js';
import { sharedTemporal, temporalClient } from './temporal.js';
import { until } from './until.js';
import { startWorkerProcess, type WorkerProcess } from './worker.js';

type Env = Record<string, string | undefined>;

export interface ServiceOptions {
  /** Settings for the worker and for `store`, such as a Vault's or a private Temporal's. */
  env?: Env;
  /** Settings for the worker alone, such as a token with fewer rights. */
  workerEnv?: Env;
  /** The main script of another build, whose worker runs in place of this one's. */
  cli?: string;
}

export interface RunFailure {
  type: string;
  message: string;
  problems: Problem[];
  details: Record<string, unknown>;
}

/** The failure that a run ended in. A run that succeeded fails the test. */
export async function failureOf(result: Promise<unknown>): Promise<RunFailure> {
  const error = await result.then(
    (value) => Promise.reject(new Error(`The run succeeded: ${JSON.stringify(value)}`)),
    (thrown) => thrown,
  );
  const { cause } = error;
  if (!cause?.nonRetryable) throw error;
  return { type: cause.type, message: cause.message, problems: cause.details[0].problems, details: cause.details[0] };
}

/** A real worker process on a task queue of its own, with the file store unless the settings name another. */
export class Service {
  worker!: WorkerProcess;
  /** Starts workflows as an operator would: it prepares each spec first, and approves each plan that erases. */
  client!: Client;
  /** Reaches Temporal, and never the store. */
  stranger!: Client;
  store!: SecretStore;
  /** For the worker, or for a command that is to share its Temporal, queue and store. */
  env!: Env;
  home!: string;
  readonly taskQueue = `test-${randomUUID()}`;
  readonly #workers: WorkerProcess[] = [];
  #workerEnv: Env = {};
  #cli: string | undefined;

  async open({ env, workerEnv = {}, cli }: ServiceOptions = {}): Promise<this> {
    this.home = await mkdtemp(join(tmpdir(), 'firstboot-service-'));
    const address = env?.['TEMPORAL_ADDRESS'] ?? sharedTemporal().address;
    this.env = {
      TEMPORAL_ADDRESS: address,
      FIRSTBOOT_TASK_QUEUE: this.taskQueue,
      FIRSTBOOT_HOME: this.home,
      FIRSTBOOT_LOG_LEVEL: 'debug',
      ...env,
    };
    this.#workerEnv = workerEnv;
    this.#cli = cli;
    this.store = openStore(this.env);
    [this.stranger] = await Promise.all([temporalClient(address, env?.['TEMPORAL_NAMESPACE']), this.addWorker()]);
    const { connection, options } = this.stranger;
    this.client = new Client({
      connection,
      namespace: options.namespace,
      identity: options.identity,
      interceptors: { workflow: [this.#operator()] },
    });
    return this;
  }

  #operator(): WorkflowClientInterceptor {
    return {
      startWithDetails: async (input, next) => {
        const { workflowType: type, options } = input;
        const spec = specIn(at(options.args[0], 'spec') ?? options.args[0]);
        const planOnly = isApprovedInStore({ type }) || /^(plan|diff)/.test(type);
        // A test may have made the store unusable, which the worker then reports.
        if (spec) await recordPrepared(this.store, spec, { planOnly }).catch(() => {});
        if (!spec || !isApprovedInStore({ type })) return next(input);
        const started = await next({
          ...input,
          options: { ...options, args: [options.args[0], options.args[1] ?? { attended: true }] },
        });
        void this.#approve(spec, this.stranger.workflow.getHandle(options.workflowId, started.runId));
        return started;
      },
    };
  }

  async #approve(spec: Spec, started: WorkflowHandle): Promise<void> {
    const ended = started.result().then(
      () => true,
      () => true,
    );
    // A run under another id leaves the work to one under the cluster's.
    const run = this.stranger.workflow.getHandle(lockId(spec.cluster));
    const approve = async (): Promise<boolean> => {
      const { approval, plan } = await run.query<PlanStatus>('plan');
      if (approval !== 'waiting') return false;
      const { runId } = await run.describe();
      await approvalRecord(this.store, spec).update(() => ({
        formatVersion: 1,
        runId,
        digest: plan!.digest,
        by: 'a test',
      }));
      return run.executeUpdate('approve').then(() => true);
    };
    while (!(await Promise.race([ended, sleep(100, false)])) && !(await approve().catch(() => false)));
  }

  async addWorker(): Promise<WorkerProcess> {
    this.worker = await startWorkerProcess({ ...this.env, ...this.#workerEnv }, this.#cli);
    this.#workers.push(this.worker);
    return this.worker;
  }

  async replaceWorker(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    await this.worker.signal(signal);
    await this.addWorker();
  }

  /** What every worker of this service has printed. */
  log(): string {
    return this.#workers.map((worker) => worker.log()).join('');
  }

  start(type: string, input: unknown, workflowId: string = randomUUID(), ...more: unknown[]): Promise<WorkflowHandle> {
    return this.client.workflow.start(type, { taskQueue: this.taskQueue, workflowId, args: [input, ...more] });
  }

  async run(type: string, input: unknown, workflowId?: string) {
    return (await this.start(type, input, workflowId)).result();
  }

  /** The first status of the run under this id that passes `test`. */
  statusWhen(workflowId: string, test: (status: RunStatus) => unknown): Promise<RunStatus> {
    return until(async () => {
      const status = await this.client.workflow.getHandle(workflowId).query<RunStatus>('status');
      return test(status) ? status : undefined;
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.signal('SIGKILL')));
    await Promise.all([this.client?.connection.close(), this.store?.close()]);
    if (this.home) await rm(this.home, { recursive: true, force: true });
  }
}
