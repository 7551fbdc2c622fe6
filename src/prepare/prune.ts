// Removes the secrets and drafts that nothing refers to any more.
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import {
  DRAFT_FOLDER,
  LAST_PREPARED_KEY,
  MESH_KEY,
  PINNED_FOLDER,
  PREPARED_FOLDER,
  type PreparedRecord,
  secretAt,
} from '../adapters/store/catalog.js';
import { keysUnder } from '../adapters/store/keys-under.js';
import { findPinned, pinsOf, readCopy } from '../adapters/store/pinned.js';
import { preparedDigest, readAppliedSpec, readPrepared } from '../adapters/store/prepared.js';
import { readReferences } from '../adapters/store/references.js';
import { isDenied } from '../adapters/store/problems.js';
import { hashOf, readRotation, ROTATION_KEY } from '../adapters/store/rotation.js';
import { isVersioned, type SecretStore, type VersionedStore } from '../adapters/store/secret-store.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import { secretsOf } from '../domain/config/secrets.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import { WEBHOOK_KEY } from '../domain/spec/alerts.js';
import type { Spec } from '../domain/spec/schema.js';
import { secretPath } from '../domain/spec/views.js';
import { STORE_CALLS_AT_ONCE, textIn } from './keys.js';

/** How long a saved plan, a waiting run or a branch's lock file can still be used, and a replaced secret got back. */
const LIFETIME = '14d';

interface Pruning {
  store: VersionedStore;
  spec: Spec;
  /** What was written before this has had its lifetime. */
  cutoff: number;
}

interface Prepared {
  key: string;
  record: PreparedRecord;
  expired: boolean;
}

/** What may go of the configs and manifests. */
interface Verdict {
  isUnused(digest: string): boolean;
  /** Whether firstboot recorded it. A config that someone stored for later is theirs. */
  wasPrepared(digest: string): boolean;
  isPinned(key: string, version?: number): boolean;
  /** Whether it has a secret that the spec's configs lack, and that is from no rotation. The store may hold no bundle, or one of other secrets. */
  hasOtherSecrets(text: string): boolean;
}

const nameOf = (key: string): string => key.slice(key.lastIndexOf('/') + 1);
const digestsOf = ({ nodes, manifestDigest }: PreparedRecord): string[] => [
  ...nodes.map((node) => node.configDigest),
  ...(manifestDigest ? [manifestDigest] : []),
];

async function hasExpired({ store, spec, cutoff }: Pruning, key: string): Promise<boolean> {
  return ((await store.versions(secretPath(spec, key))).at(-1)?.writtenAt ?? Infinity) < cutoff;
}

async function readRecords(pruning: Pruning, keys: readonly string[]): Promise<Prepared[]> {
  const found = await mapBounded(keys, STORE_CALLS_AT_ONCE, async (key) => {
    const record = await readPrepared(pruning.store, pruning.spec, nameOf(key));
    return record ? [{ key, record, expired: await hasExpired(pruning, key) }] : [];
  });
  return found.flat();
}

function secretsIn(text = ''): string[] {
  return [...secretsOf(documentsIn(text)).values()].flat();
}

async function judge({ store, spec }: Pruning, records: readonly Prepared[], lock: Spec | undefined): Promise<Verdict> {
  const references = await readReferences(store, spec);
  const pins = [...references.pins, ...pinsOf(spec), ...(lock ? pinsOf(lock) : [])];
  const live = records
    .filter(({ expired, record }) => !expired || (!references.backupsKnown && !record.planOnly))
    .map(({ record }) => record);
  const used = new Set([...pins.map(({ digest }) => digest), ...live.flatMap(digestsOf)]);
  const recorded = new Set(records.flatMap(({ record }) => digestsOf(record)));
  // A draft counts on the next version of each node's key, so that key's count must not start again.
  const drafted = live.flatMap(({ nodes }) => nodes.map(({ name }) => `nodes/${name}`));
  const pinned = new Set([...drafted, ...pins.flatMap(({ key, version }) => [key, `${key}@${version}`])]);
  const controlPlanes = pinsOf({ nodes: spec.nodes.filter(({ role }) => role === 'controlplane'), cni: {} });
  const configs = await Promise.all(controlPlanes.map((pin) => findPinned(store, spec, pin)));
  const secrets = new Set([
    ...configs.flatMap(secretsIn).map(hashOf),
    ...((await readRotation(store, spec))?.spent ?? []),
  ]);
  return {
    hasOtherSecrets: (text) => secretsIn(text).some((secret) => !secrets.has(hashOf(secret))),
    isUnused: (digest) => !used.has(digest) && (references.backupsKnown || recorded.has(digest)),
    wasPrepared: (digest) => recorded.has(digest),
    isPinned: (key, version) => pinned.has(version === undefined ? key : `${key}@${version}`),
  };
}

