import { formatDuration, toMs } from '../duration.js';
import { failed, type Finding } from '../verify/report.js';
import type { BackupLog } from './manifest.js';

/** One missed backup is within bounds, and two are not. */
export function freshnessFindings(
  { location, takenAt, every }: { location: string; takenAt: string | undefined; every: string },
  failure: BackupLog['failure'],
  now: number,
): Finding[] {
  const age = now - Date.parse(takenAt ?? '');
  if (age < 2 * toMs(every)) return [];
  const found =
    takenAt === undefined
      ? `${location} holds no good backup.`
      : `The newest good backup in ${location} is ${formatDuration(age)} old, and one is due every ${every}.`;
  return [
    failure
      ? failed(`${found} The last attempt failed: ${failure.message}`, 'Mend that, then run: firstboot backup')
      : failed(found, 'Take one with: firstboot backup. Keep them coming with: firstboot schedule'),
  ];
}
