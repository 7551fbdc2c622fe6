// `approve` and `reject`.
import type { ClusterRun } from '../client/run.js';
import { at } from '../domain/config/tree.js';
import { type AnyPlan, isConfirmedByName } from '../domain/plan/plan.js';
import { stepsOf } from '../domain/plan/steps.js';
import type { ApplyResult } from '../domain/results.js';
import { parseSpec } from '../domain/spec/parse.js';
import { commitRotation } from '../prepare/rotation/commit.js';
import { awaitPlan } from './runs/approval.js';
import { follow, resultOf } from './runs/follow.js';
import { isInterrupted, observing } from './runs/open-run.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { agreesTo, checkConfirmation } from './session/confirm.js';
import { RunFailure } from './session/failure.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { loadCluster } from './session/target.js';
import { approvalLines } from './terminal/plan-view.js';
import { applyOutcome } from './terminal/result-view.js';

interface Waiting {
  run: ClusterRun;
  plan: AnyPlan;
  /** Nothing but this command would carry the run on. */
  paused: boolean;
}

/** Shows the plan of the run that waits. A paused run that has been approved already is not resumed by the look. */
async function waitingRun(call: Call, temporal: Temporal, cluster: string): Promise<Waiting> {
  const latest = await temporal.firstboot.latest(cluster);
  const refusal = (why: string): UsageError =>
    new UsageError(`No run of ${cluster} waits for approval${why}.`, `See: firstboot status ${cluster}`);
  if (!latest?.open) throw refusal('');
  const { run } = latest;
  const paused = await isInterrupted(temporal, latest);
  if (!paused) await temporal.needWorker(run.workflowId);
  const status = await (paused ? observing(call, temporal, run, () => run.plan()) : awaitPlan(call, temporal, run));
  if (status?.approval !== 'waiting' || !status.plan)
    throw refusal(status?.approval === 'approved' ? `: ${status.by ?? 'someone'} has approved it` : '');
  call.out.note('', ...approvalLines(status.plan));
  return { run, plan: status.plan, paused };
}

export async function approve(
  call: Call<{ yes?: boolean; digest?: string; confirm?: string; follow?: boolean }>,
): Promise<Outcome> {
  const { out, options } = call;
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const { run, plan, paused } = await waitingRun(call, temporal, cluster);
    const { digest } = plan;
    const stillWaits = `The run still waits. End it with: firstboot reject ${cluster}`;
    if (options.digest !== undefined && options.digest.trim() !== digest) {
      const message = `The waiting plan has the digest ${digest}, not the one that was given. It was not approved.`;
      throw new RunFailure([{ type: 'PlanStale', message, next: stillWaits }]);
    }
    const erasing = isConfirmedByName(plan.command);
    if (erasing) checkConfirmation(call, { cluster, confirm: options.confirm, unchanged: 'The run still waits.' });
    else if (!options.yes && !out.interactive)
      throw new UsageError(
        'There is no terminal on which to ask for approval. The run still waits.',
        'To approve this plan, add --yes.',
      );
    if (!(erasing ? options.confirm !== undefined : options.yes) && !(await agreesTo(call, plan)))
      throw new RunFailure([{ type: 'Cancelled', message: 'The plan was not approved.', next: stillWaits }]);
    await temporal.needWorker(run.workflowId, { mayErase: true });
    const [keys] = stepsOf(plan.steps, 'keys');
    if (keys) await commitRotation(useStore(call), parseSpec(at(await run.input(), 'spec')), keys.rotation);
    await run.approve({ digest });
    const json = { cluster, runId: run.runId, approval: 'approved', digest, plan };
    if (!paused && !options.follow)
      return { json, lines: [`Approved. Follow the run with: firstboot status ${cluster} --follow`] };
    const ending = follow(call, temporal, cluster, run as ClusterRun<ApplyResult>);
    if (run.type !== 'applyCluster')
      return { json: { ...json, result: await ending }, lines: [`The ${run.type} run has succeeded.`] };
    const { code, lines, json: result } = await applyOutcome(ending);
    return { code, lines, json: { ...json, result } };
  });
}

export async function reject(call: Call): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const { run, plan } = await waitingRun(call, temporal, cluster);
    const { digest } = plan;
    await temporal.needWorker(run.workflowId, { mayErase: true });
    await run.reject({ digest });
    // The next command must find the cluster free.
    await resultOf(call, run).catch(() => {});
    const json = { cluster, runId: run.runId, approval: 'rejected', digest, plan };
    return { json, lines: ['Rejected. The run has ended, and no machine was changed.'] };
  });
}
