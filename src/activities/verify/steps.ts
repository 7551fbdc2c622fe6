import { announceReport } from './announce.js';
import { inspectCluster } from './inspect.js';
import { renewKubeconfig, renewTalosconfig } from './renew.js';

export const verifySteps = { inspectCluster, announceReport, renewTalosconfig, renewKubeconfig };
