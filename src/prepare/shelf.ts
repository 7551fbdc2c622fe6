// One cluster's part of the store, and a record of what was written to it.
import { digestOf } from '../adapters/digest.js';
import type { SecretStore, StoreRead } from '../adapters/store/secret-store.js';
import { ProblemError } from '../domain/problems.js';
import { secretPath, type ClusterAccess } from '../domain/spec/views.js';

export interface StoreChange {
  what: 'secrets' | 'mesh' | 'talosconfig' | 'cni' | 'config';
  /** Under the cluster's prefix. */
  key: string;
  /** 1 for a key that is new. */
  version: number;
}

/** A write that waits until every config has been validated. */
export interface PendingWrite extends Omit<StoreChange, 'version'> {
  fields: Record<string, unknown>;
  /** What the key held when the write was planned. */
  over: StoreRead;
}

export const MOST_ATTEMPTS = 10;

export function textIn(read: StoreRead, ...fields: string[]): string | undefined {
  const values = read.state === 'present' ? fields.map((field) => read.fields[field]) : [];
  return values.find((value): value is string => typeof value === 'string');
}

export class Shelf {
  readonly changes: StoreChange[] = [];
  readonly #store: SecretStore;
  readonly #access: Pick<ClusterAccess, 'store'>;

  constructor(store: SecretStore, access: Pick<ClusterAccess, 'store'>) {
    this.#store = store;
    this.#access = access;
  }

  /** For messages. */
  name(key: string): string {
    const path = secretPath(this.#access, key);
    return `${path.mount}/${path.key} in ${this.#store.location}`;
  }

  read(key: string, version?: number): Promise<StoreRead> {
    return this.#store.read(secretPath(this.#access, key), version);
  }

  keys(): Promise<string[]> {
    return this.#store.list({ mount: this.#access.store.mount, key: this.#access.store.prefix });
  }

  /** The new version, or undefined if someone else has written the key since it was read. */
  async write({ what, key, fields, over }: PendingWrite): Promise<number | undefined> {
    const result = await this.#store.write(
      secretPath(this.#access, key),
      fields,
      over.state === 'absent' ? 0 : over.version,
    );
    if (result.state === 'conflict') return undefined;
    this.changes.push({ what, key, version: result.version });
    return result.version;
  }

  /** The version that holds this config: the latest if it already does, else a new one. */
  async putConfig(key: string, config: string): Promise<number> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const over = await this.read(key);
      const stored = textIn(over, 'config');
      if (over.state === 'present' && stored !== undefined && digestOf(stored) === digestOf(config))
        return over.version;
      const version = await this.write({ what: 'config', key, fields: { config }, over });
      if (version !== undefined) return version;
    }
    throw this.contended(key);
  }

  contended(key: string): ProblemError {
    return new ProblemError({
      type: 'ClusterBusy',
      message: `Something else keeps writing ${this.name(key)}. The lock file was not changed.`,
      next: 'Let it finish, then run the same command again.',
    });
  }

  /** For keys whose loss cannot be made good by generating them again. */
  deleted(key: string, holding: string): ProblemError {
    return new ProblemError({
      type: 'SecretMissing',
      message: `${this.name(key)}, which held ${holding}, has been deleted. Nothing was generated or changed.`,
      next: 'Restore it with "vault kv undelete" or from a backup, then run: firstboot prepare',
    });
  }
}
