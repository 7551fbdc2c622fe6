// What this checkout and the cluster were last brought to. The latest version of a key says neither, since anyone may
// have prepared a branch after that.
import { appliedRecord } from '../adapters/store/catalog.js';
import { findPinned } from '../adapters/store/pinned.js';
import { readRotation } from '../adapters/store/rotation.js';
import type { AppliedRecord } from '../domain/applied.js';
import { afterStages, type Rotation } from '../domain/rotation/record.js';
import { checkSpec } from '../domain/spec/parse.js';
import type { Spec, SpecNode } from '../domain/spec/schema.js';
import type { Keys } from './keys.js';

export interface Past {
  lock?: Spec | undefined;
  applied?: Spec | undefined;
  record?: AppliedRecord | undefined;
}

/** A pin from before a rotation stands for the one that it has become, or a rendering would take its old keys from it. */
function rotated(spec: Spec | undefined, rotation: Rotation | undefined): Spec | undefined {
  return spec && rotation && rotation.state !== 'draft' ? afterStages(spec, rotation, -1) : spec;
}

export async function readPast({ store, file }: Keys, lock: Spec | undefined): Promise<Past> {
  const rotation = await readRotation(store, file.access);
  const read = await appliedRecord(store, file.access).inspect();
  const record = read.state === 'present' ? read.value : undefined;
  const reached = checkSpec(record?.reached?.spec);
  return {
    lock: rotated(lock, rotation),
    record,
    applied: rotated(reached.valid ? reached.spec : undefined, rotation),
  };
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
