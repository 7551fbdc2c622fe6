import { nodeProblem, type Problem } from '../../domain/problems.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { isAlreadyRunning, problemsOf } from './failures.js';

/** By address, so that two clusters which declare the same machine do not work on it at once. */
export function nodeWorkflowId({ address }: NodeRef): string {
  return `node/${address}`;
}

/** Why a node's child has failed, or could not start. A cancellation is thrown on. */
export function childProblems(error: unknown, node: NodeRef): Problem[] {
  if (!isAlreadyRunning(error)) return problemsOf(error, node.name);
  const next = `See whose it is with: temporal workflow describe --workflow-id ${nodeWorkflowId(node)}. Let it end, then start again.`;
  return [nodeProblem('ClusterBusy', node, 'is being provisioned or changed by another run', next)];
}
