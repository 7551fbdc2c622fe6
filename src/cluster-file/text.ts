// Text files as editors and shells save them.
import { existsSync } from 'node:fs';
import { constants, open, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { errorCode } from '../adapters/error-code.js';
import { sleep } from '../adapters/time.js';

export const MIB = 1024 * 1024;

export type TextRead = { read: true; text: string } | { read: false; missing: boolean; why: string };

const CAUSES: Record<string, string> = {
  ENOENT: 'does not exist',
  ENOTDIR: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'may not be read by this user',
};

const NOT_TEXT = 'is not text in UTF-8, or in UTF-16 with a byte order mark: save it as UTF-8';
const PIPE_LIMIT_MS = 60_000;
const CHUNK_BYTES = 65_536;

/** The text with LF line ends and no byte order mark. Undefined for bytes that are not text. */
function decodeText(bytes: Buffer): string | undefined {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return text.includes('\0') ? undefined : text.replace(/^\uFEFF+/gm, '').replace(/\r{0,2}\n|\r/g, '\n');
  } catch {
    return undefined;
  }
}

/** Text pasted from a page has no-break spaces where YAML needs plain ones, and may still have its code fence. */
export function asTyped(text: string): string {
  const spaced = text.replace(/^[ \u00a0-]*(?:[\w<./-]+:[ \u00a0]+)?/gm, (start) => start.replaceAll('\u00a0', ' '));
  return spaced.replace(/^```\w* *$/gm, '');
}

/** The author of a cluster.yaml may have used `~` or Windows's separator. */
export function pathFrom(folder: string, written: string): string {
  const path = resolve(folder, written.replace(/^~(?=[\\/])/, homedir));
  return existsSync(path) ? path : resolve(path.replaceAll('\\', '/'));
}

/** A secret can be pasted where a path belongs, so only what looks like a file's name is shown. */
export function shownPath(path: string): string {
  return /(\.(ya?ml|json|patch|tgz)|\btalosconfig)$/i.test(path) && path.length < 200 ? path : 'a file';
}

/** A pipe is how a secret is passed with no file, as in `<(command)`. Text in place of the bytes says why there are none. */
async function readBytes(path: string, mostBytes: number): Promise<Buffer | string> {
  const kind = await stat(path);
  if (kind.isCharacterDevice() || kind.isBlockDevice() || kind.isSocket()) return 'is a device or a socket, not a file';
  // A blocking open or read of a pipe may never return, and no signal can end it.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const chunks: Buffer[] = [];
    for (let size = 0, deadline = performance.now() + PIPE_LIMIT_MS; size <= mostBytes;) {
      if (performance.now() > deadline) return `did not end within ${PIPE_LIMIT_MS / 1000} seconds`;
      const chunk = await file.read(Buffer.alloc(CHUNK_BYTES)).catch((error: unknown) => {
        if (errorCode(error) !== 'EAGAIN') throw error;
        return sleep(10);
      });
      if (!chunk) continue;
      if (chunk.bytesRead === 0)
        return size === 0 && kind.isFIFO() ? 'is a pipe with nothing to read, not a file' : Buffer.concat(chunks);
      chunks.push(chunk.buffer.subarray(0, chunk.bytesRead));
      size += chunk.bytesRead;
    }
    return `is past the limit of ${mostBytes / MIB} MiB`;
  } finally {
    await file.close();
  }
}

/** Reads no more than the limit, so that a huge or endless file costs nothing. `why` completes "<file> ...". */
export async function readText(path: string, mostBytes: number): Promise<TextRead> {
  let missing = false;
  const refused = (why: string): TextRead => ({ read: false, missing, why });
  const bytes = await readBytes(path, mostBytes).catch((error: unknown) => {
    const code = errorCode(error) ?? 'no cause given';
    missing = code === 'ENOENT' || code === 'ENOTDIR';
    return CAUSES[code] ?? `cannot be read (${code})`;
  });
  if (typeof bytes === 'string') return refused(bytes);
  if (bytes.toString('latin1', 0, 9) === '\0GITCRYPT') return refused('is encrypted, and needs git-crypt unlock');
  const text = decodeText(bytes);
  return text === undefined ? refused(NOT_TEXT) : { read: true, text };
}
