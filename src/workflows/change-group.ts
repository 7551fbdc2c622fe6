import type { ChangeOutcome } from '../domain/roll/job.js';
import { changeBatches, type GroupJob } from './roll/children.js';
import { withRun } from './run/run.js';
import { Pause } from './upgrade/pause.js';

/** Holds the children of a part of a large roll and shows their waits, so that no history grows with the whole of it. */
export function changeGroup({ cluster, lock, batches }: GroupJob): Promise<ChangeOutcome[]> {
  return withRun((run) => {
    const pause = new Pause();
    run.lock = lock;
    run.show(
      cluster,
      batches.flat().map(({ node }) => node),
    );
    run.phase('workers');
    return changeBatches(run, batches, pause);
  });
}
