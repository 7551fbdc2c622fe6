// The product's own activities, loaded after the bootstrap's model has made the parsers remember their answers.
export { permissionMs } from '../product.js';

export const { keepLock } = await import('../../../src/activities/lock/renew.js');
export const { releaseLock, resumeLock, takeLock } = await import('../../../src/activities/lock/take.js');
export const { leaveEtcd } = await import('../../../src/activities/removal/leave-etcd.js');
export const { resetMachine } = await import('../../../src/activities/removal/reset.js');
export const { applyChange } = await import('../../../src/activities/roll/apply-change.js');
export const { awaitNode } = await import('../../../src/activities/roll/await-node.js');
