// Which open runs a worker would resume.
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { erases, ERASING_COMMANDS } from '../domain/catalog.js';
import { ProblemError } from '../domain/problems.js';
import { lockId } from '../domain/status.js';

export interface OpenRun {
  workflowId: string;
  type: string;
  taskQueue: string;
}

/** The changing runs of every cluster. The list is a moment behind the runs themselves. */
export async function openRuns(client: Client): Promise<OpenRun[]> {
  const runs: OpenRun[] = [];
  const query = `ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${lockId('')}'`;
  for await (const run of client.workflow.list({ query })) if (run.workflowId.split('/').length === 2) runs.push(run);
  return runs;
}

/** Whether a worker would carry a run on, and not only wind it up. */
export async function wouldGoOn(client: Client, { workflowId }: OpenRun): Promise<boolean> {
  try {
    const { status, raw } = await client.workflow.getHandle(workflowId).describe();
    return status.name === 'RUNNING' && !raw.workflowExtendedInfo?.cancelRequested;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

export function howToResume({ workflowId, type }: Omit<OpenRun, 'taskQueue'>): string {
  const cluster = workflowId.slice(lockId('').length);
  const command = ERASING_COMMANDS.get(type);
  const how = command ? `by running the same firstboot ${command} again` : `with: firstboot status ${cluster} --follow`;
  return `Resume it ${how}, or stop it with: firstboot cancel ${cluster}`;
}

export function notResumed(run: OpenRun): ProblemError {
  return new ProblemError({
    type: 'ClusterBusy',
    message: `The ${run.type} run ${run.workflowId} was interrupted. Only its own command resumes it, so it stays where it is.`,
    next: howToResume(run),
  });
}

/** A worker serves a whole task queue, so runs that were started on the shared one can only go on together. */
export function sharesQueue(run: OpenRun): ProblemError {
  const cancel = `firstboot cancel ${run.workflowId.slice(lockId('').length)}`;
  return new ProblemError({
    type: 'ClusterBusy',
    message: `The ${run.type} run ${run.workflowId} was interrupted on the task queue ${run.taskQueue}, where this command's service would resume it. No service was started.`,
    next: erases(run)
      ? howToResume(run)
      : `Resume that queue's runs with: firstboot serve, or stop this one with: ${cancel}`,
  });
}
