// The record of a cluster's bootstrap.
import { digestOfValue } from '../adapters/digest.js';
import { LEDGER, ledgerRecord } from '../adapters/store/catalog.js';
import { parseRecord, type RecordState } from '../adapters/store/record.js';
import type { SecretPath } from '../adapters/store/secret-store.js';
import type { Attempt, LedgerRecord, LedgerView } from '../domain/bootstrap/record.js';
import { toMs } from '../domain/duration.js';
import type { PlannedCluster } from './cluster.js';
import { confirmLock } from './lock.js';
import { type Ports, stopwatch } from './runtime/context.js';

type Ledger = Pick<Ports, 'store' | 'ledger'>;
type DefiniteView = Exclude<LedgerView, { state: 'unreadable' }>;

export interface LedgerKey {
  cluster: string;
  idHash: string;
}

export function recordPath({ store, ledger }: Ledger, idHash: string): SecretPath {
  return ledgerRecord(store, ledger, idHash).path;
}

export function ledgerView(found: RecordState<LedgerRecord>, cluster: string): DefiniteView {
  if (found.state === 'absent') return found;
  if (found.state === 'deleted') return { state: 'conflict', reason: 'is soft-deleted or destroyed' };
  if (found.state === 'unreadable') return { state: 'conflict', reason: found.reason };
  const { version, value: record } = found;
  return record.cluster === cluster
    ? { state: 'present', version, record }
    : { state: 'conflict', reason: `says that these secrets belong to the cluster "${record.cluster}"` };
}

/** Throws where the store gives no definite answer. The answer may be a standby's, and so older than the ledger. */
export async function readLedger({ store, ledger }: Ledger, { cluster, idHash }: LedgerKey): Promise<DefiniteView> {
  const stored = ledgerRecord(store, ledger, idHash);
  const view = ledgerView(await stored.inspect(), cluster);
  return view.state === 'conflict' ? { state: 'conflict', reason: `at ${stored.name} ${view.reason}` } : view;
}

/**
 * Writes a record that rests on the one that was `seen`. False if another has taken its place. The version alone does
 * not show that: a ledger that was lost and written again counts from 1, and may have reached the same number.
 */
export async function replaceLedger(
  ports: Ledger,
  key: LedgerKey,
  record: LedgerRecord,
  seen: LedgerView,
): Promise<boolean> {
  const stored = ledgerRecord(ports.store, ports.ledger, key.idHash);
  if (seen.state !== 'present') return (await stored.write(record, 0)) !== undefined;
  const isSeen = (found: RecordState<LedgerRecord>): boolean =>
    JSON.stringify(ledgerView(found, key.cluster)) === JSON.stringify(seen);
  const written = isSeen(await stored.inspect()) && (await stored.write(record, seen.version));
  if (!written) return false;
  // Only a server that shows this write is known to show what it replaced, and not a version of the lost ledger.
  const own = await ports.store.read(stored.path, written.version);
  if (own.state !== 'present' || digestOfValue(own.fields) !== digestOfValue(record)) return false;
  const replaced = await ports.store.read(stored.path, seen.version);
  if (replaced.state !== 'present' || isSeen(parseRecord(LEDGER, replaced))) return true;
  await ports.store.write(stored.path, replaced.fields, written.version);
  return false;
}

/** Rewrites an existing record with a fact that holds whoever else has written. `change` returns undefined to leave it. */
export async function amendLedger(
  { store, ledger }: Ledger,
  { cluster, idHash }: LedgerKey,
  change: (record: LedgerRecord) => LedgerRecord | undefined,
): Promise<void> {
  await ledgerRecord(store, ledger, idHash).update((record) =>
    record?.cluster === cluster ? change(record) : undefined,
  );
}

export function ledgerKey({ spec, identity }: Pick<PlannedCluster, 'spec' | 'identity'>): LedgerKey {
  return { cluster: spec.cluster, idHash: identity.idHash };
}

/** How long a look at the machines permits a call. */
export function permissionMs(callTimeout: string): number {
  return Math.max(10_000, 2 * toMs(callTimeout));
}

export type CallOutcome = Required<Pick<Attempt, 'outcome' | 'reason'>>;

export interface Claim {
  /** The ledger that the decision to call rests on. */
  over: LedgerView;
  record: (attempt: Attempt) => LedgerRecord;
  /** Looks once more, now that the claim is written, and says why the call may not be made. */
  objection: (attempt: Attempt) => Promise<string | undefined>;
  call: () => Promise<CallOutcome>;
}

/** The way to any call that can form an etcd cluster: claim, look again, deadline, call. Undefined if another run wrote first. */
export async function claimAndCall(cluster: PlannedCluster, claim: Claim): Promise<CallOutcome | undefined> {
  const key = ledgerKey(cluster);
  const attempt: Attempt = { at: new Date(cluster.now()).toISOString(), runId: cluster.runId, outcome: 'unknown' };
  await confirmLock(cluster);
  if (!(await replaceLedger(cluster, key, claim.record(attempt), claim.over))) return undefined;
  const age = stopwatch(cluster);
  // Talos takes no fencing token, so a process that was frozen must not act on what it saw before.
  const reason =
    (await claim.objection(attempt)) ??
    (age() > permissionMs(cluster.spec.timeouts.call) ? 'the look at the control planes grew too old' : undefined);
  const result: CallOutcome = reason ? { outcome: 'not-sent', reason } : await claim.call();
  await amendLedger(cluster, key, (latest) => {
    const index = latest.attempts.findLastIndex(({ at, runId }) => at === attempt.at && runId === attempt.runId);
    return index < 0 ? undefined : { ...latest, attempts: latest.attempts.with(index, { ...attempt, ...result }) };
  });
  return result;
}
