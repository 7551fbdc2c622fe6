import type { PlanScope } from '../../domain/apply/decide.js';
import type { ClusterPlan } from '../../domain/apply/steps.js';
import type { ClusterIdentity, Plan } from '../../domain/plan.js';
import type { Spec } from '../../domain/spec/schema.js';
import { failureOf } from '../run/failures.js';
import type { Run } from '../run/run.js';

export function makePlan(run: Run, spec: Spec, scope: PlanScope = 'all'): Promise<ClusterPlan> {
  run.phase('preflight');
  return run.step(
    'makePlan',
    { spec, scope },
    {
      summary: 'Check every pin, config and machine, and plan the steps',
      waitingFor: 'the checks of the pins, configs and machines',
      budget: spec.timeouts.reach,
    },
  );
}

/** Fails with the plan's problems, if it has any. */
export function requireSound({ problems, identity }: Plan): ClusterIdentity {
  if (problems.length === 0 && identity) return identity;
  throw failureOf(problems.map((it) => ({ ...it, message: `${it.message} Nothing was applied to any node.` })));
}
