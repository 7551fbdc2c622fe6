import { formatDuration, toMs } from '../duration.js';
import { failed, type Finding } from '../verify/report.js';
import type { BackupEntry, BackupLog } from './manifest.js';
import { noGoodBackup } from './problems.js';

interface Found {
  location: string;
  /** Of the newest good backup. */
  takenAt: string | undefined;
  every: string;
  /** Those with a later date. */
  passed?: readonly BackupEntry[];
}

export function futureFindings(location: string, entries: readonly BackupEntry[]): Finding[] {
  return entries
    .filter(({ future }) => future)
    .map(({ id, takenAt }) =>
      failed(
        `The backup ${id} in ${location} is dated ${takenAt}, which is in the future. It does not count as the latest.`,
        `Check the clock of each host that runs the service. If they are right now, run: firstboot backup. Then delete ${id}.json and ${id}.snapshot.age there.`,
      ),
    );
}

/** One missed backup is within bounds, and two are not. */
export function freshnessFindings(
  { location, takenAt, every, passed = [] }: Found,
  failure: BackupLog['failure'],
  now: number,
): Finding[] {
  const age = now - Date.parse(takenAt ?? '');
  if (age < 2 * toMs(every)) return [];
  const found =
    takenAt === undefined
      ? noGoodBackup(location, passed)
      : `The newest good backup in ${location} is ${formatDuration(age)} old, and one is due every ${every}.`;
  return [
    failure
      ? failed(`${found} The last attempt failed: ${failure.message}`, 'Mend that, then run: firstboot backup')
      : failed(found, 'Take one with: firstboot backup. Keep them coming with: firstboot schedule'),
  ];
}
