import { foreseeRoll } from './foresee.js';
import { findKubernetesNames } from './kubernetes.js';
import { rollNodes } from './roll-nodes.js';

export const rollSteps = { foreseeRoll, findKubernetesNames, rollNodes };
