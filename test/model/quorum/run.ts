// One run of a changing workflow, with as much of Temporal as its activities can tell.
import type { ActivityContext } from '../../../src/activities/runtime/context.js';
import type { Runs } from '../../../src/adapters/temporal/runs.js';
import type { HeldLock } from '../../../src/domain/lock.js';
import { type Problem, ProblemError } from '../../../src/domain/problems.js';
import type { Machine } from './cluster.js';
import { SPEC } from './inputs.js';
import { type Operation, OPERATIONS, type Work } from './operations.js';
import { kubernetesFor, storeFor, talosFor } from './ports.js';
import { keepLock, releaseLock, resumeLock, takeLock } from './product.js';
import type { Process, World } from './world.js';

/** Stands between the product and its ports. It is called once for each process. */
export type Mutant = (world: World, process: Process) => (step: ActivityContext) => ActivityContext;

export interface Request {
  /** Which of the two Temporal servers has the run. Neither knows the other's. */
  server: number;
  operation: Operation;
  members: Machine[];
  version: number;
  /** The lock that a run which was reset goes on holding. */
  lock?: HeldLock | undefined;
}

const EPOCH = Date.UTC(2030, 0, 1);
const HEARTBEAT_EVERY_MS = 2500;

export class Run {
  readonly id: string;
  readonly request: Request;
  lock: HeldLock | undefined;
  /** The lock as its history has it, also once it is released. */
  taken: HeldLock | undefined;
  ended = false;
  problem: Problem | undefined;
  /** Errors that are not a ProblemError. */
  readonly unexpected: unknown[] = [];
  readonly #world: World;
  readonly #all: readonly Run[];
  readonly #mutant: Mutant | undefined;
  #worker: { process: Process; stepFrom: (startedAt: number) => ActivityContext };
  #processes = 0;
  #attempt: (() => void) | undefined;

  constructor(world: World, all: readonly Run[], request: Request, mutant?: Mutant) {
    this.id = `run${all.length + 1}`;
    this.request = request;
    this.lock = request.lock && { ...request.lock, usedBy: this.id };
    this.#world = world;
    this.#all = all;
    this.#mutant = mutant;
    this.#worker = this.#startWorker();
    const { operation, version, members, server } = request;
    world.note(
      `${this.id} starts on server ${server}: ${operation}, v${version}, ${members.map((it) => it.name).join()}`,
    );
    void this.#underLock();
  }

  /** Its activity goes on, which is the worst case. */
  terminate(): void {
    if (!this.ended) this.#world.note(`${this.id} is terminated`);
    this.ended = true;
  }

  async #underLock(): Promise<void> {
    const { operation, members, version } = this.request;
    const origin = { workflowId: 'cluster/lab', runId: this.id };
    const failed = (error: unknown): void => {
      if (error instanceof ProblemError) this.problem ??= error.problems[0];
      else this.unexpected.push(error);
    };
    try {
      this.lock ??= await this.#activity(takeLock, { spec: SPEC, workflow: 'applyCluster', origin });
      this.taken = this.lock;
      this.#world.note(`${this.id} has the lock`);
      await OPERATIONS[operation].run({ activity: this.#activity, members, version });
    } catch (error) {
      failed(error);
    }
    const runId = this.lock?.runId;
    this.lock = undefined;
    if (runId) await this.#activity(releaseLock, { access: SPEC, runId, budget: '5s' }).catch(() => {});
    this.#world.note(`${this.id} ends: ${this.problem?.message ?? 'done'}`);
    this.ended = true;
  }

  /** Only the latest attempt's result counts. An earlier one that was merely frozen is never told so. */
  readonly #activity: Work['activity'] = (work, input) =>
    new Promise((resolve, reject) => {
      const world = this.#world;
      const startedAt = EPOCH + world.clock.now;
      this.#attempt = () => {
        const { process, stepFrom } = this.#worker;
        const step = stepFrom(startedAt);
        let working = true;
        const beat = (): void => {
          if (!working) return;
          keepLock(step);
          world.later(process, HEARTBEAT_EVERY_MS, beat);
        };
        const report =
          <T>(settle: (value: T) => void) =>
          (value: T): void => {
            working = false;
            if (this.ended || this.#worker.process !== process) return;
            this.#attempt = undefined;
            settle(value);
          };
        beat();
        resumeLock(step)
          .then(() => work(step, input))
          .then(report(resolve), report(reject));
      };
      this.#attempt();
    });

  /** The product keeps what it knows of a lock's renewals by store object, so each process has its own. */
  #startWorker(): { process: Process; stepFrom: (startedAt: number) => ActivityContext } {
    const world = this.#world;
    const { clock } = world;
    const replace = (): void => {
      if (this.ended || this.#worker.process !== process) return;
      this.#worker = this.#startWorker();
      this.#attempt?.();
    };
    const process: Process = { name: `${this.id}.${(this.#processes += 1)}`, dead: false, thawsAt: 0, replace };
    const runs: Partial<Runs> = {
      runningType: async () => 'applyCluster',
      startedBy: async () => 'the model',
      hasEnded: async (_workflowId, runId) =>
        this.#all.some((it) => it.id === runId && it.request.server === this.request.server && it.ended),
    };
    const shared: Partial<ActivityContext> = {
      store: storeFor(world, process),
      talos: talosFor(world, process),
      kubernetes: kubernetesFor(world),
      runs: runs as Runs,
      runId: this.id,
      now: () => EPOCH + clock.now,
      // A sleep may always take longer than was asked, and long ones keep the looks few.
      sleep: (ms) => new Promise((resolve) => world.later(process, ms + clock.between(2000, 20_000), resolve)),
      waiting() {},
    };
    const mutate = this.#mutant?.(world, process) ?? ((step: ActivityContext): ActivityContext => step);
    return {
      process,
      stepFrom: (startedAt) => mutate({ ...shared, lock: this.lock, startedAt, memo: {} } as ActivityContext),
    };
  }
}
