import { sharedAbort } from '../../adapters/time.js';
import { ProblemError, type ProblemType } from '../../domain/problems.js';
import { blockedBy, type Finding, unknown } from '../../domain/verify/report.js';
import type { ActivityContext } from '../runtime/context.js';

export type Attempt<T> = { ok: true; value: T } | { ok: false; finding: Finding };

/** These say that something could not be asked. Any other problem is an answer. */
const NO_ANSWER: ProblemType[] = [
  'StoreUnavailable',
  'StoreDenied',
  'StoreMisconfigured',
  'ToolMissing',
  'WorkerFault',
];

/** Gives `work` a step whose signal also ends at a time. */
export async function until<T>(
  step: ActivityContext,
  deadline: number,
  work: (limited: ActivityContext) => Promise<T>,
): Promise<T> {
  step.signal.throwIfAborted();
  const limit = sharedAbort();
  const end = (): void => limit.abort();
  const timer = setTimeout(end, deadline - step.now());
  step.signal.addEventListener('abort', end);
  try {
    const result = await work({ ...step, signal: limit.signal });
    step.signal.throwIfAborted();
    return result;
  } finally {
    clearTimeout(timer);
    step.signal.removeEventListener('abort', end);
    end();
  }
}

/** Makes a finding of an expected failure, and of the end of the step's time, which a store call would outlast. */
export async function attempt<T>(
  { signal }: ActivityContext,
  what: string,
  work: () => Promise<T>,
): Promise<Attempt<T>> {
  const next = 'Check what the service can reach, and its load. Then run: firstboot verify';
  const late: Attempt<T> = { ok: false, finding: unknown(`Time ran out while waiting for ${what}.`, next) };
  if (signal.aborted) return late;
  let giveUp = (): void => {};
  const ended = new Promise<Attempt<T>>((resolve) => (giveUp = () => resolve(late)));
  signal.addEventListener('abort', giveUp);
  try {
    return await Promise.race([work().then((value) => ({ ok: true, value }) as const), ended]);
  } catch (error) {
    if (signal.aborted) return late;
    if (!(error instanceof ProblemError)) throw error;
    const { type, ...problem } = error.problems[0];
    return { ok: false, finding: { outcome: NO_ANSWER.includes(type) ? 'unknown' : 'fail', ...problem } };
  } finally {
    signal.removeEventListener('abort', giveUp);
  }
}

/** The findings of a check. One that cannot be completed is unknown, whatever stopped it. */
export async function checking(
  step: ActivityContext,
  what: string,
  work: () => Promise<Finding[]>,
): Promise<Finding[]> {
  const result = await attempt(step, what, work);
  return result.ok ? result.value : [blockedBy(result.finding)];
}
