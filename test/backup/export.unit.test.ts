import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { secretAt } from '../../src/adapters/store/catalog.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { findPinned, pinsOf } from '../../src/adapters/store/pinned.js';
import { recordPrepared, requirePrepared } from '../../src/adapters/store/prepared.js';
import { noteExport, writeExport } from '../../src/credentials/export-file.js';
import { exportCluster } from '../../src/credentials/export-store.js';
import { importCluster } from '../../src/credentials/import-store.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { scratchFolders } from '../support/folders.js';
import { offlineKey } from './support.js';

const scratch = scratchFolders();
const LEDGER = { mount: 'secret', key: 'talos/_ledger' };

async function prepared(store: FileStore, config: string, prefix = 'talos/lab'): Promise<Spec> {
  const place = { store: { mount: 'secret', prefix } };
  const { version } = await secretAt(store, place, 'nodes/cp1').update(() => ({ config }));
  const node = { name: 'cp1', role: 'controlplane', address: '192.0.2.1', configDigest: digestOf(config) };
  const spec = parseSpec({ cluster: 'lab', ...place, nodes: [{ ...node, configVersion: version }] });
  await recordPrepared(store, spec);
  return spec;
}

test("an export from a branch has the applied config and spec, and after an import both specs' pins are found", async () => {
  const [from, to] = [new FileStore(scratch()), new FileStore(scratch())];
  await prepared(from, 'first');
  const applied = await prepared(from, 'applied');
  const reached = { spec: applied, at: '', runId: '' };
  const record = { formatVersion: 1, cluster: 'lab', idHash: '', generation: 1, reached, members: [] };
  await secretAt(from, applied, 'state/applied').write(record, 0);
  for (const key of ['state/run', 'nodes/.approval']) await secretAt(from, applied, key).write({ formatVersion: 1 }, 0);
  const branch = await prepared(from, 'unmerged');

  const content = await exportCluster(from, LEDGER, { cluster: 'lab', store: branch.store, spec: branch });
  expect([content.keys['nodes/cp1'], content.spec]).toEqual([{ config: 'applied' }, applied]);
  expect([content.keys['state/run'], content.keys['nodes/.approval']]).toEqual([undefined, undefined]);
  await importCluster(to, LEDGER, content);
  const pinned = await Promise.all([applied, branch].map((spec) => findPinned(to, spec, pinsOf(spec)[0]!)));
  expect(pinned).toEqual(['applied', 'unmerged']);
  await requirePrepared(to, applied);
});

test('an export replaces only a file whose clusters it holds again, whatever their names', async () => {
  const [store, folder] = [new FileStore(scratch()), scratch()];
  const [path, lock] = [join(folder, 'lab.age'), { recipients: [offlineKey(folder).recipient] }];
  const [blue, green] = [await prepared(store, 'blue', 'blue/lab'), await prepared(store, 'green', 'green/lab')];
  const contentOf = async (specs: Spec[]) => ({
    firstbootExport: 1 as const,
    exportedAt: '2030-01-01T00:00:00Z',
    clusters: await Promise.all(specs.map((spec) => exportCluster(store, LEDGER, { ...spec, spec }))),
  });
  const write = async (specs: Spec[], into = store) => writeExport(into, path, await contentOf(specs), lock);

  await write([blue]);
  await write([blue]);
  const before = readFileSync(path);
  await expect(write([green])).rejects.toThrow('may hold the keys of a cluster that this export does not');
  expect(readFileSync(path)).toEqual(before);
  await write([blue, green]);
  await expect(write([blue])).rejects.toThrow('holds the keys of a cluster that this export does not');

  const imported = new FileStore(scratch());
  await expect(write([blue, green], imported)).rejects.toThrow('may hold');
  await noteExport(imported, path, await contentOf([blue, green]));
  await write([blue, green], imported);
});
