import { ParentClosePolicy, workflowInfo } from '@temporalio/workflow';
import type { HeldLock } from '../../domain/apply/lock.js';
import { label } from '../../domain/problems.js';
import type { ChangeJob, ChangeOutcome } from '../../domain/roll/job.js';
import { escapeMarkdown } from '../../domain/status.js';
import type { changeGroup } from '../change-group.js';
import type { changeNode } from '../change-node.js';
import { childProblems, executeOwnChild, nodeWorkflowId } from '../run/children.js';
import { allEnded } from '../run/failures.js';
import type { Run } from '../run/run.js';
import type { Pause } from '../upgrade/pause.js';

/** The input of `changeGroup`. */
export interface GroupJob {
  cluster: string;
  lock: HeldLock | undefined;
  batches: ChangeJob[][];
}

/** Runs `changeNode` as a child, and shows it on the node's line. */
export async function changeChild(run: Run, job: ChangeJob): Promise<ChangeOutcome> {
  const { node, drain, call } = job;
  const verb = {
    config: drain ? 'Drain and update' : 'Update',
    talos: 'Upgrade Talos on',
    kubernetes: 'Upgrade Kubernetes on',
  }[call.kind];
  run.node(node.name, drain ? 'draining' : 'rolling', drain ? 'its pods to leave' : 'it to take the pinned config');
  try {
    const action = await executeOwnChild<typeof changeNode>('changeNode', {
      workflowId: nodeWorkflowId(node),
      args: [{ ...job, reportTo: run.reportTo() }],
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      staticSummary: escapeMarkdown(`${verb} ${label(node)}`).slice(0, 190),
    });
    run.uncordoned(node.name);
    run.node(node.name, action);
    return { name: node.name, action };
  } catch (error) {
    const cordon = run.cordoned().includes(node.name) ? ' It may stay cordoned until a run finishes it.' : '';
    const problems = childProblems(error, node).map((it) =>
      it.type === 'DrainTimeout' ? it : { ...it, message: it.message + cordon },
    );
    run.node(node.name, 'failed');
    return { name: node.name, problems };
  }
}

/**
 * Changes batch after batch. It stops after the first in which a node fails, or after which the roll is to pause. Nodes
 * without an outcome are untouched.
 */
export async function changeBatches(run: Run, batches: ChangeJob[][], pause?: Pause): Promise<ChangeOutcome[]> {
  const outcomes: ChangeOutcome[] = [];
  for (const batch of batches) {
    outcomes.push(...(await allEnded(batch.map((job) => changeChild(run, job)))));
    if (outcomes.some((outcome) => 'problems' in outcome) || pause?.requested || batch.some((job) => job.pause)) break;
  }
  return outcomes;
}

/** As `changeBatches`, in a child of its own. */
export async function changeInGroup(
  run: Run,
  cluster: string,
  batches: ChangeJob[][],
  pause?: Pause,
): Promise<ChangeOutcome[]> {
  const nodes = batches.flat().map(({ node }) => node);
  const workflowId = `${workflowInfo().workflowId}/roll/${nodes[0]?.address}`;
  run.inGroup(workflowId, `${nodes.length} workers, which ${workflowId} shows`);
  const ending = executeOwnChild<typeof changeGroup>('changeGroup', {
    workflowId,
    args: [{ cluster, lock: run.lock, batches }],
    parentClosePolicy: ParentClosePolicy.TERMINATE,
    staticSummary: escapeMarkdown(`Update ${nodes.length} workers, from ${nodes[0]?.name}`).slice(0, 190),
  });
  const outcomes = await (pause ? pause.passedOnTo(workflowId, ending) : ending);
  if (outcomes.every((outcome) => 'action' in outcome)) run.inGroup(undefined);
  return outcomes;
}
