import { readBackups } from './list.js';
import { pruneBackups } from './prune.js';
import { takeBackup } from './take.js';

export const backupSteps = { takeBackup, pruneBackups, readBackups };
