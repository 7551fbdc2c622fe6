// The product's own activities, loaded after the bootstrap's model has made the parsers remember their answers.
export { openCluster, permissionMs } from '../product.js';

export const { keepLock, releaseLock, resumeLock, takeLock } = await import('../../../src/activities/lock.js');
export const { leaveEtcd } = await import('../../../src/activities/removal/leave.js');
export const { resetMachine } = await import('../../../src/activities/removal/reset.js');
export const { applyChange } = await import('../../../src/activities/roll/send.js');
export const { awaitNode } = await import('../../../src/activities/roll/turn.js');
