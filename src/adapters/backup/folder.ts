import { createReadStream, createWriteStream } from 'node:fs';
import { readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { backupFailed } from '../../domain/backup/problems.js';
import { errorCode } from '../error-code.js';
import { makeDurableFolder, syncFolder, unlessMissing } from '../store/durable-files.js';
import type { BackupTarget, Chunks } from './port.js';

const PART = '.part';
const BUFFER_BYTES = 1024 * 1024;

const CAUSES: Record<string, string> = {
  ENOSPC: 'its disk is full',
  EDQUOT: 'its disk quota is used up',
  EACCES: 'the service is not allowed to',
  EPERM: 'the service is not allowed to',
  EROFS: 'its file system is read-only',
  ENOTDIR: 'a part of that path is a file',
  EEXIST: 'a part of that path is a file',
  ENOENT: 'it is not there',
};

export class FolderTarget implements BackupTarget {
  readonly location: string;
  readonly #signal: AbortSignal;

  constructor(folder: string, signal: AbortSignal) {
    this.location = folder;
    this.#signal = signal;
  }

  list(): Promise<Map<string, number>> {
    return this.#doing('list', async () => {
      const sizes = new Map<string, number>();
      for (const name of await this.#names()) {
        const found = name.endsWith(PART)
          ? undefined
          : await unlessMissing(join(this.location, name), (it) => stat(it));
        if (found?.isFile()) sizes.set(name, found.size);
      }
      return sizes;
    });
  }

  write(name: string, chunks: Chunks): Promise<void> {
    const path = join(this.location, name);
    return this.#doing('write to', async () => {
      await makeDurableFolder(this.location, dirname(this.location));
      try {
        const file = createWriteStream(path + PART, { mode: 0o600, flush: true, highWaterMark: BUFFER_BYTES });
        await pipeline(chunks, file, { signal: this.#signal });
        await rename(path + PART, path);
      } finally {
        await rm(path + PART, { force: true });
      }
      await syncFolder(this.location);
    });
  }

  async *read(name: string): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(join(this.location, name), { highWaterMark: BUFFER_BYTES, signal: this.#signal });
    } catch (error) {
      throw this.#failure(`read ${name} in`, error);
    }
  }

  remove(name: string): Promise<void> {
    return this.#doing(`remove ${name} from`, () => rm(join(this.location, name), { force: true }));
  }

  async clearUnfinished(abandoned: (name: string) => boolean): Promise<void> {
    for (const name of await this.#doing('list', () => this.#names()))
      if (name.endsWith(PART) && abandoned(name.slice(0, -PART.length))) await this.remove(name);
  }

  sharesDiskWith(folder: string): Promise<boolean> {
    return this.#doing('read', async () => (await stat(this.location)).dev === (await stat(folder)).dev);
  }

  close(): void {}

  async #names(): Promise<string[]> {
    return (await unlessMissing(this.location, (it) => readdir(it))) ?? [];
  }

  #doing<T>(action: string, work: () => Promise<T>): Promise<T> {
    return work().catch((error: unknown) => Promise.reject(this.#failure(action, error)));
  }

  #failure(action: string, error: unknown): unknown {
    const code = errorCode(error);
    if (!code || !(error instanceof Object && 'syscall' in error)) return error;
    return backupFailed(
      `The service could not ${action} ${this.location}: ${CAUSES[code] ?? 'the file system refused'} (${code}).`,
      "Mend that on the service's host, or change backup.to. Then run the same command again.",
    );
  }
}
