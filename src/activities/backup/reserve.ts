// A restore and retention each write what they take into one record first, so only one of them gets any backup.
import { backupLog, type Place } from '../../adapters/store/catalog.js';
import type { BackupLog } from '../../domain/backup/manifest.js';
import { snapshotInvalid } from '../../domain/backup/problems.js';
import { ABANDONED_MS } from '../../domain/backup/retention.js';
import { confirmLock } from '../lock.js';
import type { ActivityContext } from '../runtime/context.js';

/**
 * Changes the log until `change` finds nothing left to do. The log keeps few versions, so a writer that stalled can be
 * told that it has won, and only reading the change back proves it.
 */
async function settle(
  step: ActivityContext,
  place: Place,
  change: (log: Required<Pick<BackupLog, 'removing'>> & BackupLog) => Promise<BackupLog | undefined>,
): Promise<BackupLog | undefined> {
  for (;;) {
    const { value, written } = await backupLog(step.store, place).update((log) => {
      const removing = log?.removing?.filter(({ at }) => step.now() - Date.parse(at) < ABANDONED_MS) ?? [];
      return change({ ...log, formatVersion: 1, removing });
    });
    if (!written) return value;
  }
}

/** Keeps a backup from retention until another restore chooses another. Only what is read after this is sure to stay. */
export async function reserveBackup(
  step: ActivityContext,
  place: Place,
  backup: { id: string; location: string },
): Promise<void> {
  const { id } = backup;
  await settle(step, place, async (log) => {
    if (log.chosen?.id === id && log.chosen.runId === step.runId) return undefined;
    if (log.removing.some(({ ids }) => ids.includes(id)))
      throw snapshotInvalid(backup, 'is being removed, since backup.keep does not cover it');
    // Between the read and the write, so that a run which has lost its lock cannot undo its successor's choice.
    await confirmLock(step);
    return { ...log, chosen: { id, runId: step.runId } };
  });
}

/** Removes those of `due` that no restore has chosen, and returns them. */
export async function removeUnlessChosen(
  step: ActivityContext,
  place: Place,
  due: readonly string[],
  remove: (id: string) => Promise<void>,
): Promise<string[]> {
  if (due.length === 0) return [];
  const token = `${step.runId}/${step.attempt}@${step.now()}`;
  const ownIn = (log: BackupLog | undefined): string[] | undefined =>
    log?.removing?.find((it) => it.token === token)?.ids;
  try {
    const marked = await settle(step, place, async (log) => {
      const own = { token, at: new Date(step.now()).toISOString(), ids: due.filter((id) => id !== log.chosen?.id) };
      return ownIn(log) ? undefined : { ...log, removing: [...log.removing, own] };
    });
    const ids = ownIn(marked) ?? [];
    for (const id of ids) await remove(id);
    return ids;
  } finally {
    // What could not be removed can still be restored.
    await settle(step, place, async (log) =>
      ownIn(log) ? { ...log, removing: log.removing.filter((it) => it.token !== token) } : undefined,
    );
  }
}
