import { idOfName, manifestName, snapshotName } from '../../domain/backup/manifest.js';
import { expired, isAbandoned } from '../../domain/backup/retention.js';
import { type BackupSettings, backupSettingsOf } from '../../domain/backup/settings.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import type { Core } from '../../domain/spec/views.js';
import { readLedger } from '../ledger.js';
import { readClusterFacts } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import { despiteOutages } from '../runtime/poll.js';
import { readEntries, readOwner, withTarget } from './listing.js';
import { removeUnlessChosen } from './reserve.js';

export interface PruneInput {
  core: Core;
  backup: BackupSettings | false | undefined;
  /** The good backup that this run has just stored. Without it in the listing, nothing is removed. */
  taken: string;
}

/** Applies `keep`, and returns the ids that it removed. */
export function pruneBackups(step: ActivityContext, { core, backup, taken }: PruneInput): Promise<string[]> {
  return despiteOutages(step, core.timeouts.reach, async () => {
    const { idHash } = (await readClusterFacts(step, core)).identity;
    const key = { cluster: core.cluster, idHash };
    // Whoever finishes a restore may want another backup than the one that it began with.
    const { state = 'confirmed' } = recordOf(await readLedger(step, key)) ?? {};
    if (state !== 'confirmed') return [];
    return withTarget(step, { ...core, backup }, async (target) => {
      const entries = await readEntries(target, await readOwner(step, key));
      const due = expired(entries, backupSettingsOf({ backup }).keep, taken);
      const ids = await removeUnlessChosen(step, core, due, async (id) => {
        await target.remove(manifestName(id));
        await target.remove(snapshotName(id));
      });
      const sizes = await target.list();
      for (const name of sizes.keys()) {
        const id = idOfName(name);
        if (id !== undefined && !sizes.has(manifestName(id)) && isAbandoned(id, taken)) await target.remove(name);
      }
      return ids;
    });
  });
}
