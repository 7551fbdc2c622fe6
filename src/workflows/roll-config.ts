import { listOf } from '../domain/problems.js';
import { heldToApproval } from '../domain/roll/approval.js';
import type { RollResult } from '../domain/roll/types.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { makePlan, requireSound } from './apply/plan.js';
import { recordApplied } from './apply/record.js';
import { planRoll } from './released.js';
import { roll } from './roll/roll.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** Brings configured nodes to their pins, keeping quorum. It leaves machines in maintenance mode to `firstBoot`. */
export function rollConfig(input: SpecInput): Promise<RollResult> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    return underLock(run, spec, input, async (change) => {
      const plan = heldToApproval(spec, await (change.released ? planRoll(run, spec) : makePlan(run, spec, 'update')));
      change.audit.begin(plan);
      const identity = requireSound(plan);
      const members = plan.nodes.filter(({ state }) => state === 'configured');
      const skipped = plan.nodes.filter(({ state }) => state !== 'configured').map(({ name }) => name);
      for (const name of skipped) {
        run.node(name, 'skipped');
        change.audit.node(name, { action: 'skipped' });
      }

      const result = await roll(change, plan, identity);
      const reached = result.converged && skipped.length === 0;
      await recordApplied(change, identity, { members, reached, partial: true });
      if (skipped.length === 0) return result;
      const warning = `Skipped, since they are in maintenance mode or wait for bootstrap: ${listOf(skipped)}. A first boot takes them on: firstboot up`;
      return { ...result, warnings: [...(result.warnings ?? []), warning] };
    });
  });
}
