import { ProblemError } from '../problems.js';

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
