// The ends of `destroy`: what would keep watching a cluster, and what would keep describing it.
import { alertLog } from '../../adapters/store/catalog.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { mergeChanges } from '../../domain/verify/alert-log.js';
import { confirmLock } from '../lock/renew.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { amendApplied, type RecordAccess } from './record.js';

/** Deletes the schedules, and returns their ids. */
export function deleteSchedules(step: Step, access: ClusterAccess): Promise<string[]> {
  return despiteOutages(step, access.timeouts.reach, async () => {
    await confirmLock(step);
    return step.runs.deleteSchedules(access);
  });
}

/** Ends the alerts and empties the applied record. The keys, the backups and the audit records stay. */
export function recordDestroyed(step: Step, input: RecordAccess): Promise<void> {
  const { spec } = input;
  return despiteOutages(step, spec.timeouts.reach, async () => {
    await amendApplied(step, input, (record) => ({ ...record, members: [], reached: undefined }));
    // Workers keep copies of the log, which an emptied one would take back. A later entry overrules them all.
    const end = {
      id: step.runId,
      at: new Date(step.now()).toISOString(),
      state: 'healthy',
      delivered: true,
      reasons: [] as string[],
    } as const;
    await alertLog(step.store, spec).update((log) => {
      const changes = log?.changes.map((it) => ({ ...it, delivered: true, reasons: [] }));
      return changes && { formatVersion: 1, changes: mergeChanges(changes, [end]) };
    });
    await step.metrics.forget(spec.cluster);
  });
}
