import { randomUUID } from 'node:crypto';
import { link, lstat, mkdir, open, readdir, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorCode } from '../error-code.js';

const DRAFT_LIFETIME_MS = 60_000;

/** Undefined for a path that certainly does not exist. A link that leads nowhere may be an unmounted disk. */
export async function unlessMissing<T>(path: string, read: (path: string) => Promise<T>): Promise<T | undefined> {
  try {
    return await read(path);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
    await stat(await nearestExisting(path));
    return undefined;
  }
}

export async function nearestExisting(path: string): Promise<string> {
  try {
    await lstat(path);
    return path;
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' || path === dirname(path)) throw error;
    return nearestExisting(dirname(path));
  }
}

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

/** Syncs every parent up to `top`, since another process may have made one and died before it synced it. */
export async function makeDurableFolder(path: string, top: string): Promise<void> {
  const firstMade = await mkdir(path, { recursive: true, mode: 0o700 });
  const last = firstMade && firstMade.length <= top.length ? dirname(firstMade) : top;
  for (let child = path; child !== last; child = dirname(child)) await syncFolder(dirname(child));
}

/**
 * Creates a whole file, or returns false where the name is taken. link() is atomic and never replaces a file, so it
 * picks one winner among processes, with no lock for a killed one to leave behind.
 */
export async function createOnce(path: string, text: string, drafts: string): Promise<boolean> {
  const draft = join(drafts, randomUUID());
  const file = await open(draft, 'wx', 0o600);
  let created = true;
  try {
    await file.writeFile(text);
    await file.sync();
    await link(draft, path);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
    created = false;
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
  await syncFolder(dirname(path));
  return created;
}

/** Removes what killed writers left. A writer that was only frozen finds its draft gone, and fails. */
export async function sweepDrafts(drafts: string): Promise<void> {
  for (const name of await readdir(drafts)) {
    const { mtimeMs } = await lstat(join(drafts, name));
    if (Math.abs(Date.now() - mtimeMs) > DRAFT_LIFETIME_MS) await rm(join(drafts, name), { force: true });
  }
}
