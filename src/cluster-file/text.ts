// Text files as editors and shells save them.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { errorCode } from '../adapters/error-code.js';

export const MIB = 1024 * 1024;

export type TextRead = { read: true; text: string } | { read: false; missing: boolean; why: string };

const CAUSES: Record<string, string> = {
  ENOENT: 'does not exist',
  ENOTDIR: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'may not be read by this user',
};

function encodingOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  // Without a byte order mark, UTF-16 shows by the zero half of each ASCII character.
  const start = bytes.subarray(0, 4096);
  const zeros = (parity: number): number => start.filter((byte, index) => byte === 0 && index % 2 === parity).length;
  if (Math.max(zeros(0), zeros(1)) <= start.length / 8) return 'utf-8';
  return zeros(1) > zeros(0) ? 'utf-16le' : 'utf-16be';
}

function decode(bytes: Uint8Array): string | undefined {
  const encoding = encodingOf(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    // Older Windows editors save in this code page, where UTF-8 is expected.
    return encoding === 'utf-8' ? new TextDecoder('windows-1252').decode(bytes) : undefined;
  }
}

/** The text with LF line ends and no byte order mark. Undefined for bytes that are not text. */
function decodeText(bytes: Uint8Array): string | undefined {
  const text = decode(bytes);
  if (text === undefined || text.includes('\0')) return undefined;
  return text.replace(/^\uFEFF+/gm, '').replace(/\r{0,2}\n|\r/g, '\n');
}

/** Reads no more than the limit, so that a huge or endless file costs nothing. `why` completes "<file> ...". */
export async function readText(path: string, mostBytes: number): Promise<TextRead> {
  let bytes: Buffer;
  try {
    bytes = await buffer(createReadStream(path, { end: mostBytes }));
  } catch (error) {
    const code = errorCode(error) ?? 'no cause given';
    return { read: false, missing: CAUSES[code] === CAUSES['ENOENT'], why: CAUSES[code] ?? `cannot be read (${code})` };
  }
  if (bytes.length > mostBytes)
    return { read: false, missing: false, why: `is past the limit of ${mostBytes / MIB} MiB` };
  if (bytes.toString('latin1', 0, 9) === '\0GITCRYPT')
    return { read: false, missing: false, why: 'is encrypted, and needs git-crypt unlock' };
  const text = decodeText(bytes);
  return text === undefined
    ? { read: false, missing: false, why: 'is not text in UTF-8 or UTF-16' }
    : { read: true, text };
}
