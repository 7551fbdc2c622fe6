// The one flow of a changing command: start its workflow or attach to it, put the plan to the user, and follow the run.
import { digestOfValue } from '../../adapters/digest.js';
import { sleep } from '../../adapters/time.js';
import { clusterBusy, type LatestRun } from '../../client.js';
import { ClusterRun, unlessAnswered } from '../../client/run.js';
import { type PlanStatus, WINDOW_PHASE } from '../../domain/approval.js';
import {
  erases,
  isApprovedInStore,
  TAKES_LOCK,
  type WorkflowArgs,
  type WorkflowResult,
  type WorkflowType,
} from '../../domain/catalog.js';
import { newWarnings } from '../../domain/config/rules/index.js';
import { type AnyPlan, isConfirmedByName } from '../../domain/plan/plan.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { Session } from '../session/call.js';
import { wrongName } from '../session/confirm.js';
import { notApproved, RunFailure } from '../session/failure.js';
import { hintAtStore } from '../session/store.js';
import { approvalLines, planLines } from '../terminal/plan-view.js';
import { problemLines } from '../terminal/text.js';
import { askApproval, awaitPlan } from './approval.js';
import { detachAdvice, follow, resultOf } from './follow.js';
import { describeRun, hasSpec, isInterrupted, observing, openRun, startOrAttach } from './open-run.js';
import type { Temporal } from './temporal.js';

export interface ChangeRequest {
  spec: Spec;
  /** Whether the user has approved beforehand. */
  yes: boolean;
  /** Warnings that the user has just seen, which the plan does not repeat. */
  warned?: readonly string[] | undefined;
  /** The digest of a saved plan. */
  plan?: string | undefined;
  ignoreWindow?: boolean | undefined;
  /** Sees the plan before anyone is asked, and throws to refuse it. */
  check?: ((plan: AnyPlan) => void) | undefined;
  /** Makes a drafted spec the cluster's own. It is called once the plan is accepted, and never for one that is not. */
  commit?: (() => Promise<void>) | undefined;
  /** Whether an open run with this input, which is not the same, is the one that the user means. */
  means?: (input: unknown) => boolean;
}

export type ChangingType = {
  [Type in WorkflowType]: (typeof TAKES_LOCK)[Type] extends true ? Type : never;
}[WorkflowType];

const WITHDRAWAL_LIMIT_MS = 5000;

/** Sees an open run of anything else to its end, for `up`, which can be planned after it. */
async function awaitOther(
  session: Session,
  temporal: Temporal,
  latest: LatestRun,
  { spec, yes }: ChangeRequest,
  status: PlanStatus | undefined,
): Promise<void> {
  const [{ out }, { run }, { cluster }] = [session, latest, spec];
  const which = describeRun(latest);
  if (status?.approval === 'waiting') {
    const message = `The cluster is held by ${which}, which waits for the approval of another plan. This one was not started.`;
    const next = `Answer it with: firstboot approve ${cluster}, or: firstboot reject ${cluster}. Then start again.`;
    throw new ProblemError({ type: 'ClusterBusy', message, next });
  }
  if (erases(run)) await temporal.needWorker(run.workflowId);
  if (!(await hasSpec(run, spec))) {
    out.warn(`The cluster is held by ${which}, which has another spec. This one can be planned after it.`);
    // The file may have been changed because that run was about to erase the wrong disk, so only a person resumes it.
    if (yes ? await isInterrupted(temporal, latest) : !(await out.agrees('Let that run go on to its end?')))
      throw clusterBusy(cluster);
  }
  out.note(`Attaching to ${which}.`);
  await temporal.needWorker(run.workflowId);
  await follow(session, temporal, cluster, run).catch((error: unknown) => {
    if (!(error instanceof RunFailure) || error.problems[0]?.type === 'Cancelled') throw error;
    out.note('That run has failed:', ...problemLines(error.problems), '');
  });
}

/** A run that waits for its window has no node half changed, and must not keep a repair waiting for days. */
async function endIfWaiting(session: Session, temporal: Temporal, latest: LatestRun): Promise<boolean> {
  const { run } = latest;
  return observing(session, temporal, run, async () => {
    if ((await run.status().catch(() => undefined))?.phase !== WINDOW_PHASE) return false;
    await run.handle.terminate('It waited for its window, and another command was run.');
    session.out.warn(
      `Ended ${describeRun(latest)}, which waited for its window. To have its work done, run its command again.`,
    );
    return true;
  });
}

