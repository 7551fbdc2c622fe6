import { stepsOf } from '../domain/apply/steps.js';
import { listOf } from '../domain/problems.js';
import { heldToApproval } from '../domain/roll/approval.js';
import type { RollResult } from '../domain/roll/types.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { makePlan, requireSound } from './apply/plan.js';
import { recordApplied } from './apply/record.js';
import { snapshotBefore } from './backup/snapshot.js';
import { planRoll } from './released.js';
import { roll } from './roll/roll.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';
import { Pause } from './upgrade/pause.js';

/** Brings configured nodes to their pins, keeping quorum. It leaves machines in maintenance mode to `firstBoot`. */
export function rollConfig(input: SpecInput): Promise<RollResult> {
  return withRun(async (run) => {
    const pause = new Pause();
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

      for (const { before } of stepsOf(plan.steps, 'snapshot')) await snapshotBefore(change, before);
      const result = await roll(change, plan, identity, { pause });
      const reached = result.converged && skipped.length === 0;
      await recordApplied(change, identity, { members, reached, partial: true });
      const warning = `Skipped, since they are in maintenance mode or wait for bootstrap: ${listOf(skipped)}. A first boot takes them on: firstboot up`;
      const warnings = [
        ...(result.warnings ?? []),
        ...(plan.notUpgraded ?? []),
        ...(skipped.length > 0 ? [warning] : []),
      ];
      return { ...result, ...(warnings.length > 0 && { warnings }) };
    });
  });
}
