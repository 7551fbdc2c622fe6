// A kubeconfig or talosconfig on the user's disk. It may hold their only keys to other clusters.
import { randomUUID } from 'node:crypto';
import { chmod, chown, mkdir, readlink, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { lock } from 'proper-lockfile';
import { type Document, parseDocument, stringify } from 'yaml';
import { errorCode } from '../adapters/error-code.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { MIB, readText } from '../cluster-file/text.js';
import { isMap } from '../domain/config/tree.js';
import { ProblemError } from '../domain/problems.js';

export interface OwnFile {
  path: string;
  exists: boolean;
  text: string;
  content: Record<string, unknown>;
}

const MOST_BYTES = 32 * MIB;

export function leftAlone(path: string, why: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidConfig', message: `${path} ${why}. It was left as it is.`, next });
}

export function unreadable(path: string, why: string): ProblemError {
  return leftAlone(path, why, 'Mend it, or write to another file with: --output PATH');
}

export async function readOwnFile(path: string): Promise<OwnFile> {
  const file = await readText(path, MOST_BYTES);
  if (!file.read && file.missing) return { path, exists: false, text: '', content: {} };
  if (!file.read) throw unreadable(path, file.why);
  const yaml = parseSecretYaml(file.text);
  if (!yaml.parsed) throw unreadable(path, `is not YAML (${yaml.where})`);
  const [content = {}, second] = yaml.documents;
  if (!isMap(content) || second !== undefined) throw unreadable(path, 'is not one YAML map');
  if ('sops' in content) throw leftAlone(path, 'is encrypted with sops', 'Write to another file with: --output PATH');
  return { path, exists: true, text: file.text, content };
}

/** Where the links at a path lead, also where the last one dangles. */
async function followed(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
    const folder = await followed(dirname(path));
    const link = await readlink(path).catch(() => undefined);
    return link === undefined ? join(folder, basename(path)) : followed(resolve(folder, link));
  }
}

function unwritable(path: string, error: unknown): ProblemError {
  const code = errorCode(error) ?? 'no cause given';
  if (code !== 'ELOCKED') return leftAlone(path, `cannot be written (${code})`, 'Name another file: --output PATH');
  return leftAlone(path, 'is being changed by another program', `If none is running, remove ${path}.lock.`);
}

/** Holds `<path>.lock`, which is kubectl's lock too, so that two changes at once lose neither. */
export async function whileLocked<T>(path: string, work: () => Promise<T>): Promise<T> {
  const found = await stat(path).catch(() => undefined);
  // Reading a pipe would wait for ever, and a rename would replace it.
  if (found && !found.isFile()) throw leftAlone(path, 'is not a plain file', 'Name one with: --output PATH');
  let release: () => Promise<void>;
  try {
    const target = await followed(resolve(path));
    await mkdir(dirname(target), { recursive: true, mode: 0o700 });
    const retries = { retries: 60, factor: 1, minTimeout: 250 };
    release = await lock(target, { realpath: false, retries, onCompromised: () => {} });
  } catch (error) {
    throw unwritable(path, error);
  }
  try {
    return await work();
  } finally {
    await release().catch(() => {});
  }
}

/** A reader sees the old file or the new one, and no other user sees either. Returns whether the text changed. */
export async function writeOwnFile(file: OwnFile, text: string): Promise<boolean> {
  let draft: string | undefined;
  try {
    const target = await followed(resolve(file.path));
    const old = file.exists ? await stat(target) : undefined;
    if (old && text === file.text) {
      if (old.mode & 0o077) await chmod(target, 0o600);
      return false;
    }
    draft = `${target}.${randomUUID()}.tmp`;
    await writeFile(draft, text, { flag: 'wx', mode: 0o600, flush: true });
    // Under sudo, the file would otherwise become root's.
    if (old) await chown(draft, old.uid, old.gid).catch(() => {});
    await rename(draft, target);
    return true;
  } catch (error) {
    if (draft) await rm(draft, { force: true }).catch(() => {});
    throw unwritable(file.path, error);
  }
}

export type Edit = [path: (string | number)[], value: unknown];

function set(document: Document, [path, value]: Edit): void {
  // Go reads YAML 1.1, where a name such as "no" needs quotes.
  document.setIn(path, parseDocument(stringify(value, { version: '1.1', lineWidth: 0 })).contents);
  const parent = document.getIn(path.slice(0, -1), true);
  if (typeof parent === 'object' && parent !== null && 'flow' in parent) parent.flow = false;
}

/** The file's text with these values set. Its comments, order and indentation stay. */
export function edited(file: OwnFile, edits: readonly Edit[]): string {
  if (edits.length === 0) return file.text;
  const document: Document = parseDocument(file.text, { logLevel: 'silent' });
  if (Object.keys(file.content).length === 0) document.contents = document.createNode({});
  try {
    for (const edit of edits) {
      const [section = ''] = edit[0];
      // kubectl writes `clusters: null` for an empty list.
      if (edit[0].length > 1 && document.get(section) == null) document.delete(section);
      set(document, edit);
    }
    if (file.text.trimStart().startsWith('{')) return `${JSON.stringify(document.toJS(), undefined, 2)}\n`;
    const indent = /^[\w-]+:\n( {2,8})\w/m.exec(file.text)?.[1]?.length ?? 2;
    return document.toString({ lineWidth: 0, indent, indentSeq: !/^[\w-]+:\n- /m.test(file.text) });
  } catch {
    throw unreadable(file.path, 'has an anchor or alias in an entry that would change');
  }
}

/** The name itself, else the first of name-2, name-3... that `usable` takes, so that a second merge finds the same. */
export function firstUsable(name: string, usable: (candidate: string) => boolean): string {
  for (let count = 1; ; count++) {
    const candidate = count === 1 ? name : `${name}-${count}`;
    if (usable(candidate)) return candidate;
  }
}

export interface Saved {
  path: string;
  context: string;
  /** False where the file already held all of it. */
  changed: boolean;
  /** Whether the context is the current one. A merge never takes that from another. */
  current: boolean;
  notes: string[];
}
