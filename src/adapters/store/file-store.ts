import type { Dirent } from 'node:fs';
import { access, chmod, constants, readdir, readFile, rm, rmdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import PQueue from 'p-queue';
import { ProblemError } from '../../domain/problems.js';
import { mapBounded } from '../each.js';
import { errorCode } from '../error-code.js';
import { SingleFlight } from '../single-flight.js';
import { createOnce, makeDurableFolder, nearestExisting, sweepDrafts, unlessMissing } from './durable-files.js';
import * as format from './file-format.js';
import { splitFolder, splitKey, type SplitPath } from './paths.js';
import { denied, misconfigured, unavailable } from './problems.js';
import type { SecretPath, StoredVersion, StoreRead, StoreWrite, VersionedStore } from './secret-store.js';

const CALL_LIMIT_MS = 30_000;
const OPEN_FILES = 32;

const namesIn = async (folder: string): Promise<string[]> => (await unlessMissing(folder, (at) => readdir(at))) ?? [];
const entriesIn = async (folder: string): Promise<Dirent[]> =>
  (await unlessMissing(folder, (at) => readdir(at, { withFileTypes: true }))) ?? [];
const isKeyFolder = (entry: Dirent): boolean => !entry.isFile() && format.partOf(entry.name) !== undefined;
const versionsIn = async (folder: string): Promise<number[]> =>
  (await namesIn(folder)).flatMap((name) => format.versionOf(name) ?? []).sort((a, b) => a - b);
const textOf = (file: string): Promise<string | undefined> => unlessMissing(file, (at) => readFile(at, 'utf8'));

/** A key is a folder, and each of its versions is a file that never changes. Nothing is made before the first write. */
export class FileStore implements VersionedStore {
  readonly location: string;
  readonly #drafts: string;
  readonly #checks = new SingleFlight<void>();
  readonly #queue = new PQueue({ concurrency: OPEN_FILES, timeout: CALL_LIMIT_MS, throwOnTimeout: true });

  constructor(folder: string) {
    this.location = resolve(folder);
    this.#drafts = join(this.location, '.drafts');
  }

  async read(path: SecretPath, version?: number): Promise<StoreRead> {
    return this.#at(splitKey(path), 'read', async (folder) => {
      const latest = format.latestVersion(await namesIn(folder));
      // As in KV v2, version 0 is the latest.
      const wanted = version || latest;
      if (latest === 0 || wanted > latest) return { state: 'absent' };
      const file = join(folder, format.versionFileName(wanted));
      const text = await textOf(file);
      if (text === undefined) return { state: 'deleted', version: wanted };
      return { state: 'present', version: wanted, fields: format.decodeVersion(text, file) };
    });
  }

  async write(
    path: SecretPath,
    fields: Record<string, unknown>,
    expectedVersion: number,
    keep = Infinity,
  ): Promise<StoreWrite> {
    return this.#at(splitKey(path), 'write', async (folder) => {
      const names = await namesIn(folder);
      if (format.latestVersion(names) !== expectedVersion) return { state: 'conflict' };
      await this.#create();
      if (expectedVersion === 0) await makeDurableFolder(folder, this.location);
      const version = expectedVersion + 1;
      const file = join(folder, format.versionFileName(version));
      const won = await createOnce(file, format.encodeVersion(fields), this.#drafts);
      if (!won) return { state: 'conflict' };
      const dropped = names.filter((name) => (format.versionOf(name) ?? Infinity) <= version - keep);
      await Promise.all(dropped.map((name) => rm(join(folder, name), { force: true })));
      return { state: 'written', version };
    });
  }

  async list(path: SecretPath): Promise<string[]> {
    return this.#at(splitFolder(path), 'list', listFolder);
  }

  async permissions(path: SecretPath): Promise<{ read: boolean; write: boolean }> {
    return this.#at(splitKey(path), 'inspect', async (folder) => {
      const nearest = await nearestExisting(folder);
      const may = (mode: number): Promise<boolean> =>
        access(nearest, mode | constants.X_OK).then(
          () => true,
          () => false,
        );
      return { read: await may(constants.R_OK), write: await may(constants.W_OK) };
    });
  }

  async versions(path: SecretPath): Promise<StoredVersion[]> {
    return this.#at(splitKey(path), 'read', async (folder) => {
      const found: StoredVersion[] = [];
      for (const version of await versionsIn(folder)) {
        const file = join(folder, format.versionFileName(version));
        const text = await textOf(file);
        if (text !== undefined) found.push({ version, writtenAt: format.writtenAt(text, file) });
      }
      return found;
    });
  }

  async destroy(path: SecretPath, versions: readonly number[]): Promise<void> {
    await this.#at(splitKey(path), 'prune', (folder) => removeVersions(folder, versions));
  }

  async remove(path: SecretPath): Promise<void> {
    await this.#at(splitKey(path), 'prune', async (folder) => {
      await removeVersions(folder, await versionsIn(folder));
      // It stays where it is the folder of other keys too.
      await rmdir(folder).catch(() => undefined);
    });
  }

  /** A write drops versions only where it is told to. */
  keepEveryVersion(): Promise<void> {
    return Promise.resolve();
  }

  async close(): Promise<void> {
    await this.#queue.onIdle();
  }

  async #create(): Promise<void> {
    await makeDurableFolder(this.#drafts, this.location);
    const marker = join(this.location, format.FORMAT_FILE);
    if ((await textOf(marker)) !== undefined) return;
    // A folder that was made beforehand has the mode of its maker's umask.
    await chmod(this.location, 0o700).catch(() => undefined);
    await createOnce(marker, format.FORMAT_TEXT, this.#drafts);
  }

  async #check(): Promise<void> {
    const marker = join(this.location, format.FORMAT_FILE);
    format.checkFormat((await textOf(marker)) ?? format.FORMAT_TEXT, marker);
    // A read-only copy of the store can still be read.
    await sweepDrafts(this.#drafts).catch(() => undefined);
  }

  async #at<T>(path: SplitPath, verb: string, action: (folder: string) => Promise<T>): Promise<T> {
    const folder = join(this.location, ...[path.mount.join('/'), ...path.key].map(format.folderName));
    const call = async (): Promise<T> => {
      await this.#checks.share('', () => this.#check());
      return action(folder);
    };
    try {
      return await this.#queue.add(call, { throwOnTimeout: true });
    } catch (error) {
      throw explain(error, `Could not ${verb} ${path.shown} in the file store at ${this.location}`);
    }
  }
}

