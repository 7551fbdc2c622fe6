import { ProblemError } from '../problems.js';
import type { BackupEntry } from './manifest.js';

export function backupFailed(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'BackupFailed', message, next });
}

/** `evidence` completes "The backup ... in ...". */
export function snapshotInvalid(
  { id, location }: { id: string; location: string },
  evidence: string,
  next = 'Choose another from: firstboot backups',
): ProblemError {
  return new ProblemError({ type: 'SnapshotInvalid', message: `The backup ${id} in ${location} ${evidence}.`, next });
}

/** Why a whole backup is not `latest`. Completes "It ...". */
export function doubtAbout({ otherLife, future, takenAt }: BackupEntry): string {
  if (otherLife) return 'is of another life of this cluster, which had other data';
  return future ? `is dated ${takenAt}, which is in the future` : 'may be stale';
}

export function noGoodBackup(location: string, held: readonly BackupEntry[]): string {
  const ofLife = held.some(({ otherLife }) => otherLife) ? " of the cluster's life that the ledger has" : '';
  return `${location} holds no good backup${ofLife}.`;
}
