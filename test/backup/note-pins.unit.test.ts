import { expect, test } from '@jest/globals';
import { notePins } from '../../src/activities/backup/note-pins.js';
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { FolderTarget } from '../../src/adapters/backup/folder.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { readReferences } from '../../src/adapters/store/references.js';
import { manifestName, snapshotName } from '../../src/domain/backup/manifest.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const idHash = 'a'.repeat(64);
const specOf = (n: number) =>
  parseSpec({
    cluster: 'lab',
    nodes: [{ name: 'cp1', role: 'controlplane', address: '192.0.2.1', configDigest: `${n}`.repeat(64) }],
  });
const idOf = (n: number): string => `2020010${n}T000000Z-aaaabbbb`;

async function putBackup(target: FolderTarget, n: number): Promise<void> {
  const sizes = { bytes: 1, storedBytes: 1, appliedIndex: 1 };
  const seals = { hash: idHash, idHash, seal: idHash, secrets: {}, recipients: [] };
  const about = { id: idOf(n), takenAt: `2020-01-0${n}T00:00:00Z`, kind: 'good', node: 'cp1', versions: {} };
  const manifest = { formatVersion: 1, cluster: 'lab', spec: specOf(n), ...about, ...sizes, ...seals };
  await target.write(snapshotName(idOf(n)), [Buffer.from('x')]);
  await target.write(manifestName(idOf(n)), [Buffer.from(JSON.stringify(manifest))]);
}

test('the store has the pins of each backup that is kept, at every location, and of one that cannot be read now', async () => {
  const store = new FileStore(scratch());
  const step = { store, ledger: { mount: 'secret', key: 'ledger' }, now: Date.now } as unknown as ActivityContext;
  const [here, there] = [scratch(), scratch()].map((it) => new FolderTarget(it, new AbortController().signal));
  const noted = async (target: FolderTarget, n: number): Promise<string> => {
    await notePins({ step, spec: specOf(9), idHash, target }, specOf(n));
    return (await readReferences(store, specOf(n))).pins.map(({ digest }) => digest[0]).join('');
  };
  await putBackup(here!, 1);
  await putBackup(here!, 2);
  expect(await noted(here!, 3)).toBe('123');
  await here!.remove(manifestName(idOf(1)));
  expect(await noted(here!, 4)).toBe('24');
  await here!.write(manifestName(idOf(2)), [Buffer.from('cut')]);
  expect(await noted(here!, 5)).toBe('245');
  expect(await noted(there!, 6)).toBe('2456');
});
