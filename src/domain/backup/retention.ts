import { toMs } from '../duration.js';
import { type BackupEntry, type BackupSummary, countsAsOurs, isGood, newestFirst, partsOfId } from './manifest.js';
import type { BackupSettings } from './settings.js';

const DAY_MS = toMs('1d');
/** 1970 began on a Thursday, and a week begins on Monday. */
const WEEK_OFFSET_MS = 3 * DAY_MS;
/** How long a damaged backup stays, whatever `keep` says. */
const DAMAGED_KEPT_MS = 7 * DAY_MS;
/** No attempt at a backup runs this long. */
export const ABANDONED_MS = toMs('6h');

function newestOfEach(backups: readonly BackupSummary[], periods: number, periodOf: (ms: number) => number): string[] {
  const period = ({ takenAt }: BackupSummary): number => Math.floor(periodOf(Date.parse(takenAt)));
  const newest = backups.filter((it, index) => index === 0 || period(it) !== period(backups[index - 1] ?? it));
  return newest.slice(0, periods).map(({ id }) => id);
}

/**
 * The backups to remove, now that `taken` has been stored. Days and weeks count only where they have a backup, so a
 * time without any uses up none. Those of another life stay: an empty cluster must not push them out. So do a
 * last resort and what a restore replaced, which may hold writes that no later backup has.
 */
export function expired(entries: readonly BackupEntry[], keep: BackupSettings['keep'], taken: string): string[] {
  const newest = entries.filter(isGood).find(({ id }) => id === taken);
  if (!newest) return [];
  const ours = entries
    .filter(countsAsOurs)
    .filter((it) => it.state === 'damaged' || (isGood(it) && it.kubeSystemUid === newest.kubeSystemUid));
  const good = ours.filter(isGood).toSorted(newestFirst);
  const kept = new Set([
    taken,
    ...good.slice(0, keep.last).map(({ id }) => id),
    ...newestOfEach(good, keep.daily, (ms) => ms / DAY_MS),
    ...newestOfEach(good, keep.weekly, (ms) => (ms + WEEK_OFFSET_MS) / (7 * DAY_MS)),
  ]);
  const isOld = ({ takenAt }: BackupEntry): boolean =>
    Date.parse(newest.takenAt) - Date.parse(takenAt) > DAMAGED_KEPT_MS;
  return ours.filter((it) => (isGood(it) ? !kept.has(it.id) : isOld(it))).map(({ id }) => id);
}

/** Whether nobody is still writing a backup that has no manifest. `own` is the id of the caller's own. */
export function isAbandoned(id: string, own: string): boolean {
  const [it, mine] = [partsOfId(id), partsOfId(own)];
  return it.cluster === mine.cluster && (it.run === mine.run || mine.at - it.at > ABANDONED_MS);
}
