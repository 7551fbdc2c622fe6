// Whatever these files export is a workflow type.
export * from './first-boot.js';
export * from './plan-cluster.js';
export * from './provision-group.js';
export * from './provision-node.js';
export * from './publish-ingress.js';
export * from './renew-credentials.js';
export * from './retire-bootstrap.js';
export * from './roll-config.js';
export * from './verify-cluster.js';
