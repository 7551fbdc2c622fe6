// A restore's backups: the one that it is of, and the one of what it replaces.
import { standingOf } from '../../domain/backup/life.js';
import { countsAsOurs, summaryOf } from '../../domain/backup/manifest.js';
import { backupFailed, doubtAbout } from '../../domain/backup/problems.js';
import { rankSources } from '../../domain/backup/sources.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import type { ChosenBackup } from '../../domain/plan/restore.js';
import type { StepOf } from '../../domain/plan/steps.js';
import { label } from '../../domain/problems.js';
import { coreOf } from '../../domain/spec/views.js';
import { readOwner, withTarget } from '../backup/listing.js';
import { checkSnapshot, findLatest, openBackup } from '../backup/open.js';
import { reserveBackup } from '../backup/reserve.js';
import { askSources } from '../backup/sources.js';
import { keepOnce } from '../backup/take.js';
import type { Cluster, PlannedCluster } from '../cluster.js';
import { readLedger } from '../ledger.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Restoring } from './wipe.js';

/** While a restore is unfinished, `latest` stays the snapshot that it began with. */
export async function chooseBackup(
  cluster: Cluster,
  idHash: string,
  wanted: string,
): Promise<Pick<ChosenBackup, 'location' | 'snapshot' | 'warnings'>> {
  const { spec } = cluster;
  const key = { cluster: spec.cluster, idHash };
  const [record, owner] = await Promise.all([readLedger(cluster, key).then(recordOf), readOwner(cluster, key)]);
  const named = wanted === 'latest' ? record?.state === 'restoring' && record.restore?.snapshot : wanted;
  return withTarget(cluster, spec, async (target) => {
    const { id, newer } = named ? { id: named, newer: [] } : await findLatest(target, owner);
    if (cluster.lock) await reserveBackup(cluster, spec, { id, location: target.location });
    const snapshot = summaryOf((await openBackup(cluster, coreOf(spec), target, { id, idHash })).manifest);
    const passedOver = newer.find((it) => !countsAsOurs(it));
    const lastResort = newer.filter(countsAsOurs).find((it) => it.state === 'whole' && it.kind === 'last-resort');
    const warnings = [
      standingOf(snapshot, owner.life, cluster.now()).otherLife &&
        'The backup is of another life of this cluster than the ledger has. The cluster becomes that one, and latest with it.',
      passedOver && `The backup ${passedOver.id} ${doubtAbout(passedOver)}. It is used only where it is named.`,
      lastResort &&
        `The last resort ${lastResort.id} is newer. It is from a member without a leader, and is used only where it is named.`,
      snapshot.kind === 'last-resort' &&
        `The backup is a last resort: ${snapshot.node} had no leader, so it may lack writes that etcd had taken.`,
    ];
    return { location: target.location, snapshot, warnings: warnings.filter((it) => typeof it === 'string') };
  });
}

/** Keeps the backup from retention and reads it to its end, so that nothing is wiped for one that would not restore. */
export function checkBackup(cluster: PlannedCluster, { id }: StepOf<'checkBackup'>): Promise<void> {
  const { spec, identity } = cluster;
  return despiteOutages(cluster, spec.timeouts.reach, () =>
    withTarget(cluster, spec, async (target) => {
      await reserveBackup(cluster, spec, { id, location: target.location });
      await checkSnapshot(cluster, await openBackup(cluster, coreOf(spec), target, { id, idHash: identity.idHash }));
    }),
  );
}

/** Backs up the most current etcd that still runs, and returns the id. Undefined where none runs. */
export function saveSurvivor(cluster: Restoring): Promise<{ saved?: string[]; warnings: string[] }> {
  const [{ spec }, { idHash }, before] = [cluster, cluster.identity, cluster.order.snapshot.id];
  return despiteOutages(cluster, spec.timeouts.reach, async () => {
    const credentials = await cluster.credentials();
    const { current, doubtful } = rankSources((await askSources(cluster, coreOf(spec), credentials, idHash)).sources);
    const tried: string[] = [];
    const taking = {
      step: cluster,
      spec,
      idHash,
      kind: 'before-restore',
      note: `before the restore of ${before}`,
    } as const;
    const saved = await withTarget(cluster, spec, (target) =>
      keepOnce({ ...taking, target }, [...current, ...doubtful], tried),
    );
    if (saved) return { saved: [saved.id], warnings: [] };
    if (current[0])
      throw backupFailed(
        `etcd is running on ${label(current[0])}, and could not be saved: ${tried.join('; ')}.`,
        'Run the same command again. A restore goes on without that copy only once etcd has lost its quorum.',
      );
    return { warnings: tried.map((it) => `What survived was not saved: ${it}.`) };
  });
}
