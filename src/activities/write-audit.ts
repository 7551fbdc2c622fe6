import { auditRecord } from '../adapters/store/catalog.js';
import { auditKey, type AuditRecord } from '../domain/audit.js';
import type { ClusterAccess } from '../domain/spec/views.js';
import { despiteOutages } from './runtime/poll.js';
import type { Step } from './runtime/step.js';

export interface AuditInput {
  access: ClusterAccess;
  record: Omit<AuditRecord, 'startedBy'>;
  /** The run that a person started, which differs from this one where it was started under another id. */
  origin: { workflowId: string; runId: string };
  budget: string;
}

const UNKNOWN = 'unknown';

/** A run has one key. It is written at most once as `running`, and once with its outcome. */
export function writeAudit(step: Step, { access, record, origin, budget }: AuditInput): Promise<void> {
  return despiteOutages(step, budget, async () => {
    await auditRecord(step.store, access, auditKey(record)).update(async (stored) => {
      if (stored && (stored.outcome === record.outcome || stored.outcome !== 'running')) return undefined;
      const known = stored?.startedBy === UNKNOWN ? undefined : stored?.startedBy;
      const startedBy = known ?? (await step.runs.startedBy(origin.workflowId, origin.runId)) ?? UNKNOWN;
      return { ...record, startedBy };
    });
  });
}
