// Which planner answers each command.
import { planApply } from './apply.js';
import { assess } from './assess.js';
import type { CommandRequest, Draft } from './plan.js';
import { planHold, planRelease, planShutdown, planStart } from './power.js';
import { planReboot } from './reboot.js';
import { planRemoval, planRetirement } from './removal.js';
import { planRotation } from './rotate.js';
import type { Survey } from './survey.js';

export function planFor(survey: Survey, request: Exclude<CommandRequest, { command: 'restore' }>): Draft {
  switch (request.command) {
    case 'apply':
    case 'install':
    case 'update':
      return planApply(assess(survey), request.command);
    case 'reboot':
      return planReboot(assess(survey), request.nodes);
    case 'hold':
      return planHold(assess(survey), request);
    case 'release':
      return planRelease(assess(survey), request);
    case 'shutdown':
      return planShutdown(assess(survey));
    case 'start':
      return planStart(assess(survey));
    case 'rotate':
      return planRotation(assess(survey), request);
    case 'retire':
      return planRetirement(survey, request);
    default:
      return planRemoval(survey, request);
  }
}
