// Gathers all that a cluster has in the store.
import { ensureBackupKey } from '../adapters/backup/key.js';
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { BACKUP_KEY, EXPORTS_KEY, MESH_KEY, PINNED_FOLDER } from '../adapters/store/catalog.js';
import { keysUnder } from '../adapters/store/keys-under.js';
import { findPinned, pinsOf } from '../adapters/store/pinned.js';
import { preparedDigest, readAppliedSpec } from '../adapters/store/prepared.js';
import { readReferences } from '../adapters/store/references.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import type { ClusterExport } from '../domain/backup/export.js';
import { backupSettingsOf } from '../domain/backup/settings.js';
import { ProblemError } from '../domain/problems.js';
import { WEBHOOK_KEY } from '../domain/spec/alerts.js';
import type { Spec } from '../domain/spec/schema.js';
import { secretPath } from '../domain/spec/views.js';

export type Exported = Pick<ClusterExport, 'cluster' | 'store'> & { spec?: Spec | undefined };

const READS_AT_ONCE = 16;
const FOLDERS = ['nodes', 'tls', 'audit', 'state'];
const KEYS = ['secrets', 'talosconfig', 'kubeconfig', 'cni', MESH_KEY, WEBHOOK_KEY];
/** These belong to a run, which does not come along, and to the files that this store has written. */
const LEFT_OUT = ['state/lock', 'state/run', 'state/turn', 'nodes/.approval', EXPORTS_KEY];

function keysNamedBy(spec: Spec): string[] {
  const { talosconfigKey, kubeconfig, alerts } = spec;
  return [
    talosconfigKey,
    kubeconfig.key,
    ...(alerts ? [alerts.webhookKey] : []),
    ...pinsOf(spec).map(({ key }) => key),
  ];
}

async function readAll(store: SecretStore, paths: [name: string, path: SecretPath][]): Promise<ClusterExport['keys']> {
  const found = await mapBounded(paths, READS_AT_ONCE, async ([name, path]) => {
    const read = await store.read(path);
    return read.state === 'present' ? [[name, read.fields] as const] : [];
  });
  return Object.fromEntries(found.flat());
}

/** It makes the backup key if there is none yet, so that an export from before the first backup opens that too. */
export async function exportCluster(store: SecretStore, ledger: SecretPath, place: Exported): Promise<ClusterExport> {
  const applied = await readAppliedSpec(store, place);
  const specs = [place.spec, applied].filter((it) => it !== undefined);
  const listed = (await Promise.all(FOLDERS.map((folder) => keysUnder(store, place, folder)))).flat();
  const names = [...new Set([...KEYS, ...specs.flatMap(keysNamedBy), ...listed])].filter(
    (it) => !LEFT_OUT.includes(it),
  );
  const keys = await readAll(
    store,
    names.map((name) => [name, secretPath(place, name)]),
  );
  if (Object.keys(keys).length === 0)
    throw new ProblemError({
      type: 'SecretMissing',
      message: `${store.location} holds nothing of ${place.cluster}. No file was written.`,
      next: 'Check BAO_ADDR or FIRSTBOOT_HOME, or run: firstboot prepare',
    });
  keys[BACKUP_KEY] = await ensureBackupKey(
    store,
    place,
    specs.flatMap((it) => backupSettingsOf(it).recipients),
  );

  // Versions count from 1 in another store, where a pin is therefore found by its digest.
  const pins = [...specs.flatMap(pinsOf), ...(await readReferences(store, place)).pins];
  const distinct = new Map(pins.map((pin) => [JSON.stringify(pin), pin]));
  const texts = await mapBounded([...distinct.values()], READS_AT_ONCE, (pin) => findPinned(store, place, pin));
  const pinned = new Map(texts.flatMap((text) => (text === undefined ? [] : [[digestOf(text), text]])));
  for (const [digest, text] of pinned) keys[`${PINNED_FOLDER}/${digest}`] ??= { formatVersion: 1, text };
  // A recovery by hand takes a node's config from its key, whose latest version may be a branch's that was never applied.
  for (const { configKey, configDigest } of applied?.nodes ?? []) {
    const config = pinned.get(configDigest);
    if (config !== undefined) keys[configKey] = { ...keys[configKey], config };
  }

  const hashes = (await store.list(ledger)).filter((name) => /^[0-9a-f]{64}$/.test(name));
  const records = await readAll(
    store,
    hashes.map((hash) => [hash, { ...ledger, key: `${ledger.key}/${hash}` }]),
  );
  const own = Object.entries(records).filter(([, record]) => record['cluster'] === place.cluster);
  // The applied spec names the very machines. Its lock file also fits their replacements.
  const spec = specs.find((it) => !applied || preparedDigest(it) === preparedDigest(applied));
  return { cluster: place.cluster, store: place.store, spec, keys, ledger: Object.fromEntries(own) };
}
