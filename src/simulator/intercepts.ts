import type { Call } from './journal.js';
import type { CodeName } from './talos/status.js';

/** Nothing lets the call go on. `drop` cuts the connection. `code` fails a Talos call, `status` a Kubernetes one. */
export type Verdict = void | 'hang' | 'drop' | { code?: CodeName; status?: number; message: string };

export type Hook = (call: Call) => Verdict | Promise<Verdict>;

export interface Intercept {
  method?: string;
  machine?: string;
  when?: (call: Call) => boolean;
  /** How many calls it catches. Without it, all. With `after` alone, a refused call does not count. */
  times?: number;
  /** Runs before the machine acts. */
  before?: Hook;
  /** Runs after the machine has carried the call out, before the reply, or the end of a stream, is sent. */
  after?: Hook;
}

export class Intercepts {
  private readonly remaining = new Map<Intercept, number>();

  add(intercept: Intercept): () => void {
    this.remaining.set(intercept, intercept.times ?? Infinity);
    return () => void this.remaining.delete(intercept);
  }

  /** Picks the intercepts for a call. The result runs one side of them, up to the first verdict. */
  select(call: Call): (side: 'before' | 'after') => Promise<Verdict> {
    const chosen = [...this.remaining.keys()].filter(
      ({ method = call.method, machine = call.machine, when }) =>
        method === call.method && machine === call.machine && (when?.(call) ?? true),
    );
    const counted = new Set<Intercept>();
    return async (side) => {
      for (const intercept of chosen.filter((one) => one[side])) {
        if (!counted.has(intercept)) {
          const left = this.remaining.get(intercept) ?? 0;
          if (left <= 0) continue;
          this.remaining.set(intercept, left - 1);
          counted.add(intercept);
        }
        const verdict = await intercept[side]?.(call);
        if (verdict === 'hang' || verdict === 'drop' || (typeof verdict === 'object' && verdict?.message))
          return verdict;
      }
    };
  }
}