/** Returns the open run, if it is this very request. */
async function attach(
  session: Session,
  temporal: Temporal,
  type: ChangingType,
  input: unknown,
  request: ChangeRequest,
): Promise<ClusterRun | undefined> {
  const { spec, means } = request;
  const open = await openRun(session, temporal, spec.cluster);
  if (!open) return undefined;
  const { run } = open;
  const theirs = await run.input();
  const same =
    isApprovedInStore(run) || run.type === 'releaseNode'
      ? digestOfValue([theirs]) === digestOfValue([input]) || means?.(theirs)
      : await hasSpec(run, spec);
  if ((run.type !== type || !same || request.ignoreWindow) && (await endIfWaiting(session, temporal, open)))
    return undefined;
  if (run.type === type && same) {
    session.out.note(`Attaching to ${describeRun(open)}.`);
    await temporal.needWorker(run.workflowId, { mayErase: true });
    return run;
  }
  if (type !== 'applyCluster') throw clusterBusy(spec.cluster);
  await awaitOther(session, temporal, open, request, open.status);
  return undefined;
}

async function answer(
  session: Session,
  run: ClusterRun,
  request: ChangeRequest,
  plan: AnyPlan,
  approval: PlanStatus['approval'],
): Promise<void> {
  request.check?.(plan);
  const { digest } = plan;
  let outcome = approval;
  if (approval === 'waiting') {
    const given = request.yes ? 'yes' : await askApproval(session, run, plan);
    if (given === 'yes') {
      await request.commit?.();
      return unlessAnswered(run, run.approve({ digest }));
    }
    if (given === 'no') await unlessAnswered(run, run.reject({ digest }));
    // An answer from somewhere else counts if it came first.
    outcome = (await run.plan()).approval;
    if (given === 'no' && outcome === 'rejected') {
      // The next command must find the cluster free.
      await resultOf(session, run).catch(() => {});
      throw isConfirmedByName(plan.command) ? wrongName(plan) : notApproved();
    }
  }
  if (outcome === 'approved' || outcome === 'not-needed') await request.commit?.();
}

/** A question does not outlive the command that asked it. */
async function withdraw(run: ClusterRun): Promise<void> {
  if (!['planning', 'waiting'].includes((await run.plan()).approval)) return;
  await run.cancel();
  await run.result();
}

export async function changeCluster<Type extends ChangingType>(
  session: Session,
  temporal: Temporal,
  type: Type,
  input: WorkflowArgs<Type>[0],
  request: ChangeRequest,
): Promise<WorkflowResult<Type>> {
  const { spec, yes, plan: saved, check, commit } = request;
  const attached = await attach(session, temporal, type, input, request);
  if (!attached) await temporal.needWorker();
  // With something to do between the plan and its first step, this command gives the approval itself.
  const options = {
    yes: yes && !check && !commit && !isApprovedInStore({ type }),
    plan: saved,
    attended: yes,
    ignoreWindow: request.ignoreWindow,
  };
  const { run, started } = attached
    ? { run: attached, started: false }
    : await startOrAttach(
        session,
        temporal,
        spec.cluster,
        type,
        ...([input, options] as unknown as WorkflowArgs<Type>),
      );

  let asking = started && !options.yes;
  session.whenInterrupted(asking ? undefined : detachAdvice(temporal, spec.cluster));
  session.defer(() => asking && Promise.race([withdraw(run), sleep(WITHDRAWAL_LIMIT_MS)]));

  const { plan, approval = 'planning' } = (await awaitPlan(session, temporal, run)) ?? {};
  const stale = saved !== undefined && plan?.digest !== saved;
  if (stale && !started) throw clusterBusy(spec.cluster);
  if (plan) {
    hintAtStore(session, temporal, plan.problems);
    const shown = { ...plan, warnings: newWarnings(plan.warnings, request.warned ?? []) };
    session.out.note('', ...(stale ? planLines(shown) : approvalLines(shown)));
    if (plan.problems.length > 0) session.out.note('', 'No machine was changed, because of:');
    else if (!stale) await answer(session, run, request, plan, approval);
  }
  asking = false;
  return follow(session, temporal, spec.cluster, run as ClusterRun<WorkflowResult<Type>>);
}
