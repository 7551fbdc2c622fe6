// The keys that firstboot keeps, each with its type. docs/reference/store.md and the policies in deploy/ list the same keys.
import { z } from 'zod';
import { type AppliedRecord, appliedRecordSchema } from '../../domain/applied.js';
import { type AuditRecord, auditRecordSchema } from '../../domain/audit.js';
import { type BackupKey, backupKeySchema, type BackupLog, backupLogSchema } from '../../domain/backup/manifest.js';
import { LEDGER_FORMAT, type LedgerRecord, ledgerRecordSchema } from '../../domain/bootstrap/record.js';
import { type LastVerify, lastVerifySchema } from '../../domain/fleet/last-verify.js';
import { type TurnRecord, turnRecordSchema } from '../../domain/gates/turn.js';
import { type LockRecord, lockRecordSchema } from '../../domain/lock.js';
import { type MeshRecord, meshRecordSchema } from '../../domain/mesh/record.js';
import { type RollRecord, rollRecordKey, rollRecordSchema } from '../../domain/roll/record.js';
import { type ClusterAccess, secretPath } from '../../domain/spec/views.js';
import { type AlertLog, alertLogSchema } from '../../domain/verify/alert-log.js';
import { type RecordKind, StoredRecord } from './record.js';
import type { SecretPath, SecretStore } from './secret-store.js';

/** Where a cluster's keys are. */
export type Place = Pick<ClusterAccess, 'store'>;
type Fields = Record<string, unknown>;

export const MESH_KEY = 'mesh';
/** As many as KV v2 keeps by default. */
const VERSIONS_KEPT = 10;

function at<T extends Fields>(store: SecretStore, place: Place, key: string, kind: RecordKind<T>): StoredRecord<T> {
  return new StoredRecord(store, secretPath(place, key), kind);
}

/** A key that the spec names and other tools read: a config, a talosconfig, a kubeconfig, a certificate. */
export function secretAt(store: SecretStore, place: Place, key: string): StoredRecord<Fields> {
  return at(store, place, key, {
    name: 'a secret',
    schema: z.record(z.string(), z.unknown()),
    whenDeleted: 'forget',
    failures: { contended: 'ClusterBusy' },
  });
}

export const LEDGER: RecordKind<LedgerRecord> = {
  name: 'a ledger record',
  format: LEDGER_FORMAT,
  schema: ledgerRecordSchema,
  whenDeleted: 'refuse',
  failures: { unreadable: 'LedgerConflict', deleted: 'LedgerConflict' },
};

/** The ledger is outside every cluster's prefix, and is keyed by identity, so that a renamed cluster finds its record. */
export function ledgerRecord(store: SecretStore, ledger: SecretPath, idHash: string): StoredRecord<LedgerRecord> {
  return new StoredRecord(store, { mount: ledger.mount, key: `${ledger.key}/${idHash}` }, LEDGER);
}

/** `key` is from `auditKey`. */
export function auditRecord(store: SecretStore, place: Place, key: string): StoredRecord<AuditRecord> {
  return at(store, place, key, {
    name: 'an audit record',
    format: 1,
    schema: auditRecordSchema,
    whenDeleted: 'forget',
  });
}

// The next four are under `nodes`, where an operator's login may write and a worker's may only read.
export const DRAFT_FOLDER = 'nodes/.plan';
export const LAST_PREPARED_KEY = 'nodes/.last-prepared';
export const PINNED_FOLDER = 'nodes/.pinned';
export const PREPARED_FOLDER = 'nodes/.prepared';

const pinnedCopySchema = z.object({ formatVersion: z.literal(1), text: z.string() });

export function pinnedCopy(
  store: SecretStore,
  place: Place,
  digest: string,
): StoredRecord<z.output<typeof pinnedCopySchema>> {
  return at(store, place, `${PINNED_FOLDER}/${digest}`, {
    name: 'the copy of a pin',
    format: 1,
    schema: pinnedCopySchema,
    whenDeleted: 'forget',
  });
}

const preparedSchema = z.object({
  formatVersion: z.literal(1),
  planOnly: z.boolean(),
  /** From `today`. */
  usedOn: z.string().optional(),
  manifestDigest: z.string().optional(),
  nodes: z.array(
    z.object({
      name: z.string(),
      address: z.string(),
      maintenanceAddress: z.string().optional(),
      configDigest: z.string(),
      /** Each identity that it was prepared with. A run must demand all that one of them does. */
      identities: z.array(z.record(z.string(), z.string())).optional(),
    }),
  ),
  /** What `talosctl validate` passed. `sha256` is of the exact bytes, where a pin ignores trailing white space. */
  validated: z
    .looseObject({ talosctl: z.string(), configs: z.array(z.object({ sha256: z.string(), mode: z.string() })) })
    .optional(),
});

export type PreparedRecord = z.output<typeof preparedSchema>;

/** `digest` is from `preparedDigest`. */
export function preparedRecord(store: SecretStore, place: Place, digest: string): StoredRecord<PreparedRecord> {
  return at(store, place, `${PREPARED_FOLDER}/${digest}`, {
    name: 'the record of a prepared spec',
    format: 1,
    schema: preparedSchema,
    whenDeleted: 'forget',
  });
}

/** Its reader checks the spec with `checkSpec`. */
const lastPreparedSchema = z.object({ formatVersion: z.literal(1), spec: z.unknown() });

