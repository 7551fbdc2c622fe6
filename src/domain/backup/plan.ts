import type { PlanStep } from '../apply/steps.js';
import type { Plan } from '../plan.js';
import { listOf } from '../problems.js';
import type { Spec } from '../spec/schema.js';

/** The control planes whose etcd these steps stop. */
function stoppedBy(steps: readonly PlanStep[]): string[] {
  return steps.flatMap((step) =>
    step.kind === 'update' && step.reboot && step.node.role === 'controlplane' ? [step.node.name] : [],
  );
}

/** The snapshot that comes before `steps`, where the spec has `backup` and they put etcd at risk. */
export function snapshotSteps(spec: Spec, plan: Plan, steps: readonly PlanStep[]): PlanStep[] {
  const names = [...new Set(stoppedBy(steps))];
  if (!spec.backup || !plan.etcdRunning || names.length === 0) return [];
  return [{ kind: 'snapshot', before: `the reboot of ${listOf(names, 3)}` }];
}
