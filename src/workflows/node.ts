// One node's turn. A child only puts its activities in order: each of those reads its step from the store.
import type { ActivityInput, ActivityOutput, MoreInput, StepActivity } from '../activities/index.js';
import { toMs } from '../domain/duration.js';
import type { LeaveStep, StageStep, StepNode, UpdateStep } from '../domain/plan/steps.js';
import { label, ProblemError } from '../domain/problems.js';
import type { RollAction } from '../domain/roll/types.js';
import type { ReportTo } from '../domain/status.js';
import { compareReleases } from '../domain/upgrade/installer.js';
import { activity, type ActivityPlan } from './run/activity.js';
import { withRun } from './run/run.js';

export interface Turn {
  workflowId: string;
  cluster: string;
  /** Its index in the run's plan. */
  step: number;
  node: StepNode;
  timeouts: Record<'reach' | 'converge' | 'drain', string>;
  reportTo: ReportTo;
}

export interface InstallTurn extends Turn {
  installs: boolean;
  disk: string | undefined;
  /** The size of the cluster. */
  peers: number;
  /** Halves the events of a node in a group. */
  inOneStep?: boolean;
}

export interface ChangeTurn extends Turn, Pick<UpdateStep, 'from' | 'to' | 'drain'> {
  talos?: UpdateStep['talos'];
  sendOnly?: true | undefined;
  pause?: true | undefined;
  rebootOnly?: true | undefined;
  /** Where the gates hold this turn: the longest that they may take. */
  gates?: string | undefined;
  components?: StageStep['components'];
  /** It has installed its new Talos ahead of this turn. */
  installed?: boolean;
  /** On the first of a batch: the nodes of the next one, which install meanwhile. */
  ahead?: Pick<Turn, 'step' | 'node'>[] | undefined;
}

export interface LeaveTurn extends Turn, Pick<LeaveStep, 'action'> {
  isEndpoint: boolean;
}

type Act = <Name extends StepActivity>(
  name: Name,
  phase: string,
  plan: ActivityPlan,
  more?: MoreInput<Name>,
) => Promise<ActivityOutput<Name>>;

function takeTurn<Result>(
  turn: Turn,
  body: (act: Act, settle: (phase: string) => void) => Promise<Result>,
): Promise<Result> {
  return withRun((run) => {
    if (!turn?.reportTo?.lock || !turn.timeouts) {
      const message =
        'This workflow is a part of a run that has a plan in the store, and was started by itself. It sent nothing.';
      throw new ProblemError({ type: 'SpecNotPrepared', message, next: 'Run: firstboot up' });
    }
    const { cluster, step, node, timeouts, reportTo } = turn;
    run.show(cluster, [node]);
    const act: Act = (name, phase, plan, more) => {
      run.phase(phase);
      run.node(node.name, phase, `this step; ${reportTo.workflowId} shows the latest reason`);
      const input = { step, node: node.name, reach: timeouts.reach, ...more } as ActivityInput<typeof name>;
      return activity(name, input, plan, { ...reportTo, subject: { node: node.name } });
    };
    return body(act, (phase) => {
      run.uncordoned(node.name);
      run.node(node.name, phase);
    });
  });
}

/** Gives one machine its config if it is in maintenance mode, and waits until it runs that config from its disk. */
export function provisionNode(turn: InstallTurn): Promise<'applied' | 'unchanged'> {
  return takeTurn(turn, async (act, settle) => {
    const { node, installs, disk, timeouts } = turn;
    // The whole cluster waits on its control planes, so a dead worker is noticed as quickly for them at any size.
    const crowd = node.role === 'worker' ? turn.peers : undefined;
    const summary = `Apply the config to ${label(node)}${disk ? `, erasing ${disk}` : ''}`;
    const install = async (): Promise<'applied' | 'unchanged'> => {
      if (installs && turn.inOneStep) {
        const budget = `${toMs(timeouts.reach) + toMs(timeouts.converge)}ms`;
        return act('installNode', 'applying', { summary: `${summary}, and wait for it to run that`, budget, crowd });
      }
      const { action, ...sentTo } = installs
        ? await act('applyConfig', 'applying', { summary, budget: timeouts.reach, crowd })
        : ({ action: 'unchanged' } as const);
      await act(
        'awaitConvergence',
        'converging',
        { summary: `Wait for ${label(node)} to run its pinned config`, budget: timeouts.converge, crowd },
        { sentTo },
      );
      return action;
    };
    const action = await install();
    settle('converged');
    return action;
  });
}

