/** `key` is the whole path under the mount, with `/` between its parts. */
export interface SecretPath {
  mount: string;
  key: string;
}

export type StoreRead =
  | { state: 'present'; version: number; fields: Record<string, unknown> }
  /** The store says for certain that the key, or the version that was asked for, does not exist. */
  | { state: 'absent' }
  /** Soft-deleted or destroyed: it existed once, so it is never taken for absent. */
  | { state: 'deleted'; version: number };

export type StoreWrite = { state: 'written'; version: number } | { state: 'conflict' };

/**
 * A versioned store with compare-and-set across processes, durable before it answers.
 *
 * A call that gets no definite answer throws a ProblemError: StoreUnavailable (worth trying again; a write may or may
 * not have happened), StoreDenied or StoreMisconfigured. Every call has a time limit of its own.
 */
export interface SecretStore {
  /** Where the secrets are, for messages. It holds no credential. */
  readonly location: string;
  read(path: SecretPath, version?: number): Promise<StoreRead>;
  /**
   * Writes only if the latest version is `expectedVersion`, where 0 means that the key has never been written. A store
   * with no limit of its own may drop all but the last `keep` versions. A writer that stalls through that many writes of
   * others can then be told that it has won, so nothing that guards a call may have a `keep`.
   */
  write(path: SecretPath, fields: Record<string, unknown>, expectedVersion: number, keep?: number): Promise<StoreWrite>;
  /** The names directly under a key, sorted, deleted ones included. The name of a folder ends in `/`. */
  list(path: SecretPath): Promise<string[]>;
  /** What the login may do at a path, without trying it. */
  permissions(path: SecretPath): Promise<{ read: boolean; write: boolean }>;
  close(): Promise<void>;
}

export interface StoredVersion {
  version: number;
  /** In milliseconds since 1970. */
  writtenAt: number;
}

/** What only an operator's commands do to a store. */
export interface VersionedStore extends SecretStore {
  /** Oldest first. A version that is only soft-deleted is among them. */
  versions(path: SecretPath): Promise<StoredVersion[]>;
  /** For good. They must not include the latest. */
  destroy(path: SecretPath, versions: readonly number[]): Promise<void>;
  /** The key and all its versions, for good. It is then absent, and counts from 1 again. */
  remove(path: SecretPath): Promise<void>;
  /** From now on no write pushes an older version of this key out. */
  keepEveryVersion(path: SecretPath): Promise<void>;
}

export function isVersioned(store: SecretStore): store is VersionedStore {
  return 'versions' in store;
}
