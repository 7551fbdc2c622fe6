// The steps in which each node has a turn of its own, as a child.
import { CancellationScope, condition, isCancellation, workflowInfo } from '@temporalio/workflow';
import { gateBudget } from '../domain/gates/judge.js';
import { isGated } from '../domain/gates/steps.js';
import { groupsOf } from '../domain/group.js';
import type { Hardware } from '../domain/identity.js';
import { hardwareIn } from '../domain/plan/members.js';
import { isErasing } from '../domain/plan/plan.js';
import {
  type AwaitStep,
  type InstallStep,
  type PlanStep,
  type StageStep,
  stepNode,
  type StepNode,
  type UpdateStep,
} from '../domain/plan/steps.js';
import { listOf, type Problem, throwIfAny } from '../domain/problems.js';
import { chunks } from '../domain/roll/order.js';
import { awaitWindow, putAllBack, settle } from './between.js';
import {
  BEHIND_CONTROL_PLANES,
  changeBatches,
  type Changed,
  type changeGroup,
  CROWD,
  executeOwnChild,
  nodeWorkflowId,
  type Outcome,
  provisionChild,
  type provisionGroup,
} from './children.js';
import type { ChangeTurn, InstallTurn, Turn } from './node.js';
import { allEnded, failureOf, problemsOf } from './run/failures.js';
import { Walk } from './walk.js';

const MOST_DIRECT_CHILDREN = 200;
const INSTALLS_IN_A_GROUP = 100;
/** A node adds some tens of events to the run that shows it, so more workers than this go in groups of this size. */
const CHANGES_IN_A_GROUP = 30;
const HEAD_START_MS = 1000;

/** A crowd of workers converges over some seconds, which should come after the bootstrap call. */
function headStartMs(workers: number, bootstraps: boolean): number {
  if (workers > CROWD) return bootstraps ? Math.min(4 * HEAD_START_MS, HEAD_START_MS + 30 * workers) : HEAD_START_MS;
  return workers > 0 && bootstraps ? HEAD_START_MS : 0;
}

export function turnOf({ run, spec, plan }: Walk, step: number, node: StepNode, hardware?: Hardware): Turn {
  const planned = hardware ? undefined : plan.nodes.find(({ name }) => name === node.name);
  const { reach, converge } = spec.timeouts;
  return {
    workflowId: nodeWorkflowId(spec.cluster, node, planned ? hardwareIn(planned) : hardware),
    cluster: spec.cluster,
    step,
    node: stepNode(node),
    timeouts: { reach, converge, drain: spec.roll.drainTimeout },
    reportTo: run.reportTo(),
  };
}

/** The present step, and those after it for as long as they pass the test, each with its index. */
export function stepsFromHere<Step extends PlanStep>(
  { plan, index }: Walk,
  test: (step: PlanStep) => step is Step,
): [Step, number][] {
  const end = plan.steps.findIndex((step, at) => at > index && !test(step));
  return plan.steps.slice(index, end < 0 ? undefined : end).map((step, offset) => [step as Step, index + offset]);
}

/** Returns the problems of those that have failed, once all have ended. A node that fails does not stop the others. */
async function provisionAll(walk: Walk, turns: InstallTurn[], problems: Problem[] = []): Promise<Problem[]> {
  const { run, audit, spec } = walk;
  const pins = new Map(spec.nodes.map(({ name, configDigest }) => [name, configDigest]));
  const settle = ({ name, ...outcome }: Outcome<'applied' | 'unchanged'>): void => {
    if ('problems' in outcome) problems.push(...outcome.problems);
    else if (outcome.action === 'applied') walk.installed.add(name);
    run.node(name, 'action' in outcome ? 'converged' : 'failed');
    audit.node(
      name,
      'action' in outcome ? { action: outcome.action, after: pins.get(name) ?? null } : { action: 'failed' },
    );
  };
  const inGroup = async (group: InstallTurn[], index: number): Promise<void> => {
    const outcomes = await executeOwnChild<typeof provisionGroup>('provisionGroup', {
      workflowId: `${workflowInfo().workflowId}/group/${index + 1}`,
      args: [group.map((turn) => ({ ...turn, inOneStep: true }))],
      priority: BEHIND_CONTROL_PLANES,
      staticSummary: `Provision ${group.length} workers, group ${index + 1}`,
    }).catch((error: unknown) => group.map(({ node: { name } }) => ({ name, problems: problemsOf(error, name) })));
    for (const outcome of outcomes) settle(outcome);
  };
  for (const { node, installs } of turns) {
    run.node(
      node.name,
      installs ? 'applying' : 'checking',
      installs ? 'it to take its config' : 'it to report its pinned config',
    );
    if (installs) audit.node(node.name, { action: 'started' });
  }
  if (turns.length > MOST_DIRECT_CHILDREN) await allEnded(chunks(turns, INSTALLS_IN_A_GROUP).map(inGroup));
  else await allEnded(turns.map((turn) => provisionChild(turn).then(settle)));
  const order = new Map(turns.map(({ node }, index) => [node.name, index]));
  return problems.sort((a, b) => (order.get(a.node ?? '') ?? 0) - (order.get(b.node ?? '') ?? 0));
}

