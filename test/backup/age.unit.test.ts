import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { Decrypter, Encrypter } from 'age-encryption';
import { expect, test } from '@jest/globals';
import { decrypt, encrypt, newIdentity, recipientOf } from '../../src/adapters/backup/age.js';

const identity = await newIdentity();
const [lock, keys] = [{ recipients: [await recipientOf(identity)] }, { identities: [identity] }];
const CHUNK = 64 * 1024;

function* inPieces(bytes: Uint8Array, size: number): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

test.each([0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK, 5 * CHUNK + 7])(
  '%i bytes go to the library and back, however they are cut',
  async (size) => {
    const plain = randomBytes(size);
    const [encrypter, decrypter] = [new Encrypter(), new Decrypter()];
    encrypter.addRecipient(lock.recipients[0]!);
    decrypter.addIdentity(identity);
    for (const piece of [1000, CHUNK, 4 * CHUNK + 1]) {
      const ours = await buffer(encrypt(inPieces(plain, piece), lock));
      expect(plain.equals(await decrypter.decrypt(ours))).toBe(true);
      expect(plain.equals(await buffer(decrypt(inPieces(await encrypter.encrypt(plain), piece), keys)))).toBe(true);
    }
  },
);

test('a file that is cut at a chunk, lengthened, reordered or altered is damaged, and another key is wrong', async () => {
  const file = await buffer(encrypt([randomBytes(3 * CHUNK)], lock));
  const sealed = CHUNK + 16;
  const [head, a, b, c] = [file.subarray(0, -3 * sealed), ...inPieces(file.subarray(-3 * sealed), sealed)] as [
    Buffer,
    Buffer,
    Buffer,
    Buffer,
  ];
  for (const parts of [
    [],
    [head],
    [head, a, b],
    [file, a],
    [head, b, a, c],
    [head, a, b, Buffer.from(c).fill(0, 9, 19)],
    [randomBytes(500)],
  ])
    await expect(buffer(decrypt(parts, keys))).rejects.toMatchObject({ why: 'damaged' });
  await expect(buffer(decrypt([file], { identities: [await newIdentity()] }))).rejects.toMatchObject({
    why: 'wrong-key',
  });
});

test("a source's own error is passed on as it is, and a reader that stops ends the source", async () => {
  const file = await buffer(encrypt([randomBytes(9 * CHUNK)], lock));
  const failure = new Error('the disk');
  function* failing(): Generator<Uint8Array> {
    yield file.subarray(0, 2 * CHUNK);
    throw failure;
  }
  await expect(buffer(decrypt(failing(), keys))).rejects.toBe(failure);
  await expect(buffer(encrypt(failing(), lock))).rejects.toBe(failure);
  const source = inPieces(file, 1000);
  for await (const _ of decrypt(source, keys)) break;
  expect(source.next().done).toBe(true);
});
