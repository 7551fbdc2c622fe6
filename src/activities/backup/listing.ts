// Reads what a target holds.
import type { BackupTarget } from '../../adapters/backup/port.js';
import { mapBounded } from '../../adapters/each.js';
import { type Life, lifeOf, standingOf } from '../../domain/backup/life.js';
import {
  type BackupEntry,
  idOfName,
  isGood,
  type Manifest,
  manifestName,
  newestFirst,
  parseManifest,
  partsOfId,
  snapshotName,
  type Standing,
  summaryOf,
} from '../../domain/backup/manifest.js';
import { type BackupSettings, backupSettingsOf } from '../../domain/backup/settings.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import { MAX_SPEC_BYTES } from '../../domain/spec/schema.js';
import { type LedgerKey, readLedger } from '../ledger.js';
import type { ActivityContext } from '../runtime/context.js';

const MOST_MANIFEST_BYTES = 4 * MAX_SPEC_BYTES;
const READS_AT_ONCE = 8;

type Sizes = ReadonlyMap<string, number>;

/** What each backup is judged against. */
export interface Owner {
  idHash: string;
  life: Life;
  now: () => number;
}

export async function readOwner(step: ActivityContext, key: LedgerKey): Promise<Owner> {
  return { idHash: key.idHash, life: lifeOf(recordOf(await readLedger(step, key))), now: () => step.now() };
}

export async function withTarget<T>(
  step: ActivityContext,
  spec: { cluster: string; backup?: BackupSettings | false | undefined },
  use: (target: BackupTarget) => Promise<T>,
): Promise<T> {
  const target = await step.backups(backupSettingsOf(spec), spec.cluster, step.signal);
  try {
    return await use(target);
  } finally {
    target.close();
  }
}

/** The backups that have a manifest, newest first to the second. One without is half-written. */
export function idsIn(sizes: Sizes): string[] {
  const ids = [...sizes.keys()].flatMap((name) => idOfName(name) ?? []);
  return [...new Set(ids)].filter((id) => sizes.has(manifestName(id))).toSorted((a, b) => (a < b ? 1 : -1));
}

export async function readBackup(
  target: BackupTarget,
  sizes: Sizes,
  id: string,
  { idHash, life, now }: Owner,
): Promise<{ entry: BackupEntry; manifest?: Manifest }> {
  const flawed = (
    state: Exclude<BackupEntry['state'], 'whole'>,
    reason: string,
    standing: Standing = {},
  ): { entry: BackupEntry } => ({
    entry: { id, takenAt: new Date(partsOfId(id).at || 0).toISOString(), state, reason, ...standing },
  });
  if ((sizes.get(manifestName(id)) ?? 0) > MOST_MANIFEST_BYTES)
    return flawed('unreadable', 'has a manifest that is too large to be one');
  const chunks: Uint8Array[] = [];
  for await (const chunk of target.read(manifestName(id))) chunks.push(chunk);
  const parsed = parseManifest(id, Buffer.concat(chunks).toString());
  if (!('manifest' in parsed)) return flawed('unreadable', `has a manifest that ${parsed.reason}`);
  const { manifest } = parsed;
  if (manifest.idHash !== idHash) return flawed('foreign', 'is of another cluster, which has other secrets');
  const standing = standingOf(manifest, life, now());
  const size = sizes.get(snapshotName(id));
  if (size === undefined) return flawed('damaged', 'has lost its snapshot', standing);
  if (size !== manifest.storedBytes)
    return flawed('damaged', `has ${size} bytes, and had ${manifest.storedBytes}`, standing);
  return { entry: { ...summaryOf(manifest), state: 'whole', ...standing }, manifest };
}

export async function readEntries(target: BackupTarget, owner: Owner): Promise<BackupEntry[]> {
  const sizes = await target.list();
  const entries = await mapBounded(idsIn(sizes), READS_AT_ONCE, (id) =>
    readBackup(target, sizes, id, owner).then(
      ({ entry }) => [entry],
      // Another run may have pruned it since the listing.
      async (error: unknown) => ((await target.list()).has(manifestName(id)) ? Promise.reject(error) : []),
    ),
  );
  return entries.flat().toSorted(newestFirst);
}

/** Reads no more manifests than it must, since verify asks often. `passed` are the newer ones that are not good. */
export async function newestGood(
  target: BackupTarget,
  owner: Owner,
): Promise<{ newest: Manifest | undefined; passed: BackupEntry[] }> {
  const sizes = await target.list();
  const read: { entry: BackupEntry; manifest?: Manifest }[] = [];
  for (const id of idsIn(sizes)) {
    if (read.some(({ entry }) => isGood(entry) && partsOfId(entry.id).at > partsOfId(id).at)) break;
    read.push(await readBackup(target, sizes, id, owner));
  }
  const sorted = read.toSorted((a, b) => newestFirst(a.entry, b.entry));
  const index = sorted.findIndex(({ entry }) => isGood(entry));
  const passed = index < 0 ? sorted : sorted.slice(0, index);
  return { newest: sorted[index]?.manifest, passed: passed.map(({ entry }) => entry) };
}
