import { sendAlerts } from './send-alerts.js';
import { inspectCluster } from './inspect.js';
import { renewKubeconfig, renewTalosconfig } from './renew.js';

export const verifySteps = { inspectCluster, announceReport: sendAlerts, renewTalosconfig, renewKubeconfig };
