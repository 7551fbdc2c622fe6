import type { Plan } from '../plan.js';
import { nodeProblem, type Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';

/**
 * Why a change goes beyond the plan that a person approved. A spec without an approval is held to none. A node that
 * has reached its pin may be finished, so the same approved spec can be started again.
 */
export function unapprovedChange(node: SpecNode, liveDigest: string | undefined, reboot: boolean): Problem | undefined {
  const update = node.approved?.update;
  if (update === undefined) return undefined;
  const drift = (evidence: string, next = 'See the new plan with: firstboot up'): Problem =>
    nodeProblem('ConfigDrift', node, `is no longer as the plan showed: ${evidence}. It was left as it is`, next);
  if (update === null) return drift('it needs a change, and none was approved');
  if (liveDigest !== update.from && liveDigest !== node.configDigest) {
    return drift(`it runs another config, whose digest is ${liveDigest ?? 'unknown'}`);
  }
  if (!reboot || update.reboot) return undefined;
  return drift(
    'its change needs a reboot, and none was approved',
    'Set its mode to reboot or staged, then run: firstboot up',
  );
}

/** Adds a problem for each change that the spec's own approval does not cover. */
export function heldToApproval<P extends Plan>(spec: Spec, plan: P): P {
  const updates = new Map(plan.nodes.filter(({ action }) => action === 'update').map((node) => [node.name, node]));
  const unapproved = spec.nodes.flatMap((node) => {
    const update = updates.get(node.name);
    return (update && unapprovedChange(node, update.liveDigest, update.change?.reboot ?? false)) ?? [];
  });
  return { ...plan, problems: [...plan.problems, ...unapproved] };
}
