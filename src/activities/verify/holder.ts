import { lockRecord } from '../../adapters/store/catalog.js';
import type { Spec } from '../../domain/spec/schema.js';
import { lockId } from '../../domain/status.js';
import type { ActivityContext } from '../runtime/context.js';
import { attempt, until } from './attempt.js';

export const STORE_LIMIT_MS = 5000;

/** The type of the run that is changing the cluster now, on this Temporal server or on another that shares the store. */
export async function changingRun(step: ActivityContext, spec: Spec, deadline: number): Promise<string | undefined> {
  const running = await step.runs.runningType(lockId(spec.cluster));
  const read = await until(step, Math.min(deadline, step.now() + STORE_LIMIT_MS), (limited) =>
    attempt(limited, 'the store', () => lockRecord(step.store, spec).read()),
  );
  const holder = read.ok ? read.value.value : undefined;
  // A run gives up the lock while it waits for a person. One that is paused has begun, unlike one that waits for approval.
  if (holder?.state !== 'held') return holder?.approval?.paused && running === holder.workflow ? running : undefined;
  if (running === holder.workflow) return running;
  const renewed = Math.abs(step.now() - Date.parse(holder.renewedAt)) < holder.lapseMs;
  return renewed && !(await step.runs.hasEnded(holder.workflowId, holder.runId)) ? holder.workflow : undefined;
}

/** The nodes that a run has changed before it began to wait for its window. They are ahead of the applied spec. */
export async function changedSoFar(step: ActivityContext, spec: Spec): Promise<string[]> {
  const read = await attempt(step, 'the store', () => lockRecord(step.store, spec).read());
  const holder = read.ok ? read.value.value : undefined;
  const changed = holder?.approval?.changed ?? [];
  return changed.length > 0 && (await step.runs.runningType(lockId(spec.cluster))) === holder?.workflow ? changed : [];
}
