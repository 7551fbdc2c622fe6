// The run that holds, or last held, a cluster's lock.
import {
  defaultPayloadConverter,
  type WorkflowExecutionDescription,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { digestOf } from '../../adapters/digest.js';
import { captionsOf } from '../../client.js';
import { ProblemError } from '../../domain/problems.js';
import { checkSpec } from '../../domain/spec/parse.js';
import type { Spec } from '../../domain/spec/schema.js';
import { lockId } from '../../domain/status.js';
import type { Session } from '../session/call.js';
import { followRun } from './runs.js';
import type { Temporal } from './temporal.js';

/** A run's input has the approval in it, so its memo says which spec that was made from. */
const SPEC_MEMO = 'specDigest';

export interface Holder {
  handle: WorkflowHandle;
  description: WorkflowExecutionDescription;
  running: boolean;
}

function specDigest(input: unknown): string | undefined {
  const once = checkSpec(input);
  // The second pass puts the defaults of the first in the schema's order.
  return once.valid ? digestOf(JSON.stringify(checkSpec(once.spec))) : undefined;
}

export async function findHolder({ client }: Temporal, cluster: string): Promise<Holder | undefined> {
  try {
    const description = await client.workflow.getHandle(lockId(cluster)).describe();
    const handle = client.workflow.getHandle(description.workflowId, description.runId);
    return { handle, description, running: description.status.name === 'RUNNING' };
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

export async function hasSpec({ client }: Temporal, { description }: Holder, spec: Spec): Promise<boolean> {
  const { memo, workflowId, runId } = description;
  if (memo?.[SPEC_MEMO] !== undefined) return memo[SPEC_MEMO] === specDigest(spec);
  const request = { namespace: client.options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const { history } = await client.workflowService.getWorkflowExecutionHistory(request);
  const payload = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  return payload !== undefined && specDigest(defaultPayloadConverter.fromPayload(payload)) === specDigest(spec);
}

export function busy(cluster: string): ProblemError {
  return new ProblemError({
    type: 'ClusterBusy',
    message: `Another run holds ${lockId(cluster)}. This command started none.`,
    next: `Follow it with: firstboot status ${cluster} --follow, or stop it with: firstboot cancel ${cluster}`,
  });
}

/** Follows a run that outlives this command. */
export async function attend<Result>(
  session: Session,
  temporal: Temporal,
  cluster: string,
  handle: WorkflowHandle,
): Promise<Result> {
  const fate = temporal.embedded ? 'It pauses while no firstboot command runs a worker' : 'It goes on';
  session.whenInterrupted(
    `The run was not cancelled. ${fate}. The same command attaches to it again. To stop it: firstboot cancel ${cluster}`,
  );
  try {
    return await followRun<Result>(session, temporal, handle);
  } finally {
    session.whenInterrupted(undefined);
  }
}

/** Starts a changing workflow under the cluster's lock. Undefined if another run has taken it. */
async function startHolder(
  { signal }: Session,
  { client, taskQueue }: Temporal,
  { type, spec, input }: { type: string; spec: Spec; input: unknown },
): Promise<WorkflowHandle | undefined> {
  signal.throwIfAborted();
  const memo = { [SPEC_MEMO]: specDigest(spec) };
  const options = { taskQueue, workflowId: lockId(spec.cluster), args: [input], memo, ...captionsOf(type, spec) };
  try {
    const { workflowId, firstExecutionRunId } = await client.workflow.start(type, options);
    return client.workflow.getHandle(workflowId, firstExecutionRunId);
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
    throw error;
  }
}

/** Starts a changing workflow and follows it, or follows the same one that has just been started for this spec. */
export async function runHolder<Result>(
  session: Session,
  temporal: Temporal,
  request: { type: string; spec: Spec; input: unknown },
): Promise<Result> {
  const { cluster } = request.spec;
  let handle = await startHolder(session, temporal, request);
  if (!handle) {
    const holder = await findHolder(temporal, cluster);
    if (holder?.description.type !== request.type || !(await hasSpec(temporal, holder, request.spec)))
      throw busy(cluster);
    handle = holder.handle;
  }
  return attend<Result>(session, temporal, cluster, handle);
}

/** Whether a run is held up only because it is on the embedded server and no command runs the worker. */
export async function isPaused(temporal: Temporal, holder: Holder): Promise<boolean> {
  return holder.running && temporal.embedded && !(await temporal.hasWorker());
}

/** Lets a paused run answer queries and take a cancellation, without resuming it. Returns the way to stop. */
export async function observe(session: Session, { client, address }: Temporal): Promise<() => Promise<void>> {
  const { startObserver } = await import('../../embedded/observer.js');
  return session.defer(await startObserver(session.env, client, address));
}