export async function provision(walk: Walk, first: InstallStep | AwaitStep): Promise<number> {
  const { run, spec, plan } = walk;
  const steps = stepsFromHere(
    walk,
    (it): it is InstallStep | AwaitStep =>
      first.batch !== undefined && (it.kind === 'install' || it.kind === 'await') && it.batch === first.batch,
  );
  const turnsOf = (background: boolean): InstallTurn[] =>
    steps.flatMap(([step, index]) =>
      (step.background ?? false) === background
        ? {
            ...turnOf(walk, index, step.node),
            installs: step.kind !== 'await',
            disk: step.kind === 'await' ? undefined : step.disk?.path,
            peers: spec.nodes.length,
          }
        : [],
    );
  const [awaited, workers] = [turnsOf(false), turnsOf(true)];
  if ('departures' in plan) run.show(spec.cluster, [first.node]);
  const phase =
    first.kind === 'repair' ? 'repair' : first.batch === undefined && !isErasing(plan.command) ? 'joining' : 'nodes';
  run.phase(phase, `${steps.length > 1 ? 'the control planes' : first.node.name} to converge`);
  // These start first, since the control planes are on the critical path.
  const ending = provisionAll(walk, awaited);
  let converged = false;
  if (workers.length > 0) {
    const [scope, problems] = [new CancellationScope(), [] as Problem[]];
    const count = workers.filter(({ installs }) => installs).length;
    const ended = scope.run(async () => {
      // They have the whole of the bootstrap in hand, and would compete with the control planes at each step before it.
      const ms = headStartMs(count, plan.bootstrap.action === 'bootstrap');
      if (ms > 0) await condition(() => converged, ms);
      return provisionAll(walk, workers, problems);
    });
    walk.background = {
      scope,
      ended: ended.catch((error: unknown) => (isCancellation(error) ? problems : problemsOf(error))),
    };
  }
  throwIfAny(await ending);
  converged = true;
  return walk.index + steps.length;
}

/** As `changeBatches`, in a child of its own. */
async function changeInGroup({ run, spec, pause, window }: Walk, batches: ChangeTurn[][]): Promise<Changed> {
  const nodes = batches.flat().map(({ node }) => node);
  const workflowId = `${workflowInfo().workflowId}/roll/${nodes[0]?.address}`;
  run.inGroup(workflowId, `${nodes.length} workers, which ${workflowId} shows`);
  const ending = executeOwnChild<typeof changeGroup>('changeGroup', {
    workflowId,
    args: [{ cluster: spec.cluster, lock: run.lock, batches, pace: window }],
    staticSummary: `Update ${nodes.length} workers, from ${nodes[0]?.name}`,
  });
  const changed = await pause.passedOnTo(workflowId, ending);
  if (changed.outcomes.every((outcome) => 'action' in outcome)) run.inGroup(undefined);
  return changed;
}

