// The workflow types. Every run evaluates its modules afresh and keeps them in memory, and the spec's schemas cost more
// than all else that a child does. So each type loads only its own, and a node's child loads no schema.

function lazily<Args extends unknown[], Result>(load: () => Promise<(...args: Args) => Promise<Result>>) {
  return async (...args: Args): Promise<Result> => (await load())(...args);
}

export const applyCluster = lazily(async () => (await import('./apply-cluster.js')).applyCluster);
export const backupCluster = lazily(async () => (await import('./backup-cluster.js')).backupCluster);
export const changeGroup = lazily(async () => (await import('./change-group.js')).changeGroup);
export const changeNode = lazily(async () => (await import('./change-node.js')).changeNode);
export const destroyCluster = lazily(async () => (await import('./destroy-cluster.js')).destroyCluster);
export const diffCluster = lazily(async () => (await import('./diff-cluster.js')).diffCluster);
export const firstBoot = lazily(async () => (await import('./first-boot.js')).firstBoot);
export const listBackups = lazily(async () => (await import('./list-backups.js')).listBackups);
export const leaveNode = lazily(async () => (await import('./removal/leave-node.js')).leaveNode);
export const planCluster = lazily(async () => (await import('./plan-cluster.js')).planCluster);
export const planRestore = lazily(async () => (await import('./plan-restore.js')).planRestore);
export const planRemoval = lazily(async () => (await import('./removal/plan.js')).planRemoval);
export const provisionGroup = lazily(async () => (await import('./provision-group.js')).provisionGroup);
export const provisionNode = lazily(async () => (await import('./provision-node.js')).provisionNode);
export const publishIngress = lazily(async () => (await import('./publish-ingress.js')).publishIngress);
export const removeNode = lazily(async () => (await import('./remove-node.js')).removeNode);
export const renewCredentials = lazily(async () => (await import('./renew-credentials.js')).renewCredentials);
export const restoreCluster = lazily(async () => (await import('./restore-cluster.js')).restoreCluster);
export const replaceNode = lazily(async () => (await import('./replace-node.js')).replaceNode);
export const retireBootstrap = lazily(async () => (await import('./retire-bootstrap.js')).retireBootstrap);
export const rollConfig = lazily(async () => (await import('./roll-config.js')).rollConfig);
export const verifyCluster = lazily(async () => (await import('./verify-cluster.js')).verifyCluster);
