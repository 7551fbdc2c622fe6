import { auditKey, type AuditRecord } from '../domain/audit.js';
import { textAt } from '../domain/config/tree.js';
import { secretPath, type ClusterAccess } from '../domain/spec/views.js';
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
  const path = secretPath(access, auditKey(record));
  return despiteOutages(step, budget, async () => {
    for (;;) {
      const stored = await step.store.read(path);
      const outcome = stored.state === 'present' ? textAt(stored.fields, 'outcome') : undefined;
      if (outcome === record.outcome || (outcome !== undefined && outcome !== 'running')) return;
      const earlier = (stored.state === 'present' && textAt(stored.fields, 'startedBy')) || UNKNOWN;
      const startedBy =
        earlier === UNKNOWN ? ((await step.runs.startedBy(origin.workflowId, origin.runId)) ?? UNKNOWN) : earlier;
      const written = await step.store.write(
        path,
        { ...record, startedBy },
        stored.state === 'absent' ? 0 : stored.version,
      );
      if (written.state === 'written') return;
    }
  });
}
