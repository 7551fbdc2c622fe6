// The changing run that a command finds open, or opens.
import { digestOfValue } from '../../adapters/digest.js';
import { specDigest, specIn } from '../../adapters/store/prepared.js';
import type { LatestRun } from '../../client.js';
import type { ClusterRun } from '../../client/run.js';
import type { PlanStatus } from '../../domain/approval.js';
import type { WorkflowArgs, WorkflowResult, WorkflowType } from '../../domain/catalog.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { Session } from '../session/call.js';
import { isUnreplayable } from './follow.js';
import type { Temporal } from './temporal.js';

/** Whether a run is held up only because it is on the embedded server and no command runs its worker. */
export async function isInterrupted(temporal: Temporal, { open, run }: LatestRun): Promise<boolean> {
  return open && temporal.embedded && !(await temporal.hasWorker(run.workflowId));
}

/** While `work` lasts, a run answers queries and takes a cancellation, even with no embedded worker. It is not resumed. */
export async function observing<Value>(
  session: Session,
  temporal: Temporal,
  run: ClusterRun,
  work: () => Promise<Value>,
): Promise<Value> {
  if (!temporal.embedded || (await temporal.hasWorker(run.workflowId))) return work();
  const { startObserver } = await import('../../embedded/observer.js');
  const { taskQueue } = await run.handle.describe();
  const stop = session.defer(await startObserver(session.env, temporal.client, temporal.address, taskQueue));
  return work().finally(stop);
}

export async function hasSpec(run: ClusterRun, spec: Spec): Promise<boolean> {
  const theirs = specIn(await run.input());
  return theirs !== undefined && specDigest(theirs) === specDigest(spec);
}

export function describeRun({ run, startedAt }: LatestRun): string {
  return `the ${run.type} run ${run.workflowId}, started at ${startedAt.toISOString()}`;
}

async function isOfAnotherVersion({ handle, workflowId }: ClusterRun): Promise<boolean> {
  const { failsToReplay } = await import('../../embedded/observer.js');
  return handle.fetchHistory().then(
    (history) => failsToReplay(history, workflowId),
    () => false,
  );
}

/**
 * The cluster's open run, with its plan where a worker tells. One that this firstboot cannot replay is ended: the
 * machines and the store say how far it got, so a new run finishes its work.
 */
export async function openRun(
  session: Session,
  temporal: Temporal,
  cluster: string,
): Promise<(LatestRun & { status?: PlanStatus }) | undefined> {
  const latest = await temporal.firstboot.latest(cluster);
  if (!latest?.open) return undefined;
  const { run } = latest;
  try {
    return { ...latest, status: await observing(session, temporal, run, () => run.plan()) };
  } catch (error) {
    const now = await temporal.firstboot.latest(cluster);
    if (now?.open && !isUnreplayable(error) && !(await isOfAnotherVersion(run))) return now;
    const reason = 'It was begun by another version of firstboot, and this one cannot carry it on.';
    const ended = await run.handle.terminate(reason).then(
      () => true,
      // The worker that met it may have ended it already.
      () => run.handle.result().then(() => false, isUnreplayable),
    );
    if (ended)
      session.out.warn(
        `Ended ${describeRun(latest)}. ${reason} Nothing was undone, and a new run goes on from what the machines are now.`,
      );
    return undefined;
  }
}

/** Starts a changing workflow, or returns the open run of that type that has the same input. */
export async function startOrAttach<Type extends WorkflowType>(
  session: Session,
  { firstboot, needWorker }: Temporal,
  cluster: string,
  type: Type,
  ...args: WorkflowArgs<Type>
): Promise<{ run: ClusterRun<WorkflowResult<Type>>; started: boolean }> {
  session.signal.throwIfAborted();
  try {
    return { run: await firstboot.startWorkflow(type, ...args), started: true };
  } catch (error) {
    const run = error instanceof ProblemError && error.type === 'ClusterBusy' && (await firstboot.latest(cluster))?.run;
    if (!run || run.type !== type || digestOfValue([await run.input()]) !== digestOfValue([args[0]])) throw error;
    await needWorker(run.workflowId, { mayErase: true });
    return { run: run as ClusterRun<WorkflowResult<Type>>, started: false };
  }
}
