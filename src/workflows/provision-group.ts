import type { NodeJob, NodeOutcome } from '../domain/provision.js';
import { provisionChild } from './first-boot/children.js';
import { allEnded } from './run/failures.js';
import { withRun } from './run/run.js';

/** Holds the children of a part of a large cluster, so that no single history grows with the whole of it. */
export function provisionGroup(jobs: NodeJob[]): Promise<NodeOutcome[]> {
  return withRun((run) => {
    run.phase('nodes', `${jobs.length} nodes, which ${jobs[0]?.reportTo.workflowId} shows`);
    return allEnded(jobs.map(provisionChild));
  });
}
