import type { Taken } from '../../activities/backup/take.js';
import type { BackupSummary } from '../../domain/backup/manifest.js';
import type { Spec } from '../../domain/spec/schema.js';
import { failureOf, problemsOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import type { Run } from '../run/run.js';

/** For a stream of any size. Each wait on the node or the target has a far shorter limit of its own. */
export const TRANSFER_BUDGET = '4h';

export function takeBackup(run: Run, spec: Spec, note?: string): Promise<Taken> {
  run.phase('snapshot');
  return run.step(
    'takeBackup',
    { spec, note },
    { summary: 'Store an encrypted snapshot of etcd', waitingFor: 'a snapshot of etcd', budget: TRANSFER_BUDGET },
  );
}

/**
 * Takes a backup unless the spec has `backup: false`, and fails the run if it cannot. `before` completes "before", as in "the
 * removal of cp3".
 */
export async function snapshotBefore({ run, audit, spec }: Change, before: string): Promise<BackupSummary | undefined> {
  if (spec.backup === false) return undefined;
  const { backup } = await takeBackup(run, spec, `before ${before}`.slice(0, 300)).catch((error: unknown) => {
    const stopped = ` The run stopped before ${before}. To go on without a snapshot, set backup: false in the file and run firstboot prepare.`;
    throw failureOf(problemsOf(error).map((it) => ({ ...it, message: it.message + stopped })));
  });
  audit.note('snapshot', backup.id);
  return backup;
}
