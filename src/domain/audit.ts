import { z } from 'zod';

export const AUDIT_FOLDER = 'audit';

const nodeEntry = z.object({
  name: z.string(),
  address: z.string(),
  /** Config digests. Null where the node had no config, or where it is not known. */
  before: z.string().nullable(),
  after: z.string().nullable(),
  action: z.string(),
});

/** What one changing run did. It outlives Temporal's history, and holds no secret. */
export const auditRecordSchema = z.object({
  formatVersion: z.literal(1),
  cluster: z.string(),
  workflow: z.string(),
  runId: z.string(),
  /** The identity that the starter's Temporal client gave, which Temporal does not authenticate. */
  startedBy: z.string(),
  startedAt: z.string(),
  endedAt: z.string().optional(),
  /** A run that was terminated stays `running`. */
  outcome: z.enum(['running', 'succeeded', 'failed', 'cancelled']),
  failure: z.object({ type: z.string(), message: z.string() }).optional(),
  /** Such as the bootstrap's outcome, or the reason for a retirement. */
  notes: z.record(z.string(), z.string()),
  nodes: z.array(nodeEntry),
});

export type AuditRecord = z.output<typeof auditRecordSchema>;
export type AuditNode = z.output<typeof nodeEntry>;

/** Keys sort by time. */
export function auditKey({ startedAt, runId }: Pick<AuditRecord, 'startedAt' | 'runId'>): string {
  return `${AUDIT_FOLDER}/${startedAt.replace(/[-:.]/g, '')}-${runId}`;
}
