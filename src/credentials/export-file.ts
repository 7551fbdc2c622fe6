// An export on the user's disk: JSON in the age format. Its content is never there in the clear.
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rename, rm, stat, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { AgeError, decrypt, encrypt, type Keys, type Lock } from '../adapters/backup/age.js';
import { errorCode } from '../adapters/error-code.js';
import { EXPORT_FORMAT, exportSchema, MAX_EXPORT_BYTES, type StoreExport } from '../domain/backup/export.js';
import { backupFailed } from '../domain/backup/problems.js';
import { at } from '../domain/config/tree.js';

const AGE_HEADER = 'age-encryption.org/v1';
/** More than age adds to a file of the largest size. */
const ENCRYPTION_BYTES = 1024 * 1024;

async function isAgeFile(path: string): Promise<boolean> {
  return (await buffer(createReadStream(path, { end: AGE_HEADER.length - 1 }))).toString() === AGE_HEADER;
}

/** It replaces only an age file, so that a slip of the argument costs no other. */
export async function writeExport(path: string, content: StoreExport, lock: Lock): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  const text = Buffer.from(JSON.stringify(content));
  if (text.length > MAX_EXPORT_BYTES)
    throw backupFailed('The export would be past its limit of 256 MiB.', 'Export one cluster at a time.');
  try {
    const existing = await stat(path).catch(() => undefined);
    if (existing && !(existing.isFile() && (existing.size === 0 || (await isAgeFile(path)))))
      throw backupFailed(`${path} exists, and is not an age file. It was left as it is.`, 'Name another file.');
    await writeFile(draft, await buffer(encrypt([text], lock)), { flag: 'wx', mode: 0o600, flush: true });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    const code = errorCode(error);
    throw code ? backupFailed(`${path} cannot be written (${code}).`, 'Name another file.') : error;
  }
}

export async function readExport(path: string, keys: Keys): Promise<StoreExport> {
  const refusal = (why: string, next = 'Name a file that firstboot store export wrote.'): Error =>
    backupFailed(`${path} ${why}. Nothing was imported.`, next);
  let json: unknown;
  try {
    if ((await stat(path)).size > MAX_EXPORT_BYTES + ENCRYPTION_BYTES) throw refusal('is past the limit of 256 MiB');
    if (!(await isAgeFile(path))) throw refusal('is not a binary age file');
    json = JSON.parse((await buffer(decrypt(createReadStream(path), keys))).toString());
  } catch (error) {
    if (error instanceof AgeError && error.why === 'wrong-key')
      throw refusal(
        `does not open with that ${'passphrase' in keys ? 'passphrase' : 'key'}`,
        'Give one that it was encrypted to.',
      );
    if (error instanceof AgeError) throw refusal('does not decrypt: it was cut or altered', 'Use another copy.');
    const code = errorCode(error);
    if (code) throw refusal(code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`);
    // What is not JSON is no export, and the parser's message would quote it.
    if (!(error instanceof Object && 'name' in error && error.name === 'SyntaxError')) throw error;
  }
  const format = at(json, 'firstbootExport');
  if (typeof format === 'number' && format > EXPORT_FORMAT)
    throw refusal(`has format ${format}`, 'Use a newer firstboot.');
  const content = exportSchema.safeParse(json).data;
  if (!content) throw refusal('decrypts, and is not an export of a store');
  return content;
}
