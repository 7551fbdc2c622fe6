import type { RollPlan } from '../domain/roll/types.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { planRoll } from './roll/plan.js';
import { withRun } from './run/run.js';

/** What `firstBoot` or `rollConfig` would do, and every problem. It changes nothing. */
export function planCluster(input: SpecInput): Promise<RollPlan> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    await run.open(spec.cluster, spec.nodes);
    return planRoll(run, spec);
  });
}
