import { CancellationScope, executeChild, log, ParentClosePolicy, workflowInfo } from '@temporalio/workflow';
import { DEFAULT_APPROVAL_TIMEOUT } from '../../domain/approval.js';
import { auditKey } from '../../domain/audit.js';
import { toMs } from '../../domain/duration.js';
import type { LockRecord } from '../../domain/lock.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { accessOf } from '../../domain/spec/views.js';
import { lockId } from '../../domain/status.js';
import { activity } from './activity.js';
import { Audit, originOf } from './audit.js';
import { isAlreadyRunning, problemsOf } from './failures.js';
import type { Run } from './run.js';

/** A run that holds its cluster's lock. */
export interface Change {
  run: Run;
  audit: Audit;
  spec: Spec;
}

/** A lock that is not released lapses, so the store is not waited for long. */
const RELEASE_BUDGET = '5s';

async function takeLock(run: Run, spec: Spec, plan?: number): Promise<void> {
  const taken = await run.step(
    'lockCluster',
    { spec, workflow: workflowInfo().workflowType, origin: originOf() },
    { summary: 'Take the lock in the store', waitingFor: 'the lock in the store', budget: spec.timeouts.reach },
  );
  // This id differs in the replay of a reset, so only an activity may go by it.
  run.lock = { ...taken, plan, usedBy: workflowInfo().runId };
}

async function releaseLock(run: Run, spec: Spec, approval?: LockRecord['approval']): Promise<void> {
  const { lock } = run;
  if (!lock) return;
  run.lock = undefined;
  const input = { access: accessOf(spec), runId: lock.runId, budget: RELEASE_BUDGET, approval };
  await CancellationScope.nonCancellable(() =>
    activity('releaseLock', input, { summary: 'Release the lock in the store', budget: RELEASE_BUDGET }),
  ).catch((error: unknown) =>
    log.warn('The lock was not released, and will lapse', {
      cluster: spec.cluster,
      cause: problemsOf(error)[0]?.message,
    }),
  );
}

/** Gives up the lock in the store during a wait for a person. The cluster may have changed by the time it is back. */
export async function withoutLock(
  { run, spec }: Change,
  wait: () => Promise<unknown>,
  window?: { until: string; changed: string[] },
): Promise<void> {
  const { runId, startTime } = workflowInfo();
  const { plan } = run.lock ?? {};
  await releaseLock(run, spec, {
    until: new Date(Date.now() + toMs(spec.timeouts.approval ?? DEFAULT_APPROVAL_TIMEOUT)).toISOString(),
    auditKey: auditKey({ startedAt: startTime.toISOString(), runId }),
    ...(window ?? (plan !== undefined && { paused: true })),
  });
  await wait();
  await takeLock(run, spec, plan);
}

async function runAs<Result>(run: Run, { cluster }: Spec, args: unknown[]): Promise<Result> {
  const { workflowType } = workflowInfo();
  const workflowId = lockId(cluster);
  run.show(cluster);
  run.runsAs(workflowId);
  try {
    return await executeChild<(...args: unknown[]) => Promise<Result>>(workflowType, {
      workflowId,
      args,
      parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
      staticSummary: `${workflowType} under the lock ${workflowId}`,
    });
  } catch (error) {
    if (!isAlreadyRunning(error)) throw error;
    throw new ProblemError({
      type: 'ClusterBusy',
      message: `Another run holds ${workflowId}. This one changed nothing.`,
      next: `Follow that run with: firstboot status ${cluster}, or stop it with: firstboot cancel ${cluster}. Then start again.`,
    });
  }
}

/**
 * Runs a changing workflow's body while it holds the id `cluster/<name>` and the lock in the store, and leaves its
 * audit record. Under any other id, the workflow starts itself with the same input under that one.
 */
export async function underLock<Result extends { warnings?: string[] }>(
  run: Run,
  spec: Spec,
  args: unknown[],
  body: (change: Change) => Promise<Result>,
): Promise<Result> {
  if (workflowInfo().workflowId !== lockId(spec.cluster)) return runAs(run, spec, args);
  await run.open(spec.cluster, spec.nodes);
  const change = { run, spec, audit: new Audit(run, spec) };
  return change.audit.around(async () => {
    try {
      await takeLock(run, spec);
      return await body(change);
    } finally {
      await releaseLock(run, spec);
    }
  });
}