export function lastPrepared(store: SecretStore, place: Place): StoredRecord<z.output<typeof lastPreparedSchema>> {
  return at(store, place, LAST_PREPARED_KEY, {
    name: 'the record of the last prepared spec',
    format: 1,
    schema: lastPreparedSchema,
    whenDeleted: 'forget',
  });
}

export function meshRecord(store: SecretStore, place: Place): StoredRecord<MeshRecord> {
  return at(store, place, MESH_KEY, {
    name: 'a mesh record',
    format: 1,
    schema: meshRecordSchema,
    whenDeleted: 'refuse',
    failures: { unreadable: 'InvalidConfig', contended: 'ClusterBusy' },
  });
}

export function alertLog(store: SecretStore, place: Place): StoredRecord<AlertLog> {
  return at(store, place, 'state/alerts', {
    name: 'an alert log',
    format: 1,
    schema: alertLogSchema,
    whenDeleted: 'forget',
  });
}

export function lastVerify(store: SecretStore, place: Place): StoredRecord<LastVerify> {
  return at(store, place, 'state/verify', {
    name: 'the record of a verify',
    format: 1,
    schema: lastVerifySchema,
    whenDeleted: 'forget',
    keep: VERSIONS_KEPT,
  });
}

const cniRecordSchema = z.object({
  formatVersion: z.literal(1),
  digest: z.string().optional(),
  kubeSystemUid: z.string(),
  state: z.enum(['applying', 'applied']),
});

export function cniRecord(store: SecretStore, place: Place): StoredRecord<z.output<typeof cniRecordSchema>> {
  return at(store, place, 'state/cni', {
    name: 'a CNI record',
    format: 1,
    schema: cniRecordSchema,
    whenDeleted: 'forget',
  });
}

const manifestsRecordSchema = z.object({ formatVersion: z.literal(1), due: z.boolean() });

/** Whether an upgrade has yet to apply Talos's own manifests. */
export function manifestsRecord(
  store: SecretStore,
  place: Place,
): StoredRecord<z.output<typeof manifestsRecordSchema>> {
  return at(store, place, 'state/manifests', {
    name: 'a record of the manifests',
    format: 1,
    schema: manifestsRecordSchema,
    whenDeleted: 'forget',
  });
}

export function rollRecord(store: SecretStore, place: Place, node: { address: string }): StoredRecord<RollRecord> {
  return at(store, place, rollRecordKey(node), {
    name: 'a roll record',
    format: 1,
    schema: rollRecordSchema,
    whenDeleted: 'forget',
  });
}

export function turnRecord(store: SecretStore, place: Place): StoredRecord<TurnRecord> {
  return at(store, place, 'state/turn', {
    name: 'the record of the last turn',
    format: 1,
    schema: turnRecordSchema,
    whenDeleted: 'forget',
    keep: VERSIONS_KEPT,
  });
}

export function appliedRecord(store: SecretStore, place: Place): StoredRecord<AppliedRecord> {
  return at(store, place, 'state/applied', {
    name: 'an applied record',
    format: 1,
    schema: appliedRecordSchema,
    whenDeleted: 'forget',
  });
}

export function lockRecord(store: SecretStore, place: Place): StoredRecord<LockRecord> {
  return at(store, place, 'state/lock', { name: 'a lock', format: 1, schema: lockRecordSchema, whenDeleted: 'forget' });
}

/** It is under `state`, since the worker makes it, and every release's policy lets a worker write there. */
export const BACKUP_KEY = 'state/backup-key';

export function backupKey(store: SecretStore, place: Place): StoredRecord<BackupKey> {
  return at(store, place, BACKUP_KEY, {
    name: 'a backup key',
    format: 1,
    schema: backupKeySchema,
    whenDeleted: 'refuse',
  });
}

export function backupLog(store: SecretStore, place: Place): StoredRecord<BackupLog> {
  return at(store, place, 'state/backup', {
    name: 'a backup log',
    format: 1,
    schema: backupLogSchema,
    whenDeleted: 'forget',
    keep: VERSIONS_KEPT,
  });
}

const pinSchema = z.object({ key: z.string(), version: z.int().optional(), digest: z.string() });
const backupPinsSchema = z.object({ formatVersion: z.literal(1), locations: z.record(z.string(), z.array(pinSchema)) });

export const BACKUP_PINS_KEY = 'state/backup-pins';

/** The pins of the backups at each location, for an operator, who may not reach them. */
export function backupPins(store: SecretStore, place: Place): StoredRecord<z.output<typeof backupPinsSchema>> {
  return at(store, place, BACKUP_PINS_KEY, {
    name: "the record of the backups' pins",
    format: 1,
    schema: backupPinsSchema,
    whenDeleted: 'forget',
  });
}

export const EXPORTS_KEY = 'state/exports';

const exportLogSchema = z.object({
  formatVersion: z.literal(1),
  /** Oldest first. `clusters` counts those that the file holds. */
  files: z.array(z.object({ sha256: z.string(), clusters: z.int() })),
});

/** The export files that hold this cluster. Whoever writes one may have no key that opens it. */
export function exportLog(store: SecretStore, place: Place): StoredRecord<z.output<typeof exportLogSchema>> {
  return at(store, place, EXPORTS_KEY, {
    name: 'a log of exports',
    format: 1,
    schema: exportLogSchema,
    whenDeleted: 'forget',
    keep: VERSIONS_KEPT,
  });
}
