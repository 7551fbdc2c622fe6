import { lockRecord } from '../../adapters/store/catalog.js';
import { takesLock } from '../../domain/catalog.js';
import type { Spec } from '../../domain/spec/schema.js';
import { lockId } from '../../domain/status.js';
import type { Step } from '../runtime/step.js';
import { attempt, until } from '../verify/attempt.js';

const STORE_LIMIT_MS = 5000;

/** The type of the run that is changing the cluster now, on this Temporal server or on another that shares the store. */
export async function changingRun(step: Step, spec: Spec, deadline: number): Promise<string | undefined> {
  const running = await step.runs.runningType(lockId(spec.cluster));
  // An applyCluster run gives up the lock in the store while it waits for approval.
  if (running !== undefined && running !== 'applyCluster' && takesLock(running)) return running;
  const read = await until(step, Math.min(deadline, step.now() + STORE_LIMIT_MS), (limited) =>
    attempt(limited, 'the store', () => lockRecord(step.store, spec).read()),
  );
  const holder = read.ok ? read.value.value : undefined;
  if (holder?.state !== 'held') return undefined;
  if (running === holder.workflow) return running;
  const renewed = Math.abs(step.now() - Date.parse(holder.renewedAt)) < holder.lapseMs;
  return renewed && !(await step.runs.hasEnded(holder.workflowId, holder.runId)) ? holder.workflow : undefined;
}
