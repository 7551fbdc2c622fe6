import type { ClusterRef } from '../domain/applied.js';
import type { BackupList, BackupResult } from '../domain/backup/manifest.js';
import { backupFailed } from '../domain/backup/problems.js';
import { type BackupQuery, parseBackupQuery } from '../domain/backup/query.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { TRANSFER_BUDGET } from './run/activity.js';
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
        'The applied spec has no backup block, and the service runs only prepared specs.',
        'Apply it with: firstboot up',
      );
    run.phase('snapshot');
    const taking = {
      summary: 'Store an encrypted snapshot of etcd',
      waitingFor: 'a snapshot of etcd',
      budget: TRANSFER_BUDGET,
    };
    const { location, backup, warnings } = await run.step('takeBackup', { spec }, taking);

    run.phase('retention');
    const plan = { summary: 'Remove the backups that keep does not cover', waitingFor: location, budget: '30m' };
    const pruned = await run.step('pruneBackups', { spec, taken: backup.id }, plan).catch((error: unknown) => {
      warnings.push(`The backup is stored, but old ones were not removed. ${problemsOf(error)[0]?.message}`);
      return [];
    });
    return { cluster: spec.cluster, location, backup, pruned, ...(warnings.length > 0 && { warnings }) };
  });
}

/** Lists a cluster's backups, and checks one if asked. It is a workflow since only the worker may reach them. */
export function listBackups(input: SpecInput | ClusterRef, options?: BackupQuery): Promise<BackupList> {
  return withRun(async (run) => {
    const target = parseTarget(input);
    const query = parseBackupQuery(options);
    await run.open(target.cluster);
    const spec = await findSpec(run, target);
    run.phase('reading');
    const summary = query.check ? `Decrypt and check the backup ${query.check}` : 'List the backups';
    return run.step(
      'readBackups',
      { spec, query },
      { summary, waitingFor: 'the list of backups', budget: TRANSFER_BUDGET },
    );
  });
}
