export interface Limits {
  /** How many jobs may be in their first `busyMs`, which is when they use the processor. */
  busy: number;
  busyMs: number;
  /** For jobs that run in this process: starts a measure of the share of time that it has spent working. */
  measureLoad?: () => () => number;
  /** How many may be in flight at all, and how many of those in one lane. */
  total: number;
  perLane: number;
}

const SATURATED = 0.9;
/** However loaded the process is, a job counts as busy for no more than this many times `busyMs`. */
const MOST_ROUNDS = 10;

interface Lane {
  waiting: Set<() => void>;
  inFlight: number;
}

/**
 * Bounds the work in flight, taking lanes in turn so that a large cluster does not hold up a small one. A job that
 * outlasts `busyMs` is waiting on the network and stops counting as busy, so a silent node holds up nobody. In a
 * saturated process it is waiting for the processor instead, and letting more in would slow every job, the urgent too.
 */
export class Limiter {
  readonly #limits: Limits;
  readonly #lanes = new Map<string, Lane>();
  #busy = 0;
  #inFlight = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  async run<T>(name: string, signal: AbortSignal | undefined, job: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const lane = this.#lanes.get(name) ?? { waiting: new Set(), inFlight: 0 };
    this.#lanes.set(name, lane);
    await this.#turn(lane, signal);
    let busy = true;
    let rounds = 0;
    const load = this.#limits.measureLoad?.();
    const settle = (): void => {
      clearInterval(timer);
      if (busy) this.#busy -= 1;
      busy = false;
      this.#admit();
    };
    const timer = setInterval(() => {
      rounds += 1;
      if (rounds >= MOST_ROUNDS || (load?.() ?? 0) < SATURATED) settle();
    }, this.#limits.busyMs);
    try {
      return await job();
    } finally {
      this.#inFlight -= 1;
      lane.inFlight -= 1;
      settle();
    }
  }

  #turn(lane: Lane, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        lane.waiting.delete(start);
        reject(signal?.reason);
      };
      const start = (): void => {
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      signal?.addEventListener('abort', leave, { once: true });
      lane.waiting.add(start);
      this.#admit();
    });
  }

  #admit(): void {
    // A lane that is served moves to the end of the map, where this loop meets it again after the others.
    for (const [name, lane] of this.#lanes) {
      const [start] = lane.waiting;
      if (!start && lane.inFlight === 0) this.#lanes.delete(name);
      if (this.#busy >= this.#limits.busy || this.#inFlight >= this.#limits.total) return;
      if (!start || lane.inFlight >= this.#limits.perLane) continue;
      lane.waiting.delete(start);
      lane.inFlight += 1;
      this.#inFlight += 1;
      this.#busy += 1;
      this.#lanes.delete(name);
      this.#lanes.set(name, lane);
      start();
    }
  }
}
