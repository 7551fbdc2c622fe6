import { executeChild, ParentClosePolicy } from '@temporalio/workflow';
import { label } from '../../domain/problems.js';
import type { NodeJob, NodeOutcome } from '../../domain/provision.js';
import { escapeMarkdown } from '../../domain/status.js';
import type { provisionNode } from '../provision-node.js';
import { childProblems, nodeWorkflowId } from '../run/children.js';

/** Runs `provisionNode` as a child. A node that fails is an outcome, since it must not stop the others. */
export async function provisionChild(job: NodeJob): Promise<NodeOutcome> {
  const { node, install } = job;
  try {
    const action = await executeChild<typeof provisionNode>('provisionNode', {
      workflowId: nodeWorkflowId(node),
      args: [job],
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      staticSummary: escapeMarkdown(`${install ? 'Install' : 'Wait for'} ${label(node)}`).slice(0, 190),
    });
    return { name: node.name, action };
  } catch (error) {
    return { name: node.name, problems: childProblems(error, node) };
  }
}
