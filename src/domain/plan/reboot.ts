// The plan of `reboot`: each node's turn, with no config sent.
import { snapshotSteps } from '../backup/plan.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { updateSteps } from '../roll/order.js';
import { shellWord } from '../shell-word.js';
import { kubeconfigStep } from './apply.js';
import { guardedPlan } from './guards.js';
import type { ClusterPlan, Draft, NodePlan } from './plan.js';
import { inOrder, type UpdateStep } from './steps.js';
import { type Findings, waitForSilent } from './survey.js';

function whyNot(node: NodePlan): Problem | undefined {
  if (node.state === 'held')
    return nodeProblem('ConfigDrift', node, 'is held', `Run: firstboot release ${shellWord(node.name)}`);
  if (node.platform === 'container')
    return nodeProblem('InvalidConfig', node, 'is a container, which Talos cannot reboot', 'Restart the container.');
  if (node.state === 'maintenance')
    return nodeProblem(
      'ConfigDrift',
      node,
      'is in maintenance mode',
      'Install it with: firstboot up, or name the others with --node',
    );
  const unfinished = node.change?.resumed && node.change.effect !== 'finish';
  return unfinished || node.answersAt
    ? nodeProblem('ConfigDrift', node, 'is in the middle of a change', 'Finish that with: firstboot up')
    : undefined;
}

/** The node with a reboot as its only change. */
export function withReboot(node: NodePlan): NodePlan {
  const { resumed = false, ailing } = node.change ?? {};
  const change = { mode: 'reboot', kind: 'cosmetic', effect: 'reboot', reboot: true, rebootOnly: true } as const;
  return { ...node, action: 'update', change: { ...change, paths: [], resumed, ...(ailing && { ailing }) } };
}

export function planReboot(found: Findings, names: readonly string[] | undefined): Draft<ClusterPlan> {
  const chosen = found.plan.nodes.filter(({ name, state }) => names?.includes(name) ?? state !== 'held');
  const nodes = found.plan.nodes.map((node): NodePlan =>
    chosen.includes(node) && node.state === 'configured'
      ? withReboot(node)
      : { ...node, action: 'none', change: undefined },
  );
  const staged = new Set(chosen.flatMap(({ name, change }) => (change?.effect === 'staged' ? name : [])));
  const behind = chosen.filter(({ name, change }) => change && change.effect !== 'finish' && !staged.has(name));
  const notUpgraded =
    behind.length > 0
      ? [`These keep a config that is not their pin: ${listOf(behind.map(label))}. See: firstboot plan`]
      : [];
  const warnings = [
    ...(staged.size > 0 ? [`These boot into the config that is staged on them: ${listOf([...staged])}.`] : []),
    ...notUpgraded,
  ];
  const findings = { ...found, plan: { ...found.plan, nodes, warnings, notUpgraded } };
  const turns = updateSteps(findings, nodes).map((step): UpdateStep => ({
    ...step,
    to: staged.has(step.node.name) ? step.to : step.from,
    rebootOnly: true,
  }));
  const steps = inOrder(snapshotSteps(found.spec, findings.plan, turns), kubeconfigStep(findings), turns);
  const absent = chosen.flatMap(({ name, state }) =>
    state === 'configured' || state === 'maintenance' ? [] : found.nodeProblems.filter(({ node }) => node === name),
  );
  const draft = guardedPlan(findings, 'reboot', steps, [...absent, ...chosen.flatMap((node) => whyNot(node) ?? [])]);
  const passing = draft.problems.every(({ type }) => type === 'NodeUnreachable');
  return { ...draft, waiting: passing ? waitForSilent(found, chosen) : undefined };
}
