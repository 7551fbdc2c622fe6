import { formatDuration, toMs } from '../../domain/duration.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import type { Waiting } from '../../domain/status.js';
import type { ActivityContext } from './context.js';

export interface Wait extends Waiting {
  /** Gives the failure, should this be the last look. It is told how long the wait was. */
  timeout: (waited: string) => Problem | [Problem, ...Problem[]];
  /** Replaces the poll's own, for a reason that deserves more or less time. */
  budget?: string | undefined;
  /** Replaces the next pause, where something cheaper or dearer than the usual look comes next. */
  pauseMs?: number | undefined;
}

export type Look<T> = { done: T } | Wait;

export interface Polling {
  /** A duration, counted from the activity's first attempt. */
  budget: string;
  /** The shortest pause between looks. */
  leastMs?: number;
  /** Stands in for sleeping, where something cheaper than a look can tell that it is time for one. */
  pause?: (ms: number) => Promise<void>;
}

const MOST_PAUSE_MS = 5000;
/** Polling adds at most this share to a wait, so it is brisk for a short one and gentle for a long one. */
const SHARE_OF_WAIT = 0.02;

function isStoreOutage(error: ProblemError): boolean {
  return error.problems.every(({ type }) => type === 'StoreUnavailable');
}

/**
 * Looks until it is done or the budget ends. The last reason for waiting is on show, and becomes the failure. A store
 * that is unavailable is one more reason to wait, and so ends as a store failure and as nothing else.
 */
export async function poll<T>(step: ActivityContext, polling: Polling, look: () => Promise<Look<T>>): Promise<T> {
  let phase: string | undefined;
  let phaseSince = step.now();
  for (;;) {
    const result = await look().catch((error: unknown): Look<T> => {
      if (!(error instanceof ProblemError) || !isStoreOutage(error)) throw error;
      return { reason: `the store: ${error.problems[0].message}`, phase, timeout: () => error.problems[0] };
    });
    if ('done' in result) return result.done;
    const now = step.now();
    const deadline = step.startedAt + toMs(result.budget ?? polling.budget);
    if (now >= deadline) {
      const problems = result.timeout(formatDuration(now - step.startedAt));
      throw Array.isArray(problems) ? new ProblemError(...problems) : new ProblemError(problems);
    }
    step.waiting({ reason: result.reason, phase: result.phase, nodes: result.nodes });
    if (result.phase !== phase) [phase, phaseSince] = [result.phase, now];
    const pause = Math.max(polling.leastMs ?? 200, Math.min((now - phaseSince) * SHARE_OF_WAIT, MOST_PAUSE_MS));
    await (polling.pause ?? ((ms) => step.sleep(ms)))(Math.min(result.pauseMs ?? pause, deadline - now));
  }
}

/** Does work that is safe to repeat, riding out a store that is unavailable for up to `budget`. */
export function despiteOutages<T>(step: ActivityContext, budget: string, work: () => Promise<T>): Promise<T> {
  return poll(step, { budget, leastMs: 500 }, async () => ({ done: await work() }));
}

/** Runs work whose expected failures are to be collected, not thrown. */
export async function collecting<T>(problems: Problem[], work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof ProblemError) || isStoreOutage(error)) throw error;
    problems.push(...error.problems);
    return undefined;
  }
}
