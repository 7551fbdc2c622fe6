import type { ClusterPlan } from '../../domain/apply/steps.js';
import { parseRemovalInput, type RemovalInput, type RemovalRequest } from '../../domain/removal/request.js';
import type { RemovalPlan } from '../../domain/removal/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { failureOf } from '../run/failures.js';
import { type Run, withRun } from '../run/run.js';

function makeRemovalPlan(run: Run, request: RemovalRequest): Promise<RemovalPlan> {
  run.phase('preflight');
  return run.step('planRemoval', request, {
    summary: 'Find each machine that leaves, and count the votes of those that stay',
    waitingFor: 'the machines to answer',
    budget: request.spec.timeouts.reach,
  });
}

/** The plan of the whole cluster, which here does not wait for another node that is down. */
export function planAllNodes(run: Run, spec: Spec): Promise<ClusterPlan> {
  run.phase('preflight');
  return run.step(
    'makePlan',
    { spec, scope: 'all', briefly: true },
    {
      summary: 'Check every pin, config and machine',
      waitingFor: 'the checks of the pins, configs and machines',
      budget: spec.timeouts.reach,
    },
  );
}

/** What `remove`, `replace` or `destroy` would erase, and what stands in its way. It changes nothing. */
export function planRemoval(input: RemovalInput): Promise<RemovalPlan> {
  return withRun(async (run) => {
    const request = parseRemovalInput(input);
    await run.open(request.spec.cluster);
    return makeRemovalPlan(run, request);
  });
}

/** Fails unless the request can go ahead, and erases only what the user was shown. */
export async function soundPlan(run: Run, request: RemovalRequest): Promise<RemovalPlan> {
  const plan = await makeRemovalPlan(run, request);
  if (plan.problems.length > 0)
    throw failureOf(plan.problems.map((it) => ({ ...it, message: `${it.message} No machine was changed.` })));
  if (request.plan === undefined || request.plan === plan.digest) return plan;
  const message = 'The machines or their disks are no longer as they were shown. No machine was changed.';
  throw failureOf([{ type: 'PlanStale', message, next: 'Run the same command again, to see them as they are now.' }]);
}
