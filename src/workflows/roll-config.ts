import type { ClusterIdentity } from '../domain/plan.js';
import { inRollOrder, legsOf } from '../domain/roll/order.js';
import type { RollNodePlan, RollPlan, RollResult } from '../domain/roll/types.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { heldToApproval, planRoll } from './roll/plan.js';
import { Rolling } from './roll/rolling.js';
import { failureOf } from './run/failures.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** Brings configured nodes to their pins, keeping quorum. It leaves machines in maintenance mode to `firstBoot`. */
export function rollConfig(input: SpecInput): Promise<RollResult> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    return underLock(run, spec, input, async (audit) => {
      const plan = heldToApproval(spec, await planRoll(run, spec));
      audit.begin(plan);
      const identity = approve(plan);

      const nodes = new Rolling(run, audit, spec, plan);
      const pass = async (plans: RollNodePlan[], sendOnly: boolean): Promise<void> => {
        run.phase('control planes');
        for (const node of inRollOrder(plans, 'controlplane')) await nodes.roll([[node]], sendOnly);
        run.phase('workers');
        for (const leg of legsOf(inRollOrder(plans, 'worker'), spec.roll.workerBatch)) await nodes.roll(leg, sendOnly);
      };
      if (plan.nodes.some(({ action }) => action === 'update')) {
        await nodes.chooseGates(identity);
        // A link of the mesh is down until both its ends have a new key, so all get it before any is awaited.
        const rekeyed = plan.nodes.filter(({ change }) => change?.rekey);
        if (rekeyed.length > 0) await pass(rekeyed, true);
        await pass(plan.nodes, false);
      }
      return nodes.result();
    });
  });
}

function approve({ problems, identity }: RollPlan): ClusterIdentity {
  if (problems.length === 0 && identity) return identity;
  throw failureOf(
    problems.map((problem) => ({ ...problem, message: `${problem.message} Nothing was applied to any node.` })),
  );
}
