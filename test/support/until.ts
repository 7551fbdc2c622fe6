import { setTimeout as sleep } from 'node:timers/promises';

/** Returns the first truthy value of `look`, which may throw while it is too early. */
export async function until<T>(look: () => T | Promise<T>, limitMs = 120_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + limitMs;
  let last: unknown;
  // A look is often a query, which costs the worker and the server some milliseconds each.
  for (let pause = 50; Date.now() < deadline; pause = Math.min(pause * 1.5, 500)) {
    try {
      const value = await look();
      if (value) return value;
    } catch (error) {
      last = error;
    }
    await sleep(pause);
  }
  throw new Error(`Still not true after ${limitMs} ms: ${look.toString()}`, { cause: last });
}
