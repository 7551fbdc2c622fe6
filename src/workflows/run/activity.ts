import { ActivityCancellationType, scheduleActivity } from '@temporalio/workflow';
import type { ActivityInput, ActivityName, ActivityOutput } from '../../activities/index.js';
import { toMs } from '../../domain/duration.js';
import { escapeMarkdown, type Watch } from '../../domain/status.js';

export interface ActivityPlan {
  /** One line for the web UI's timeline. */
  summary: string;
  /** The budget that the activity keeps by itself. Temporal's own limit is a backstop beyond it. */
  budget: string;
  /** A hard limit over all attempts, for a step that must end on time even without an answer. */
  within?: string;
  /** How many such activities run at once. Each heartbeat is a write on the server, so a crowd beats more slowly. */
  crowd?: number;
}

const HEARTBEAT_TIMEOUT_MS = 10_000;
/** Covers a last look that began just within the budget, and work that grows with the number of nodes. */
const BACKSTOP_MS = 30 * 60_000;
const MOST_ATTEMPTS = 10;

/** Runs an activity with a timeout, a heartbeat and a bound on retries, which only a lost worker or a bug uses up. */
export function activity<Name extends ActivityName>(
  name: Name,
  input: ActivityInput<Name>,
  plan: ActivityPlan,
  watch?: Watch,
): Promise<ActivityOutput<Name>> {
  return scheduleActivity(name, watch ? [input, watch] : [input], {
    summary: escapeMarkdown(plan.summary).slice(0, 190),
    startToCloseTimeout: toMs(plan.budget) + BACKSTOP_MS,
    scheduleToCloseTimeout: plan.within === undefined ? undefined : toMs(plan.within),
    heartbeatTimeout: Math.max(HEARTBEAT_TIMEOUT_MS, 50 * (plan.crowd ?? 0)),
    // The cluster's lock is held until the processes of a cancelled run have really stopped.
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    retry: { maximumAttempts: MOST_ATTEMPTS, initialInterval: 500, backoffCoefficient: 1.3 },
  });
}

/** For a stream of any size. Each wait on the node or the target has a far shorter limit of its own. */
export const TRANSFER_BUDGET = '4h';
