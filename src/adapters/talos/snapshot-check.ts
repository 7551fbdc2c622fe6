// Talos ends a snapshot's stream well even when etcd fails in the middle, and talosctl never compares the hash.
import { createHash } from 'node:crypto';

const HASH_BYTES = 32;
const BBOLT_MAGIC = Buffer.from('edda0ced', 'hex');
const MAGIC_AT = 16;

export interface SnapshotFacts {
  bytes: number;
  /** The hash at the file's end, in hex: the SHA-256 of all that precedes it. */
  hash: string;
}

export type SnapshotVerdict = ({ whole: true } & SnapshotFacts) | { whole: false; reason: string };

/** Checks an etcd snapshot as it passes, and keeps none of it. */
export class SnapshotCheck {
  readonly #hash = createHash('sha256');
  #head: Buffer = Buffer.alloc(0);
  #tail: Buffer = Buffer.alloc(0);
  #bytes = 0;

  add(chunk: Uint8Array): void {
    const wanted = MAGIC_AT + BBOLT_MAGIC.length - this.#head.length;
    if (wanted > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, wanted)]);
    this.#bytes += chunk.length;
    const ends = Buffer.concat([this.#tail, chunk.subarray(-HASH_BYTES)]);
    this.#hash.update(ends.subarray(0, -HASH_BYTES)).update(chunk.subarray(0, -HASH_BYTES));
    this.#tail = ends.subarray(-HASH_BYTES);
  }

  /** Of what has been added so far. */
  get verdict(): SnapshotVerdict {
    const bytes = this.#bytes;
    if (bytes === 0) return { whole: false, reason: 'the snapshot is empty' };
    if (!this.#head.subarray(MAGIC_AT).equals(BBOLT_MAGIC))
      return { whole: false, reason: 'it is not an etcd snapshot' };
    if (bytes % 512 !== HASH_BYTES) return { whole: false, reason: `the snapshot is cut short after ${bytes} bytes` };
    return this.#hash.copy().digest().equals(this.#tail)
      ? { whole: true, bytes, hash: this.#tail.toString('hex') }
      : { whole: false, reason: 'the snapshot does not match the hash at its end' };
  }
}
