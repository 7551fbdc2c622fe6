import { lockRecord } from '../../adapters/store/catalog.js';
import { describeHolder, type HeldLock, lapseOf, lockedProblem, type LockRecord } from '../../domain/apply/lock.js';
import { toMs } from '../../domain/duration.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { lockId } from '../../domain/status.js';
import { checkPrepared } from '../apply/prepared.js';
import { despiteOutages, type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { noteRenewed } from './renew.js';

export interface LockInput {
  spec: Spec;
  workflow: string;
  /** The run that a person started, which differs from this one where it was started under another id. */
  origin: { workflowId: string; runId: string };
}

/**
 * Takes the lock in the store. A holder that this Temporal server knows to have ended has lost it. Any other is
 * watched: if it renews the lock this run is refused, and if it does not for long enough the lock has lapsed.
 */
export function takeLock(step: Step, { spec, workflow, origin }: LockInput): Promise<HeldLock> {
  const { cluster, store } = spec;
  const { runId } = step;
  const lapseMs = lapseOf(spec);
  const stored = lockRecord(step.store, spec);
  let watched: { version: number; since: number } | undefined;

  return poll(step, { budget: spec.timeouts.reach, leastMs: 500 }, async (): Promise<Look<HeldLock>> => {
    const prepared = await checkPrepared(step, spec);
    const { value: holder, version } = await stored.read();
    const held = holder?.state === 'held' && holder.runId !== runId;
    if (held && !(await step.runs.hasEnded(holder.workflowId, holder.runId))) {
      if (watched && watched.version !== version) throw new ProblemError(lockedProblem(cluster, holder));
      watched ??= { version, since: step.now() };
      if (step.now() - watched.since < holder.lapseMs) {
        return {
          reason: `the lock in the store to lapse or be renewed: it is held by ${describeHolder(holder)}`,
          budget: `${toMs(spec.timeouts.reach) + 2 * holder.lapseMs}ms`,
          timeout: () => lockedProblem(cluster, holder),
        };
      }
    }
    const at = new Date(step.now()).toISOString();
    const startedBy = (await step.runs.startedBy(origin.workflowId, origin.runId)) ?? 'someone unknown';
    const record = { workflow, workflowId: lockId(cluster), runId, startedBy, takenAt: at, renewedAt: at, lapseMs };
    const written = await stored.write({ formatVersion: 1, state: 'held', ...record }, version);
    if (!written) {
      const message = `Another run wrote ${stored.name} at the same moment. This one changed nothing.`;
      return {
        reason: 'the lock in the store, which another run is taking',
        timeout: () => ({ type: 'ClusterBusy', message, next: 'Start again.' }),
      };
    }
    const lock = { cluster, store, runId, lapseMs, prepared, version: written.version };
    noteRenewed(step, lock);
    return { done: lock };
  });
}

/**
 * A run that was reset to after `takeLock` replays a lock that may have been given up since. It takes that again if it
 * is free, before an activity's first look, so that no look is older than the lock.
 */
export async function resumeLock(step: Step): Promise<void> {
  const { lock, runs } = step;
  if (!lock?.usedBy || lock.usedBy === lock.runId) return;
  const { usedBy, runId, lapseMs } = lock;
  const workflowId = lockId(lock.cluster);
  await despiteOutages(step, `${lapseMs}ms`, () =>
    lockRecord(step.store, lock).update(async (holder) => {
      if (holder?.state === 'held' && (holder.runId === runId || !(await runs.hasEnded(workflowId, holder.runId))))
        return undefined;
      const workflow = await runs.runningType(workflowId);
      if (!workflow || (await runs.hasEnded(workflowId, usedBy))) return undefined;
      const at = new Date(step.now()).toISOString();
      const record = { workflow, workflowId, runId, startedBy: 'a reset', takenAt: at, renewedAt: at, lapseMs };
      return { formatVersion: 1, state: 'held', ...record };
    }),
  );
}

/** Leaves a lock that another run has taken since. */
export function releaseLock(
  step: Step,
  {
    access,
    runId,
    budget,
    approval,
  }: { access: ClusterAccess; runId: string; budget: string } & Pick<LockRecord, 'approval'>,
): Promise<void> {
  return despiteOutages(step, budget, async () => {
    await lockRecord(step.store, access).update((held) =>
      held?.state === 'held' && held.runId === runId
        ? { ...held, state: 'released', ...(approval && { approval }) }
        : undefined,
    );
  });
}
