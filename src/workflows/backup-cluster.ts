import type { ClusterRef } from '../domain/apply/applied.js';
import type { BackupResult } from '../domain/backup/manifest.js';
import { backupFailed } from '../domain/backup/problems.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { coreOf } from '../domain/spec/views.js';
import { takeBackup } from './backup/snapshot.js';
import { problemsOf } from './run/failures.js';
import { findSpec, parseTarget } from './run/find-spec.js';
import { withRun } from './run/run.js';

/** One checked, encrypted snapshot of etcd, and only then retention. It changes nothing in the cluster. */
export function backupCluster(input: SpecInput | ClusterRef): Promise<BackupResult> {
  return withRun(async (run) => {
    const target = parseTarget(input);
    await run.open(target.cluster);
    const spec = await findSpec(run, target);
    if (target.given?.backup && !spec.backup)
      throw backupFailed(
        'The applied spec has no backup block, and the worker runs only prepared specs.',
        'Apply it with: firstboot up',
      );
    const { location, backup, warnings } = await takeBackup(run, spec);

    run.phase('retention');
    const plan = { summary: 'Remove the backups that keep does not cover', waitingFor: location, budget: '30m' };
    const pruned = await run
      .step('pruneBackups', { core: coreOf(spec), backup: spec.backup, taken: backup.id }, plan)
      .catch((error: unknown) => {
        warnings.push(`The backup is stored, but old ones were not removed. ${problemsOf(error)[0]?.message}`);
        return [];
      });
    return { cluster: spec.cluster, location, backup, pruned, ...(warnings.length > 0 && { warnings }) };
  });
}
