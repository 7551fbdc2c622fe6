import { buffer } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { decrypt, encrypt, newIdentity, recipientOf } from '../../src/adapters/backup/age.js';
import { ensureBackupKey, mixedKeyWarnings } from '../../src/adapters/backup/key.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const place = { store: { mount: 'secret', prefix: 'talos/lab' } };
const quantum = await recipientOf(await newIdentity(['age1pq1']));
const classic = await recipientOf(await newIdentity());

test("beside a post-quantum recipient the cluster's own key is one too, and opens the backup", async () => {
  const key = await ensureBackupKey(new FileStore(scratch()), place, [quantum]);
  const recipients = [await recipientOf(key.identity), quantum];
  const file = await buffer(encrypt([Buffer.from('etcd')], { recipients }));
  expect(file.toString('latin1').match(/^-> \S+/gm)).toEqual(Array(2).fill('-> mlkem768x25519'));
  expect(String(await buffer(decrypt([file], { identities: [key.identity] })))).toBe('etcd');
  expect(await mixedKeyWarnings(key, [quantum])).toEqual([]);
  expect(await mixedKeyWarnings(key, [quantum, classic])).toEqual([expect.stringContaining(classic)]);
});

test('a key that is older than such a recipient stays, with a warning', async () => {
  const store = new FileStore(scratch());
  const key = await ensureBackupKey(store, place, [classic]);
  expect(await ensureBackupKey(store, place, [quantum])).toEqual(key);
  expect(await mixedKeyWarnings(key, [classic])).toEqual([]);
  expect(await mixedKeyWarnings(key, [quantum])).toEqual([expect.stringContaining("the cluster's own key")]);
});
