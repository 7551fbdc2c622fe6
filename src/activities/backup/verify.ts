import { backupLog } from '../../adapters/store/catalog.js';
import { freshnessFindings } from '../../domain/backup/freshness.js';
import { toMs } from '../../domain/duration.js';
import type { Problem } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { blockedBy, failed, type Finding, type VerifyReport } from '../../domain/verify/report.js';
import { readClusterFacts } from '../preflight/inputs.js';
import { collecting } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { attempt } from '../verify/attempt.js';
import { keysTo } from './open.js';
import { newestGood, withTarget } from './listing.js';

export type BackupCheck = Pick<VerifyReport, 'backup'> & { findings: Finding[] };

/** Goes by what the target holds, and not by what was once written to it. It downloads no snapshot. */
export async function checkBackups(step: Step, spec: Spec): Promise<BackupCheck> {
  if (!spec.backup) return { findings: [] };
  const { every } = spec.backup;
  const result = await attempt(step, 'the list of backups', async () => {
    const { idHash } = (await readClusterFacts(step, coreOf(spec))).identity;
    const { location, newest } = await withTarget(step, spec, async (target) => ({
      location: target.location,
      ...(await newestGood(target, idHash)),
    }));
    const { value: log } = await backupLog(step.store, spec).read();
    const keyless: Problem[] = [];
    if (newest) await collecting(keyless, () => keysTo(step, spec, newest));
    return {
      backup: {
        everyMs: toMs(every),
        newest: newest && { id: newest.id, takenAt: newest.takenAt, bytes: newest.bytes },
      },
      findings: [
        ...freshnessFindings({ location, takenAt: newest?.takenAt, every }, log?.failure, step.now()),
        ...keyless.map(({ message, next }) => failed(message, next)),
      ],
    };
  });
  return result.ok ? result.value : { findings: [blockedBy(result.finding)] };
}
