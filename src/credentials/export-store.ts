// Gathers all that a cluster has in the store.
import { ensureBackupKey } from '../adapters/backup/key.js';
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { appliedRecord, BACKUP_KEY, MESH_KEY } from '../adapters/store/catalog.js';
import { findPinned, pinsOf } from '../adapters/store/pinned.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import type { ClusterExport } from '../domain/backup/export.js';
import { ProblemError } from '../domain/problems.js';
import { WEBHOOK_KEY } from '../domain/spec/alerts.js';
import { checkSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { secretPath } from '../domain/spec/views.js';

export type Exported = Pick<ClusterExport, 'cluster' | 'store'> & { spec?: Spec | undefined };

const READS_AT_ONCE = 16;
const FOLDERS = ['nodes', 'tls', 'audit', 'state'];
const KEYS = ['secrets', 'talosconfig', 'kubeconfig', 'cni', MESH_KEY, WEBHOOK_KEY];
/** A lock belongs to a run, which does not come along. */
const LEFT_OUT = 'state/lock';

async function keysUnder(store: SecretStore, place: Exported, folder: string): Promise<string[]> {
  const names = await store.list(secretPath(place, folder));
  const found = await mapBounded(names, READS_AT_ONCE, async (name) =>
    name.endsWith('/') ? keysUnder(store, place, `${folder}/${name.slice(0, -1)}`) : [`${folder}/${name}`],
  );
  return found.flat();
}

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
  const applied = checkSpec((await appliedRecord(store, place).read()).value?.reached?.spec);
  const specs = [place.spec, applied.valid ? applied.spec : undefined].filter((it) => it !== undefined);
  const listed = (await Promise.all(FOLDERS.map((folder) => keysUnder(store, place, folder)))).flat();
  const names = [...new Set([...KEYS, ...specs.flatMap(keysNamedBy), ...listed])].filter((it) => it !== LEFT_OUT);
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
  keys[BACKUP_KEY] = await ensureBackupKey(store, place);

  // Versions count from 1 in another store, where a pin is therefore found by its digest.
  const pinned = await mapBounded(specs.flatMap(pinsOf), READS_AT_ONCE, (pin) => findPinned(store, place, pin));
  for (const text of pinned)
    if (text !== undefined) keys[`nodes/.pinned/${digestOf(text)}`] ??= { formatVersion: 1, text };

  const hashes = (await store.list(ledger)).filter((name) => /^[0-9a-f]{64}$/.test(name));
  const records = await readAll(
    store,
    hashes.map((hash) => [hash, { ...ledger, key: `${ledger.key}/${hash}` }]),
  );
  const own = Object.entries(records).filter(([, record]) => record['cluster'] === place.cluster);
  return { cluster: place.cluster, store: place.store, spec: specs[0], keys, ledger: Object.fromEntries(own) };
}
