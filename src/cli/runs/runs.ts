import { randomUUID } from 'node:crypto';
import {
  ApplicationFailure,
  CancelledFailure,
  isGrpcServiceError,
  TerminatedFailure,
  WorkflowFailedError,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { TemporalError } from '../../adapters/temporal/connection.js';
import { sleep } from '../../adapters/time.js';
import { captionsOf } from '../../client.js';
import { formatDuration } from '../../domain/duration.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type RunStatus, STATUS_QUERY } from '../../domain/status.js';
import type { Session } from '../session/call.js';
import { RunFailure, type Trouble } from '../session/failure.js';
import { Progress } from '../terminal/progress.js';
import type { Temporal } from './temporal.js';

const QUERY_LIMIT_MS = 5000;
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

function failureOf({ cause }: WorkflowFailedError, workflowId: string): RunFailure {
  const next = 'Nothing was undone. Starting again is safe, and carries on from what the machines are now.';
  if (cause instanceof CancelledFailure || cause instanceof TerminatedFailure) {
    const how = cause instanceof CancelledFailure ? 'cancelled' : 'terminated';
    return new RunFailure([{ type: 'Cancelled', message: `The run ${workflowId} was ${how}.`, next }]);
  }
  const details = (cause instanceof ApplicationFailure && cause.details?.[0]) || {};
  const { problems, ...rest } = details as { problems?: Trouble[] };
  if (problems?.length) return new RunFailure(problems, rest);
  return new RunFailure([
    { type: 'WorkerFault', message: `The run ${workflowId} ended without a result (${cause?.name}).`, next },
  ]);
}

/** Throws a RunFailure for a run that has no result. It outlasts an outage of the server, as the run does. */
export async function resultOf<Result>(session: Session, handle: WorkflowHandle): Promise<Result> {
  for (let outages = 0; ; outages += 1) {
    try {
      return (await handle.result()) as Result;
    } catch (error) {
      if (error instanceof WorkflowFailedError) throw failureOf(error, handle.workflowId);
      if (error instanceof WorkflowNotFoundError) {
        throw new TemporalError(`Temporal no longer knows the run ${handle.workflowId}. Starting again is safe.`);
      }
      if (!isTransient(error)) throw error;
      if (outages === 0) session.out.warn('Temporal does not answer. This waits for it, and Ctrl-C stops waiting.');
      await sleep(1000, session.signal);
    }
  }
}

/** Undefined where no worker answers in time. */
export function statusOf({ client }: Temporal, handle: WorkflowHandle): Promise<RunStatus | undefined> {
  const asked = client.withDeadline(Date.now() + QUERY_LIMIT_MS, () => handle.query<RunStatus>(STATUS_QUERY));
  return asked.catch(() => undefined);
}

export interface FollowOptions {
  /** Shows only what the run as a whole waits for, and leaves nothing on a terminal. */
  brief?: boolean;
}

function unserved({ address, taskQueue, patienceMs }: Temporal, brief: boolean): TemporalError {
  return new TemporalError(
    `No worker on the task queue ${taskQueue} at ${address} has answered for ${formatDuration(patienceMs)}. ` +
      `${brief ? 'This command has given up' : 'The run stays open, and the same command attaches to it again'}. ` +
      'See what is missing with: firstboot doctor',
  );
}

/** Shows a run's progress on stderr until it ends, or until it has long had no worker. */
export async function followRun<Result>(
  session: Session,
  temporal: Temporal,
  handle: WorkflowHandle,
  { brief = false }: FollowOptions = {},
): Promise<Result> {
  const progress = new Progress(session.out, brief);
  const gap = QUERY_GAP_MS[session.out.live ? 'live' : 'plain'];
  let ended = false;
  const watch = async (): Promise<never> => {
    // Most brief runs are over before anyone would wonder.
    if (brief) await sleep(gap);
    for (let nodes = 0, heardAt = Date.now(); !ended; await sleep(gap + nodes * QUERY_GAP_PER_NODE_MS)) {
      const status = await statusOf(temporal, handle);
      const actual = status?.runsAs
        ? await statusOf(temporal, temporal.client.workflow.getHandle(status.runsAs))
        : status;
      if (!ended) progress.show(actual);
      nodes = actual?.nodes.length ?? nodes;
      if (status) heardAt = Date.now();
      // A worker that polls and is too busy to answer is worth waiting for.
      else if (Date.now() - heardAt > temporal.patienceMs && !(await temporal.hasWorker())) {
        ended = true;
        throw unserved(temporal, brief);
      }
    }
    return new Promise(() => {});
  };
  try {
    return await Promise.race([resultOf<Result>(session, handle), watch()]);
  } finally {
    const silent = ended || brief || session.signal.aborted;
    ended = true;
    progress.end(silent ? undefined : await statusOf(temporal, handle));
  }
}

/** Runs a workflow that takes no lock, under an id of its own. The run does not outlive the command. */
export async function runWorkflow<Result>(
  session: Session,
  temporal: Temporal,
  { type, cluster, input }: { type: string; cluster: string; input: Spec },
): Promise<Result> {
  const { client, taskQueue } = temporal;
  session.signal.throwIfAborted();
  const handle = await client.workflow.start(type, {
    taskQueue,
    workflowId: `${type}/${cluster}/${randomUUID()}`,
    args: [input],
    ...captionsOf(type, input),
    // A queue that belongs to one command has no worker once that command is killed.
    workflowExecutionTimeout: '25h',
  });
  let succeeded = false;
  session.defer(
    () => succeeded || client.withDeadline(Date.now() + 2000, () => handle.terminate('Its command has ended')),
  );
  const result = await followRun<Result>(session, temporal, handle, { brief: true });
  succeeded = true;
  return result;
}