/** One by one and oldest first, so that an interruption never makes an older version the latest. */
async function removeVersions(folder: string, versions: readonly number[]): Promise<void> {
  for (const version of versions) await rm(join(folder, format.versionFileName(version)), { force: true });
}

/** Whether a folder is a key itself, and whether there is one below it. An interrupted write leaves empty folders. */
async function keysAt(folder: string): Promise<{ here: boolean; below: boolean }> {
  const entries = await entriesIn(folder);
  const here = format.latestVersion(entries.map(({ name }) => name)) > 0;
  for (const { name } of entries.filter(isKeyFolder)) {
    const child = await keysAt(join(folder, name));
    if (child.here || child.below) return { here, below: true };
  }
  return { here, below: false };
}

async function listFolder(folder: string): Promise<string[]> {
  const listed = await mapBounded((await entriesIn(folder)).filter(isKeyFolder), OPEN_FILES, async ({ name }) => {
    const { here, below } = await keysAt(join(folder, name));
    const part = decodeURIComponent(name);
    return [...(here ? [part] : []), ...(below ? [`${part}/`] : [])];
  });
  return listed.flat().sort();
}

function explain(error: unknown, failure: string): ProblemError {
  if (error instanceof ProblemError) return error;
  const code = errorCode(error) ?? 'no answer from the disk';
  if (['EACCES', 'EROFS'].includes(code)) {
    return denied(`${failure} (${code}).`, 'Run as the user who owns that folder, on a writable file system.');
  }
  if (['ENOTDIR', 'EISDIR', 'ELOOP', 'ENAMETOOLONG', 'EPERM', 'ENOTSUP'].includes(code)) {
    return misconfigured(`${failure} (${code}).`, 'Set FIRSTBOOT_HOME to a folder on a file system with hard links.');
  }
  return unavailable(`${failure} (${code}).`, 'Check that its disk is mounted and has room, then start again.');
}
