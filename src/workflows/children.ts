// Starts the child of a node, or of a group of nodes.
import {
  ChildWorkflowFailure,
  type ChildWorkflowOptions,
  executeChild,
  ParentClosePolicy,
  type WithWorkflowArgs,
  type Workflow,
  workflowInfo,
  type WorkflowResultType,
} from '@temporalio/workflow';
import type { Hardware } from '../domain/identity.js';
import type { HeldLock } from '../domain/lock.js';
import { label, nodeProblem, type Problem } from '../domain/problems.js';
import type { RollAction } from '../domain/roll/types.js';
import type { NodeRef } from '../domain/spec/views.js';
import { escapeMarkdown } from '../domain/status.js';
import type { changeNode, ChangeTurn, InstallTurn, provisionNode, Turn } from './node.js';
import { Pause } from './pause.js';
import { activity } from './run/activity.js';
import { allEnded, isAlreadyRunning, problemsOf } from './run/failures.js';
import { Run, withRun } from './run/run.js';

/** The children of more workers than this would keep the control planes' own waiting for the processor. */
export const CROWD = 20;
/** Temporal's default is 3, and a lower number goes first. A child's own children and activities inherit it. */
export const BEHIND_CONTROL_PLANES = { priorityKey: 4 };

export type Outcome<Action> = { name: string } & ({ action: Action } | { problems: Problem[] });

/** By machine, so that two clusters which declare the same one do not work on it at once, and two sites may share addresses. */
export function nodeWorkflowId(cluster: string, { address }: NodeRef, hardware: Hardware | undefined): string {
  return `node/${address}/${hardware?.macs.toSorted()[0] ?? hardware?.uuid ?? hardware?.serial ?? cluster}`;
}

/**
 * As `executeChild`. A reset ends a run and leaves its children running, whatever their policy, so one that is in the
 * way and belongs to an ended run of this cluster is terminated first. The server may instead hand such a child to
 * the new run. It has the old run's lock, so it stops, and one with this run's lock takes its place.
 */
export async function executeOwnChild<Child extends Workflow>(
  type: string,
  given: WithWorkflowArgs<Child, ChildWorkflowOptions> & { workflowId: string; staticSummary: string },
): Promise<WorkflowResultType<Child>> {
  const options = {
    ...given,
    parentClosePolicy: ParentClosePolicy.TERMINATE,
    staticSummary: escapeMarkdown(given.staticSummary).slice(0, 190),
  };
  try {
    return await executeChild<Child>(type, options);
  } catch (error) {
    if (error instanceof ChildWorkflowFailure && problemsOf(error)[0]?.type === 'ClusterBusy')
      return executeChild<Child>(type, options);
    if (!isAlreadyRunning(error)) throw error;
    const { workflowId } = options;
    // A group's id begins with its run's, which is cluster/<name>.
    const owner = workflowInfo().workflowId.split('/', 2).join('/');
    const summary = `End ${workflowId}, if an earlier run has left it behind`;
    if (!(await activity('endOrphan', { workflowId, owner }, { summary, budget: '30s' }))) throw error;
    return executeChild<Child>(type, options);
  }
}

/** Runs one node's turn. Its failure is an outcome, and a cancellation is thrown on. */
export async function nodeChild<Child extends (turn: never) => Promise<unknown>>(
  type: string,
  turn: Turn & Parameters<Child>[0],
  staticSummary: string,
  more: Pick<ChildWorkflowOptions, 'priority'> = {},
): Promise<Outcome<Awaited<ReturnType<Child>>>> {
  const { workflowId, node }: Turn = turn;
  try {
    const action = await executeOwnChild<(turn: Turn) => Promise<unknown>>(type, {
      workflowId,
      args: [turn],
      staticSummary,
      ...more,
    });
    return { name: node.name, action: action as Awaited<ReturnType<Child>> };
  } catch (error) {
    const next = `See whose it is with: temporal workflow describe --workflow-id ${workflowId}. Let it end, then start again.`;
    const busy = nodeProblem('ClusterBusy', node, 'is being provisioned or changed by another run', next);
    return { name: node.name, problems: isAlreadyRunning(error) ? [busy] : problemsOf(error, node.name) };
  }
}

export function provisionChild(turn: InstallTurn): Promise<Outcome<'applied' | 'unchanged'>> {
  const { node, installs, peers } = turn;
  const behind = node.role === 'worker' && peers > CROWD ? { priority: BEHIND_CONTROL_PLANES } : {};
  return nodeChild<typeof provisionNode>(
    'provisionNode',
    turn,
    `${installs ? 'Install' : 'Wait for'} ${label(node)}`,
    behind,
  );
}

