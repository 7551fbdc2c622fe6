import { ApplicationFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import { listAt } from '../../domain/config/tree.js';
import { describeProblems, type Problem, ProblemError } from '../../domain/problems.js';

/** Keeps a failure well below Temporal's limit on a payload. */
const MOST_PROBLEMS = 2000;

/** The problems behind a failure. A cancellation or a bug in a workflow is thrown on, since it is neither's to report. */
export function problemsOf(error: unknown, node?: string): Problem[] {
  if (error instanceof ProblemError) return [...error.problems];
  if (isCancellation(error) || !(error instanceof TemporalFailure)) throw error;
  let deepest: Error = error;
  for (
    let cause: Error | undefined = error;
    cause;
    cause = cause instanceof TemporalFailure ? cause.cause : undefined
  ) {
    const problems = cause instanceof ApplicationFailure ? listAt(cause.details?.[0], 'problems') : [];
    if (problems.length > 0) return problems as Problem[];
    deepest = cause;
  }
  return [
    {
      type: 'WorkerFault',
      ...(node && { node }),
      message: `A step${node ? ` for ${node}` : ''} did not finish: ${deepest.message}.`,
      next: "Look at the service's log, then start again: that is always safe.",
    },
  ];
}

/** The one failure that a run ends in. `details` adds fields beside `problems`. */
export function failureOf(problems: readonly Problem[], details: Record<string, unknown> = {}): ApplicationFailure {
  const type = problems[0]?.type ?? 'WorkerFault';
  return ApplicationFailure.nonRetryable(describeProblems(problems), type, {
    problems: problems.slice(0, MOST_PROBLEMS),
    ...details,
  });
}

/** Waits for all, so that none is left running, and then fails with the problems of all that failed. */
export async function together<T extends readonly unknown[]>(...work: { [K in keyof T]: Promise<T[K]> }): Promise<T> {
  const settled = await Promise.allSettled(work);
  const problems = settled.flatMap((result) => (result.status === 'rejected' ? problemsOf(result.reason) : []));
  if (problems.length > 0) throw failureOf(problems);
  return Promise.all(work) as Promise<T>;
}

/** As `Promise.all`, but a cancellation is passed on only once every part has stopped. */
export async function allEnded<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

export function isAlreadyRunning(error: unknown): boolean {
  return error instanceof Error && error.name === 'WorkflowExecutionAlreadyStartedError';
}
