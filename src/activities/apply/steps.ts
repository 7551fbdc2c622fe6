import { endOrphan } from '../lock/orphan.js';
import { releaseLock, takeLock } from '../lock/take.js';
import { findSpec } from './find-spec.js';
import { makePlan } from './make-plan.js';
import { recordApplied, updateSchedules } from './record.js';

export const applySteps = { takeLock, releaseLock, endOrphan, makePlan, recordApplied, updateSchedules, findSpec };
