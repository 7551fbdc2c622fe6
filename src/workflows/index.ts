// The workflow types. Every run evaluates its modules afresh and keeps them in memory, and the spec's schemas cost more
// than all else that a child does. So each type loads only its own, and a node's child loads no schema.

function lazily<Args extends unknown[], Result>(load: () => Promise<(...args: Args) => Promise<Result>>) {
  return async (...args: Args): Promise<Result> => (await load())(...args);
}

export const applyCluster = lazily(async () => (await import('./commands.js')).applyCluster);
export const firstBoot = lazily(async () => (await import('./commands.js')).firstBoot);
export const rollConfig = lazily(async () => (await import('./commands.js')).rollConfig);
export const rebootCluster = lazily(async () => (await import('./commands.js')).rebootCluster);
export const holdNode = lazily(async () => (await import('./commands.js')).holdNode);
export const releaseNode = lazily(async () => (await import('./commands.js')).releaseNode);
export const shutdownCluster = lazily(async () => (await import('./commands.js')).shutdownCluster);
export const startCluster = lazily(async () => (await import('./commands.js')).startCluster);
export const rotateSecrets = lazily(async () => (await import('./commands.js')).rotateSecrets);
export const removeNode = lazily(async () => (await import('./commands.js')).removeNode);
export const replaceNode = lazily(async () => (await import('./commands.js')).replaceNode);
export const destroyCluster = lazily(async () => (await import('./commands.js')).destroyCluster);
export const restoreCluster = lazily(async () => (await import('./commands.js')).restoreCluster);
export const retireBootstrap = lazily(async () => (await import('./commands.js')).retireBootstrap);
export const planCluster = lazily(async () => (await import('./commands.js')).planCluster);
export const planRemoval = lazily(async () => (await import('./commands.js')).planRemoval);
export const planRestore = lazily(async () => (await import('./commands.js')).planRestore);

export const provisionNode = lazily(async () => (await import('./node.js')).provisionNode);
export const changeNode = lazily(async () => (await import('./node.js')).changeNode);
export const leaveNode = lazily(async () => (await import('./node.js')).leaveNode);

export const provisionGroup = lazily(async () => (await import('./children.js')).provisionGroup);
export const changeGroup = lazily(async () => (await import('./children.js')).changeGroup);

export const backupCluster = lazily(async () => (await import('./backups.js')).backupCluster);
export const listBackups = lazily(async () => (await import('./backups.js')).listBackups);

export const diffCluster = lazily(async () => (await import('./diff-cluster.js')).diffCluster);

export const publishIngress = lazily(async () => (await import('./publish-ingress.js')).publishIngress);

export const renewCredentials = lazily(async () => (await import('./renew-credentials.js')).renewCredentials);

export const verifyCluster = lazily(async () => (await import('./verify-cluster.js')).verifyCluster);
