import { ParentClosePolicy } from '@temporalio/workflow';
import { label } from '../../domain/problems.js';
import type { NodeJob, NodeOutcome } from '../../domain/provision.js';
import { escapeMarkdown } from '../../domain/status.js';
import type { provisionNode } from '../provision-node.js';
import { childProblems, executeOwnChild, nodeWorkflowId } from '../run/children.js';

/** The children of more workers than this would keep the control planes' own waiting for the processor. */
export const CROWD = 20;

/** Temporal's default is 3, and a lower number goes first. A child's own children and activities inherit it. */
export const BEHIND_CONTROL_PLANES = { priorityKey: 4 };

/** Runs `provisionNode` as a child. A node that fails is an outcome, since it must not stop the others. */
export async function provisionChild(job: NodeJob): Promise<NodeOutcome> {
  const { node, install, peers } = job;
  try {
    const action = await executeOwnChild<typeof provisionNode>('provisionNode', {
      workflowId: nodeWorkflowId(node),
      args: [job],
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      ...(node.role === 'worker' && peers > CROWD && { priority: BEHIND_CONTROL_PLANES }),
      staticSummary: escapeMarkdown(`${install ? 'Install' : 'Wait for'} ${label(node)}`).slice(0, 190),
    });
    return { name: node.name, action };
  } catch (error) {
    return { name: node.name, problems: childProblems(error, node) };
  }
}
