import { misconfigured } from './problems.js';
import type { SecretPath } from './secret-store.js';

/** A path whose parts are all plain names, so that neither a URL nor a file system reads one as a step. */
export interface SplitPath {
  mount: string[];
  key: string[];
  /** For messages. */
  shown: string;
}

function split(text: string, whole: string): string[] {
  const parts = text.split('/');
  if (parts.some((part) => ['', '.', '..'].includes(part) || /[\p{Cc}\p{Cs}]/u.test(part))) {
    throw misconfigured(
      `${JSON.stringify(whole)} is not a store path: a part is empty, is "." or "..", or holds a control character.`,
      'Correct the mount, prefix or key in the spec.',
    );
  }
  return parts;
}

export function splitKey({ mount, key }: SecretPath): SplitPath {
  const shown = `${mount}/${key}`;
  return { mount: split(mount, shown), key: split(key, shown), shown };
}

/** A folder may be the top of its mount, and may end in `/`. */
export function splitFolder({ mount, key }: SecretPath): SplitPath {
  if (key === '') return { mount: split(mount, mount), key: [], shown: `${mount}/` };
  return splitKey({ mount, key: key.replace(/\/$/, '') });
}

/** A secrets bundle or a backup key. Nothing could make it again, so the policies in deploy/ let nobody write over it. */
export function isWrittenOnce({ key }: SecretPath): boolean {
  return /(^|\/)(secrets|state\/backup-key)$/.test(key);
}