/** Changes one configured node: install another Talos, drain it, reboot it or send its config, await its return, uncordon it. */
export function changeNode(turn: ChangeTurn): Promise<RollAction> {
  return takeTurn(turn, async (act, settle) => {
    const { node, talos, components, timeouts } = turn;
    const name = label(node);
    const plain = (summary: string): ActivityPlan => ({ summary, budget: timeouts.converge });
    const guarded = (verb: string, rest: string): ActivityPlan =>
      plain(`${node.role === 'controlplane' ? `Check etcd's quorum, then ${verb.toLowerCase()}` : verb} ${rest}`);
    const sendConfig = (): Promise<RollAction> =>
      act(
        'applyChange',
        'applying',
        turn.rebootOnly
          ? guarded('Reboot', name)
          : guarded('Send', `${name} ${components ? `its new ${components.join(' and ')}` : 'its pinned config'}`),
      );
    const installing = guarded('Install', `Talos ${talos?.to} on ${name}`);
    const upgrade = async (to: string, lastTry: boolean): Promise<void> => {
      const installed = await act('installTalos', 'upgrading', installing, { lastTry });
      if (installed === 'owes-reboot') await act('rebootIntoTalos', 'rebooting', guarded('Reboot', name), { lastTry });
      const back = await act('awaitTalos', 'returning', plain(`Wait for ${name} to be back with Talos ${to}`), {
        lastTry,
      });
      if (back === 'not-installed') await upgrade(to, true);
    };

    if (talos?.back && !turn.installed) await act('installEarly', 'upgrading', installing);
    if (turn.drain) await act('drainNode', 'draining', { summary: `Cordon and drain ${name}`, budget: timeouts.drain });
    // An older installer may not read the config that the node has.
    if (talos && (talos.configFirst || compareReleases(talos.to, talos.from) < 0)) await sendConfig();
    if (talos) await upgrade(talos.to, false);
    const sent = await sendConfig();
    if (!turn.sendOnly) {
      const { cordoned } = await act('awaitNode', 'returning', plain(`Wait for ${name} to be back`));
      if (cordoned) await act('uncordonNode', 'uncordoning', plain(`Uncordon ${name}`));
    }
    const action = talos || components ? 'upgraded' : sent;
    settle(action);
    return action;
  });
}

/** One machine's way out of a cluster that stays: drain, leave etcd, reset, delete its Node. Returns warnings. */
export function leaveNode(turn: LeaveTurn): Promise<string[]> {
  return takeTurn(turn, async (act) => {
    const { node, action, timeouts } = turn;
    const name = label(node);
    const running = action === 'reset' || action === 'stop';
    const deleteNode = (): Promise<string[]> =>
      act('deleteLeftNode', 'leaving', { summary: `Delete the Node of ${name}`, budget: timeouts.reach });

    if (running) await act('drainLeaving', 'draining', { summary: `Cordon and drain ${name}`, budget: timeouts.drain });
    // Kubernetes may be out of reach once this machine is down, and the next one must not inherit the cordon.
    const deletedEarly = running && turn.isEndpoint && (await deleteNode()).length === 0;
    if (node.role === 'controlplane')
      await act('leaveEtcd', 'leaving', {
        summary: `Count the others' votes, then take ${name} out of etcd`,
        budget: timeouts.reach,
      });
    if (running)
      await act('resetMachine', 'resetting', {
        summary: action === 'stop' ? `Stop ${name}` : `Reset ${name} to maintenance mode`,
        budget: timeouts.converge,
      });
    const warnings = await deleteNode();
    return deletedEarly ? [] : warnings;
  });
}
