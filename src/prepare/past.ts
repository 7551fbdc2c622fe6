// What this checkout and the cluster were last brought to. The latest version of a key says neither, since anyone may
// have prepared a branch after that.
import { appliedRecord } from '../adapters/store/catalog.js';
import { findPinned } from '../adapters/store/pinned.js';
import type { AppliedRecord } from '../domain/applied.js';
import { checkSpec } from '../domain/spec/parse.js';
import type { Spec, SpecNode } from '../domain/spec/schema.js';
import type { Keys } from './keys.js';

export interface Past {
  lock?: Spec | undefined;
  applied?: Spec | undefined;
  record?: AppliedRecord | undefined;
}

export async function readPast({ store, file }: Keys, lock: Spec | undefined): Promise<Past> {
  const read = await appliedRecord(store, file.access).inspect();
  const record = read.state === 'present' ? read.value : undefined;
  const reached = checkSpec(record?.reached?.spec);
  return { lock, record, applied: reached.valid ? reached.spec : undefined };
}

/** The lock file comes first, so that reverting it with its cluster.yaml brings back what it pins. */
export function specsOf({ lock, applied }: Past): Spec[] {
  return [lock, applied].filter((spec) => spec !== undefined);
}

export function configPinnedBy({ store, file }: Keys, node: SpecNode): Promise<string | undefined> {
  return findPinned(store, file.access, {
    key: node.configKey,
    version: node.configVersion,
    digest: node.configDigest,
  });
}
