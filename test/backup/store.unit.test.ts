import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { secretAt } from '../../src/adapters/store/catalog.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { findPinned, pinsOf } from '../../src/adapters/store/pinned.js';
import { readExport, writeExport } from '../../src/credentials/export-file.js';
import { exportCluster } from '../../src/credentials/export-store.js';
import { checkImport, importCluster } from '../../src/credentials/import-store.js';
import { blankRecord, type LedgerRecord } from '../../src/domain/bootstrap/record.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const LEDGER = { mount: 'secret', key: 'talos/_ledger' };
const RECORD = { ...LEDGER, key: `${LEDGER.key}/${'a'.repeat(64)}` };
const node = {
  name: 'cp1',
  role: 'controlplane',
  address: '192.0.2.1',
  configDigest: digestOf('pinned'),
  configVersion: 2,
};
const spec = parseSpec({ cluster: 'lab', nodes: [node] });
const place = { cluster: 'lab', store: spec.store, spec };

async function storeWith(
  keys: [string, Record<string, unknown>][],
  record?: Partial<LedgerRecord>,
): Promise<FileStore> {
  const store = new FileStore(join(scratch(), 'store'));
  for (const [key, fields] of keys) await secretAt(store, spec, key).update(() => fields);
  if (record) await store.write(RECORD, { ...blankRecord('lab'), ...record }, 0);
  return store;
}

const SECRETS: [string, Record<string, unknown>] = ['secrets', { secrets: 'ours' }];
const exported = async (record: Partial<LedgerRecord> = {}) =>
  exportCluster(await storeWith([SECRETS, ['webhook', { url: 'old' }]], record), LEDGER, place);

test('a pin of an older version is still found after an import, and the lock and other ledgers stay behind', async () => {
  const versions = ['first', 'pinned', 'third'].map((config): [string, Record<string, unknown>] => [
    'nodes/cp1',
    { config },
  ]);
  const from = await storeWith([...versions, ['state/lock', { held: true }]], { cluster: 'other' });
  const content = await exportCluster(from, LEDGER, place);
  expect([Object.keys(content.keys).toSorted(), content.ledger]).toEqual([
    [`nodes/.pinned/${node.configDigest}`, 'nodes/cp1', 'state/backup-key'],
    {},
  ]);
  const to = await storeWith([]);
  await importCluster(to, LEDGER, content);
  expect(await findPinned(to, spec, pinsOf(spec)[0]!)).toBe('pinned');
  expect(await importCluster(to, LEDGER, content)).toEqual({ cluster: 'lab', written: [], unchanged: 3, kept: [] });
});

test('an import keeps a different value, and adds its backup key to the one that the store has', async () => {
  const own = { formatVersion: 1, identity: 'AGE-SECRET-KEY-OWN' };
  const [content, to] = [
    await exported(),
    await storeWith([
      ['webhook', { url: 'new' }],
      ['state/backup-key', own],
    ]),
  ];
  expect((await importCluster(to, LEDGER, content)).kept).toEqual(['secret/talos/lab/webhook']);
  const read = async (key: string) => (await secretAt(to, spec, key).read()).value;
  expect([await read('webhook'), await read('state/backup-key')]).toEqual([
    { url: 'new' },
    { ...own, earlier: [content.keys['state/backup-key']?.['identity']] },
  ]);
});

test('a store with other secrets under that name is refused', async () => {
  await expect(
    checkImport(await storeWith([['secrets', { secrets: 'theirs' }]]), LEDGER, await exported()),
  ).rejects.toMatchObject({ type: 'ClusterMismatch' });
});

const restore = {
  snapshot: 's',
  hash: 'h',
  token: 't',
  at: '2030-01-01T00:00:00Z',
  runId: 'r',
  stage: 'wiping',
} as const;
const RECORDS = {
  'retired 2': { state: 'retired', generation: 2 },
  'confirmed 1': { state: 'confirmed', generation: 1 },
  'confirmed 2': { state: 'confirmed', generation: 2 },
  'restoring 1': { state: 'restoring', generation: 1, formatVersion: 2, restore },
} satisfies Record<string, Partial<LedgerRecord>>;

test.each<[keyof typeof RECORDS, keyof typeof RECORDS, keyof typeof RECORDS]>([
  ['retired 2', 'confirmed 2', 'confirmed 2'],
  ['confirmed 1', 'retired 2', 'retired 2'],
  ['confirmed 1', 'restoring 1', 'restoring 1'],
  ['restoring 1', 'confirmed 1', 'confirmed 1'],
  ['confirmed 2', 'retired 2', 'confirmed 2'],
  ['confirmed 2', 'confirmed 1', 'confirmed 2'],
])('a file with the ledger record %s and a store with %s leave %s', async (file, stored, left) => {
  const to = await storeWith([], RECORDS[stored]);
  await importCluster(to, LEDGER, await exported(RECORDS[file]));
  expect(await to.read(RECORD)).toMatchObject({ fields: RECORDS[left] });
});

test('a file under a passphrase opens with that alone', async () => {
  const path = join(scratch(), 'keys.age');
  const content = { firstbootExport: 1 as const, exportedAt: '2030-01-01T00:00:00Z', clusters: [await exported()] };
  await writeExport(await storeWith([]), path, content, { passphrase: 'correct horse battery' });
  expect(await readExport(path, { passphrase: 'correct horse battery' })).toEqual(content);
  await expect(readExport(path, { passphrase: 'another' })).rejects.toThrow('does not open with that passphrase');
}, 300_000);
