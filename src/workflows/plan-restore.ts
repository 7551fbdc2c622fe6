import { parseRestoreInput, type RestoreInput } from '../domain/restore/input.js';
import type { RestorePlan } from '../domain/restore/types.js';
import { makeRestorePlan } from './restore/steps.js';
import { withRun } from './run/run.js';

/** What restoreCluster would do with the same input. It changes nothing, and takes no lock. */
export function planRestore(input: RestoreInput): Promise<RestorePlan> {
  return withRun(async (run) => {
    const { spec, ...request } = parseRestoreInput(input);
    await run.open(spec.cluster);
    return makeRestorePlan(run, spec, request);
  });
}
