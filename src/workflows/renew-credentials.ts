import { log, makeContinueAsNewFunc, sleep, workflowInfo } from '@temporalio/workflow';
import type { ClusterRef } from '../domain/applied.js';
import { toMs } from '../domain/duration.js';
import type { Spec, SpecInput } from '../domain/spec/schema.js';
import { INTERVAL_MEMO, nextScheduledRun, type RenewResult } from '../domain/verify/lifetimes.js';
import { problemsOf, together } from './run/failures.js';
import { findSpec, isScheduled, parseTarget } from './run/find-spec.js';
import { type Run, withRun } from './run/run.js';

const LEAST_PAUSE_MS = 1000;
const RETRY_MS = 10_000;

/**
 * Renews the stored talosconfig and kubeconfig when they are due. A scheduled run stays on for a credential that falls
 * due before the schedule's next run, so a lifetime may be shorter than the interval.
 */
export async function renewCredentials(input: SpecInput | ClusterRef): Promise<RenewResult> {
  const intervalMs = scheduleInterval();
  const ended = await withRun(async (run) => {
    const target = parseTarget(input);
    await run.open(target.cluster);
    // The run may stay on for hours, in which the applied spec may change.
    const renew = async (): Promise<RenewResult> =>
      renewBoth(run, await findSpec(run, target, { budget: target.timeouts.reach }, intervalMs !== undefined));
    let result = await renew();
    let pauseMs = LEAST_PAUSE_MS;
    while (!workflowInfo().continueAsNewSuggested) {
      const due = Math.min(Date.parse(result.talosconfig.renewAt), Date.parse(result.kubeconfig.renewAt));
      if (intervalMs === undefined || due >= nextScheduledRun(Date.now(), intervalMs)) return result;
      run.phase('waiting', `the next renewal, which is due at ${new Date(due).toISOString()}`);
      await sleep(Math.max(due - Date.now(), pauseMs));
      try {
        result = await renew();
        pauseMs = LEAST_PAUSE_MS;
      } catch (error) {
        // The failure is this run's last word only once the schedule's next run is about to try again.
        const [problem] = problemsOf(error);
        if (
          Date.now() >= nextScheduledRun(due, intervalMs) ||
          nextScheduledRun(Date.now(), intervalMs) - Date.now() < 2 * RETRY_MS
        )
          throw error;
        log.warn('A renewal failed, and will be tried again', { cluster: target.cluster, cause: problem?.message });
        pauseMs = RETRY_MS;
      }
    }
    return undefined;
  });
  return ended ?? makeContinueAsNewFunc<typeof renewCredentials>({ memo: { [INTERVAL_MEMO]: intervalMs } })(input);
}

/** The talosconfig comes first, since it mints the kubeconfig. One that could not be renewed may still do for that. */
async function renewBoth(run: Run, spec: Spec): Promise<RenewResult> {
  const plan = (name: string): Parameters<Run['step']>[2] => ({
    summary: `Renew the ${name} if it is due`,
    waitingFor: `the stored ${name}`,
    budget: spec.timeouts.reach,
  });
  run.phase('renew');
  const first = run.step('renewTalosconfig', { spec }, plan('talosconfig'));
  await first.catch((error: unknown) => {
    // A store that has just been waited out is not waited for again.
    if (problemsOf(error).some(({ type }) => type === 'StoreUnavailable')) throw error;
  });
  const [talosconfig, kubeconfig] = await together(first, run.step('renewKubeconfig', { spec }, plan('kubeconfig')));
  return { cluster: spec.cluster, talosconfig, kubeconfig };
}

/** Undefined for a run that no schedule started. A schedule that does not say is taken to fire at least once a day. */
function scheduleInterval(): number | undefined {
  const told = workflowInfo().memo?.[INTERVAL_MEMO];
  if (typeof told === 'number' && told > 0) return told;
  return isScheduled() ? toMs('1d') : undefined;
}
