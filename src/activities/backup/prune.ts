import { idOfName, manifestName, snapshotName } from '../../domain/backup/manifest.js';
import { expired, isAbandoned } from '../../domain/backup/retention.js';
import { type BackupSettings, backupSettingsOf } from '../../domain/backup/settings.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import type { Core } from '../../domain/spec/views.js';
import { readLedger } from '../bootstrap/ledger.js';
import { readClusterFacts } from '../preflight/inputs.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readEntries, withTarget } from './listing.js';

export interface PruneInput {
  core: Core;
  backup: BackupSettings | false | undefined;
  /** The good backup that this run has just stored. Without it in the listing, nothing is removed. */
  taken: string;
}

/** Applies `keep`, and returns the ids that it removed. */
export function pruneBackups(step: Step, { core, backup, taken }: PruneInput): Promise<string[]> {
  return despiteOutages(step, core.timeouts.reach, async () => {
    const { idHash } = (await readClusterFacts(step, core)).identity;
    // A restore that has begun must find its snapshot again.
    const { state = 'confirmed' } = recordOf(await readLedger(step, { cluster: core.cluster, idHash })) ?? {};
    if (state !== 'confirmed') return [];
    return withTarget(step, { ...core, backup }, async (target) => {
      const ids = expired(await readEntries(target, idHash), backupSettingsOf({ backup }).keep, taken);
      for (const id of ids) {
        await target.remove(manifestName(id));
        await target.remove(snapshotName(id));
      }
      const sizes = await target.list();
      for (const name of sizes.keys()) {
        const id = idOfName(name);
        if (id !== undefined && !sizes.has(manifestName(id)) && isAbandoned(id, taken)) await target.remove(name);
      }
      return ids;
    });
  });
}
