import { type BackupList, summaryOf } from '../../domain/backup/manifest.js';
import type { BackupQuery } from '../../domain/backup/query.js';
import type { BackupSettings } from '../../domain/backup/settings.js';
import type { Core } from '../../domain/spec/views.js';
import { readClusterFacts } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import { despiteOutages } from '../runtime/poll.js';
import { readEntries, readOwner, withTarget } from './listing.js';
import { checkSnapshot, findLatest, type OpenBackup, openBackup } from './open.js';

/** Keeps a result well below Temporal's limit on a payload. */
const MOST_LISTED = 1000;

export function readBackups(
  step: ActivityContext,
  { core, backup, query }: { core: Core; backup: BackupSettings | false | undefined; query: BackupQuery },
): Promise<BackupList> {
  return despiteOutages(step, core.timeouts.reach, async () => {
    const { idHash } = (await readClusterFacts(step, core)).identity;
    const owner = await readOwner(step, { cluster: core.cluster, idHash });
    return withTarget(step, { ...core, backup }, async (target) => {
      const open = async (choice: string | undefined): Promise<OpenBackup | undefined> => {
        const id = choice === 'latest' ? (await findLatest(target, owner)).id : choice;
        return id === undefined ? undefined : openBackup(step, core, target, { id, idHash });
      };
      const checked = await open(query.check);
      if (checked) await checkSnapshot(step, checked);
      const entries = await readEntries(target, owner);
      return {
        cluster: core.cluster,
        location: target.location,
        backups: entries.slice(0, MOST_LISTED),
        more: Math.max(0, entries.length - MOST_LISTED),
        ...(checked && { checked: summaryOf(checked.manifest) }),
        spec: (await open(query.spec))?.manifest.spec,
      };
    });
  });
}
