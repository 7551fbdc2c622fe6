import { createHash } from 'node:crypto';

export function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** The pin of a config or a manifest. Trailing white space does not count, since shells and stores add and drop it. */
export function digestOf(text: string): string {
  return sha256(text.trimEnd());
}
