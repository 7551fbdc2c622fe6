import { WorkflowNotFoundError } from '@temporalio/client';
import { sleep } from '../adapters/time.js';
import { lockId } from '../domain/status.js';
import { type Call, EXIT, type Outcome } from './session/call.js';
import { findHolder, type Holder, isPaused, observe } from './runs/lock-holder.js';
import { loadCluster } from './session/target.js';
import { type Temporal, withTemporal } from './runs/temporal.js';

const WAIT_LIMIT_MS = 120_000;

type Description = Holder['description'];

/** The first description that passes `test` or is of an ended run, or undefined at the limit. */
async function awaitState(
  { signal }: Call,
  { handle }: Holder,
  test: (now: Description) => boolean,
): Promise<Description | undefined> {
  for (const deadline = Date.now() + WAIT_LIMIT_MS; Date.now() < deadline; await sleep(200, signal)) {
    const now = await handle.describe();
    if (now.status.name !== 'RUNNING' || test(now)) return now;
  }
  return undefined;
}

/**
 * A full worker would start a paused run's queued steps, an install among them, before the cancellation had reached
 * them. So the run first takes it in where no step can start.
 */
async function dropQueuedSteps(
  call: Call,
  temporal: Temporal,
  holder: Holder,
  before: Description,
): Promise<Description | undefined> {
  const queued = new Set(before.raw.pendingActivities?.map(({ activityId }) => activityId));
  const stop = await observe(call, temporal);
  const state = await awaitState(call, holder, ({ raw }) => {
    const harmless = raw.pendingActivities?.every(
      ({ activityId, activityType }) => !queued.has(activityId) || activityType?.name === 'writeAudit',
    );
    return !raw.pendingWorkflowTask && !raw.pendingChildren?.length && harmless !== false;
  });
  await stop();
  return state;
}

export async function cancel(call: Call): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const holder = await findHolder(temporal, cluster);
    const nothing = {
      json: { cluster, state: 'none' },
      lines: [`No run of a cluster named ${cluster} is open, so there is nothing to cancel.`],
    };
    if (!holder?.running) return nothing;
    try {
      await holder.handle.cancel();
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return nothing;
      throw error;
    }
    const { type, runId } = holder.description;
    const run = { cluster, workflow: type, runId };
    const title = `The ${type} run of ${cluster}`;
    call.whenInterrupted(`The request to cancel stands. See: firstboot status ${cluster}`);
    const served = temporal.embedded || (await temporal.hasWorker()) !== false;
    const safe =
      !(await isPaused(temporal, holder)) || (await dropQueuedSteps(call, temporal, holder, holder.description));
    if (temporal.embedded && safe) await temporal.needWorker(lockId(cluster));
    const end = served && safe ? await awaitState(call, holder, () => false) : undefined;
    if (!end) {
      const lines = [
        `${title} is asked to stop, and does once a worker has taken that in.`,
        'Check for a worker with: firstboot doctor',
      ];
      return { code: EXIT.unknown, json: { ...run, state: 'requested' }, lines };
    }
    if (end.status.name !== 'CANCELLED') {
      return {
        json: { ...run, state: 'ended' },
        lines: [`${title} ended by itself first. See: firstboot status ${cluster}`],
      };
    }
    return {
      json: { ...run, state: 'cancelled' },
      lines: [`${title} is cancelled. Nothing was undone, and firstboot up carries on from what the machines are now.`],
    };
  });
}
