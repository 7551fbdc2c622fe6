import { backupFailed } from '../../domain/backup/problems.js';
import { rankSources } from '../../domain/backup/sources.js';
import type { BackupSettings } from '../../domain/backup/settings.js';
import { label } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { checkSnapshot, openBackup } from '../backup/open.js';
import { withTarget } from '../backup/listing.js';
import { reserveBackup } from '../backup/reserve.js';
import { askSources } from '../backup/sources.js';
import { keepOnce } from '../backup/take.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import type { RestoreJob } from './situation.js';

/** Keeps the backup from retention and reads it to its end, so that nothing is wiped for one that would not restore. */
export function proveBackup(
  step: Step,
  { core, identity, order, backup }: RestoreJob & { backup: BackupSettings | false | undefined },
): Promise<void> {
  return despiteOutages(step, core.timeouts.reach, () =>
    withTarget(step, { ...core, backup }, async (target) => {
      const { id } = order.snapshot;
      await reserveBackup(step, core, { id, location: target.location });
      await checkSnapshot(step, await openBackup(step, core, target, { id, idHash: identity.idHash }));
    }),
  );
}

/** Backs up the most current etcd that still runs, and returns the id. Undefined where none runs. */
export function saveSurvivor(
  step: Step,
  { spec, idHash, before }: { spec: Spec; idHash: string; before: string },
): Promise<{ saved?: string; warnings: string[] }> {
  return despiteOutages(step, spec.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, spec);
    const { current, doubtful } = rankSources((await askSources(step, coreOf(spec), credentials, idHash)).sources);
    const tried: string[] = [];
    const taking = { step, spec, idHash, kind: 'before-restore', note: `before the restore of ${before}` } as const;
    const saved = await withTarget(step, spec, (target) =>
      keepOnce({ ...taking, target }, [...current, ...doubtful], tried),
    );
    if (saved) return { saved: saved.id, warnings: [] };
    if (current[0])
      throw backupFailed(
        `etcd is running on ${label(current[0])}, and could not be saved: ${tried.join('; ')}.`,
        'Run the same command again. A restore goes on without that copy only once etcd has lost its quorum.',
      );
    return { warnings: tried.map((it) => `What survived was not saved: ${it}.`) };
  });
}
