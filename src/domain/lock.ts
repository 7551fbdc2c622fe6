import { z } from 'zod';
import { formatDuration, toMs } from './duration.js';
import type { Problem } from './problems.js';
import type { ClusterAccess } from './spec/views.js';

/** The lock in the store, which keeps apart runs that share no Temporal server. */
export const lockRecordSchema = z.object({
  formatVersion: z.literal(1),
  state: z.enum(['held', 'released']),
  /** The run that took it. A reset gives a run a new id, and it goes on holding the lock under this one. */
  runId: z.string(),
  workflowId: z.string(),
  workflow: z.string(),
  startedBy: z.string(),
  takenAt: z.string(),
  renewedAt: z.string(),
  /** It lapses once another run has watched it stay unrenewed for this long, so no two clocks have to agree. */
  lapseMs: z.number().max(3_600_000),
  /** Set where the run gave up the lock to wait for approval, or paused. That audit record gets its outcome. */
  approval: z
    .object({
      until: z.string(),
      auditKey: z.string(),
      paused: z.boolean().optional(),
      /** Set where it waits for its window: the nodes that it has changed so far. */
      changed: z.array(z.string()).optional(),
    })
    .optional(),
});

export type LockRecord = z.output<typeof lockRecordSchema>;

/** What a run hands to each of its activities and children, so that they renew its lock and act only under it. */
export type HeldLock = Pick<ClusterAccess, 'cluster' | 'store'> &
  Pick<LockRecord, 'runId' | 'lapseMs'> & {
    /** The version of the record that holds the run's plan. */
    plan?: number | undefined;
    /** The record's version as the lock was taken. */
    version?: number | undefined;
    /** The run that acts under it, which after a reset is not the one that took it. */
    usedBy?: string | undefined;
  };

export function lapseOf({ timeouts }: Pick<ClusterAccess, 'timeouts'>): number {
  return Math.min(Math.max(3 * toMs(timeouts.call), 10_000), 45_000);
}

export function describeHolder({ workflow, runId, startedBy, takenAt }: LockRecord): string {
  return `the ${workflow} run ${runId}, which ${startedBy} started and which took it at ${takenAt}`;
}

export function lockedProblem(cluster: string, holder: LockRecord): Problem {
  return {
    type: 'ClusterBusy',
    message: `The lock of ${cluster} in the store is held by ${describeHolder(holder)}. This run changed nothing.`,
    next: `Let that run end, or have it cancelled where it was started. If it stops, its lock lapses after ${formatDuration(holder.lapseMs)}. Then start again.`,
  };
}

export function lostLockProblem({ cluster, runId }: HeldLock, record: LockRecord | undefined): Problem {
  const taker = record && record.runId !== runId ? `: it went to ${describeHolder(record)}` : '';
  return {
    type: 'ClusterBusy',
    message: `This run no longer holds the lock of ${cluster} in the store${taker}. It sent nothing more.`,
    next: 'Let any other run end, then start again.',
  };
}
