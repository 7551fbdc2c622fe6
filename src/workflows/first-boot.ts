import { driftProblem } from '../domain/plan.js';
import type { FirstBootResult } from '../domain/results.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { makePlan, requireSound } from './apply/plan.js';
import { bootCluster } from './first-boot/boot.js';
import { Provisioning } from './first-boot/provisioning.js';
import { preflight } from './released.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** Takes the spec's machines from maintenance mode to a healthy cluster. It also adds nodes, and adopts a running cluster. */
export function firstBoot(input: SpecInput): Promise<FirstBootResult> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    return underLock(run, spec, input, async (change) => {
      const plan = await (change.released ? preflight(run, spec) : makePlan(run, spec, 'install'));
      // A first boot changes no configured node, so one that differs from its pin is a problem here.
      const drifted = plan.nodes.filter(({ action }) => action === 'update');
      const problems = [...plan.problems, ...drifted.map((node) => driftProblem(node, node.liveDigest))];
      const identity = requireSound({ ...plan, problems });
      change.audit.begin(plan);
      return bootCluster(change, plan, identity, new Provisioning(change, plan));
    });
  });
}
