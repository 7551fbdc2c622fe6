import type { ClusterRef } from '../domain/apply/applied.js';
import type { BackupList } from '../domain/backup/manifest.js';
import { type BackupQuery, parseBackupQuery } from '../domain/backup/query.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { coreOf } from '../domain/spec/views.js';
import { TRANSFER_BUDGET } from './backup/snapshot.js';
import { findSpec, parseTarget } from './run/find-spec.js';
import { withRun } from './run/run.js';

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
      { core: coreOf(spec), backup: spec.backup, query },
      { summary, waitingFor: 'the list of backups', budget: TRANSFER_BUDGET },
    );
  });
}