/** Runs `changeNode`, and shows it on the node's line. */
async function changeChild(run: Run, turn: ChangeTurn): Promise<Outcome<RollAction>> {
  const { node, drain, talos, components } = turn;
  const verb = turn.rebootOnly
    ? 'Reboot'
    : talos
      ? 'Upgrade Talos on'
      : components
        ? 'Upgrade Kubernetes on'
        : drain
          ? 'Drain and update'
          : 'Update';
  if (drain) run.willDrain(node.name);
  const installed = run.installedAhead.delete(node.name);
  if (talos?.back && !installed) run.node(node.name, 'upgrading', `it to pull and install Talos ${talos.to}`);
  else if (drain) run.node(node.name, 'draining', 'its pods to leave');
  else run.node(node.name, 'rolling', turn.rebootOnly || installed ? 'it to reboot' : 'it to take the pinned config');
  const outcome = await nodeChild<typeof changeNode>(
    'changeNode',
    { ...turn, installed, reportTo: run.reportTo() },
    `${verb} ${label(node)}`,
  );
  if ('action' in outcome) run.uncordoned(node.name);
  run.node(node.name, 'action' in outcome ? outcome.action : 'failed');
  if ('action' in outcome || !(drain || run.cordoned().includes(node.name))) return outcome;
  const cordon = ' It may stay cordoned until a run finishes it.';
  return {
    ...outcome,
    problems: outcome.problems.map((it) => (it.type === 'DrainTimeout' ? it : { ...it, message: it.message + cordon })),
  };
}

/** What a run knows of its window. */
export interface Pace {
  closesAt: number;
  longestMs: number;
}

export function fits({ closesAt, longestMs }: Pace): boolean {
  return Date.now() + longestMs < closesAt;
}

/** Waits until the gates permit a turn, and shows that on its node's line. */
export async function awaitGates(run: Run, { step, node, timeouts }: Turn, budget: string): Promise<void> {
  run.node(node.name, 'gates');
  const shown = { summary: `Check the gates before ${label(node)}`, waitingFor: 'the gates', node: node.name, budget };
  try {
    await run.step('passGates', { step, node: node.name, reach: timeouts.reach }, shown);
  } finally {
    run.node(node.name, 'pending');
  }
}

/** An install that fails here is tried again in its node's own turn, which reports it. */
function installAhead(run: Run, { ahead = [], timeouts }: ChangeTurn): Promise<unknown>[] {
  return ahead.map(async ({ step, node }) => {
    const shown = {
      summary: `Install Talos on ${label(node)}, ahead of its turn`,
      waitingFor: 'its install',
      node: node.name,
      budget: timeouts.converge,
    };
    const input = { step, node: node.name, reach: timeouts.reach };
    if ((await run.step('installEarly', input, shown).catch(problemsOf)) === 'owes-reboot')
      run.installedAhead.add(node.name);
    run.node(node.name, 'pending');
  });
}

/**
 * Changes batch after batch. It stops after the first in which a node fails, after which the roll is to pause, or which
 * the gates or the window hold. Nodes without an outcome are untouched.
 */
export async function changeBatches(run: Run, batches: ChangeTurn[][], pace: Pace, pause?: Pause): Promise<Changed> {
  const changed: Changed = { outcomes: [], held: [], longestMs: pace.longestMs };
  for (const batch of batches) {
    const gated = batch.find(({ gates }) => gates);
    if (gated?.gates) changed.held = await awaitGates(run, gated, gated.gates).then(() => [], problemsOf);
    if (changed.held.length > 0 || !fits({ ...pace, longestMs: changed.longestMs })) break;
    const began = Date.now();
    const goesOn =
      !pause?.requested && !batch.some((turn) => turn.pause) && fits({ ...pace, longestMs: 2 * changed.longestMs });
    const turns = allEnded(batch.map((turn) => changeChild(run, turn)));
    await allEnded([turns, ...(goesOn ? batch : []).flatMap((turn) => installAhead(run, turn))]);
    changed.outcomes.push(...(await turns));
    changed.longestMs = Math.max(changed.longestMs, Date.now() - began);
    if (changed.outcomes.some((it) => 'problems' in it) || pause?.requested || batch.some((turn) => turn.pause)) break;
  }
  return changed;
}

export interface Changed {
  outcomes: Outcome<RollAction>[];
  /** Why the gates held the next batch. */
  held: Problem[];
  longestMs: number;
}

/** Holds the children of a part of a large cluster, so that no single history grows with the whole of it. */
export function provisionGroup(turns: InstallTurn[]): Promise<Outcome<'applied' | 'unchanged'>[]> {
  return withRun((run) => {
    run.phase('nodes', `${turns.length} nodes, which ${turns[0]?.reportTo.workflowId} shows`);
    return allEnded(turns.map(provisionChild));
  });
}

/** The same for a part of a large roll, whose waits it also shows. */
export function changeGroup({
  cluster,
  lock,
  batches,
  pace,
}: {
  cluster: string;
  lock: HeldLock | undefined;
  batches: ChangeTurn[][];
  pace: Pace;
}): Promise<Changed> {
  return withRun((run) => {
    const pause = new Pause();
    run.lock = lock;
    run.show(
      cluster,
      batches.flat().map(({ node }) => node),
    );
    run.phase('workers');
    return changeBatches(run, batches, pace, pause);
  });
}
