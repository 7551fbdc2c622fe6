import { ensureBackupKey, mixedKeyWarnings } from '../../adapters/backup/key.js';
import { backupSettingsOf } from '../../domain/backup/settings.js';
import { backupLog } from '../../adapters/store/catalog.js';
import { type BackupLog, type BackupResult, type BackupSummary, summaryOf } from '../../domain/backup/manifest.js';
import { backupFailed } from '../../domain/backup/problems.js';
import { rankSources } from '../../domain/backup/sources.js';
import { toMs } from '../../domain/duration.js';
import { label, ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import type { PlannedCluster } from '../cluster.js';
import { readClusterFacts } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import { despiteOutages } from '../runtime/poll.js';
import { readTalosconfig } from '../secrets.js';
import { readEntries, readOwner, withTarget } from './listing.js';
import { askSources, type LiveSource } from './sources.js';
import { storeSnapshot, type Taking } from './store-snapshot.js';

/** Outlasts an election. */
const LEADER_WITHIN_MS = 20_000;

export type Taken = Pick<BackupResult, 'location' | 'backup'> & { warnings: string[] };

/**
 * Keeps the best of these under `kind`. A member without a leader takes no writes, so a copy that is already there at
 * the same index is not stored again.
 */
export async function keepOnce(
  taking: Taking,
  sources: readonly LiveSource[],
  tried: string[],
): Promise<BackupSummary | undefined> {
  const [best] = sources;
  if (!best) return undefined;
  const { step, spec, idHash, target } = taking;
  const entries = await readEntries(target, await readOwner(step, { cluster: spec.cluster, idHash }));
  const newest = entries.find(({ future }) => !future);
  const same = newest?.state === 'whole' && newest.node === best.name && newest.appliedIndex === best.appliedIndex;
  return same && newest.kind !== 'good' ? summaryOf(newest) : storeSnapshot(taking, sources, tried);
}

async function take(taking: Taking): Promise<Taken> {
  const { step, spec, idHash, target } = taking;
  const { credentials } = await readTalosconfig(step, spec);
  const giveUpAt = step.now() + Math.min(LEADER_WITHIN_MS, toMs(spec.timeouts.reach));
  for (;;) {
    const { sources, silent } = await askSources(step, coreOf(spec), credentials, idHash);
    const { current, doubtful } = rankSources(sources);
    const tried = [...silent, ...doubtful.map((it) => `${label(it)} ${it.doubt}`)];
    if (current.length === 0 && step.now() < giveUpAt) {
      step.waiting({ reason: `a voting etcd member that has a leader: ${tried.join('; ')}` });
      await step.sleep(500);
      continue;
    }
    const backup = await storeSnapshot(taking, current, tried);
    if (backup) {
      const { recipients } = backupSettingsOf(spec);
      const mixed = await mixedKeyWarnings(await ensureBackupKey(step.store, spec, recipients), recipients);
      return { location: target.location, backup, warnings: [...tried.map((it) => `${it}.`), ...mixed] };
    }
    const kept = await keepOnce({ ...taking, kind: 'last-resort' }, doubtful, tried);
    const lastResort = kept
      ? ` The copy of ${kept.node}, which may be stale, is kept as the last resort ${kept.id}.`
      : '';
    throw backupFailed(
      `No control plane gave a current snapshot: ${tried.join('; ')}.${lastResort}`,
      'See what is wrong with: firstboot verify. If etcd has lost its quorum for good, run: firstboot restore',
    );
  }
}

/** The backup's outcome stands whether or not this can be written. */
async function note(step: ActivityContext, spec: Spec, change: Pick<BackupLog, 'newest' | 'failure'>): Promise<void> {
  await backupLog(step.store, spec)
    .update((log) => ({ ...log, formatVersion: 1, ...change }))
    .catch((error: unknown) => (error instanceof ProblemError ? undefined : Promise.reject(error)));
}

/** Stores one checked, encrypted snapshot from a voting member that has a leader. It removes no backup. */
export function takeBackup(step: ActivityContext, input: { spec: Spec; note?: string | undefined }): Promise<Taken> {
  const { spec } = input;
  return despiteOutages(step, spec.timeouts.reach, async () => {
    try {
      const { idHash } = (await readClusterFacts(step, coreOf(spec))).identity;
      const taking = { step, spec, idHash, kind: 'good', note: input.note } as const;
      const taken = await withTarget(step, spec, (target) => take({ ...taking, target }));
      await note(step, spec, { newest: { id: taken.backup.id, takenAt: taken.backup.takenAt }, failure: undefined });
      return taken;
    } catch (error) {
      if (!(error instanceof ProblemError) || error.type === 'StoreUnavailable') throw error;
      const [problem] = error.problems;
      await note(step, spec, { failure: { at: new Date(step.now()).toISOString(), message: problem.message } });
      throw new ProblemError({ ...problem, message: `${problem.message} Every earlier backup stays.` });
    }
  });
}

/** Stores the copy of the most current member that still runs. There is no backup where none does. */
export function takeLastResort(cluster: PlannedCluster, note: string): Promise<Partial<Taken>> {
  const [{ spec }, { idHash }] = [cluster, cluster.identity];
  return despiteOutages(cluster, spec.timeouts.reach, async () => {
    const { sources, silent } = await askSources(cluster, coreOf(spec), await cluster.credentials(), idHash);
    const { current, doubtful } = rankSources(sources);
    const taking = { step: cluster, spec, idHash, kind: 'last-resort', note } as const;
    const backup = await withTarget(cluster, spec, (target) =>
      keepOnce({ ...taking, target }, [...current, ...doubtful], silent),
    );
    if (backup) return { backup };
    if (sources.length === 0) return { warnings: [`No backup was taken: ${silent.join('; ')}.`] };
    throw backupFailed(
      `What survives of etcd could not be saved: ${silent.join('; ')}.`,
      'Run the same command again. To go without, set backup to false.',
    );
  });
}
