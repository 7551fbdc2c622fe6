import { setTimeout as sleep } from 'node:timers/promises';

/** Returns the first truthy value of `look`, which may throw while it is too early. */
export async function until<T>(look: () => T | Promise<T>, limitMs = 120_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + limitMs;
  let last: unknown;
  while (Date.now() < deadline) {
    try {
      const value = await look();
      if (value) return value;
    } catch (error) {
      last = error;
    }
    await sleep(100);
  }
  throw new Error(`Still not true after ${limitMs} ms: ${look.toString()}`, { cause: last });
}
