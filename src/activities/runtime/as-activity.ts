import { ApplicationFailure, CancelledFailure, Context } from '@temporalio/activity';
import { safeToShow } from '../../adapters/safe-error.js';
import { sharedAbort, sleep } from '../../adapters/time.js';
import { ProblemError } from '../../domain/problems.js';
import type { Waiting, Watch } from '../../domain/status.js';
import { keepLock, resumeLock } from '../lock.js';
import type { ActivityContext, Ports } from './context.js';

interface Heartbeat {
  /** How long the attempts so far have taken. */
  spentMs?: number;
  waitingFor?: string;
  memo: ActivityContext['memo'];
}

const FREE_REPORTS = 8;
const MOST_REPORT_GAP_MS = 120_000;

/** Each report is an event in the run's history, so a reason that keeps changing is reported ever less often. */
function reporter(send: (waiting: Waiting) => void): { offer(waiting: Waiting): void; flush(): void } {
  let latest: Waiting | undefined;
  let sent = { text: '', at: 0, count: 0 };
  const flush = (): void => {
    const text = JSON.stringify(latest ?? '');
    const gap = sent.count < FREE_REPORTS ? 0 : Math.min(1000 * 2 ** (sent.count - FREE_REPORTS), MOST_REPORT_GAP_MS);
    if (!latest || text === sent.text || performance.now() - sent.at < gap) return;
    sent = { text, at: performance.now(), count: sent.count + 1 };
    send(latest);
  };
  return {
    flush,
    offer(waiting) {
      latest = waiting;
      flush();
    },
  };
}

/** Starts at the time of day and then only counts, so a clock that jumps neither ends a wait nor lengthens it. */
export function steadyClock(): () => number {
  const offset = Date.now() - performance.now();
  return () => Math.round(offset + performance.now());
}

function failureOf(error: unknown, context: Context): Error {
  if (context.cancellationSignal.aborted) {
    // A worker that is shutting down hands the activity on; only the workflow's own request is a cancellation.
    return context.cancellationDetails?.cancelRequested
      ? new CancelledFailure('Cancelled.')
      : ApplicationFailure.create({ type: 'Interrupted', message: 'The service stopped.', nextRetryDelay: 100 });
  }
  if (error instanceof ProblemError)
    return ApplicationFailure.nonRetryable(error.message, error.type, { problems: error.problems });
  // The message of an unexpected error may quote whatever was being handled.
  const { summary, frames } = safeToShow(error);
  context.log.error('Unexpected error in an activity', { error: summary, frames });
  return ApplicationFailure.retryable(`Unexpected ${summary}`, 'WorkerFault');
}

/** Makes a Temporal activity of a function: it heartbeats, renews the lock, shows its waits and fails with safe text. */
export function asActivity<Input, Output>(
  ports: Ports,
  work: (step: ActivityContext, input: Input) => Promise<Output>,
): (input: Input, watch?: Watch) => Promise<Output> {
  return async (input, watch) => {
    const context = Context.current();
    const { attempt, workflowExecution, heartbeatTimeoutMs } = context.info;
    const earlier: Heartbeat | undefined = context.info.heartbeatDetails;
    const state: Heartbeat = earlier ?? { memo: {} };
    const now = steadyClock();
    const startedAt = now() - (state.spentMs ?? 0);
    const heartbeat = (): void => context.heartbeat({ ...state, spentMs: now() - startedAt });
    const reports = reporter((waiting) => watch && ports.runs.report(watch, waiting));
    const locked = { store: ports.store, lock: watch?.lock, now };
    keepLock(locked);
    const ticker = setInterval(
      () => {
        heartbeat();
        reports.flush();
        keepLock(locked);
      },
      (heartbeatTimeoutMs || 10_000) / 4,
    );
    // Whatever an activity has started ends with it, also when one of several parallel reads has thrown.
    const ending = sharedAbort();
    const end = (): void => ending.abort(new CancelledFailure('The activity has ended.'));
    context.cancellationSignal.addEventListener('abort', end);
    try {
      const step: ActivityContext = {
        ...ports,
        signal: ending.signal,
        runId: workflowExecution?.runId ?? '',
        attempt,
        lock: watch?.lock,
        startedAt,
        memo: state.memo,
        now,
        sleep: (ms) => sleep(ms, ending.signal),
        waiting(waiting) {
          if (state.waitingFor !== waiting.reason)
            context.log.debug('Waiting', { ...watch?.subject, waitingFor: waiting.reason });
          state.waitingFor = waiting.reason;
          reports.offer(waiting);
        },
      };
      await resumeLock(step);
      return await work(step, input);
    } catch (error) {
      heartbeat();
      throw failureOf(error, context);
    } finally {
      clearInterval(ticker);
      end();
    }
  };
}
