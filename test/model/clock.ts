import { setImmediate } from 'node:timers';

/** Numbers in [0, 1) that follow from the seed. */
export function seeded(seed: number): () => number {
  let state = seed;
  const { imul } = Math;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    const mixed = imul(state ^ (state >>> 16), 0x21f0aaad);
    const again = imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((again ^ (again >>> 15)) >>> 0) / 2 ** 32;
  };
}

const MOST_EVENTS = 200_000;

/** Virtual time. One event runs at a time, and all the promises that it wakes settle before the next. */
export class Clock {
  now = 0;
  readonly random: () => number;
  readonly #due: { at: number; act: () => void }[] = [];

  constructor(seed: number) {
    this.random = seeded(seed);
  }

  /** Mostly near `least`, now and then near `most`. */
  between(least: number, most: number): number {
    return (least + (most - least) * this.random() ** 3) | 0;
  }

  after(ms: number, act: () => void): void {
    const at = this.now + ms;
    let index = this.#due.length;
    while (index > 0 && this.#due[index - 1]!.at <= at) index -= 1;
    this.#due.splice(index, 0, { at, act });
  }

  /** Runs until nothing is left to happen. It fails for a run that never ends. */
  drain(): Promise<void> {
    return new Promise((resolve, reject) => {
      let events = 0;
      const next = (): void => {
        const event = this.#due.pop();
        if (!event) return resolve();
        if ((events += 1) > MOST_EVENTS) return reject(new Error('A run does not end.'));
        this.now = event.at;
        event.act();
        setImmediate(next);
      };
      setImmediate(next);
    });
  }
}
