import * as fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { backupLog, lastVerify, lockRecord } from '../../../src/adapters/store/catalog.js';
import { folderName, partOf } from '../../../src/adapters/store/file-format.js';
import { scratchFolders } from '../../support/folders.js';
import { at, failureOf, startRacer, storeOpener } from './support.js';

const scratch = scratchFolders();
const open = storeOpener();

async function storeWithKey() {
  const home = join(scratch(), 'home');
  const store = open({ FIRSTBOOT_HOME: home });
  await store.write(at('key'), { value: 'older' }, 0);
  await store.write(at('key'), { value: 'hunter2' }, 1);
  return { home, store, latest: join(home, 'store/secret/key/@2.json') };
}

test('a store of format 1 still opens, and takes new versions', async () => {
  const home = scratch();
  fs.cpSync('test/adapters/store/format-1', home, { recursive: true });
  const store = open({ FIRSTBOOT_HOME: home });
  const path = at('talos/lab/nodes/CP 1');
  expect(await store.list(at('talos/lab/nodes'))).toEqual(['CP 1']);
  expect(await store.read(path, 1)).toEqual({ state: 'present', version: 1, fields: { config: 'first: é\n' } });
  expect(await store.read(path)).toEqual({ state: 'present', version: 2, fields: { config: 'second: 2\n' } });
  expect(await store.write(path, {}, 2)).toEqual({ state: 'written', version: 3 });
});

test('folders are 0700 and files 0600', async () => {
  const { home } = await storeWithKey();
  const names = fs.readdirSync(home, { recursive: true, encoding: 'utf8' });
  const found = ['.', ...names].map((name) => fs.statSync(join(home, name)));
  expect(new Set(found.map(({ mode }) => mode.toString(8)))).toEqual(new Set(['40700', '100600']));
});

test('reading makes no folder', async () => {
  const home = scratch();
  await open({ FIRSTBOOT_HOME: home }).read(at('key'));
  expect(fs.readdirSync(home)).toEqual([]);
});

test.each<[string, (text: string) => string, RegExp]>([
  ['empty', () => '', /is damaged/],
  ['cut short', (text) => text.slice(0, -5), /is damaged/],
  ['changed', (text) => text.replace('hunter2', 'hunter3'), /is damaged/],
  ['from a later release', (text) => text.replace('"format":1', '"format":2'), /has format 2.*Upgrade/],
])('a version that is %s is neither absent nor replaced by an older one', async (_name, spoil, message) => {
  const { store, latest } = await storeWithKey();
  fs.writeFileSync(latest, spoil(fs.readFileSync(latest, 'utf8')));
  const failure = await failureOf(() => store.read(at('key')));
  expect(failure).toMatch(message);
  expect(failure).not.toContain('hunter');
  expect(await store.write(at('key'), {}, 0)).toEqual({ state: 'conflict' });
});

test('a store from a later release is neither read nor written', async () => {
  const { home, store } = await storeWithKey();
  fs.writeFileSync(join(home, 'store/format.json'), '{"format":2}');
  expect(await failureOf(() => store.read(at('other')))).toMatch(/^StoreMisconfigured: .*format 2/);
  expect(await failureOf(() => store.write(at('other'), {}, 0))).toMatch(/^StoreMisconfigured: .*format 2/);
});

test('a version whose file was removed counts as deleted', async () => {
  const { home, store } = await storeWithKey();
  fs.rmSync(join(home, 'store/secret/key/@1.json'));
  expect(await store.read(at('key'), 1)).toEqual({ state: 'deleted', version: 1 });
});

test('a home that is a file, or a link to a disk that is not there, is not an empty store', async () => {
  const folder = scratch();
  fs.writeFileSync(join(folder, 'file'), '');
  fs.symlinkSync(join(folder, 'unmounted'), join(folder, 'link'));
  const read = (name: string) => failureOf(() => open({ FIRSTBOOT_HOME: join(folder, name) }).read(at('key')));
  expect(await read('file')).toMatch(/^StoreMisconfigured: .*ENOTDIR/);
  expect(await read('link')).toMatch(/^StoreUnavailable: .*mounted/);
});

test('writers killed at any moment leave whole versions, no lock, and for a minute at most a draft', async () => {
  const env = { FIRSTBOOT_HOME: scratch() };
  const store = open(env);
  const racers = await Promise.all(['a', 'b'].map((name) => startRacer(env, 'key', name, 'Infinity')));
  for (const { child } of racers) child.stdin.end();
  while ((await store.read(at('key'), 10)).state === 'absent') await sleep(5);
  for (const { child } of racers) child.kill('SIGKILL');
  await Promise.allSettled(racers.map(({ child }) => child));

  const drafts = join(env.FIRSTBOOT_HOME, 'store/.drafts');
  fs.writeFileSync(join(drafts, 'half'), '{"format":1,"fie');
  const longAgo = new Date(Date.now() - 61_000);
  for (const name of fs.readdirSync(drafts)) fs.utimesSync(join(drafts, name), longAgo, longAgo);
  const found = await store.read(at('key'));
  expect(fs.readdirSync(drafts)).toEqual([]);
  const version = found.state === 'present' ? found.version : 0;
  expect(found).toHaveProperty('fields.names.length', version);
  expect(await store.write(at('key'), {}, version)).toMatchObject({ state: 'written' });
});

test('any name has a folder of its own, even where case and Unicode forms are folded', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme', minLength: 1, maxLength: 5 }), (part) => {
      expect(folderName(part)).toMatch(/^[a-z0-9%_-][a-z0-9%._-]*$/);
      expect(partOf(folderName(part))).toBe(part);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('the records that schedules write keep ten versions, and the lock keeps all', async () => {
  const home = scratch();
  const store = open({ FIRSTBOOT_HOME: home });
  const place = { store: { mount: 'secret', prefix: 'talos/lab' } };
  const records = [lastVerify, backupLog, lockRecord].map((record) => record(store, place));
  for (let version = 0; version < 12; version += 1)
    for (const record of records) await record.write({ formatVersion: 1 }, version);
  const filesOf = (key: string) => fs.readdirSync(join(home, 'store/secret/talos/lab/state', key));
  expect(['verify', 'backup', 'lock'].map((key) => filesOf(key).length)).toEqual([10, 10, 12]);
  const { path } = backupLog(store, place);
  expect(await store.read(path)).toMatchObject({ state: 'present', version: 12 });
  expect(await store.read(path, 2)).toEqual({ state: 'deleted', version: 2 });
  expect(await store.write(path, {}, 1)).toEqual({ state: 'conflict' });
});
