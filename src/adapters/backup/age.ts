// Streams in the age format. Its library makes and opens the header, with all keys. The payload's cipher is Node's,
// since the library's own is JavaScript, and takes longer than all else that a snapshot needs.
import { createCipheriv, createDecipheriv, hkdfSync } from 'node:crypto';
import { Decrypter, Encrypter } from 'age-encryption';
import type { Chunks } from './port.js';

export { generateX25519Identity as newIdentity, identityToRecipient as recipientOf } from 'age-encryption';

export type Lock = { recipients: readonly string[] } | { passphrase: string };
export type Keys = { identities: readonly string[] } | { passphrase: string };

/** What is wrong with the file or the key. An error of the stream's source is thrown as it is. */
export class AgeError extends Error {
  override readonly name = 'AgeError';
  readonly why: 'wrong-key' | 'damaged';

  constructor(why: AgeError['why']) {
    super(why);
    this.why = why;
  }
}

const CIPHER = 'chacha20-poly1305';
const CHUNK_BYTES = 64 * 1024;
const TAG_BYTES = 16;
const NONCE_BYTES = 16;
const MOST_HEADER_BYTES = 256 * 1024;

function payloadKey(fileKey: Uint8Array, nonce: Uint8Array): Buffer {
  return Buffer.from(hkdfSync('sha256', fileKey, nonce, 'payload', 32));
}

/** Cuts a stream into age's chunks. Each one's nonce is its number and whether it is the last, which may be full. */
async function* numbered(chunks: Chunks, size: number): AsyncGenerator<[chunk: Uint8Array, nonce: Buffer]> {
  let count = 0;
  const nonce = (last: boolean): Buffer => {
    const bytes = Buffer.alloc(12);
    bytes.writeUIntBE(count++, 5, 6);
    return bytes.fill(Number(last), 11);
  };
  const held = Buffer.allocUnsafe(size);
  let used = 0;
  for await (let rest of chunks) {
    while (rest.length > 0) {
      if (used === size) {
        yield [held, nonce(false)];
        used = 0;
      }
      const taken = rest.subarray(0, size - used);
      held.set(taken, used);
      [used, rest] = [used + taken.length, rest.subarray(taken.length)];
    }
  }
  yield [held.subarray(0, used), nonce(true)];
}

export async function* encrypt(chunks: Chunks, lock: Lock): AsyncGenerator<Uint8Array> {
  const encrypter = new Encrypter();
  if ('passphrase' in lock) {
    // A passphrase takes no other recipient, so the library tells nobody the key. Only small files have one.
    encrypter.setPassphrase(lock.passphrase);
    const all: Uint8Array[] = [];
    for await (const chunk of chunks) all.push(chunk);
    return yield await encrypter.encrypt(Buffer.concat(all));
  }
  let fileKey: Uint8Array = new Uint8Array();
  for (const recipient of lock.recipients) encrypter.addRecipient(recipient);
  encrypter.addRecipient({
    wrapFileKey(key) {
      fileKey = key;
      return [];
    },
  });
  // An empty file is the header, the payload's nonce, and one tag.
  const start = (await encrypter.encrypt('')).subarray(0, -TAG_BYTES);
  if (fileKey.length === 0) throw new Error('The age library gave no file key.');
  const key = payloadKey(fileKey, start.subarray(-NONCE_BYTES));
  yield start;
  for await (const [chunk, nonce] of numbered(chunks, CHUNK_BYTES)) {
    const cipher = createCipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    yield Buffer.concat([cipher.update(chunk), cipher.final(), cipher.getAuthTag()]);
  }
}

async function openHeader(header: Uint8Array, keys: Keys): Promise<Uint8Array> {
  const decrypter = new Decrypter();
  if ('passphrase' in keys) decrypter.addPassphrase(keys.passphrase);
  else for (const identity of keys.identities) decrypter.addIdentity(identity);
  // It is tried last, so it is reached only when no key has matched.
  decrypter.addIdentity({ unwrapFileKey: () => Promise.reject(new AgeError('wrong-key')) });
  return decrypter
    .decryptHeader(header)
    .catch((error: unknown) => Promise.reject(error instanceof AgeError ? error : new AgeError('damaged')));
}

/** Each chunk is authentic when it is yielded. Only the end shows that the file is whole. */
export async function* decrypt(chunks: Chunks, keys: Keys): AsyncGenerator<Uint8Array> {
  let key: Buffer | undefined;
  async function* payload(): AsyncGenerator<Uint8Array> {
    let start = Buffer.alloc(0);
    for await (const chunk of chunks) {
      if (key) {
        yield chunk;
        continue;
      }
      start = Buffer.concat([start, chunk]);
      const macAt = start.indexOf('\n--- ');
      const end = macAt < 0 ? 0 : start.indexOf('\n', macAt + 1) + 1;
      if (end > 0 && start.length >= end + NONCE_BYTES) {
        key = payloadKey(await openHeader(start.subarray(0, end), keys), start.subarray(end, end + NONCE_BYTES));
        yield start.subarray(end + NONCE_BYTES);
      } else if (start.length > MOST_HEADER_BYTES) return;
    }
  }

  for await (const [chunk, nonce] of numbered(payload(), CHUNK_BYTES + TAG_BYTES)) {
    if (!key || chunk.length < TAG_BYTES) throw new AgeError('damaged');
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    const plain = decipher.setAuthTag(chunk.subarray(-TAG_BYTES)).update(chunk.subarray(0, -TAG_BYTES));
    try {
      decipher.final();
    } catch {
      throw new AgeError('damaged');
    }
    yield plain;
  }
}
