import { reporting } from '../health/node-report.js';
import { applyChange } from './apply-change.js';
import { awaitNode } from './await-node.js';
import { drainNode, findKubernetesNames, uncordonNode } from './kubernetes.js';
import { foreseeRoll, rollNodes } from './released.js';

export const rollSteps = {
  findKubernetesNames,
  drainNode,
  applyChange,
  awaitNode: reporting(awaitNode),
  uncordonNode,
  foreseeRoll,
  rollNodes,
};
