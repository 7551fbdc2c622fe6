import { existsSync } from 'node:fs';
import { recipientOf } from '../adapters/backup/age.js';
import { lockPathOf, writeSpecFile } from '../cluster-file/lock.js';
import { MIB, readText } from '../cluster-file/text.js';
import { noteExport, readExport, writeExport } from '../credentials/export-file.js';
import { exportCluster, type Exported } from '../credentials/export-store.js';
import { checkImport, importCluster, type Imported } from '../credentials/import-store.js';
import { EXPORT_FORMAT, type StoreExport } from '../domain/backup/export.js';
import { isRecipient } from '../domain/backup/settings.js';
import { listOf } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { listClusters } from '../fleet/list.js';
import { ledgerPath } from '../settings.js';
import { type Call, UsageError } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { adviseBackup, useStore } from './session/store.js';
import { accessOfSource, readSource, specOfSource } from './session/target.js';
import { count } from './terminal/text.js';

const LEAST_PASSPHRASE = 12;

/** The path is not quoted, since the secret itself may have been given in its place. */
async function readSecret(flag: string, path: string): Promise<string> {
  const file = await readText(path, MIB);
  if (file.read) return file.text;
  throw new UsageError(`The file given as ${flag} ${file.why}.`, `${flag} takes the name of a file.`);
}

async function readPassphrase(path: string): Promise<{ passphrase: string }> {
  return { passphrase: (await readSecret('--passphrase-file', path)).split(/\r?\n/)[0] ?? '' };
}

async function ownCluster(call: Call, file: string | undefined): Promise<Exported & { recipients: string[] }> {
  const source = await readSource(file);
  const { cluster, store } = accessOfSource(source);
  const locked = source.kind === 'lock' || existsSync(lockPathOf(source.path));
  const { backup } = source.kind === 'lock' ? source.spec : source.file.content;
  return {
    cluster,
    store,
    spec: locked ? await specOfSource(call, source) : undefined,
    recipients: backup ? backup.recipients : [],
  };
}

/** `missed` says what could not be searched or found, which the export would otherwise lack without a word. */
async function allClusters({ env, options }: Call<ExportOptions>): Promise<{ places: Exported[]; missed: string[] }> {
  const { clusters, warnings } = await listClusters({ env, under: options.under?.split(',') });
  return {
    places: clusters.flatMap(({ cluster, store }) => (store ? { cluster, store } : [])),
    missed: [...warnings, ...clusters.flatMap(({ cluster, store, reason }) => (store ? [] : `${cluster}: ${reason}`))],
  };
}

interface ExportOptions {
  file?: string;
  all?: boolean;
  under?: string;
  recipient?: string[];
  passphraseFile?: string;
}

export async function exportStore(call: Call<ExportOptions>): Promise<Outcome> {
  const [path = ''] = call.args;
  const { file, all, under, recipient, passphraseFile } = call.options;
  if ((all && file !== undefined) || (recipient && passphraseFile !== undefined))
    throw new UsageError('Give --all or --file, and --recipient or --passphrase-file.', 'No file was written.');
  if (under !== undefined && !all) throw new UsageError('--under needs --all.', 'No file was written.');
  const own = all ? undefined : await ownCluster(call, file);
  const recipients = recipient?.map((it) => it.trim()) ?? own?.recipients ?? [];
  const lock = passphraseFile === undefined ? { recipients } : await readPassphrase(passphraseFile);
  if ('passphrase' in lock && lock.passphrase.length < LEAST_PASSPHRASE)
    throw new UsageError(
      `The passphrase has fewer than ${LEAST_PASSPHRASE} characters.`,
      'It guards root keys: choose a longer one.',
    );
  if ('recipients' in lock && (recipients.length === 0 || !recipients.every(isRecipient)))
    throw new UsageError(
      recipients.length === 0 ? 'There is no key to encrypt the export to.' : 'A --recipient is not an age public key.',
      'Make one with: age-keygen -o key.txt. Give the age1... that it prints as --recipient, or in backup.recipients. Or use --passphrase-file.',
    );

  const store = useStore(call);
  const { places, missed } = own ? { places: [own], missed: [] } : await allClusters(call);
  if (missed.length > 0) call.out.warn(`The export may lack clusters. ${listOf(missed, 20)}`);
  const clusters: StoreExport['clusters'] = [];
  for (const place of places) clusters.push(await exportCluster(store, ledgerPath(call.env), place));
  if (clusters.length === 0)
    throw new UsageError(
      `No cluster was found in ${store.location}.`,
      'Name one with --file, or its folder with --under.',
    );
  await writeExport(
    store,
    path,
    { firstbootExport: EXPORT_FORMAT, exportedAt: new Date().toISOString(), clusters },
    lock,
  );
  const summary = clusters.map(({ cluster, keys, ledger }) => ({
    cluster,
    keys: Object.keys(keys).length,
    ledgerRecords: Object.keys(ledger).length,
  }));
  return {
    code: missed.length > 0 ? EXIT.findings : EXIT.done,
    json: { file: path, clusters: summary },
    lines: [
      ...summary.map(
        (it) => `${it.cluster}: ${count(it.keys, 'key')} and ${count(it.ledgerRecords, 'ledger record')}.`,
      ),
      `Wrote ${path}. Keep it off this machine, and export again after each firstboot up.`,
    ],
  };
}

