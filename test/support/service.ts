import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { openStore } from '../../src/adapters/store/open.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import type { Problem } from '../../src/domain/problems.js';
import type { RunStatus } from '../../src/domain/status.js';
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
  client!: Client;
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
    [this.client] = await Promise.all([temporalClient(address, env?.['TEMPORAL_NAMESPACE']), this.addWorker()]);
    return this;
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

  start(type: string, input: unknown, workflowId: string = randomUUID()): Promise<WorkflowHandle> {
    return this.client.workflow.start(type, { taskQueue: this.taskQueue, workflowId, args: [input] });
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
