import type { AppliedRecord } from '../applied.js';
import type { BackupLog } from '../backup/manifest.js';
import type { LedgerRecord } from '../bootstrap/record.js';
import { listAt } from '../config/tree.js';
import { formatDuration } from '../duration.js';
import { shutDownProblem } from '../hold.js';
import type { LockRecord } from '../lock.js';
import type { Versions } from '../verify/versions.js';
import type { LastVerify } from './last-verify.js';

/** Four runs of the default schedule, as the alert FirstbootVerifyStopped has it. */
export const DEFAULT_STALE_AFTER = '1h';
/** How far another machine's clock may be from ours. */
const SKEW_MS = 60_000;

export type FleetState = 'healthy' | 'degraded' | 'unknown' | 'changing' | 'shutdown' | 'prepared' | 'retired';

/** One cluster, as its records describe it. Times are ISO 8601, and null means that no record says. */
export interface ClusterSummary {
  cluster: string;
  /** Null where only the ledger knows the cluster. */
  store: { mount: string; prefix: string } | null;
  state: FleetState;
  /** Why it is not healthy. */
  reason: string | null;
  nodes: number | null;
  versions: Versions | null;
  lastVerify: { at: string; state: LastVerify['state'] } | null;
  lastBackup: { at: string; id: string } | null;
  /** Set while backups are failing. */
  backupFailure: { at: string; message: string } | null;
  nextExpiry: { at: string; credential: string } | null;
  openRun: {
    workflow: string;
    runId: string;
    startedBy: string;
    since: string;
    waitsForApproval: boolean;
    windowOpensAt?: string;
  } | null;
}

export interface ClusterRecords extends Pick<ClusterSummary, 'cluster' | 'store'> {
  applied?: AppliedRecord | undefined;
  verify?: LastVerify | undefined;
  lock?: LockRecord | undefined;
  backup?: BackupLog | undefined;
  ledger?: LedgerRecord | undefined;
  /** The run that gave up the lock to wait for a person has its outcome in its audit record. */
  waitEnded?: boolean | undefined;
  /** The store holds a kubeconfig, which a first boot leaves. */
  hasKubeconfig?: boolean | undefined;
  /** Why a record could not be read, a sentence each. */
  faults: string[];
}

export interface Clock {
  now: number;
  staleAfterMs: number;
}

function openRunOf({ lock, waitEnded }: ClusterRecords, now: number): ClusterSummary['openRun'] {
  if (!lock) return null;
  const { workflow, runId, startedBy, takenAt: since, state, renewedAt, lapseMs, approval } = lock;
  const holds = state === 'held' && Math.abs(now - Date.parse(renewedAt)) < lapseMs + SKEW_MS;
  const waits = state === 'released' && !waitEnded && now < Date.parse(approval?.until ?? '');
  const how =
    waits && approval?.changed
      ? { waitsForApproval: false, windowOpensAt: approval.until }
      : { waitsForApproval: waits };
  return holds || waits ? { workflow, runId, startedBy, since, ...how } : null;
}

function judge(records: ClusterRecords, { now, staleAfterMs }: Clock): [FleetState, string?] {
  const { faults, lock, ledger, verify, applied, hasKubeconfig } = records;
  if (faults.length > 0) return ['unknown', faults.join(' ')];
  const open = openRunOf(records, now);
  if (open && !open.waitsForApproval && !open.windowOpensAt) return ['changing'];
  if (ledger?.state === 'retired') return ['retired'];
  if (applied?.shutdown) return ['shutdown', shutDownProblem(applied).message];
  if (ledger?.state === 'restoring') return ['unknown', 'A restore has begun, and has not ended.'];
  if (lock?.state === 'held' && !(verify && verify.checkedAt > lock.renewedAt))
    return ['unknown', `Its ${lock.workflow} run stopped renewing the lock at ${lock.renewedAt}.`];
  if (!verify) return ledger || applied || hasKubeconfig ? ['unknown', 'No verify is on record.'] : ['prepared'];

  const age = now - Date.parse(verify.checkedAt);
  if (age < -SKEW_MS) return ['unknown', "Its last verify is dated in the future. Check the service's clock."];
  if (age > staleAfterMs)
    return ['unknown', `Its last verify was ${formatDuration(age)} ago, and found it ${verify.state}.`];
  const rebuilt = ledger?.retirements.some(({ at }) => at > verify.checkedAt);
  if (rebuilt) return ['unknown', 'It has been rebuilt since its last verify.'];
  return [verify.state === 'inconclusive' ? 'unknown' : verify.state, verify.reason];
}

/** Only a recent verify that passed makes a cluster healthy. */
export function summarise(records: ClusterRecords, clock: Clock): ClusterSummary {
  const { cluster, store, applied, backup } = records;
  const [state, reason = null] = judge(records, clock);
  const verify = state === 'retired' ? undefined : records.verify;
  const [expiry] = verify?.expiries.toSorted((a, b) => Date.parse(a.notAfter) - Date.parse(b.notAfter)) ?? [];
  return {
    cluster,
    store,
    state,
    reason,
    nodes: applied ? applied.members.length || listAt(applied.reached?.spec, 'nodes').length : null,
    versions: verify?.versions ?? null,
    lastVerify: verify ? { at: verify.checkedAt, state: verify.state } : null,
    lastBackup: backup?.newest ? { at: backup.newest.takenAt, id: backup.newest.id } : null,
    backupFailure: backup?.failure ?? null,
    nextExpiry: expiry ? { at: expiry.notAfter, credential: expiry.credential } : null,
    openRun: openRunOf(records, clock.now),
  };
}
