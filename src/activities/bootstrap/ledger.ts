import type { SecretPath } from '../../adapters/store/secret-store.js';
import { type LedgerRecord, type LedgerView, viewOfRecord } from '../../domain/bootstrap/record.js';
import type { Ports } from '../runtime/step.js';

type Ledger = Pick<Ports, 'store' | 'ledger'>;

export interface LedgerKey {
  cluster: string;
  idHash: string;
}

export function recordPath({ ledger }: Pick<Ports, 'ledger'>, idHash: string): SecretPath {
  return { mount: ledger.mount, key: `${ledger.key}/${idHash}` };
}

/** Throws where the store gives no definite answer. */
export async function readLedger(
  step: Ledger,
  { cluster, idHash }: LedgerKey,
): Promise<Exclude<LedgerView, { state: 'unreadable' }>> {
  const path = recordPath(step, idHash);
  const read = await step.store.read(path);
  if (read.state === 'absent') return { state: 'absent', version: 0 };
  const view =
    read.state === 'deleted'
      ? ({ state: 'conflict', reason: 'is soft-deleted or destroyed' } as const)
      : viewOfRecord(read.fields, read.version, cluster);
  return view.state === 'conflict'
    ? { state: 'conflict', reason: `at ${path.mount}/${path.key} ${view.reason}` }
    : view;
}

/** The record's new version, or undefined if another writer came first. */
export async function writeLedger(
  step: Ledger,
  { idHash }: LedgerKey,
  record: LedgerRecord,
  version: number,
): Promise<number | undefined> {
  const written = await step.store.write(recordPath(step, idHash), record, version);
  return written.state === 'written' ? written.version : undefined;
}

/**
 * Writes a record that rests on the one that was `seen`. False if another has taken its place. The version alone does
 * not show that: a ledger that was lost and written again counts from 1, and may have reached the same number.
 */
export async function replaceLedger(
  step: Ledger,
  key: LedgerKey,
  record: LedgerRecord,
  seen: LedgerView,
): Promise<boolean> {
  if (seen.state !== 'present') return (await writeLedger(step, key, record, 0)) !== undefined;
  const isSeen = (view: LedgerView): boolean => JSON.stringify(view) === JSON.stringify(seen);
  const version = isSeen(await readLedger(step, key)) ? await writeLedger(step, key, record, seen.version) : undefined;
  if (version === undefined) return false;
  const path = recordPath(step, key.idHash);
  const replaced = await step.store.read(path, seen.version);
  if (replaced.state !== 'present' || isSeen(viewOfRecord(replaced.fields, seen.version, key.cluster))) return true;
  await step.store.write(path, replaced.fields, version);
  return false;
}

const MOST_AMEND_TRIES = 10;

/** Rewrites an existing record with a fact that holds whoever else has written. `change` returns undefined to leave it. */
export async function amendLedger(
  step: Ledger,
  key: LedgerKey,
  change: (record: LedgerRecord) => LedgerRecord | undefined,
): Promise<void> {
  for (let tries = 0; tries < MOST_AMEND_TRIES; tries += 1) {
    const ledger = await readLedger(step, key);
    const changed = ledger.state === 'present' ? change(ledger.record) : undefined;
    if (ledger.state !== 'present' || !changed || (await writeLedger(step, key, changed, ledger.version))) return;
  }
}
