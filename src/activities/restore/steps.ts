import { readBackCluster, restartKubelets, wakeControlPlanes } from './aftermath.js';
import { makeRestorePlan } from './plan.js';
import { recoverEtcd } from './recover.js';
import { proveBackup, saveSurvivor } from './save.js';
import { emptyControlPlanes } from './wipe.js';

export const restoreSteps = {
  makeRestorePlan,
  proveBackup,
  saveSurvivor,
  emptyControlPlanes,
  recoverEtcd,
  wakeControlPlanes,
  readBackCluster,
  restartKubelets,
};
