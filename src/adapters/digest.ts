import { createHash } from 'node:crypto';

export function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** The pin of a config or a manifest. Trailing white space does not count, since shells and stores add and drop it. */
export function digestOf(text: string): string {
  return sha256(text.trimEnd());
}

function sortedKeys(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return [String(value)];
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)));
}

/** The same for any order of keys. */
export function digestOfValue(value: object): string {
  return sha256(JSON.stringify(value, sortedKeys));
}
