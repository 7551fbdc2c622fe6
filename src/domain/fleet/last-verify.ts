import { z } from 'zod';
import { problemsIn, type VerifyReport } from '../verify/report.js';

const MOST_REASON = 500;

/** What the last verify found, for readers that dial no machine. */
export const lastVerifySchema = z.looseObject({
  formatVersion: z.literal(1),
  cluster: z.string(),
  state: z.enum(['healthy', 'degraded', 'inconclusive']),
  checkedAt: z.iso.datetime(),
  /** The first finding. */
  reason: z.string().optional(),
  versions: z.object({ talos: z.array(z.string()), kubernetes: z.array(z.string()) }).optional(),
  expiries: z.array(z.object({ credential: z.string(), notAfter: z.iso.datetime() })),
});

export type LastVerify = z.output<typeof lastVerifySchema>;

/**
 * The record after a report, or undefined to leave it: a run that met a change has judged nothing, and a slow run must
 * not overwrite a later one. Versions and expiries that this run could not read stay as they were last seen.
 */
export function withReport(last: LastVerify | undefined, report: VerifyReport, now: number): LastVerify | undefined {
  const { cluster, state, checkedAt, versions = last?.versions } = report;
  // A time in the future is from a wrong clock, and would otherwise stand until that time comes.
  const later = last !== undefined && last.checkedAt >= checkedAt && Date.parse(last.checkedAt) <= now;
  if (state === 'changing' || state === 'shutdown' || later) return undefined;
  const expiries = new Map([...(last?.expiries ?? []), ...report.expiries].map((it) => [it.credential, it.notAfter]));
  return {
    formatVersion: 1,
    cluster,
    state,
    checkedAt,
    reason: problemsIn(report)[0]?.message.slice(0, MOST_REASON),
    versions,
    expiries: [...expiries].map(([credential, notAfter]) => ({ credential, notAfter })),
  };
}
