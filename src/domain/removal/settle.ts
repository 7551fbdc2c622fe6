// What a departure leaves to do on the nodes that stay.
import { type ClusterPlan, isChange, type PlanStep } from '../apply/steps.js';
import type { NodePlan } from '../plan.js';
import { updateSteps } from '../roll/order.js';
import type { Spec } from '../spec/schema.js';

/** Any other change to a config has not been shown to anyone, and so waits for `up`. */
function changesOnlyPeers({ action, change }: NodePlan): boolean {
  if (action !== 'update' || !change || change.reboot || change.upgrade || change.rekey === 'own') return false;
  if (change.effect === 'finish') return true;
  const live = change.effect === 'live' || change.effect === 'try';
  return live && change.peers !== undefined && change.paths.every((path) => path.endsWith('.peers'));
}

export function settlement(
  spec: Spec,
  plan: ClusterPlan,
): { meshSteps: PlanStep[]; meshed: string[]; reached: boolean } {
  const meshed = spec.mesh ? plan.nodes.filter(changesOnlyPeers).map(({ name }) => name) : [];
  const nodes = plan.nodes.map((it): NodePlan =>
    meshed.includes(it.name) ? it : { ...it, action: 'none', change: undefined },
  );
  const pending = plan.steps.filter(
    (step) => isChange(step) && step.kind !== 'ingress' && !(step.kind === 'update' && meshed.includes(step.node.name)),
  );
  return {
    meshSteps: updateSteps(spec, { ...plan, nodes }),
    meshed,
    reached: plan.problems.length === 0 && pending.length === 0,
  };
}
