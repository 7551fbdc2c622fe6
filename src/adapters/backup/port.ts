export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Where one cluster's backups are. A failure of its own is a ProblemError of type BackupFailed, with the cause. */
export interface BackupTarget {
  /** For messages. */
  readonly location: string;
  /** The whole objects, with their sizes. */
  list(): Promise<Map<string, number>>;
  /** The object appears whole and durable, or not at all. If `chunks` throws, what was written is cleared. */
  write(name: string, chunks: Chunks): Promise<void>;
  read(name: string): AsyncIterable<Uint8Array>;
  /** An object that is not there is no failure. */
  remove(name: string): Promise<void>;
  /** Clears the parts that killed writers left of these objects. */
  clearUnfinished(abandoned: (name: string) => boolean): Promise<void>;
  /** Whether this folder of the worker's is on the file system that holds the backups. */
  sharesDiskWith?(folder: string): Promise<boolean>;
  close(): void;
}
