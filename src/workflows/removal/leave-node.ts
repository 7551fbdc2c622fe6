import type { StepName, StepOutput } from '../../activities/index.js';
import { label } from '../../domain/problems.js';
import type { LeaveJob, WatchedLeave } from '../../domain/removal/types.js';
import { activity } from '../run/activity.js';
import { withRun } from '../run/run.js';

type LeaveStep = Extract<StepName, 'drainLeaving' | 'leaveEtcd' | 'resetMachine' | 'deleteLeftNode'>;

/** One machine's way out of a cluster that stays: drain, leave etcd, reset, delete its Node. Returns warnings. */
export function leaveNode({ reportTo, ...job }: WatchedLeave): Promise<string[]> {
  return withRun(async (run) => {
    const { access, member, fate } = job;
    const { reach, converge } = access.timeouts;
    run.show(access.cluster, [member]);
    const step = <Name extends LeaveStep>(name: Name, summary: string, budget: string, input: LeaveJob = job) => {
      run.phase(name, `this step; ${reportTo.workflowId} shows the latest reason`);
      const watch = { ...reportTo, subject: { node: member.name } };
      return activity<LeaveStep>(name, input, { summary, budget }, watch) as Promise<StepOutput<Name>>;
    };
    const who = label(member);
    const running = fate === 'reset' || fate === 'stop';
    const deleteNode = (): Promise<string[]> => step('deleteLeftNode', `Delete the Node of ${who}`, reach);

    if (running) await step('drainLeaving', `Cordon and drain ${who}`, job.drainTimeout);
    // Kubernetes may be out of reach once this machine is down, and the next one must not inherit the cordon.
    const deletedEarly = running && job.isEndpoint && (await deleteNode()).length === 0;
    if (member.role === 'controlplane')
      await step('leaveEtcd', `Count the others' votes, then take ${who} out of etcd`, reach);
    if (running)
      await step('resetMachine', fate === 'stop' ? `Stop ${who}` : `Reset ${who} to maintenance mode`, converge);
    const warnings = await deleteNode();
    return deletedEarly ? [] : warnings;
  });
}
