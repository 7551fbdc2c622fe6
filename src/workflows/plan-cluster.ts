import type { Plan } from '../domain/plan.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { withRun } from './support/run.js';
import { preflight } from './support/steps.js';

/** What `firstBoot` or `rollConfig` would do, and every problem. It changes nothing. */
export function planCluster(input: SpecInput): Promise<Plan> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    await run.open(spec.cluster, spec.nodes);
    return preflight(run, spec);
  });
}
