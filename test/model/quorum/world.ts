import type { StoreRead, StoreWrite } from '../../../src/adapters/store/secret-store.js';
import { Clock } from '../clock.js';
import { Cluster } from './cluster.js';
import type { Fault, Schedule } from './schedule.js';

/** One worker process. */
export interface Process {
  name: string;
  dead: boolean;
  thawsAt: number;
  /** What Temporal does once its heartbeats have stopped. */
  replace: () => void;
}

/** `record` is the write that opens a node's record, and `change` a call that may cost a vote. */
export type CallKind = 'read' | 'write' | 'record' | 'change';

export class World {
  readonly clock: Clock;
  readonly cluster: Cluster;
  readonly trace: string[] = [];
  readonly #stored = new Map<string, StoreRead>();
  /** A standby that answers from a copy, and takes in no write until then. */
  #standby = { until: 0, stored: this.#stored };
  storeDownUntil = 0;
  /** Is told of each call before and after its effect, and returns a fault that cuts the call off. */
  interfere: (process: Process, kind: CallKind, taken: boolean) => Fault | undefined = () => undefined;

  constructor({ seed, machines }: Schedule) {
    this.clock = new Clock(seed);
    this.cluster = new Cluster(this.clock, machines, (text) => this.note(text));
  }

  note(text: string): void {
    this.trace.push(`${this.clock.now} ${text}`);
  }

  holdStandbyBack(until: number): void {
    this.#standby = { until, stored: new Map(this.#stored) };
  }

  /** A load balancer may choose the standby for any read. */
  read(key: string): StoreRead {
    const stale = this.#standby.until > this.clock.now && this.clock.random() < 0.6;
    return (stale ? this.#standby.stored : this.#stored).get(key) ?? { state: 'absent' };
  }

  write(key: string, fields: Record<string, unknown>, expected: number): StoreWrite {
    const old = this.#stored.get(key);
    if (expected !== (old?.state === 'present' ? old.version : 0)) return { state: 'conflict' };
    this.#stored.set(key, { state: 'present', version: expected + 1, fields });
    return { state: 'written', version: expected + 1 };
  }

  /** Acts after `ms`, or once the process has thawed; never, if it has died. */
  later(process: Process, ms: number, act: () => void): void {
    this.clock.after(ms, () => this.#whenAwake(process, act));
  }

  #whenAwake(process: Process, act: () => void): void {
    if (process.dead) return;
    if (process.thawsAt > this.clock.now) this.later(process, process.thawsAt - this.clock.now, act);
    else act();
  }

  /**
   * A call to a port. `lost` is what the caller gets in place of an answer, after `silenceMs` if `effect` gives none. A
   * late request still arrives within that time.
   */
  call<T>(process: Process, kind: CallKind, effect: () => T | undefined, lost: T, silenceMs: number): Promise<T> {
    return new Promise((resolve) =>
      this.later(process, this.clock.between(1, 300), () => {
        const cut = this.interfere(process, kind, false);
        this.#whenAwake(process, () => {
          if (cut?.kind === 'late' && kind !== 'read') this.clock.after(Math.min(cut.lastsMs, silenceMs - 300), effect);
          if (cut) return resolve(lost);
          const result = effect();
          if (result === undefined) return this.later(process, silenceMs, () => resolve(lost));
          const answer = this.interfere(process, kind, true) ? lost : result;
          return this.#whenAwake(process, () => resolve(answer));
        });
      }),
    );
  }
}
