import { at } from '../domain/config/tree.js';
import type { RestorePlan } from '../domain/plan/plan.js';
import { parseRestoreInput, type RestoreResult } from '../domain/restore/types.js';
import { changeCluster, type ChangeRequest } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { checkConfirmation, words } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { specToPlan } from './session/preparing.js';
import { readSource, specOfSource } from './session/target.js';

interface Options {
  snapshot?: string;
  replaceRunning?: boolean;
  gone?: string[];
  confirm?: string;
}

function outcomeOf({ out }: Call, result: RestoreResult, shown: readonly string[] = []): Outcome {
  const { cluster, snapshot, recoveredOn, saved, warnings = [] } = result;
  out.warn(...warnings.filter((it) => !shown.includes(it)));
  return {
    json: result,
    lines: [
      `${cluster} is healthy, with etcd as it was at ${snapshot.takenAt} (${snapshot.id}, recovered on ${recoveredOn}).`,
      ...saved.map((id) => `What it replaced is kept for 7 days, as ${id}.`),
    ],
  };
}

export async function restore(call: Call<Options>): Promise<Outcome> {
  const { options } = call;
  if (options.snapshot === undefined)
    throw new UsageError('Say which backup to restore.', 'Add --snapshot latest, or an id from: firstboot backups');
  const source = await readSource(call.args[0]);
  const spec = await specOfSource(call, source);
  const input = parseRestoreInput({
    spec,
    snapshot: options.snapshot,
    replaceRunning: options.replaceRunning,
    gone: words(options.gone),
  });
  checkConfirmation(call, { cluster: spec.cluster, confirm: options.confirm, unchanged: 'Nothing was wiped.' });
  await specToPlan(call, { kind: 'lock', path: source.path, spec });

  let shown: RestorePlan['warnings'] = [];
  const request: ChangeRequest = {
    spec,
    yes: options.confirm !== undefined,
    check: ({ warnings }) => void (shown = warnings),
    // A restore that is open has been confirmed with its own options.
    means: (open) => input.snapshot === 'latest' || input.snapshot === at(open, 'snapshot'),
  };
  const result = await withTemporal(call, { worker: 'none' }, (temporal) =>
    changeCluster(call, temporal, 'restoreCluster', input, request),
  );
  return outcomeOf(call, result, shown);
}
