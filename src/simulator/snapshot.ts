// An etcd snapshot: a bbolt file, then its SHA-256. bbolt ignores the pages past its own four, which carry the
// simulated Kubernetes and then filler.
import { createHash, randomBytes } from 'node:crypto';

const PAGE = 4096;
const BBOLT_MAGIC = 0xed0cdaed;
const STATE_MARK = Buffer.from('simulated etcd\0\0');
const STATE_AT = 4 * PAGE + STATE_MARK.length + 4;
const HASH_BYTES = 32;
const CHUNK_BYTES = 256 * 1024;

function fnv1a(bytes: Buffer): bigint {
  return bytes.reduce((hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n), 0xcbf29ce484222325n);
}

/** Two meta pages, an empty free list, and a root leaf that holds the empty bucket `meta`. */
function bbolt(): Buffer {
  const file = Buffer.alloc(4 * PAGE);
  const page = (id: number, flags: number): Buffer => {
    const bytes = file.subarray(id * PAGE, (id + 1) * PAGE);
    bytes.writeUInt32LE(id, 0);
    bytes.writeUInt16LE(flags, 8);
    return bytes;
  };
  for (const id of [0, 1]) {
    const meta = page(id, 4);
    const words = { 16: BBOLT_MAGIC, 20: 2, 24: PAGE, 32: 3, 48: 2, 56: 4, 64: id };
    for (const [offset, value] of Object.entries(words)) meta.writeUInt32LE(value, Number(offset));
    meta.writeBigUInt64LE(fnv1a(meta.subarray(16, 72)), 72);
  }
  page(2, 16);
  const leaf = page(3, 2);
  for (const [offset, value] of Object.entries({ 10: 1, 16: 1, 20: 16, 24: 4, 28: 32, 60: 2 }))
    leaf.writeUInt16LE(value, Number(offset));
  leaf.write('meta', 32);
  return file;
}

function headOf(state: string): Buffer {
  const text = Buffer.from(state);
  const head = Buffer.alloc(Math.ceil((STATE_AT + text.length) / PAGE) * PAGE);
  head.set(bbolt());
  head.set(STATE_MARK, 4 * PAGE);
  head.writeUInt32LE(text.length, STATE_AT - 4);
  head.set(text, STATE_AT);
  return head;
}

/** Its database has `dbSize` bytes, in whole pages, or as many as the state needs. Chunks share their memory. */
export function* snapshotChunks(state: string, dbSize: number): Generator<Buffer> {
  const head = headOf(state);
  const hash = createHash('sha256').update(head);
  yield head;
  const filler = randomBytes(CHUNK_BYTES);
  for (let left = Math.ceil(dbSize / PAGE) * PAGE - head.length; left > 0; left -= CHUNK_BYTES) {
    const chunk = filler.subarray(0, left);
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}

/** What etcd would find in an uploaded file. */
export interface Upload {
  /** Of the whole file. */
  sha256: string;
  isBbolt: boolean;
  hash: 'right' | 'wrong' | 'missing';
  /** Undefined for a snapshot of a real etcd, which restores as a new, empty Kubernetes. */
  state: string | undefined;
}

/** Keeps no more of the file than its state. */
export async function readUpload(chunks: AsyncIterable<Buffer>): Promise<Upload> {
  const hash = createHash('sha256');
  const kept: Buffer[] = [];
  let [size, wanted, tail] = [0, STATE_AT, Buffer.alloc(0)];
  for await (const chunk of chunks) {
    if (size < wanted) kept.push(Buffer.from(chunk));
    if (size < STATE_AT && size + chunk.length >= STATE_AT) wanted += stateLength(Buffer.concat(kept));
    size += chunk.length;
    const ends = Buffer.concat([tail, chunk.subarray(-HASH_BYTES)]);
    hash.update(ends.subarray(0, -HASH_BYTES)).update(chunk.subarray(0, -HASH_BYTES));
    tail = ends.subarray(-HASH_BYTES);
  }
  const head = Buffer.concat(kept);
  const right = hash.copy().digest().equals(tail);
  return {
    sha256: hash.update(tail).digest('hex'),
    isBbolt: size >= Math.max(4 * PAGE, wanted > STATE_AT ? wanted : 0) && head.readUInt32LE(16) === BBOLT_MAGIC,
    hash: size % 512 === HASH_BYTES ? (right ? 'right' : 'wrong') : 'missing',
    state: wanted > STATE_AT ? head.toString('utf8', STATE_AT, wanted) : undefined,
  };
}

function stateLength(head: Buffer): number {
  return head.subarray(4 * PAGE, STATE_AT - 4).equals(STATE_MARK) ? head.readUInt32LE(STATE_AT - 4) : 0;
}
