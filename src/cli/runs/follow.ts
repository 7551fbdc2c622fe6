import {
  CancelledFailure,
  isGrpcServiceError,
  TerminatedFailure,
  WorkflowFailedError,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { TemporalError } from '../../adapters/temporal/connection.js';
import { sleep } from '../../adapters/time.js';
import { type ClusterRun, RunFailedError } from '../../client/run.js';
import { takesLock, type WorkflowArgs, type WorkflowResult, type WorkflowType } from '../../domain/catalog.js';
import { formatDuration } from '../../domain/duration.js';
import type { RunStatus } from '../../domain/status.js';
import type { Session } from '../session/call.js';
import { RunFailure } from '../session/failure.js';
import { Progress } from '../terminal/progress.js';
import { cordonText } from '../terminal/status-view.js';
import type { Temporal } from './temporal.js';

/** Each query costs the server and the worker a task, and a log needs fewer of them than a live view. */
const QUERY_GAP_MS = { live: 400, plain: 1000 };
/** An answer's cost grows with its nodes. */
const QUERY_GAP_PER_NODE_MS = 4;
/** Cancelled, unknown, deadline exceeded, resource exhausted, internal, unavailable. */
const TRANSIENT_CODES = new Set<number>([1, 2, 4, 8, 13, 14]);

function isTransient(error: unknown): boolean {
  if (isGrpcServiceError(error)) return TRANSIENT_CODES.has(error.code);
  return error instanceof Error && isTransient(error.cause);
}

/** Undefined where no worker answers in time. */
export function statusOf(run: ClusterRun): Promise<RunStatus | undefined> {
  return run.status().catch(() => undefined);
}

/** Whether a run's history is not one that this firstboot's workflows would make. */
export function isUnreplayable(error: unknown): boolean {
  return error instanceof Error && (/nondeterminism/i.test(error.message) || isUnreplayable(error.cause));
}

async function failureOf(run: ClusterRun, { cause }: WorkflowFailedError): Promise<RunFailure> {
  const stopped = cause instanceof CancelledFailure ? 'cancelled' : cause instanceof TerminatedFailure && 'terminated';
  const lost = isUnreplayable(cause)
    ? 'was begun by another version of firstboot, and has been ended'
    : `ended without a result (${cause?.name})`;
  const how = stopped ? `was ${stopped}` : lost;
  const cordons = takesLock(run.type) ? cordonText(await statusOf(run)) : '';
  const message = `The run ${run.workflowId} ${how}. ${cordons}`.trimEnd();
  const next = 'No finished change was undone. Starting again is safe, and carries on from what the machines are now.';
  return new RunFailure([{ type: stopped ? 'Cancelled' : 'WorkerFault', message, next }]);
}

/** Throws a RunFailure for a run that has no result. It outlasts an outage of the server, as the run does. */
export async function resultOf<Result>(session: Session, run: ClusterRun<Result>): Promise<Result> {
  for (let outages = 0; ; outages += 1) {
    try {
      return await run.result();
    } catch (error) {
      if (error instanceof RunFailedError) throw new RunFailure(error.problems, error.details);
      if (error instanceof WorkflowFailedError) throw await failureOf(run, error);
      if (error instanceof WorkflowNotFoundError)
        throw new TemporalError(`Temporal no longer knows the run ${run.workflowId}. Starting again is safe.`);
      if (!isTransient(error)) throw error;
      if (outages === 0) session.out.warn('Temporal does not answer. This waits for it, and Ctrl-C stops waiting.');
      await sleep(1000, session.signal);
    }
  }
}

function unserved({ address, taskQueue, patienceMs }: Temporal, run: ClusterRun): TemporalError {
  return new TemporalError(
    `No worker on the task queue ${taskQueue} at ${address} has answered for ${formatDuration(patienceMs)}. ` +
      `${takesLock(run.type) ? 'The run stays open, and the same command attaches to it again' : 'This command has given up'}. ` +
      'See what is missing with: firstboot doctor',
  );
}

/**
 * Shows a run's progress on stderr until `awaited` settles, or until the run has long had no worker. `brief` shows only
 * what the run as a whole waits for, and leaves nothing on a terminal.
 */
export async function showProgress<Value>(
  session: Session,
  temporal: Temporal,
  run: ClusterRun,
  awaited: Promise<Value>,
  { brief = false } = {},
): Promise<Value> {
  const progress = new Progress(session.out, brief);
  const gap = QUERY_GAP_MS[session.out.live ? 'live' : 'plain'];
  let ended = false;
  const watch = async (): Promise<never> => {
    // Most brief runs are over before anyone would wonder.
    if (brief) await sleep(gap);
    for (let nodes = 0, heardAt = Date.now(); !ended; await sleep(gap + nodes * QUERY_GAP_PER_NODE_MS)) {
      const status = await statusOf(run);
      if (!ended) progress.show(status);
      nodes = status?.nodes.length ?? nodes;
      if (status) heardAt = Date.now();
      // A worker that polls and is too busy to answer is worth waiting for.
      else if (Date.now() - heardAt > temporal.patienceMs && !(await temporal.hasWorker())) {
        ended = true;
        throw unserved(temporal, run);
      }
    }
    return new Promise(() => {});
  };
  try {
    const value = await Promise.race([awaited, watch()]);
    ended = true;
    progress.succeed();
    return value;
  } catch (error) {
    const silent = ended || brief || session.signal.aborted;
    ended = true;
    progress.end(silent ? undefined : await statusOf(run));
    throw error;
  }
}

export function detachAdvice({ embedded }: Temporal, cluster: string): string {
  const fate = embedded ? 'It stands still, unless it erases nothing and firstboot serve is running' : 'It goes on';
  return `The run was not cancelled. ${fate}. The same command attaches to it again. To stop it: firstboot cancel ${cluster}`;
}

/** Follows a changing run, which outlives this command, through any reset. */
export async function follow<Result>(
  session: Session,
  temporal: Temporal,
  cluster: string,
  run: ClusterRun<Result>,
): Promise<Result> {
  session.whenInterrupted(detachAdvice(temporal, cluster));
  try {
    return await showProgress(session, temporal, run, resultOf(session, run));
  } catch (error) {
    const next = error instanceof RunFailure && (await run.resetTo());
    if (!next) throw error;
    session.out.warn(`The run was reset, so its work goes on as the run ${next.runId}. This command follows that one.`);
    return await follow(session, temporal, cluster, next);
  } finally {
    session.whenInterrupted(undefined);
  }
}

/** Runs a workflow that takes no lock. The run does not outlive the command. */
export async function runWorkflow<Type extends WorkflowType>(
  session: Session,
  temporal: Temporal,
  type: Type,
  ...args: WorkflowArgs<Type>
): Promise<WorkflowResult<Type>> {
  session.signal.throwIfAborted();
  const run = await temporal.firstboot.startWorkflow(type, ...args);
  let succeeded = false;
  session.defer(
    () =>
      succeeded || temporal.client.withDeadline(Date.now() + 2000, () => run.handle.terminate('Its command has ended')),
  );
  const result = await showProgress(session, temporal, run, resultOf(session, run), { brief: true });
  succeeded = true;
  return result;
}
