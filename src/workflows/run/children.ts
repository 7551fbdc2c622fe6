import {
  ChildWorkflowFailure,
  type ChildWorkflowOptions,
  executeChild,
  patched,
  type WithWorkflowArgs,
  type Workflow,
  workflowInfo,
  type WorkflowResultType,
} from '@temporalio/workflow';
import { nodeProblem, type Problem } from '../../domain/problems.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { activity } from './activity.js';
import { isAlreadyRunning, problemsOf } from './failures.js';

/** By address, so that two clusters which declare the same machine do not work on it at once. */
export function nodeWorkflowId({ address }: NodeRef): string {
  return `node/${address}`;
}

/**
 * As `executeChild`. A reset ends a run and leaves its children running, whatever their policy, so one that is in the
 * way and belongs to an ended run of this cluster is terminated first. The server may instead hand such a child to
 * the new run. It has the old run's lock, so it stops, and one with this run's lock takes its place.
 */
export async function executeOwnChild<Child extends Workflow>(
  type: string,
  options: WithWorkflowArgs<Child, ChildWorkflowOptions> & { workflowId: string },
): Promise<WorkflowResultType<Child>> {
  try {
    return await executeChild<Child>(type, options);
  } catch (error) {
    const lostLock = error instanceof ChildWorkflowFailure && problemsOf(error)[0]?.type === 'ClusterBusy';
    if (lostLock && patched('replace-adopted-child')) return executeChild<Child>(type, options);
    if (!isAlreadyRunning(error) || !patched('end-orphans')) throw error;
    const { workflowId } = options;
    // A group's id begins with its run's, which is cluster/<name>.
    const owner = workflowInfo().workflowId.split('/', 2).join('/');
    const summary = `End ${workflowId}, if an earlier run has left it behind`;
    if (!(await activity('endOrphan', { workflowId, owner }, { summary, budget: '30s' }))) throw error;
    return executeChild<Child>(type, options);
  }
}

/** Why a node's child has failed, or could not start. A cancellation is thrown on. */
export function childProblems(error: unknown, node: NodeRef): Problem[] {
  if (!isAlreadyRunning(error)) return problemsOf(error, node.name);
  const next = `See whose it is with: temporal workflow describe --workflow-id ${nodeWorkflowId(node)}. Let it end, then start again.`;
  return [nodeProblem('ClusterBusy', node, 'is being provisioned or changed by another run', next)];
}
