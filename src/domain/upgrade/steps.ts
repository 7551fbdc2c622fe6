// A roll's steps with its upgrades: the pulls, each node's Talos and config, the Kubernetes stages, Talos's manifests.
import { skipsDrain } from '../gates/drain.js';
import { kubernetesNameOf } from '../gates/steps.js';
import { groupsOf } from '../group.js';
import {
  inOrder,
  type PlanStep,
  type PullStep,
  type StageNode,
  type StageStep,
  stepNode,
  type UpdateStep,
} from '../plan/steps.js';
import type { Findings } from '../plan/survey.js';
import { chunks, hasRun, updateSteps, withFirstAlone } from '../roll/order.js';
import { STAGES, versionsOf } from './components.js';
import type { Upgrades } from './decide.js';
import { compareReleases } from './installer.js';
import type { Held, NodeSoftware } from './software.js';
import { asItRuns } from './talos-guards.js';

export const PULLS_AT_ONCE = 20;

function pullSteps({ software, moves }: Upgrades): PullStep[] {
  const groups = groupsOf(moves, ([, move]) => JSON.stringify(move));
  const staged = software.filter(({ first }) => first).map(({ name }) => name);
  return [
    ...groups.map((group): PullStep => ({ kind: 'pull', nodes: group.map(([name]) => name), talos: group[0][1] })),
    ...(staged.length > 0 ? [{ kind: 'pull', nodes: staged } as const] : []),
  ];
}

function nodeSteps(findings: Findings, { software, moves }: Upgrades): UpdateStep[] {
  const { plan } = findings;
  const known = new Map(software.map((node) => [node.name, node]));
  const firsts = new Map(software.map(({ name, first }) => [name, first]));
  const nodes = plan.nodes.filter(({ name }) => firsts.get(name)?.changes !== false || moves.has(name));
  const steps = updateSteps(findings, nodes);
  const upgrading = steps.filter(({ node }) => node.role === 'worker' && moves.has(node.name));
  // The first worker has passed its checks and its soak once the second batch begins.
  const ahead = new Set([...new Set(upgrading.map(({ batch }) => batch))].slice(2));
  return steps.map((step) => {
    const [first, move] = [firsts.get(step.node.name), moves.get(step.node.name)];
    const own = known.get(step.node.name);
    const { configFirst, secondReboot, installsLive } = own?.outlook ?? {};
    const back =
      own && installsLive && own.live.installer !== move?.image ? asItRuns(own, own.live.installer) : undefined;
    return {
      ...step,
      ...(first && { to: first.digest, held: first.held }),
      // A control plane is drained too, or Talos 1.12 would do it, whatever the disruption budgets.
      ...(move && {
        talos: {
          from: move.from,
          to: move.to,
          ...(configFirst && { configFirst }),
          ...(secondReboot && { secondReboot }),
          ...(back && { back, ...(ahead.has(step.batch) && { ahead: true as const }) }),
        },
        drain: hasRun(plan) && !skipsDrain(findings, kubernetesNameOf(findings, step.node)),
      }),
    };
  });
}

function stageSteps(
  { spec, plan }: Findings,
  software: readonly NodeSoftware[],
  updates: readonly UpdateStep[],
): StageStep[] {
  const { roll } = spec;
  const pins = new Map(spec.nodes.map(({ name, configDigest }) => [name, configDigest]));
  const digests = new Map([
    ...plan.nodes.map(({ name, liveDigest = '' }) => [name, liveDigest] as const),
    ...updates.map(({ node, to }) => [node.name, to] as const),
  ]);
  const nextTurn = (name: string, stage: Held | undefined): StageNode => {
    const [from = '', to = ''] = [digests.get(name), stage?.held.length ? stage.digest : pins.get(name)];
    digests.set(name, to);
    return { name, from, to, ...(stage?.held.length ? { held: stage.held } : {}) };
  };
  const unseen = new Set(roll.pauseAfterFirst ? ['controlplane', 'worker'] : []);
  return STAGES.flatMap((all, index): StageStep[] => {
    const nodes = software.filter(({ stages }) => stages[index]);
    if (nodes.length === 0) return [];
    const components = all.filter((it) => nodes.some(({ first }) => first?.held.includes(it)));
    const versions = (side: 'live' | 'pinned'): string[] => {
      const named = nodes.flatMap((node) => components.flatMap((it) => versionsOf(node[side].images)[it] ?? []));
      return [...new Set(named)].toSorted(compareReleases);
    };
    const batchesOf = (role: string, size: number): StageNode[][] => {
      const members = nodes
        .filter((node) => node.role === role)
        .map(({ name, stages }) => nextTurn(name, stages[index]));
      if (!members[0] || !unseen.delete(role)) return chunks(members, size);
      return withFirstAlone(members.with(0, { ...members[0], pause: true }), size);
    };
    const batches = [...batchesOf('controlplane', 1), ...batchesOf('worker', roll.workerBatch)];
    return [{ kind: 'kubernetes', components, from: versions('live'), to: versions('pinned'), batches }];
  });
}

/** Talos renders its manifests from its own version and a control plane's config, and never updates the objects. */
function movesManifests({ software, moves, manifestsDue }: Upgrades): boolean {
  const moved = ({ name, role, first }: NodeSoftware): boolean =>
    role === 'controlplane' && (first !== undefined || moves.get(name)?.from !== moves.get(name)?.to);
  return manifestsDue || software.some(moved);
}

export function rollSteps(findings: Findings, upgrades: Upgrades | undefined): PlanStep[] {
  if (!upgrades) return updateSteps(findings, findings.plan.nodes);
  const updates = nodeSteps(findings, upgrades);
  const putBack = findings.plan.nodes.flatMap((node): PlanStep[] => {
    const found = upgrades.putBack.get(node.name);
    return found ? [{ kind: 'putBack', node: stepNode(node), hardware: node.hardware, ...found }] : [];
  });
  return inOrder(
    putBack,
    pullSteps(upgrades),
    updates,
    stageSteps(findings, upgrades.software, updates),
    // A DaemonSet's rollout stops at a node that is down. The store keeps them as due.
    movesManifests(upgrades) && findings.held.length === 0 && { kind: 'manifests' },
  );
}
