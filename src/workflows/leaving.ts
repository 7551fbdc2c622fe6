// The steps that take machines out.
import { gateBudget } from '../domain/gates/judge.js';
import { isGated } from '../domain/gates/steps.js';
import type { LeaveStep } from '../domain/plan/steps.js';
import { label, nodeProblem, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import { OUTCOMES } from '../domain/removal/action.js';
import { awaitWindow } from './between.js';
import { awaitGates, nodeChild } from './children.js';
import type { leaveNode } from './node.js';
import { allEnded, failureOf, problemsOf } from './run/failures.js';
import { stepsFromHere, turnOf } from './turns.js';
import { Walk } from './walk.js';

/** Takes one machine out of a cluster that stays, and out of the records. */
export async function leave(walk: Walk, step: LeaveStep): Promise<number | void> {
  const { run, audit, spec, plan } = walk;
  const { node, hardware, action } = step;
  const writing = { waitingFor: 'the applied record to be written', budget: spec.timeouts.reach };
  run.show(spec.cluster, [node]);
  run.phase('leaving');
  if (isGated(step)) {
    if (await awaitWindow(walk)) return 0;
    await awaitGates(run, turnOf(walk, walk.index, node, hardware), gateBudget(spec));
    walk.ignoreWindow();
  }
  audit.note('departure', `${label(node)}: started`);
  await walk.act('recordLeaving', { summary: `Record that ${label(node)} leaves`, ...writing });
  run.node(node.name, action === 'reset' || action === 'stop' ? 'draining' : 'leaving', 'it to leave the cluster');
  const turn = {
    ...turnOf(walk, walk.index, node, hardware),
    action,
    isEndpoint: 'isEndpoint' in plan && plan.isEndpoint,
  };
  const outcome = await nodeChild<typeof leaveNode>('leaveNode', turn, `Take ${label(node)} out of the cluster`);
  if ('problems' in outcome) throw failureOf(outcome.problems);
  walk.warnings.push(...outcome.action);
  run.uncordoned(node.name);
  run.node(node.name, OUTCOMES[action]);
  audit.note('departure', `${label(node)}: ${OUTCOMES[action]}`);
  await walk.act('recordDeparted', {
    summary: `Take ${label(node)} out of the records and the talosconfig`,
    ...writing,
  });
  if (action !== 'stop' || !('again' in plan) || plan.command !== 'replace' || plan.successor) return;
  const evidence = 'has left the cluster and is stopped. It is a container, which Talos cannot erase';
  throw new ProblemError(
    nodeProblem(
      'ResetFailed',
      node,
      evidence,
      `Delete it with its volumes, start a new one at its address, then run: ${plan.again}`,
    ),
  );
}

/** Resets a batch of the machines of a cluster that ends. */
export async function resetAll(walk: Walk, first: LeaveStep): Promise<number> {
  const { run, audit, spec } = walk;
  const steps = stepsFromHere(walk, (it): it is LeaveStep => it.kind === 'reset' && it.batch === first.batch);
  run.show(
    spec.cluster,
    steps.map(([{ node }]) => node),
  );
  run.phase(first.node.role === 'worker' ? 'workers' : 'control planes');
  const reset = async ([{ node, action }, index]: [LeaveStep, number]): Promise<Problem[]> => {
    const summary = `Reset ${label(node)} to maintenance mode`;
    const shown = {
      summary,
      waitingFor: 'it to be in maintenance mode',
      node: node.name,
      budget: spec.timeouts.converge,
      crowd: steps.length,
    };
    run.node(node.name, 'resetting');
    audit.node(node.name, { action: 'started' });
    try {
      if (action !== 'forget') await walk.act('resetMachine', shown, {}, index);
    } catch (error) {
      audit.node(node.name, { action: 'failed' });
      return problemsOf(error, node.name);
    }
    run.node(node.name, OUTCOMES[action]);
    audit.node(node.name, { action: OUTCOMES[action] });
    return [];
  };
  throwIfAny((await allEnded(steps.map(reset))).flat());
  return walk.index + steps.length;
}
