import { patched } from '@temporalio/workflow';
import type { ClusterPlan } from '../domain/apply/steps.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { makePlan } from './apply/plan.js';
import { planRoll } from './released.js';
import { withRun } from './run/run.js';

/** What `applyCluster` would do, and every problem. It changes nothing. */
export function planCluster(input: SpecInput): Promise<ClusterPlan> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    await run.open(spec.cluster, spec.nodes);
    return patched('plan-as-data') ? makePlan(run, spec) : planRoll(run, spec);
  });
}
