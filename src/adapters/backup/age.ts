// Streams in the age format.
import { ReadableStream } from 'node:stream/web';
import { Decrypter, Encrypter, generateHybridIdentity, generateX25519Identity } from 'age-encryption';
import type { Chunks } from './port.js';

export { identityToRecipient as recipientOf } from 'age-encryption';

export function isPostQuantum(recipient: string): boolean {
  return /^age1(tag)?pq1/.test(recipient);
}

/** A file is only as strong as its weakest recipient, so a key is post-quantum where one `beside` it is. */
export function newIdentity(beside: readonly string[] = []): Promise<string> {
  return beside.some(isPostQuantum) ? generateHybridIdentity() : generateX25519Identity();
}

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

export async function* encrypt(chunks: Chunks, lock: Lock): AsyncGenerator<Uint8Array> {
  const encrypter = new Encrypter();
  if ('passphrase' in lock) encrypter.setPassphrase(lock.passphrase);
  else for (const recipient of lock.recipients) encrypter.addRecipient(recipient);
  yield* await encrypter.encrypt(ReadableStream.from(chunks) as globalThis.ReadableStream<Uint8Array>);
}

/** Each chunk is authentic when it is yielded. Only the end shows that the file is whole. */
export async function* decrypt(chunks: Chunks, keys: Keys): AsyncGenerator<Uint8Array> {
  const decrypter = new Decrypter();
  if ('passphrase' in keys) decrypter.addPassphrase(keys.passphrase);
  else for (const identity of keys.identities) decrypter.addIdentity(identity);
  // It is tried last, so it is reached only when no key has matched.
  decrypter.addIdentity({ unwrapFileKey: () => Promise.reject(new AgeError('wrong-key')) });

  let sourceError: unknown;
  async function* watched(): AsyncGenerator<Uint8Array> {
    try {
      yield* chunks;
    } catch (error) {
      throw (sourceError = error);
    }
  }
  const source = watched();
  try {
    yield* await decrypter.decrypt(ReadableStream.from(source) as globalThis.ReadableStream<Uint8Array>);
  } catch (error) {
    throw sourceError ?? (error instanceof AgeError ? error : new AgeError('damaged'));
  } finally {
    await source.return(undefined);
  }
}
