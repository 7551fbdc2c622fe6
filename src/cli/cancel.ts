import type { WorkflowExecutionDescription as Description } from '@temporalio/client';
import { sleep } from '../adapters/time.js';
import type { ClusterRun } from '../client/run.js';
import { statusOf } from './runs/follow.js';
import { isInterrupted, observing } from './runs/open-run.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { loadCluster } from './session/target.js';
import { cordonText } from './terminal/status-view.js';

const WAIT_LIMIT_MS = 120_000;

/** The first description that passes `test` or is of an ended run, or undefined at the limit. */
async function awaitState(
  { signal }: Call,
  { handle }: ClusterRun,
  test: (now: Description) => boolean,
): Promise<Description | undefined> {
  for (const deadline = Date.now() + WAIT_LIMIT_MS; Date.now() < deadline; await sleep(200, signal)) {
    const now = await handle.describe();
    if (now.status.name !== 'RUNNING' || test(now)) return now;
  }
  return undefined;
}

/**
 * A full worker would start an interrupted run's queued steps, an install among them, before the cancellation had reached
 * them. So the run first takes it in where no step can start.
 */
function dropQueuedSteps(
  call: Call,
  temporal: Temporal,
  run: ClusterRun,
  before: Description,
): Promise<Description | undefined> {
  const queued = new Set(before.raw.pendingActivities?.map(({ activityId }) => activityId));
  return observing(call, temporal, run, () =>
    awaitState(call, run, ({ raw }) => {
      const harmless = raw.pendingActivities?.every(
        ({ activityId, activityType }) => !queued.has(activityId) || activityType?.name === 'writeAudit',
      );
      return !raw.pendingWorkflowTask && !raw.pendingChildren?.length && harmless !== false;
    }),
  );
}

export async function cancel(call: Call): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const latest = await temporal.firstboot.latest(cluster);
    const before = await latest?.run.handle.describe();
    if (!latest || !before || !(await temporal.firstboot.cancel(cluster))) {
      const lines = [`No run of a cluster named ${cluster} is open, so there is nothing to cancel.`];
      return { json: { cluster, state: 'none' }, lines };
    }
    const { type, runId, workflowId } = latest.run;
    const run = { cluster, workflow: type, runId };
    const title = `The ${type} run of ${cluster}`;
    call.whenInterrupted(`The request to cancel stands. See: firstboot status ${cluster}`);
    const served = temporal.embedded || (await temporal.hasWorker()) !== false;
    const safe =
      !(await isInterrupted(temporal, latest)) || (await dropQueuedSteps(call, temporal, latest.run, before));
    if (temporal.embedded && safe) await temporal.needWorker(workflowId, { mayErase: true });
    const end = served && safe ? await awaitState(call, latest.run, () => false) : undefined;
    if (!end) {
      const lines = [
        `${title} is asked to stop, and does once the service has taken that in.`,
        'Check for the service with: firstboot doctor',
      ];
      return { code: EXIT.unknown, json: { ...run, state: 'requested' }, lines };
    }
    if (end.status.name !== 'CANCELLED') {
      return {
        json: { ...run, state: 'ended' },
        lines: [`${title} ended by itself first. See: firstboot status ${cluster}`],
      };
    }
    const status = await statusOf(latest.run);
    const cordoned = status?.nodes.filter((node) => node.cordoned).map(({ name }) => name);
    return {
      json: { ...run, state: 'cancelled', cordoned },
      lines: [
        `${title} is cancelled. No finished change was undone, and firstboot up carries on from what the machines are now.`,
        cordonText(status),
      ].filter(Boolean),
    };
  });
}
