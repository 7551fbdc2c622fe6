import type { StepName, StepOutput } from '../activities/index.js';
import { label } from '../domain/problems.js';
import { type ChangeJob, sendsOnly, type TalosJob, type WatchedJob } from '../domain/roll/job.js';
import type { RollAction } from '../domain/roll/types.js';
import { compareReleases } from '../domain/upgrade/installer.js';
import { activity } from './run/activity.js';
import { withRun } from './run/run.js';

type NodeStep = Extract<
  StepName,
  'drainNode' | 'installTalos' | 'rebootIntoTalos' | 'awaitTalos' | 'applyChange' | 'awaitNode' | 'uncordonNode'
>;

/** Changes one configured node: drain it, upgrade its Talos, send its config, await its return, uncordon it. */
export function changeNode({ reportTo, ...planned }: WatchedJob): Promise<RollAction> {
  return withRun(async (run) => {
    const { access, node, settings, call } = planned;
    const { converge } = access.timeouts;
    const name = label(node);
    const guarded = (verb: string): string =>
      node.role === 'controlplane' ? `Check etcd's quorum, then ${verb.toLowerCase()}` : verb;
    let job: ChangeJob = planned;
    run.show(access.cluster, [node]);
    const step = <Name extends NodeStep>(
      activityName: Name,
      phase: string,
      summary: string,
      budget = converge,
    ): Promise<StepOutput<Name>> => {
      run.phase(phase);
      run.node(node.name, phase, `this step; ${reportTo.workflowId} shows the latest reason`);
      return activity<NodeStep>(
        activityName,
        job,
        { summary, budget },
        { ...reportTo, subject: { node: node.name } },
      ) as Promise<StepOutput<Name>>;
    };
    const drain = (): Promise<void> => step('drainNode', 'draining', `Cordon and drain ${name}`, settings.drainTimeout);

    const sendConfig = async (): Promise<RollAction> => {
      const what = call.kind === 'kubernetes' ? `its new ${call.components.join(' and ')}` : 'its pinned config';
      const result = await step('applyChange', 'applying', `${guarded('Send')} ${name} ${what}`);
      if (result !== 'needs-drain') return result;
      job = { ...job, drain: true };
      await drain();
      return sendConfig();
    };

    const upgrade = async (talos: TalosJob['call']): Promise<void> => {
      job = { ...job, call: talos };
      const installed = await step('installTalos', 'upgrading', `${guarded('Install')} Talos ${talos.to} on ${name}`);
      if (installed === 'owes-reboot') await step('rebootIntoTalos', 'rebooting', `${guarded('Reboot')} ${name}`);
      const back = await step('awaitTalos', 'returning', `Wait for ${name} to be back with Talos ${talos.to}`);
      if (back === 'not-installed') await upgrade({ ...talos, lastTry: true });
    };

    if (job.drain) await drain();
    if (call.kind === 'talos') {
      // An older installer may not read the config that the node has.
      if (compareReleases(call.to, call.from) < 0) await sendConfig();
      await upgrade(call);
    }
    const sent = await sendConfig();
    if (!sendsOnly(job)) {
      const { cordoned } = await step('awaitNode', 'returning', `Wait for ${name} to be back`);
      if (cordoned) await step('uncordonNode', 'uncordoning', `Uncordon ${name}`);
    }
    const action = call.kind === 'config' ? sent : 'upgraded';
    run.uncordoned(node.name);
    run.node(node.name, action);
    return action;
  });
}