/** The digest of a config or a manifest that may go. Undefined for any other version, and for a deleted one. */
async function spareDigest(
  { store, spec }: Pruning,
  verdict: Verdict,
  key: string,
  version?: number,
): Promise<string | undefined> {
  const text = textIn(await secretAt(store, spec, key).inspect(version), 'config', 'manifest');
  if (text === undefined) return undefined;
  const digest = digestOf(text);
  return verdict.isUnused(digest) && !verdict.hasOtherSecrets(text) ? digest : undefined;
}

/** Destroys each version that was replaced a lifetime ago, unless `needed` keeps it. True if only the latest is left. */
async function pruneVersions(
  { store, spec, cutoff }: Pruning,
  key: string,
  needed?: (version: number) => Promise<boolean>,
): Promise<boolean> {
  const versions = await store.versions(secretPath(spec, key));
  const replaced = versions.filter((_, index) => (versions[index + 1]?.writtenAt ?? Infinity) < cutoff);
  const unneeded: number[] = [];
  for (const { version } of replaced) if (!(await needed?.(version))) unneeded.push(version);
  if (unneeded.length > 0) await store.destroy(secretPath(spec, key), unneeded);
  return versions.length - unneeded.length === 1;
}

/** The key of a config or a manifest. A node's key goes altogether once the node is in no spec. */
async function prunePinnedKey(pruning: Pruning, verdict: Verdict, key: string): Promise<void> {
  const onlyLatest = await pruneVersions(pruning, key, async (version) => {
    if (verdict.isPinned(key, version)) return true;
    return (await spareDigest(pruning, verdict, key, version)) === undefined;
  });
  if (!onlyLatest || !key.startsWith('nodes/') || verdict.isPinned(key) || !(await hasExpired(pruning, key))) return;
  const digest = await spareDigest(pruning, verdict, key);
  if (digest !== undefined && verdict.wasPrepared(digest)) await pruning.store.remove(secretPath(pruning.spec, key));
}

async function pruneAll(pruning: Pruning, lock: Spec | undefined): Promise<void> {
  const { store, spec } = pruning;
  const each = <T>(items: Iterable<T>, work: (item: T) => Promise<unknown>): Promise<unknown> =>
    mapBounded([...items], STORE_CALLS_AT_ONCE, work);
  const remove = (key: string): Promise<void> => store.remove(secretPath(spec, key));
  const keys = await keysUnder(store, spec, 'nodes');
  const under = (folder: string): string[] => keys.filter((key) => key.startsWith(`${folder}/`));
  const records = await readRecords(pruning, under(PREPARED_FOLDER));
  const verdict = await judge(pruning, records, lock);

  await each(under(PINNED_FOLDER), async (key) => {
    if (!verdict.isUnused(nameOf(key)) || !(await hasExpired(pruning, key))) return;
    if (!verdict.hasOtherSecrets((await readCopy(store, spec, nameOf(key))) ?? '')) await remove(key);
  });
  await each(under(DRAFT_FOLDER), async (key) =>
    (await hasExpired(pruning, key)) ? remove(key) : pruneVersions(pruning, key),
  );
  const configKeys = keys.filter((key) => !key.startsWith('nodes/.'));
  await each([...configKeys, 'cni'], (key) => prunePinnedKey(pruning, verdict, key));

  // A record tells whose a config is, so it goes after its configs.
  const specs = [spec, lock, await readAppliedSpec(store, spec)];
  const named = new Set(specs.flatMap((it) => (it ? preparedDigest(it) : [])));
  await each(records, ({ key, record, expired }) => {
    const isSpent = record.planOnly || digestsOf(record).some((digest) => verdict.isUnused(digest));
    return expired && isSpent && !named.has(nameOf(key)) ? remove(key) : pruneVersions(pruning, key);
  });

  const credentials = [spec.talosconfigKey, spec.kubeconfig.key, spec.alerts?.webhookKey ?? WEBHOOK_KEY];
  const others = [LAST_PREPARED_KEY, ROTATION_KEY, ...credentials, ...(await keysUnder(store, spec, 'tls'))];
  await each(others, (key) => pruneVersions(pruning, key));
  // Whoever may destroy an old version may destroy the latest, so the operator's policy leaves this key out.
  await pruneVersions(pruning, MESH_KEY).catch((error: unknown) => {
    if (!isDenied(error)) throw error;
  });
}

/**
 * `spec` has just been prepared, and `lock` is what the lock file held before. Returns a warning where the store could
 * not be pruned, which is no reason for a command to fail.
 */
export async function prune(
  store: SecretStore,
  spec: Spec,
  { lock, now = Date.now() }: { lock?: Spec | undefined; now?: number } = {},
): Promise<string[]> {
  if (!isVersioned(store)) return [];
  try {
    await pruneAll({ store, spec, cutoff: now - toMs(LIFETIME) }, lock);
    return [];
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    const [{ type, message, next }] = error.problems;
    const advice = type === 'StoreDenied' ? 'The policy that allows it is: firstboot store policy operator' : next;
    return [`Replaced secrets and old drafts were not all pruned. ${message} ${advice}`];
  }
}
