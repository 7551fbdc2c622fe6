import { deleteSchedules, recordDestroyed } from './close.js';
import { deleteLeftNode, drainLeaving } from './kubernetes.js';
import { leaveEtcd } from './leave-etcd.js';
import { planRemoval } from './plan.js';
import { recordDeparted, recordLeaving, recordNodesApplied } from './record.js';
import { resetMachine } from './reset.js';

export const removalSteps = {
  planRemoval,
  recordLeaving,
  drainLeaving,
  leaveEtcd,
  resetMachine,
  deleteLeftNode,
  recordDeparted,
  recordNodesApplied,
  deleteSchedules,
  recordDestroyed,
};