async function readIdentities(path: string): Promise<{ identities: string[] }> {
  const identities = (await readSecret('--identity', path)).match(/\bAGE-SECRET-KEY-[A-Z0-9-]+/g) ?? [];
  const checked = await Promise.allSettled(identities.map(recipientOf));
  if (identities.length > 0 && checked.every(({ status }) => status === 'fulfilled')) return { identities };
  throw new UsageError(
    'The file given as --identity holds no whole AGE-SECRET-KEY line.',
    'Name the file that age-keygen wrote.',
  );
}

function lockSpecOf({ clusters }: StoreExport, path: string): Spec {
  if (existsSync(path))
    throw new UsageError(`${path} exists. Nothing was imported.`, 'Leave --lock out, or name a new file.');
  if (clusters.length === 1 && clusters[0]?.spec !== undefined) return parseSpec(clusters[0].spec);
  throw new UsageError('--lock needs the export of one prepared cluster. Nothing was imported.', 'Leave it out.');
}

export async function importStore(
  call: Call<{ identity?: string; passphraseFile?: string; lock?: string }>,
): Promise<Outcome> {
  const [path = ''] = call.args;
  const { identity, passphraseFile, lock } = call.options;
  if ((identity === undefined) === (passphraseFile === undefined))
    throw new UsageError(
      'Give one of --identity and --passphrase-file.',
      `For example: firstboot store import ${shellWord(path)} --identity key.txt`,
    );
  const content = await readExport(
    path,
    identity === undefined ? await readPassphrase(passphraseFile ?? '') : await readIdentities(identity),
  );
  const spec = lock === undefined ? undefined : lockSpecOf(content, lock);

  const [store, ledger] = [useStore(call), ledgerPath(call.env)];
  for (const source of content.clusters) await checkImport(store, ledger, source);
  const clusters: Imported[] = [];
  for (const source of content.clusters) clusters.push(await importCluster(store, ledger, source));
  await noteExport(store, path, content);
  if (spec && lock !== undefined) await writeSpecFile(lock, spec);
  await adviseBackup(call);
  const kept = clusters.flatMap((it) => it.kept);
  if (kept.length > 0)
    call.out.warn(`The store has other values than the file, and keeps them, at: ${listOf(kept, 20)}.`);
  return {
    code: kept.length > 0 ? EXIT.findings : EXIT.done,
    json: { store: store.location, exportedAt: content.exportedAt, clusters },
    lines: [
      ...clusters.map(
        (it) => `${it.cluster}: ${it.written.length} written, ${it.unchanged} there already, ${it.kept.length} kept.`,
      ),
      `${store.location} has the export of ${content.exportedAt}.${spec ? ` Wrote ${lock}.` : ''}`,
      "Schedules live in Temporal, and are not in an export. In each cluster's folder, run: firstboot schedule",
    ],
  };
}
