// A person's side of a run's approval.
import { sleep } from '../../adapters/time.js';
import type { ClusterRun } from '../../client/run.js';
import type { PlanStatus } from '../../domain/approval.js';
import type { AnyPlan } from '../../domain/plan/plan.js';
import type { Session } from '../session/call.js';
import { agreesTo } from '../session/confirm.js';
import { resultOf, showProgress } from './follow.js';
import type { Temporal } from './temporal.js';

const GAP_MS = { planning: 100, waiting: 1000 };

/** Undefined if the run ends in that state, as one that is cancelled does. */
async function awaitChange(
  session: Session,
  run: ClusterRun,
  from: keyof typeof GAP_MS,
  stop = session.signal,
): Promise<PlanStatus | undefined> {
  let ended = false;
  const end = resultOf(session, run)
    .catch(() => {})
    .then(() => (ended = true));
  for (;;) {
    await Promise.race([end, sleep(GAP_MS[from], stop)]);
    const last = ended;
    const status = await run.plan().catch(() => undefined);
    if (status && status.approval !== from) return status;
    if (last) return undefined;
  }
}

/** Shows what the run waits for until it has its plan. */
export function awaitPlan(session: Session, temporal: Temporal, run: ClusterRun): Promise<PlanStatus | undefined> {
  return showProgress(session, temporal, run, awaitChange(session, run, 'planning'), { brief: true });
}

/** What was typed, unless the run is answered from somewhere else, or ends, while the question stands. */
export async function askApproval(
  session: Session,
  run: ClusterRun,
  plan: AnyPlan,
): Promise<'yes' | 'no' | 'elsewhere'> {
  const asking = new AbortController();
  const typed = agreesTo(session, plan, asking.signal).then((agreed) => (agreed ? 'yes' : 'no'));
  const answered = awaitChange(session, run, 'waiting', asking.signal).then(() => 'elsewhere' as const);
  return Promise.race([typed, answered]).finally(() => asking.abort());
}
