// Starts applyCluster or attaches to it, puts its plan to the user, and follows it.
import { sleep } from '../../adapters/time.js';
import { clusterBusy } from '../../client.js';
import type { ClusterRun } from '../../client/run.js';
import type { PlanStatus } from '../../domain/apply/approval.js';
import type { ClusterPlan } from '../../domain/apply/steps.js';
import { newWarnings } from '../../domain/config/rules/index.js';
import { ProblemError } from '../../domain/problems.js';
import type { ApplyResult } from '../../domain/results.js';
import type { Spec } from '../../domain/spec/schema.js';
import { erases } from '../../embedded/open-runs.js';
import type { Session } from '../session/call.js';
import { notApproved, RunFailure } from '../session/failure.js';
import { hintAtStore } from '../session/store.js';
import { approvalLines, planLines } from '../terminal/plan-view.js';
import { problemLines } from '../terminal/text.js';
import { askApproval, awaitPlan, unlessAnswered } from './approval.js';
import { detachAdvice, follow, resultOf } from './follow.js';
import { hasSpec, isInterrupted, observing, startOrAttach } from './open-run.js';
import type { Temporal } from './temporal.js';

export interface ApplyRequest {
  spec: Spec;
  /** Whether the user has approved beforehand. */
  yes: boolean;
  /** Warnings that the user has just seen, which the plan does not repeat. */
  warned?: readonly string[] | undefined;
  /** The digest of a saved plan. */
  plan?: string | undefined;
  /** Sees the plan before anyone is asked, and throws to refuse it. */
  check?: ((plan: ClusterPlan) => void) | undefined;
  /** Makes a drafted spec the cluster's own. It is called once the plan is accepted, and never for one that is not. */
  commit?: (() => Promise<void>) | undefined;
}

const WITHDRAWAL_LIMIT_MS = 5000;

/** Sees an open run of anything else to its end, and returns one that is this very request. */
async function attach(
  session: Session,
  temporal: Temporal,
  { spec, yes }: ApplyRequest,
): Promise<ClusterRun<ApplyResult> | undefined> {
  const { out } = session;
  const { cluster } = spec;
  const latest = await temporal.firstboot.latest(cluster);
  if (!latest?.open) return undefined;
  const { run, startedAt } = latest;
  const which = `the ${run.type} run ${run.workflowId}, started at ${startedAt.toISOString()}`;
  const same = await hasSpec(run, spec);
  const planned =
    !same &&
    run.type === 'applyCluster' &&
    (await observing(session, temporal, run, () => run.plan().catch(() => undefined)));
  if (planned && planned.approval === 'waiting') {
    const message = `The cluster is held by ${which}, which waits for the approval of another plan. This one was not started.`;
    const next = `Answer it with: firstboot approve ${cluster}, or: firstboot reject ${cluster}. Then start again.`;
    throw new ProblemError({ type: 'ClusterBusy', message, next });
  }
  if (erases(run)) await temporal.needWorker(run.workflowId);
  if (!same) {
    out.warn(`The cluster is held by ${which}, which has another spec. This one can be planned after it.`);
    // The file may have been changed because that run was about to erase the wrong disk, so only a person resumes it.
    if (yes ? await isInterrupted(temporal, latest) : !(await out.agrees('Let that run go on to its end?')))
      throw clusterBusy(cluster);
  }
  out.note(`Attaching to ${which}.`);
  await temporal.needWorker(run.workflowId);
  if (same && run.type === 'applyCluster') return run as ClusterRun<ApplyResult>;
  await follow(session, temporal, cluster, run).catch((error: unknown) => {
    if (!(error instanceof RunFailure) || error.problems[0]?.type === 'Cancelled') throw error;
    out.note('That run has failed:', ...problemLines(error.problems), '');
  });
  return undefined;
}

async function answer(
  session: Session,
  run: ClusterRun,
  request: ApplyRequest,
  plan: ClusterPlan,
  approval: PlanStatus['approval'],
): Promise<void> {
  request.check?.(plan);
  const { digest } = plan;
  let outcome = approval;
  if (approval === 'waiting') {
    const given = request.yes ? 'yes' : await askApproval(session, run);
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
      throw notApproved();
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

export async function applySpec(session: Session, temporal: Temporal, request: ApplyRequest): Promise<ApplyResult> {
  const { spec, yes, plan: saved, check, commit } = request;
  const attached = await attach(session, temporal, request);
  if (!attached) await temporal.needWorker();
  // With something to do between the plan and its first step, this command gives the approval itself.
  const options = { yes: yes && !check && !commit, plan: saved };
  const { run, started } = attached
    ? { run: attached, started: false }
    : await startOrAttach(session, temporal, spec.cluster, 'applyCluster', spec, options);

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
  return follow(session, temporal, spec.cluster, run);
}
