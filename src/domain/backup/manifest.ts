// A backup is two objects: the encrypted snapshot, and its manifest. The manifest is written last and removed first.
import { z } from 'zod';

export const MANIFEST_FORMAT = 1;
export const BACKUP_ID = /^\d{8}T\d{6}Z-[0-9a-f]{8}$/;

export const snapshotName = (id: string): string => `${id}.snapshot.age`;
export const manifestName = (id: string): string => `${id}.json`;

/** Undefined for an object that firstboot did not name. */
export function idOfName(name: string): string | undefined {
  const id = /^(.*)\.(snapshot\.age|json)$/.exec(name)?.[1];
  return id !== undefined && BACKUP_ID.test(id) ? id : undefined;
}

/** The cluster and the run are in the id, so that what a killed run left can be told from another's work. */
export function backupId(now: number, idHash: string, runHash: string): string {
  return `${new Date(now).toISOString().replace(/[-:]|\.\d+/g, '')}-${idHash.slice(0, 4)}${runHash.slice(0, 4)}`;
}

export function partsOfId(id: string): { at: number; cluster: string; run: string } {
  const at = Date.parse(id.replace(/^(....)(..)(..)T(..)(..)(..)Z.*/, '$1-$2-$3T$4:$5:$6Z'));
  return { at, cluster: id.slice(-8, -4), run: id.slice(-4) };
}

const word = z.string().regex(/^[\w.-]{1,64}$/);
const line = z.string().regex(/^\P{Cc}{0,300}$/u);
const hash = z.string().regex(/^[0-9a-f]{64}$/);

const summarySchema = z.object({
  id: z.string().regex(BACKUP_ID),
  takenAt: z.iso.datetime(),
  /**
   * `last-resort` is from a member without a leader, and may be stale. `before-restore` is what a restore replaced.
   * Neither is ever `latest`.
   */
  kind: z.enum(['good', 'last-resort', 'before-restore']),
  /** Such as "before a reboot of cp1". */
  note: line.optional(),
  node: line,
  bytes: z.int().min(0),
  storedBytes: z.int().min(0),
  /** The SHA-256 at the snapshot's end. */
  hash,
  /** It holds every write up to this raft index, and up to this revision where Kubernetes told it. */
  appliedIndex: z.number(),
  revision: z.number().optional(),
  kubeSystemUid: word.optional(),
  /** The ledger's at that time. Release 0.2.0 records none. */
  generation: z.int().optional(),
  versions: z.object({ talos: word.optional(), kubernetes: word.optional(), etcd: word.optional() }),
});

/** It is stored in the clear, and holds no secret. */
export const manifestSchema = z.looseObject({
  formatVersion: z.literal(MANIFEST_FORMAT),
  ...summarySchema.shape,
  cluster: word,
  idHash: hash,
  /** Fingerprints of the secrets that the data is bound to, by their place in a config. */
  secrets: z.record(z.string(), z.array(hash)),
  recipients: z.array(z.string()),
  /** The applied spec of that time. */
  spec: z.unknown(),
  /** An HMAC of all the rest, under the cluster's service account key. */
  seal: hash,
});

export type Manifest = z.output<typeof manifestSchema>;
export type BackupSummary = z.output<typeof summarySchema>;

export function summaryOf(backup: BackupSummary): BackupSummary {
  return summarySchema.parse(backup);
}

/** `reason` completes "Its manifest ...". */
export function parseManifest(id: string, text: string): { manifest: Manifest } | { reason: string } {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return { reason: 'is not JSON' };
  }
  const format = z.object({ formatVersion: z.number() }).safeParse(json).data?.formatVersion ?? 0;
  if (format > MANIFEST_FORMAT) return { reason: `has format ${format}, which only a newer firstboot can read` };
  const manifest = manifestSchema.safeParse(json).data;
  if (!manifest) return { reason: 'is corrupt' };
  return manifest.id === id ? { manifest } : { reason: `is that of ${manifest.id}` };
}

/** Either keeps a backup from being `latest`, and from being removed. */
export interface Standing {
  /** It is not of the cluster's life that the ledger has. */
  otherLife?: true;
  /** Its date has not come, so nothing tells how old it is. */
  future?: true;
}

/** One line of `firstboot backups`. `reason` completes "It ...". */
export type BackupEntry = Standing &
  (
    | (BackupSummary & { state: 'whole' })
    | { id: string; takenAt: string; state: 'damaged' | 'unreadable' | 'foreign'; reason: string }
  );

export function countsAsOurs({ otherLife, future }: Standing): boolean {
  return !otherLife && !future;
}

/** Whether it can be `latest`. */
export function isGood(entry: BackupEntry): entry is BackupEntry & { state: 'whole'; kind: 'good' } {
  return entry.state === 'whole' && entry.kind === 'good' && countsAsOurs(entry);
}

export function newestFirst(a: { takenAt: string }, b: { takenAt: string }): number {
  return Date.parse(b.takenAt) - Date.parse(a.takenAt);
}

export interface BackupResult {
  cluster: string;
  /** The folder or the S3 prefix that holds this cluster's backups. */
  location: string;
  backup: BackupSummary;
  pruned: string[];
  /** Present only where there is one. */
  warnings?: string[];
}

export interface BackupList {
  cluster: string;
  location: string;
  /** Newest first. `more` counts those left out. */
  backups: BackupEntry[];
  more: number;
  /** The backup that was asked for, once it has been read to its end and found right. */
  checked?: BackupSummary;
  /** The applied spec of the backup that was asked for. */
  spec?: unknown;
}

/** How the last backups went, for whoever cannot reach the target, and which of them are spoken for. */
export const backupLogSchema = z.looseObject({
  formatVersion: z.literal(1),
  newest: z.object({ id: z.string(), takenAt: z.string() }).optional(),
  /** Set while backups are failing. */
  failure: z.object({ at: z.string(), message: z.string() }).optional(),
  /** The backup that the last restore chose. Retention leaves it. */
  chosen: z.object({ id: z.string(), runId: z.string() }).optional(),
  /** What retention is removing at this moment. No restore may choose it. */
  removing: z.array(z.object({ token: z.string(), at: z.string(), ids: z.array(z.string()) })).optional(),
});

export type BackupLog = z.output<typeof backupLogSchema>;

/** Backups are encrypted to `identity`. `earlier` holds keys that an import brought, which still open theirs. */
export const backupKeySchema = z.looseObject({
  formatVersion: z.literal(1),
  identity: z.string().startsWith('AGE-SECRET-KEY-'),
  earlier: z.array(z.string().startsWith('AGE-SECRET-KEY-')).optional(),
});

export type BackupKey = z.output<typeof backupKeySchema>;
