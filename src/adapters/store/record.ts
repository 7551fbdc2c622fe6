import type { z } from 'zod';
import { ProblemError, type ProblemType } from '../../domain/problems.js';
import type { SecretPath, SecretStore, StoreRead } from './secret-store.js';

export interface RecordKind<T> {
  /** Completes "... is not", as in "a mesh record". */
  name: string;
  /** The newest `formatVersion` that the schema takes. A secret that people store has none. */
  format?: number;
  schema: z.ZodType<T>;
  /** `forget` where deleting the key is how an operator starts afresh. */
  whenDeleted: 'forget' | 'refuse';
  /** For a record that a schedule writes for ever. See `SecretStore.write`. */
  keep?: number;
  /** By default StoreMisconfigured, SecretMissing, and StoreUnavailable, which an activity waits out. */
  failures?: { unreadable?: ProblemType; deleted?: ProblemType; contended?: ProblemType };
}

export type RecordState<T> =
  | { state: 'absent'; version: 0 }
  | { state: 'present'; version: number; value: T }
  | { state: 'deleted'; version: number }
  /** `reason` completes "The record ...". */
  | { state: 'unreadable'; version: number; reason: string };

/** What a key holds, and the version that a write must name to replace it. */
export interface Versioned<T> {
  value: T;
  version: number;
}

/** Each round has a winner, so this many writers at once all get through. */
const MOST_TRIES = 32;

export function parseRecord<T>({ format, schema }: RecordKind<T>, read: StoreRead): RecordState<T> {
  if (read.state !== 'present') return read.state === 'absent' ? { state: 'absent', version: 0 } : read;
  const { version, fields } = read;
  const found = fields['formatVersion'];
  if (format !== undefined && typeof found === 'number' && found > format) {
    return { state: 'unreadable', version, reason: `has format ${found}, which only a newer firstboot can read` };
  }
  const parsed = schema.safeParse(fields);
  return parsed.success
    ? { state: 'present', version, value: parsed.data }
    : { state: 'unreadable', version, reason: 'is corrupt' };
}

/**
 * One key of the store, with the type of what it holds. A standby server may answer a read with an older version, or
 * with none. Only a write that succeeds proves what the key held, so an act that cannot be undone follows a write.
 */
export class StoredRecord<T extends Record<string, unknown>> {
  readonly path: SecretPath;
  readonly #store: SecretStore;
  readonly #kind: RecordKind<T>;

  constructor(store: SecretStore, path: SecretPath, kind: RecordKind<T>) {
    this.#store = store;
    this.path = path;
    this.#kind = kind;
  }

  /** For messages. */
  get name(): string {
    return `${this.path.mount}/${this.path.key}`;
  }

  /** For a caller that has its own answer to a deleted or unreadable record. */
  async inspect(version?: number): Promise<RecordState<T>> {
    return parseRecord(this.#kind, await this.#store.read(this.path, version));
  }

  /** The value is undefined where there is no record. One that is corrupt or newer throws, and is never written over. */
  async read(): Promise<Versioned<T | undefined>> {
    const found = await this.inspect();
    const { name, whenDeleted, failures } = this.#kind;
    const where = `${this.name} in ${this.#store.location}`;
    if (found.state === 'unreadable') {
      throw new ProblemError({
        type: failures?.unreadable ?? 'StoreMisconfigured',
        message: `${where} is not ${name} that this firstboot can read: it ${found.reason}. It was left as it is.`,
        next: `Use the firstboot that wrote it, or restore its last good version${whenDeleted === 'forget' ? ', or delete the key' : ''}. Then start again.`,
      });
    }
    if (found.state === 'deleted' && whenDeleted === 'refuse') {
      throw new ProblemError({
        type: failures?.deleted ?? 'SecretMissing',
        message: `${where}, which held ${name}, has been deleted. Nothing was generated or changed.`,
        next: `Restore it from a backup, or with: bao kv undelete -versions=${found.version} ${this.name} (or vault). Then start again.`,
      });
    }
    return { value: found.state === 'present' ? found.value : undefined, version: found.version };
  }

  /** One compare-and-set over the version that was read. Undefined if that is no longer the latest. */
  async write(value: T, over: number): Promise<Versioned<T> | undefined> {
    const result = await this.#store.write(this.path, value, over, this.#kind.keep);
    return result.state === 'written' ? { value, version: result.version } : undefined;
  }

  /** Reads, changes and writes, until no other writer comes between. `change` returns undefined to leave the record. */
  async update(
    change: (value: T | undefined) => T | undefined | Promise<T | undefined>,
  ): Promise<Versioned<T | undefined> & { written: boolean }> {
    for (let tries = 0; tries < MOST_TRIES; tries += 1) {
      const stored = await this.read();
      const changed = await change(stored.value);
      if (changed === undefined) return { ...stored, written: false };
      const written = await this.write(changed, stored.version);
      if (written) return { ...written, written: true };
    }
    throw new ProblemError({
      type: this.#kind.failures?.contended ?? 'StoreUnavailable',
      message: `Something else keeps writing ${this.name} in ${this.#store.location}.`,
      next: 'Let it finish, then run the same command again.',
    });
  }
}
