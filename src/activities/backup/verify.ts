import type { BackupTarget } from '../../adapters/backup/port.js';
import { backupLog } from '../../adapters/store/catalog.js';
import { freshnessFindings, futureFindings } from '../../domain/backup/freshness.js';
import type { Manifest } from '../../domain/backup/manifest.js';
import { toMs } from '../../domain/duration.js';
import type { Problem } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { blockedBy, failed, type Finding, type VerifyReport } from '../../domain/verify/report.js';
import { readClusterFacts } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import { collecting } from '../runtime/poll.js';
import { attempt } from '../verify/attempt.js';
import { newestGood, readOwner, withTarget } from './listing.js';
import { keysTo } from './open.js';

export type BackupCheck = Pick<VerifyReport, 'backup'> & { findings: Finding[] };

/** A server's location is a URL, and that of the file store is its folder. */
async function sharedDiskWarning(
  step: ActivityContext,
  target: BackupTarget,
  newest: Manifest,
): Promise<string | undefined> {
  const { location } = step.store;
  if (newest.recipients.length > 1 || !location.startsWith('/') || !(await target.sharesDiskWith?.(location)))
    return undefined;
  return `The backups in ${target.location} and their only key, in ${location}, share a disk and would be lost with it. Set backup.to to another disk or to S3, and keep a copy of the keys elsewhere with: firstboot store export`;
}

/**
 * Goes by what the target holds, and not by what was once written to it. It downloads no snapshot. Without a backup
 * block none is due, so only the warning counts, and only once there is a backup.
 */
export async function checkBackups(step: ActivityContext, spec: Spec): Promise<BackupCheck> {
  if (spec.backup === false) return { findings: [] };
  const every = spec.backup?.every;
  const result = await attempt(step, 'the list of backups', async (): Promise<BackupCheck> => {
    const { value: log } = await backupLog(step.store, spec).read();
    if (every === undefined && !log?.newest) return { findings: [] };
    return withTarget(step, spec, async (target) => {
      const { location } = target;
      const { idHash } = (await readClusterFacts(step, coreOf(spec))).identity;
      const { newest, passed } = await newestGood(target, await readOwner(step, { cluster: spec.cluster, idHash }));
      const warning = newest && (await sharedDiskWarning(step, target, newest));
      const backup = {
        newest: newest && { id: newest.id, takenAt: newest.takenAt, bytes: newest.bytes },
        ...(warning && { warning }),
      };
      if (every === undefined) return { backup, findings: [] };
      const keyless: Problem[] = [];
      if (newest) await collecting(keyless, () => keysTo(step, spec, newest));
      return {
        backup: { everyMs: toMs(every), ...backup },
        findings: [
          ...futureFindings(location, passed),
          ...freshnessFindings({ location, takenAt: newest?.takenAt, every, passed }, log?.failure, step.now()),
          ...keyless.map(({ message, next }) => failed(message, next)),
        ],
      };
    });
  });
  return result.ok ? result.value : { findings: [blockedBy(result.finding)] };
}
