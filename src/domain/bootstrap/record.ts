import { z } from 'zod';
import type { NodeRef } from '../spec/views.js';

/** Only a record in the state `restoring` has format 2, so that release 0.1.0 refuses that one and reads all others. */
export const LEDGER_FORMAT = 2;
const MOST_ATTEMPTS = 100;

const time = z.iso.datetime();
const nodeRef = z.object({ name: z.string(), address: z.string() });

const attempt = z.object({
  at: time,
  runId: z.string(),
  /** An attempt is written as `unknown` before its call, and stays so if the caller never learns the answer. */
  outcome: z.enum(['unknown', 'accepted', 'not-yet', 'exists', 'refused', 'not-sent']),
  reason: z.string().optional(),
});

const generation = {
  generation: z.int().min(1),
  controlPlanes: z.array(nodeRef),
  target: nodeRef.extend({ bootId: z.string() }).optional(),
  attempts: z.array(attempt),
  confirmedAt: time.optional(),
  kubeSystemUid: z.string().optional(),
};

const retirement = z.object({
  at: time,
  runId: z.string(),
  reason: z.string(),
  gone: z.array(z.string()),
  /** The generation as it stood. Missing where there was no record. */
  earlier: z.object({ ...generation, state: z.enum(['claimed', 'confirmed']) }).optional(),
});

/** The last restore. */
const restore = z.looseObject({
  snapshot: z.string(),
  hash: z.string(),
  token: z.string(),
  at: time,
  runId: z.string(),
  /**
   * The state is `restoring` in the first three. `failed`: etcd did not come up, and the next restore wipes again.
   * `recovered`: etcd runs, and kubelets have yet to restart. `abandoned`: `up` found the earlier cluster running.
   */
  stage: z.enum(['wiping', 'recovering', 'failed', 'recovered', 'done', 'abandoned']),
});

// Fields that a later release adds within this format are kept when this one rewrites a record.
export const ledgerRecordSchema = z
  .looseObject({
    formatVersion: z.literal([1, LEDGER_FORMAT]),
    cluster: z.string(),
    state: z.enum(['claimed', 'confirmed', 'retired', 'restoring']),
    ...generation,
    retirements: z.array(retirement),
    restore: restore.optional(),
  })
  .refine(({ state, formatVersion }) => (state === 'restoring') === (formatVersion === LEDGER_FORMAT))
  .refine(({ state, restore }) => state !== 'restoring' || restore !== undefined)
  .refine((record) => record.state !== 'claimed' || (record.target !== undefined && record.attempts.length > 0));

export type LedgerRecord = z.output<typeof ledgerRecordSchema>;
export type Attempt = z.output<typeof attempt>;
export type RestoreStage = z.output<typeof restore>['stage'];
export type Retirement = z.output<typeof retirement>;

export type LedgerView =
  | { state: 'unreadable'; reason: string }
  /** `reason` completes "The ledger record ...". */
  | { state: 'conflict'; reason: string }
  | { state: 'absent'; version: 0 }
  | { state: 'present'; version: number; record: LedgerRecord };

export function recordOf(ledger: LedgerView): LedgerRecord | undefined {
  return ledger.state === 'present' ? ledger.record : undefined;
}

/** The first of each address, with nothing but name and address. */
export function distinctNodes(...lists: (readonly NodeRef[])[]): NodeRef[] {
  const all = lists.flat().map(({ name, address }) => ({ name, address }));
  return all.filter((node, index) => all.findIndex((other) => other.address === node.address) === index);
}

export function blankRecord(cluster: string): LedgerRecord {
  return {
    formatVersion: 1,
    cluster,
    state: 'confirmed',
    generation: 1,
    controlPlanes: [],
    attempts: [],
    retirements: [],
  };
}

/** A node that refuses for hours must not grow the record without bound, so its oldest refusal makes room. */
export function withAttempt(attempts: readonly Attempt[], next: Attempt): Attempt[] {
  const all = [...attempts, next];
  if (all.length <= MOST_ATTEMPTS) return all;
  // The first attempt stays, and so does any sign that a call may have landed.
  const dropped = [(it: Attempt) => !mayHaveLanded(it), (it: Attempt) => it.outcome !== 'accepted']
    .map((spare) => attempts.findIndex((it, index) => index > 0 && spare(it)))
    .find((index) => index > 0);
  return all.toSpliced(dropped ?? 1, 1);
}

/** Whether the call may have started etcd. */
export function mayHaveLanded({ outcome }: Attempt): boolean {
  return outcome === 'accepted' || outcome === 'unknown' || outcome === 'exists';
}

export function atStage(record: LedgerRecord, stage: RestoreStage): LedgerRecord {
  const restoring = stage === 'wiping' || stage === 'recovering' || stage === 'failed';
  return {
    ...record,
    ...(restoring ? { formatVersion: LEDGER_FORMAT, state: 'restoring' } : { formatVersion: 1, state: 'confirmed' }),
    restore: record.restore && { ...record.restore, stage },
  };
}
