// records/0.1.0 is a working folder and its file store as release 0.1.0 left them, after a first boot on simulated
// machines, a roll that rebooted w1 and a verify whose alert was not delivered. Its keys never served a real machine.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readPinnedConfig, readPinnedManifest } from '../../src/activities/secrets.js';
import { alertLog, cniRecord, meshRecord, rollRecord } from '../../src/adapters/store/catalog.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { readSpecFile } from '../../src/cluster-file/lock.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { prepare } from '../../src/prepare/prepare.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const RELEASED = 'test/replay/records/0.1.0';
const KEYS = join(RELEASED, 'store/secret/talos/lab');
const lock = JSON.parse(readFileSync(join(RELEASED, 'cluster.lock.json'), 'utf8'));

function copy() {
  const folder = scratch();
  cpSync(RELEASED, folder, { recursive: true });
  return { folder, store: new FileStore(join(folder, 'store')) };
}

test.each([
  ['mesh', (store: FileStore) => meshRecord(store, lock)],
  ['state/alerts', (store: FileStore) => alertLog(store, lock)],
  ['state/cni', (store: FileStore) => cniRecord(store, lock)],
  ['state/roll/127.0.77.21', (store: FileStore) => rollRecord(store, lock, lock.nodes[1])],
])('every version of %s opens whole', async (key, recordIn) => {
  const record = recordIn(copy().store);
  const versions = readdirSync(join(KEYS, key)).map((_, index) => index + 1);
  for (const version of versions) {
    const { fields } = JSON.parse(readFileSync(join(KEYS, key, `@${version}.json`), 'utf8'));
    expect(await record.inspect(version)).toMatchObject({ value: fields });
  }
  expect((await record.read()).version).toBe(versions.length);
});

test('its lock file opens whole, and all that it pins is read from its store', async () => {
  const { folder, store } = copy();
  const spec = await readSpecFile(join(folder, 'cluster.lock.json'));
  expect(spec).toMatchObject(lock);
  expect(await readPinnedManifest({ store }, spec)).toBe(readFileSync(join(folder, 'cni.yaml'), 'utf8'));
  for (const node of spec.nodes) expect(await readPinnedConfig({ store }, spec, node)).toContain('WireguardConfig');
});

test('its unchanged cluster.yaml keeps every pin and every key, so that no node changes', async () => {
  const { folder, store } = copy();
  const file = await readClusterFile(join(folder, 'cluster.yaml'));
  const { spec, stored, warnings } = await prepare({ file, store, talos: createTalos() });
  expect(spec).toMatchObject(lock);
  // The talosconfig is issued again once it is old.
  expect(stored.filter(({ what }) => what !== 'talosconfig')).toEqual([]);
  expect(warnings).toEqual([expect.stringContaining('add "rendering: 2"')]);
});