/** Changes a part of the batches, and fails if a node does. Returns the batches that it has got to. */
async function changePart(walk: Walk, batches: ChangeTurn[][], grouped: boolean): Promise<ChangeTurn[][]> {
  const { run, audit, changed } = walk;
  const turns = batches.flat();
  for (const { node } of turns) {
    run.node(node.name, 'rolling');
    audit.node(node.name, { action: 'started', after: null });
  }
  const { outcomes, held, longestMs } = await (grouped
    ? changeInGroup(walk, batches)
    : changeBatches(run, batches, walk.window));
  walk.window.longestMs = longestMs;
  walk.unsettled = turns.find(({ gates }) => gates)?.step ?? walk.unsettled;
  const ended = new Map(outcomes.map((outcome) => [outcome.name, outcome]));
  for (const {
    node: { name },
    from,
    to,
  } of turns) {
    const outcome = ended.get(name);
    if (outcome && 'problems' in outcome) audit.node(name, { action: 'failed' });
    else {
      if (outcome) changed.set(name, outcome.action);
      run.node(name, changed.get(name) ?? 'pending');
      audit.node(name, {
        action: changed.get(name) ?? 'untouched',
        after: outcome && outcome.action !== 'staged' ? to : from,
      });
    }
  }
  const untouched = walk.plan.nodes.flatMap(({ name, change }) =>
    change && !changed.has(name) && !ended.has(name) ? name : [],
  );
  const rest = untouched.length > 0 ? ` The roll stopped there, and left ${listOf(untouched)} untouched.` : '';
  throwIfAny(
    [...outcomes.flatMap((it) => ('problems' in it ? it.problems : [])), ...held].map((it) => ({
      ...it,
      message: it.message + rest,
    })),
  );
  return batches.filter((batch) => batch.some(({ node }) => ended.has(node.name)));
}

/** Returns `next`, or after a pause the start of a new plan: the cluster may have changed while the lock was given up. */
async function changeAll(walk: Walk, batches: ChangeTurn[][], next: number): Promise<number> {
  const { run, spec, pause } = walk;
  const grouped = batches.flat().filter(({ node }) => node.role === 'worker').length > CHANGES_IN_A_GROUP;
  for (let rest = batches; rest[0];) {
    const [batch] = rest;
    // A mesh whose keys are half changed has links down, so that is never held.
    if (pause.requested && !batch.some(({ sendOnly }) => sendOnly) && !isErasing(walk.plan.command)) {
      walk.warnings.push(...(await putAllBack(walk)));
      await settle(walk);
      await pause.hold(walk, listOf(batch.map(({ node }) => node.name)));
      await walk.planAgain();
      return 0;
    }
    if (batch.some(({ sendOnly }) => sendOnly)) walk.ignoreWindow();
    if (await awaitWindow(walk, batch[0]?.step)) return 0;
    const workers = batch[0]?.node.role === 'worker';
    run.phase(workers ? 'workers' : 'control planes');
    const size = workers && grouped ? Math.ceil(CHANGES_IN_A_GROUP / spec.roll.workerBatch) : 1;
    const done = await changePart(walk, rest.slice(0, size), workers && grouped);
    if (done.flat().some((turn) => turn.pause)) pause.request();
    rest = rest.slice(done.length);
  }
  await settle(walk);
  return next;
}

export function updateNodes(walk: Walk, first: UpdateStep): Promise<number> {
  const steps = stepsFromHere(walk, (it): it is UpdateStep => it.kind === 'update' && it.sendOnly === first.sendOnly);
  const batches = groupsOf(steps, ([{ batch }]) => String(batch)).map((batch) =>
    batch.map(([step, index]) => {
      const { node, hardware, from, to, drain, talos, sendOnly, pause, rebootOnly } = step;
      return {
        ...turnOf(walk, index, node, hardware),
        gates: isGated(step) && walk.plan.gates.etcd ? gateBudget(walk.spec) : undefined,
        rebootOnly,
        from,
        to,
        drain,
        talos,
        sendOnly,
        pause,
      };
    }),
  );
  const withAhead = batches.map((batch, index) => {
    const ahead = batches[index + 1]?.flatMap(({ talos, step, node }) => (talos?.ahead ? { step, node } : []));
    return batch.map((turn, at) => (at === 0 && ahead?.length ? { ...turn, ahead } : turn));
  });
  return changeAll(walk, withAhead, walk.index + steps.length).catch(async (error: unknown) => {
    const left = (await putAllBack(walk)).join(' ');
    throw left ? failureOf(problemsOf(error).map((it) => ({ ...it, message: `${it.message} ${left}` }))) : error;
  });
}

export function upgradeKubernetes(walk: Walk, { components, batches }: StageStep): Promise<number> {
  const nodes = new Map(walk.plan.nodes.map((node) => [node.name, node]));
  const turns = batches.map((batch) =>
    batch.flatMap(({ name, from, to, pause }) => {
      const node = nodes.get(name);
      return node
        ? { ...turnOf(walk, walk.index, node, node.hardware), from, to, pause, components, drain: false }
        : [];
    }),
  );
  return changeAll(walk, turns, walk.index + 1);
}
