// The changing run that a command finds open, or opens.
import { digestOfValue } from '../../adapters/digest.js';
import { specDigest } from '../../adapters/store/prepared.js';
import { clusterBusy, type LatestRun } from '../../client.js';
import type { ClusterRun } from '../../client/run.js';
import type { WorkflowArgs, WorkflowResult, WorkflowType } from '../../domain/catalog.js';
import { ProblemError } from '../../domain/problems.js';
import { checkSpec } from '../../domain/spec/parse.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { Session } from '../session/call.js';
import { follow } from './follow.js';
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

/** Makes sure of a worker, unless a run of another type is open. */
export async function requireIdle(temporal: Temporal, cluster: string, type: WorkflowType): Promise<void> {
  const latest = await temporal.firstboot.latest(cluster);
  if (latest?.open && latest.run.type !== type) throw clusterBusy(cluster);
  await temporal.needWorker();
}

/** The `up` of release 0.1.0 adds to a spec the identity of each machine whose disk it has had approved. */
export async function hasSpec(run: ClusterRun, spec: Spec): Promise<boolean> {
  const check = checkSpec(await run.input());
  if (!check.valid) return false;
  const declared = new Map(spec.nodes.map(({ name, identity }) => [name, identity]));
  const nodes = check.spec.nodes.map((it) => (it.approved ? { ...it, identity: declared.get(it.name) } : it));
  return specDigest({ ...check.spec, nodes }) === specDigest(spec);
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

/** All that a command needs to run a changing workflow to its end. */
export async function runChange<Type extends WorkflowType>(
  session: Session,
  temporal: Temporal,
  cluster: string,
  type: Type,
  ...args: WorkflowArgs<Type>
): Promise<WorkflowResult<Type>> {
  const { run } = await startOrAttach(session, temporal, cluster, type, ...args);
  return follow(session, temporal, cluster, run);
}
