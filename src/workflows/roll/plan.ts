import { unapprovedChange } from '../../domain/roll/approval.js';
import type { RollNodePlan, RollPlan } from '../../domain/roll/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { Run } from '../run/run.js';
import { preflight } from '../first-boot/steps.js';

/** The spec without the nodes that a roll has no business with. */
export function configuredPart(spec: Spec, plan: RollPlan): Spec {
  const configured = new Set(plan.nodes.filter(({ state }) => state === 'configured').map(({ name }) => name));
  return { ...spec, nodes: spec.nodes.filter(({ name }) => configured.has(name)) };
}

/** Adds a problem for each change that the spec's approval does not cover. */
export function heldToApproval(spec: Spec, plan: RollPlan): RollPlan {
  const updates = new Map(plan.nodes.filter(({ action }) => action === 'update').map((node) => [node.name, node]));
  const unapproved = spec.nodes.flatMap((node) => {
    const update = updates.get(node.name);
    return (update && unapprovedChange(node, update.liveDigest, update.change?.reboot ?? false)) ?? [];
  });
  return { ...plan, problems: [...plan.problems, ...unapproved] };
}

/** Preflight, and then what a roll would do to each configured node. */
export async function planRoll(run: Run, spec: Spec): Promise<RollPlan> {
  const plan = await preflight(run, spec);
  const configured = configuredPart(spec, plan);
  if (configured.nodes.length === 0) return plan;
  const peerNames = Object.fromEntries(spec.nodes.flatMap(({ name, mesh }) => (mesh ? [[mesh.publicKey, name]] : [])));
  const forecast = await run.step(
    'foreseeRoll',
    { spec: configured, peerNames, etcdRunning: plan.etcdRunning },
    {
      summary: `Compare ${configured.nodes.length} configured nodes with their pins`,
      waitingFor: 'the live config of each configured node',
      budget: spec.timeouts.reach,
    },
  );
  const changes = new Map(forecast.changes);
  const refused = new Set(forecast.problems.map(({ node }) => node));
  const nodes = plan.nodes.map((node): RollNodePlan => {
    if (node.state !== 'configured') return node;
    const change = changes.get(node.name);
    return {
      ...node,
      action: node.action === 'refuse' || refused.has(node.name) ? 'refuse' : change ? 'update' : 'none',
      change,
    };
  });
  return { ...plan, nodes, problems: [...plan.problems, ...forecast.problems] };
}
