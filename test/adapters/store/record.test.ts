import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { type RecordKind, StoredRecord } from '../../../src/adapters/store/record.js';
import type { SecretStore } from '../../../src/adapters/store/secret-store.js';
import { scratchFolders } from '../../support/folders.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
const folder = scratchFolders();
const schema = z.object({ formatVersion: z.literal(1), count: z.number() });
type Counter = z.output<typeof schema>;
const kind: RecordKind<Counter> = { name: 'a counter', format: 1, schema, whenDeleted: 'refuse' };
const counter = (store: SecretStore, more?: Partial<typeof kind>) =>
  new StoredRecord(store, at('counter'), { ...kind, ...more });
const add = (last?: Counter): Counter => ({ formatVersion: 1, count: (last?.count ?? 0) + 1 });

function answering(store: SecretStore, read: SecretStore['read']): SecretStore {
  return { location: store.location, read, write: store.write.bind(store) } as SecretStore;
}

test('twenty updates at once lose none', async () => {
  const record = counter(open({ FIRSTBOOT_HOME: folder() }));
  await Promise.all(Array.from({ length: 20 }, () => record.update(add)));
  expect(await record.update(() => undefined)).toEqual({
    value: { formatVersion: 1, count: 20 },
    version: 20,
    written: false,
  });
});

test.each([
  [{ formatVersion: 2, count: 1 }, 'has format 2, which only a newer firstboot can read'],
  [{ formatVersion: 1, count: 'hunter2' }, 'is corrupt'],
])('the record %j is not absent, is not quoted and is not written over', async (fields, reason) => {
  const store = open({ FIRSTBOOT_HOME: folder() });
  await store.write(at('counter'), fields, 0);
  const failure = await failureOf(() => counter(store).update(add));
  expect(failure).toMatch(new RegExp(`^StoreMisconfigured: secret/counter .* is not a counter .* it ${reason}\\.`));
  expect(failure).not.toContain('hunter2');
  expect(await counter(store).inspect()).toEqual({ state: 'unreadable', version: 1, reason });
});

test('a deleted record is refused, unless its kind may be forgotten', async () => {
  const store = open({ FIRSTBOOT_HOME: folder() });
  await counter(store).update(add);
  const deleted = answering(store, async () => ({ state: 'deleted', version: 1 }));
  expect(await failureOf(() => counter(deleted).update(add))).toMatch(/^SecretMissing: .*undelete -versions=1/);
  expect(await counter(deleted, { whenDeleted: 'forget' }).update(add)).toMatchObject({ version: 2 });
});

test('an update never writes over a version that has been replaced, whatever a standby shows', async () => {
  const store = open({ FIRSTBOOT_HOME: folder() });
  await counter(store).update(add);
  await counter(store).update(add);
  const behindFor = (reads: number) => counter(answering(store, (path) => store.read(path, reads-- > 0 ? 1 : 0)));
  expect(await failureOf(() => behindFor(Infinity).update(add))).toMatch(/^StoreUnavailable/);
  expect(await behindFor(3).update(add)).toMatchObject({ value: { count: 3 }, version: 3 });
});
