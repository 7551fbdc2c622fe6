import type { Plan } from '../plan/plan.js';
import { type PlanStep, stepsOf, type UpdateStep } from '../plan/steps.js';
import { listOf } from '../problems.js';
import type { Spec } from '../spec/schema.js';

/** The control planes whose etcd these steps stop. */
function stoppedBy(steps: readonly PlanStep[]): UpdateStep[] {
  return stepsOf(steps, 'update').filter(({ reboot, node }) => reboot && node.role === 'controlplane');
}

/**
 * The snapshot that comes before `steps`, where they put etcd or its data at risk. An etcd without a quorum has no
 * current one to give, and a reboot erases nothing and may be what mends it, so that goes ahead without.
 */
export function snapshotSteps(spec: Spec, plan: Plan, steps: readonly PlanStep[]): PlanStep[] {
  if (spec.backup === false || !plan.etcdRunning) return [];
  if (steps.some(({ kind }) => kind === 'pull')) return [{ kind: 'snapshot', before: 'the upgrade' }];
  const names = [...new Set(stoppedBy(steps).map(({ node }) => node.name))];
  return names.length > 0 ? [{ kind: 'snapshot', before: `the reboot of ${listOf(names, 3)}` }] : [];
}
