// A roll's steps with its upgrades: the pulls, each node's Talos and config, the Kubernetes stages, Talos's manifests.
import type { PlanStep, UpdateStep } from '../apply/steps.js';
import { groupsOf } from '../group.js';
import type { Plan } from '../plan.js';
import { chunks, hasRun, updateSteps, withFirstAlone } from '../roll/order.js';
import type { Spec } from '../spec/schema.js';
import { type Component, STAGES, versionsOf } from './components.js';
import type { Upgrades } from './decide.js';
import { compareReleases } from './installer.js';
import type { Held, NodeSoftware } from './software.js';
import type { TalosMove } from './talos-guards.js';

export const PULLS_AT_ONCE = 20;

/** Each node fetches its images, so that one which is missing stops the run before any change. */
export interface PullStep {
  kind: 'pull';
  nodes: string[];
  /** Missing for the images of Kubernetes. */
  talos?: TalosMove;
}

/** One node in a stage. Without `held` it gets its pin. */
export type StageNode = { name: string; pause?: true } & Partial<Held>;

export interface StageStep {
  kind: 'kubernetes';
  components: Component[];
  from: string[];
  to: string[];
  /** The nodes of a batch change at once. */
  batches: StageNode[][];
}

function pullSteps({ software, moves }: Upgrades): PullStep[] {
  const groups = groupsOf(moves, ([, move]) => JSON.stringify(move));
  const staged = software.filter(({ first }) => first).map(({ name }) => name);
  return [
    ...groups.map((group): PullStep => ({ kind: 'pull', nodes: group.map(([name]) => name), talos: group[0][1] })),
    ...(staged.length > 0 ? [{ kind: 'pull', nodes: staged } as const] : []),
  ];
}

function nodeSteps(spec: Spec, plan: Plan, { software, moves }: Upgrades): UpdateStep[] {
  const firsts = new Map(software.map(({ name, first }) => [name, first]));
  const nodes = plan.nodes.filter(({ name }) => firsts.get(name)?.changes !== false || moves.has(name));
  return updateSteps(spec, { ...plan, nodes }).map((step) => {
    const [first, move] = [firsts.get(step.node.name), moves.get(step.node.name)];
    return {
      ...step,
      ...(first && { to: first.digest, held: first.held }),
      // A control plane is drained too, or Talos 1.12 would do it, whatever the disruption budgets.
      ...(move && { talos: { from: move.from, to: move.to }, drain: hasRun(plan) }),
    };
  });
}

function stageSteps({ roll }: Spec, software: readonly NodeSoftware[]): StageStep[] {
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
        .map(({ name, stages }): StageNode => ({ name, ...(stages[index]?.held.length ? stages[index] : {}) }));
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

export function rollSteps(spec: Spec, plan: Plan, upgrades: Upgrades | undefined): PlanStep[] {
  if (!upgrades) return updateSteps(spec, plan);
  return [
    ...pullSteps(upgrades),
    ...nodeSteps(spec, plan, upgrades),
    ...stageSteps(spec, upgrades.software),
    ...(movesManifests(upgrades) ? [{ kind: 'manifests' } as const] : []),
  ];
}
