import { executeChild, ParentClosePolicy } from '@temporalio/workflow';
import { label, nodeProblem } from '../../domain/problems.js';
import type { NodeJob, NodeOutcome } from '../../domain/provision.js';
import { escapeMarkdown } from '../../domain/status.js';
import type { provisionNode } from '../provision-node.js';
import { isAlreadyRunning, problemsOf } from '../run/failures.js';

/** Runs `provisionNode` as a child. A node that fails is an outcome, since it must not stop the others. */
export async function provisionChild(job: NodeJob): Promise<NodeOutcome> {
  const { node, install } = job;
  const workflowId = `node/${node.address}`;
  try {
    const action = await executeChild<typeof provisionNode>('provisionNode', {
      workflowId,
      args: [job],
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      staticSummary: escapeMarkdown(`${install ? 'Install' : 'Wait for'} ${label(node)}`).slice(0, 190),
    });
    return { name: node.name, action };
  } catch (error) {
    if (!isAlreadyRunning(error)) return { name: node.name, problems: problemsOf(error, node.name) };
    const next = `See whose it is with: temporal workflow describe --workflow-id ${workflowId}. Let it end, then start again.`;
    return {
      name: node.name,
      problems: [nodeProblem('ClusterBusy', node, 'is being provisioned by another run', next)],
    };
  }
}
