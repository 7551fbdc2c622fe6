// An export on the user's disk: JSON in the age format. Its content is never there in the clear.
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rename, rm, stat, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { AgeError, decrypt, encrypt, type Keys, type Lock } from '../adapters/backup/age.js';
import { mapBounded } from '../adapters/each.js';
import { errorCode } from '../adapters/error-code.js';
import { exportLog } from '../adapters/store/catalog.js';
import { isDenied } from '../adapters/store/problems.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { EXPORT_FORMAT, exportSchema, MAX_EXPORT_BYTES, type StoreExport } from '../domain/backup/export.js';
import { backupFailed } from '../domain/backup/problems.js';
import { at } from '../domain/config/tree.js';
import { shellWord } from '../domain/shell-word.js';

const AGE_HEADER = 'age-encryption.org/v1';
/** More than age adds to a file of the largest size. */
const ENCRYPTION_BYTES = 1024 * 1024;
const FILES_NOTED = 100;

async function isAgeFile(path: string): Promise<boolean> {
  return (await buffer(createReadStream(path, { end: AGE_HEADER.length - 1 }))).toString() === AGE_HEADER;
}

async function hashOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  return hash.digest('hex');
}

/** Lets a later export of these clusters replace the file. A store that is only read can still be exported. */
export async function noteExport(store: SecretStore, path: string, { clusters }: StoreExport): Promise<void> {
  const file = { sha256: await hashOf(path), clusters: clusters.length };
  for (const place of clusters)
    await exportLog(store, place)
      .update(({ files } = { formatVersion: 1, files: [] }) =>
        files.some(({ sha256 }) => sha256 === file.sha256)
          ? undefined
          : { formatVersion: 1, files: [...files, file].slice(-FILES_NOTED) },
      )
      .catch((error: unknown) => {
        if (!isDenied(error)) throw error;
      });
}

/** The file that is there may be the only copy of another cluster's keys. */
async function requireReplaceable(store: SecretStore, path: string, { clusters }: StoreExport): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (!existing || (existing.isFile() && existing.size === 0)) return;
  if (!existing.isFile() || !(await isAgeFile(path)))
    throw backupFailed(`${path} exists, and is not an age file. It was left as it is.`, 'Name another file.');
  const hash = await hashOf(path);
  const logs = await mapBounded(clusters, 1, (place) => exportLog(store, place).read());
  const noted = logs.flatMap(({ value }) => value?.files.find(({ sha256 }) => sha256 === hash) ?? []);
  if (noted.length === noted[0]?.clusters) return;
  throw backupFailed(
    `${path} exists, and ${noted.length > 0 ? 'holds' : 'may hold'} the keys of a cluster that this export does not. It was left as it is.`,
    `Name another file, or move that one aside: mv -i ${shellWord(path)} ${shellWord(`${path}.old`)}`,
  );
}

/** It replaces only an earlier export of the same clusters. */
export async function writeExport(store: SecretStore, path: string, content: StoreExport, lock: Lock): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  const text = Buffer.from(JSON.stringify(content));
  if (text.length > MAX_EXPORT_BYTES)
    throw backupFailed('The export would be past its limit of 256 MiB.', 'Export one cluster at a time.');
  try {
    await requireReplaceable(store, path, content);
    await writeFile(draft, await buffer(encrypt([text], lock)), { flag: 'wx', mode: 0o600, flush: true });
    await noteExport(store, draft, content);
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
