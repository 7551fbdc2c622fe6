// records/0.2.0 is a working folder with its file store and backups, as release 0.2.0 left them on simulated machines: a
// first boot, a roll, an upgrade, the removal of w2, a backup, a verify, a saved plan, an export, and a restore that had
// just been recorded. The lock keeps only its first and last versions. Its keys never served a real machine.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readBackups } from '../../src/activities/backup/list.js';
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { backupTargets } from '../../src/adapters/backup/target.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { readAppliedSpec, requirePrepared } from '../../src/adapters/store/prepared.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { readSpecFile } from '../../src/cluster-file/lock.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { readSavedPlan } from '../../src/cluster-file/saved-plan.js';
import { readExport } from '../../src/credentials/export-file.js';
import { checkImport, importCluster } from '../../src/credentials/import-store.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { coreOf } from '../../src/domain/spec/views.js';
import { prepare } from '../../src/prepare/prepare.js';
import { ledgerPath } from '../../src/settings.js';
import { scratchFolders } from '../support/folders.js';
import * as catalog from '../../src/adapters/store/catalog.js';

const scratch = scratchFolders();
const RELEASED = 'test/replay/records/0.2.0';
const KEYS = join(RELEASED, 'store/secret/talos');
const jsonAt = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const lock = jsonAt(join(RELEASED, 'cluster.lock.json'));
const ledger = ledgerPath({});

function copy() {
  const folder = scratch();
  cpSync(RELEASED, folder, { recursive: true });
  return { folder, store: new FileStore(join(folder, 'store')) };
}

function recordAt(store: FileStore, path: string) {
  const [key, last] = [path.replace(/^lab\//, ''), basename(path)];
  const kinds = {
    '_ledger/': () => catalog.ledgerRecord(store, ledger, last),
    'audit/': () => catalog.auditRecord(store, lock, key),
    'nodes/.pinned/': () => catalog.pinnedCopy(store, lock, last),
    'nodes/.prepared/': () => catalog.preparedRecord(store, lock, last),
    mesh: () => catalog.meshRecord(store, lock),
    'state/applied': () => catalog.appliedRecord(store, lock),
    'state/backup-key': () => catalog.backupKey(store, lock),
    'state/backup': () => catalog.backupLog(store, lock),
    'state/cni': () => catalog.cniRecord(store, lock),
    'state/lock': () => catalog.lockRecord(store, lock),
    'state/manifests': () => catalog.manifestsRecord(store, lock),
    'state/roll/': () => catalog.rollRecord(store, lock, { address: last }),
    'state/verify': () => catalog.lastVerify(store, lock),
  };
  const [, open] = Object.entries(kinds).find(([start]) => key.startsWith(start)) ?? [];
  return open?.() ?? catalog.secretAt(store, lock, key);
}

/** Decrypts `latest` and checks it, at the time of the newest backup. */
function checkLatest(store: FileStore) {
  const spec = parseSpec(lock);
  const now = Date.parse(manifests.at(-1).takenAt);
  const step: Partial<ActivityContext> = {
    store,
    ledger,
    backups: backupTargets({ FIRSTBOOT_HOME: RELEASED }),
    signal: new AbortController().signal,
    memo: {},
    startedAt: now,
    now: () => now,
    waiting: () => {},
  };
  return readBackups(step as ActivityContext, { core: coreOf(spec), backup: spec.backup, query: { check: 'latest' } });
}

const manifests = readdirSync(join(RELEASED, 'backups/lab'))
  .filter((name) => name.endsWith('.json'))
  .toSorted()
  .map((name) => jsonAt(join(RELEASED, 'backups/lab', name)));
const latest = manifests.findLast(({ kind }) => kind === 'good');

test('every version of every record opens whole', async () => {
  const { store } = copy();
  const files = readdirSync(KEYS, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.json'));
  expect(files).toHaveLength(103);
  for (const file of files) {
    const record = recordAt(store, decodeURIComponent(dirname(file)));
    const found = await record.inspect(Number(/@(\d+)\.json$/.exec(file)?.[1]));
    expect({ file, ...found }).toMatchObject({ file, state: 'present', value: jsonAt(join(KEYS, file)).fields });
  }
  expect((await catalog.ledgerRecord(store, ledger, latest.idHash).read()).value).toMatchObject({
    formatVersion: 2,
    restore: { snapshot: latest.id },
  });
});

test('its backups are all of its life, and the latest decrypts to its hash', async () => {
  const { backups, checked } = await checkLatest(copy().store);
  expect(checked).toMatchObject({ id: latest.id, hash: latest.hash });
  expect(backups.map(({ id, state, otherLife }) => [id, state, otherLife])).toEqual(
    manifests.map(({ id }) => [id, 'whole', undefined]).toReversed(),
  );
});

test('its export goes into an empty store, which then opens the backup', async () => {
  const identities = [readFileSync(join(RELEASED, 'key.txt'), 'utf8').trim()];
  const [exported] = (await readExport(join(RELEASED, 'export.age'), { identities })).clusters;
  const store = new FileStore(scratch());
  await checkImport(store, ledger, exported!);
  expect(await importCluster(store, ledger, exported!)).toMatchObject({ cluster: 'lab', kept: [] });
  expect(parseSpec(exported!.spec)).toMatchObject(lock);
  expect((await checkLatest(store)).checked?.id).toBe(latest.id);
});

test('its saved plan, lock file and applied spec open whole, and its store knows the first two as prepared', async () => {
  const { folder, store } = copy();
  const { firstbootPlan: _, ...saved } = jsonAt(join(folder, 'plan.json'));
  const [plan, spec] = [
    await readSavedPlan(join(folder, 'plan.json')),
    await readSpecFile(join(folder, 'cluster.lock.json')),
  ];
  expect([plan, spec, await readAppliedSpec(store, lock)]).toMatchObject([saved, lock, lock]);
  await requirePrepared(store, plan.spec, { planOnly: true });
  await requirePrepared(store, spec);
  await expect(requirePrepared(store, plan.spec)).rejects.toThrow(/has only been planned/);
});

test('its unchanged cluster.yaml keeps every pin and every key, so that no node changes', async () => {
  const { folder, store } = copy();
  const file = await readClusterFile(join(folder, 'cluster.yaml'));
  const { spec, stored } = await prepare({ file, store, talos: createTalos() });
  expect(spec).toMatchObject(lock);
  // The talosconfig is issued again once it is old.
  expect(stored.filter(({ what }) => what !== 'talosconfig')).toEqual([]);
});
