// Makes a draft the cluster's own: its keys in the store, and its lock file.
import { digestOfValue } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { appliedRecord, meshRecord, secretAt } from '../adapters/store/catalog.js';
import { findPinned, keepCopy, pinsOf } from '../adapters/store/pinned.js';
import { recordPrepared, specIn } from '../adapters/store/prepared.js';
import { isDenied } from '../adapters/store/problems.js';
import { isVersioned, type SecretStore } from '../adapters/store/secret-store.js';
import { writeSpecFile } from '../cluster-file/lock.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Draft } from './draft.js';
import { type Keys, type PendingWrite, readKey, STORE_CALLS_AT_ONCE, type StoreChange, textIn } from './keys.js';
import { prune } from './prune.js';
import { extendRotation } from './rotation/draft.js';

export function isPinned({ what }: PendingWrite): boolean {
  return what === 'config' || what === 'cni';
}

/** False if the key was given something else first. A write that took effect is added to `stored`. */
export async function storeKey(keys: Keys, write: PendingWrite, stored: StoreChange[] = []): Promise<boolean> {
  const { what, key, fields, over } = write;
  const written = await secretAt(keys.store, keys.file.access, key).write(fields, over);
  if (written) return stored.push({ what, key, version: written.version }) > 0;
  const now = await readKey(keys, key);
  return now.state === 'present' && now.version === over + 1 && digestOfValue(now.value) === digestOfValue(fields);
}

/** Copies what each key holds now, and the older versions of it that the lock file or the applied record pins. */
async function keepPins({ context, lock, writes }: Draft): Promise<void> {
  const { store, file } = context;
  const replaced = new Set(writes.filter((write) => isPinned(write) && write.over > 0).map(({ key }) => key));
  if (replaced.size === 0) return;
  const applied = await appliedRecord(store, file.access).inspect();
  const reached = specIn(applied.state === 'present' ? applied.value.reached?.spec : undefined);
  const pins = [lock, reached].flatMap((spec) => (spec ? pinsOf(spec) : []));
  await mapBounded([...replaced], STORE_CALLS_AT_ONCE, async (key) => {
    const texts = new Set([textIn(await readKey(context, key), 'config', 'manifest')]);
    for (const pin of pins.filter((it) => it.key === key)) texts.add(await findPinned(store, file.access, pin));
    for (const text of texts) if (text !== undefined) await keepCopy(store, file.access, text);
  });
}

/** Nodes come and go, so the mesh record is written over, and KV v2 would drop the keys in use after ten such writes. */
async function keepMeshKeys(store: SecretStore, spec: Spec): Promise<string[]> {
  if (spec.mesh?.type !== 'wireguard' || !isVersioned(store)) return [];
  try {
    await store.keepEveryVersion(meshRecord(store, spec).path);
    return [];
  } catch (error) {
    if (!isDenied(error)) throw error;
    return [`${error.problems[0].message} The policy that allows it is: firstboot store policy operator`];
  }
}

/**
 * False if another prepare wrote one of the keys first: its values are then the cluster's, and this draft is void.
 * With `planOnly` no worker may run the spec yet.
 */
export async function commit(draft: Draft, stored: StoreChange[] = [], { planOnly = false } = {}): Promise<boolean> {
  const { context, spec, writes } = draft;
  context.signal?.throwIfAborted();
  await keepPins(draft);
  // What is random is in the store before any config that was made from it.
  for (const write of writes.filter(({ what }) => what !== 'config'))
    if (!(await storeKey(context, write, stored))) return false;
  const configs = writes.filter(({ what }) => what === 'config');
  const won = await mapBounded(configs, STORE_CALLS_AT_ONCE, (write) => {
    context.signal?.throwIfAborted();
    return storeKey(context, write, stored);
  });
  if (won.includes(false)) return false;
  await extendRotation(context.store, spec);
  await recordPrepared(context.store, spec, { planOnly, validated: draft.validated });
  if (!draft.lockCurrent) await writeSpecFile(context.lockPath, spec);
  const warnings = [...(await keepMeshKeys(context.store, spec)), ...(await prune(context.store, spec, draft))];
  for (const warning of warnings) context.warnings.add(warning);
  return true;
}
