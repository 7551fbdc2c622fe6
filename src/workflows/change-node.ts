import type { StepName, StepOutput } from '../activities/index.js';
import { label } from '../domain/problems.js';
import type { ChangeJob, WatchedJob } from '../domain/roll/job.js';
import type { RollAction } from '../domain/roll/types.js';
import { activity } from './run/activity.js';
import { withRun } from './run/run.js';

type NodeStep = Extract<StepName, 'drainNode' | 'applyChange' | 'awaitNode' | 'uncordonNode'>;

/** Changes one configured node: drain it, guard and call, await its return, uncordon it. */
export function changeNode({ reportTo, ...planned }: WatchedJob): Promise<RollAction> {
  return withRun(async (run) => {
    const { access, node, settings } = planned;
    const { converge } = access.timeouts;
    let job: ChangeJob = planned;
    run.show(access.cluster, [node]);
    const step = <Name extends NodeStep>(
      name: Name,
      phase: string,
      summary: string,
      budget = converge,
    ): Promise<StepOutput<Name>> => {
      run.phase(phase);
      run.node(node.name, phase, `this step; ${reportTo.workflowId} shows the latest reason`);
      return activity<NodeStep>(
        name,
        job,
        { summary, budget },
        { ...reportTo, subject: { node: node.name } },
      ) as Promise<StepOutput<Name>>;
    };

    const drainAndCall = async (): Promise<RollAction> => {
      if (job.drain) await step('drainNode', 'draining', `Cordon and drain ${label(node)}`, settings.drainTimeout);
      const guard = node.role === 'controlplane' ? "Check etcd's quorum, then send" : 'Send';
      const result = await step('applyChange', 'applying', `${guard} ${label(node)} its pinned config`);
      if (result !== 'needs-drain') return result;
      job = { ...job, drain: true };
      return drainAndCall();
    };

    const action = await drainAndCall();
    if (!job.call.sendOnly) {
      const { cordoned } = await step('awaitNode', 'returning', `Wait for ${label(node)} to be back`);
      if (cordoned) await step('uncordonNode', 'uncordoning', `Uncordon ${label(node)}`);
    }
    run.uncordoned(node.name);
    run.node(node.name, action);
    return action;
  });
}
