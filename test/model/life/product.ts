// The product's own workflows, planners and decisions. In place of Temporal, an activity is a call to `host.act`.
// A test imports this first, and the rest of the model after it.
import { jest } from '@jest/globals';
import temporal from '@temporalio/workflow';
import * as configs from '../../../src/domain/preflight/configs.js';
import * as status from '../../../src/domain/status.js';

export const host = { act: (_name: string, _input: never): Promise<unknown> => Promise.resolve() };

const nothing = (): void => {};
const startTime = new Date(0);
jest.unstable_mockModule('@temporalio/workflow', () => ({
  ...temporal,
  scheduleActivity: (name: string, [input]: [never]) => host.act(name, input),
  executeChild: (type: 'changeNode', { args: [turn] }: { args: [never] }) => children[type](turn),
  proxyLocalActivities: () => ({ canSetSearchAttributes: async () => true }),
  workflowInfo: () => ({ workflowId: 'cluster/lab', workflowType: 'model', runId: 'run', startTime }),
  CancellationScope: class {
    static nonCancellable = (work: () => unknown) => work();
    run = (work: () => unknown) => work();
    cancel = nothing;
  },
  sleep: async () => {},
  condition: async (isMet: () => boolean) => isMet(),
  log: { info: nothing, warn: nothing, error: nothing },
  setHandler: nothing,
  setCurrentDetails: nothing,
  upsertSearchAttributes: nothing,
}));
// Drawing the web UI's details and the config rules would take most of the time, and the model's configs break no rule.
jest.unstable_mockModule('../../../src/domain/status.js', () => ({ ...status, renderDetails: () => '' }));
jest.unstable_mockModule('../../../src/domain/preflight/configs.js', () => ({
  ...configs,
  judgeConfigs: () => ({ problems: [], warnings: [] }),
}));

await import('../product.js');
const children = await import('../../../src/workflows/node.js');
export const workflows = await import('../../../src/workflows/commands.js');
export const { compareWithPin } = await import('../../../src/activities/compare.js');
export const { namedBy } = await import('../../../src/activities/machine.js');
export const { documentsIn } = await import('../../../src/adapters/talos/yaml.js');
export const { planFor } = await import('../../../src/domain/plan/planners.js');
export const { planRestore } = await import('../../../src/domain/plan/restore.js');
export const { assess } = await import('../../../src/domain/plan/assess.js');
export const { digestOf } = await import('../../../src/adapters/digest.js');

export const { unresolvedProblem } = await import('../../../src/activities/bootstrap.js');
