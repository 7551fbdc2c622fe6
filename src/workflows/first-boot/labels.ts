import { type ClusterPlan, stepsOf } from '../../domain/apply/steps.js';
import { labelsOf } from '../../domain/labels.js';
import type { Plan } from '../../domain/plan.js';
import { coreOf, memberOf } from '../../domain/spec/views.js';
import type { Change } from '../run/lock.js';

/** It comes before the CNI gate, since a pod may need a label to be scheduled. No released history has such a step. */
export async function setLabels({ run, spec }: Change, plan: Plan & Partial<ClusterPlan>): Promise<void> {
  if (stepsOf(plan.steps ?? [], 'labels').length === 0) return;
  run.phase('labels');
  await run.step(
    'setLabels',
    { core: coreOf(spec), members: spec.nodes.map((node) => ({ ...memberOf(spec, node), ...labelsOf(node) })) },
    {
      summary: "Set the Nodes' labels, annotations and taints",
      waitingFor: 'each Node to have its labels, annotations and taints',
      budget: spec.timeouts.cni,
    },
  );
}
