// The steps that the commands which change a cluster have in common.
import { usesFileStore } from '../../adapters/store/open.js';
import { approvedSpec } from '../../domain/plan.js';
import { listOf } from '../../domain/problems.js';
import type { RollPlan, RollResult } from '../../domain/roll/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { updateSchedules } from '../../adapters/temporal/schedules.js';
import { type Line, type Session, UsageError } from '../session/call.js';
import { RunFailure } from '../session/failure.js';
import { attend, busy, findHolder, hasSpec, isPaused, runHolder } from './lock-holder.js';
import { planLines } from '../terminal/plan-view.js';
import { runWorkflow } from './runs.js';
import type { Temporal } from './temporal.js';
import { paint, problemLines } from '../terminal/text.js';

export interface Change {
  session: Session;
  temporal: Temporal;
  spec: Spec;
  /** Whether the user has approved beforehand. */
  yes: boolean;
}

export function requireApprover({ out }: Session, yes: boolean): void {
  if (yes || out.interactive) return;
  throw new UsageError(
    'There is no terminal on which to ask for approval. Nothing was stored or changed.',
    'Look at firstboot plan, then add --yes.',
  );
}

async function agrees({ session, yes }: Change, question: string): Promise<boolean> {
  return yes || /^y(es)?$/i.test(await session.out.ask(`${question} [y/N]`));
}

export async function approve(change: Change, ifNot = 'No machine was changed.'): Promise<void> {
  if (await agrees(change, 'Go ahead?')) return;
  const next = 'To go ahead, run the command again and answer y.';
  throw new RunFailure([{ type: 'Cancelled', message: `The plan was not approved. ${ifNot}`, next }]);
}

/**
 * Makes sure of a worker, and sees any run that holds the lock to its end. Returns its result if it is a run of `type`
 * for this very spec. The look comes first, since starting the embedded worker resumes that run.
 */
export async function attach<Result>(change: Change, type: string): Promise<Result | undefined> {
  const { session, temporal, spec } = change;
  const holder = await findHolder(temporal, spec.cluster);
  if (!holder?.running) {
    await temporal.needWorker();
    return undefined;
  }
  const { type: running, workflowId, startTime } = holder.description;
  const same = await hasSpec(temporal, holder, spec);
  const which = `the ${running} run ${workflowId}, started at ${startTime.toISOString()}`;
  if (!same) {
    session.out.warn(`The cluster is held by ${which}, which has another spec. This one can be planned after it.`);
    // The file may have been changed because that run was about to erase the wrong disk, so only a person resumes it.
    if (change.yes && (await isPaused(temporal, holder))) throw busy(spec.cluster);
    if (!(await agrees(change, 'Let that run go on to its end?'))) throw busy(spec.cluster);
  }
  session.out.note(`Attaching to ${which}.`);
  await temporal.needWorker(workflowId);
  try {
    const result = await attend<Result>(session, temporal, spec.cluster, holder.handle);
    return same && running === type ? result : undefined;
  } catch (error) {
    if (same || !(error instanceof RunFailure) || error.problems[0]?.type === 'Cancelled') throw error;
    session.out.note('That run has failed:', ...problemLines(error.problems), '');
    return undefined;
  }
}

export async function fetchPlan(session: Session, temporal: Temporal, spec: Spec): Promise<RollPlan> {
  const request = { type: 'planCluster', cluster: spec.cluster, input: spec };
  const plan = await runWorkflow<RollPlan>(session, temporal, request);
  // The worker's advice is to prepare, which does not help while that stores the configs where it cannot see them.
  if (!temporal.embedded && usesFileStore(session.env) && plan.problems.some(({ type }) => type === 'SecretMissing')) {
    session.out.warn(
      'This command keeps its secrets in local files. If the worker has another store, set BAO_ADDR or VAULT_ADDR to it.',
    );
  }
  return plan;
}

/** Shows the plan, and fails with its problems if it has any. */
export async function soundPlan({ session, temporal, spec }: Change): Promise<RollPlan> {
  const plan = await fetchPlan(session, temporal, spec);
  session.out.note('', ...planLines(plan), '');
  if (plan.problems.length === 0) return plan;
  session.out.note('No machine was changed, because of:');
  throw new RunFailure(plan.problems);
}

/** Runs a changing workflow, held to what the plan showed. */
export function runApproved<Result>(
  { session, temporal, spec }: Change,
  type: string,
  plan: RollPlan,
): Promise<Result> {
  return runHolder<Result>(session, temporal, { type, spec, input: approvedSpec(spec, plan) });
}

/** Gives the cluster's schedules, if it has any, the new pins. The cluster is right even where that fails. */
export async function repinSchedules({ session, temporal, spec }: Change): Promise<string[]> {
  try {
    const ids = (await updateSchedules(temporal.client, spec, temporal.taskQueue)).map(({ id }) => id);
    if (ids.length > 0) session.out.note(`Updated the schedules ${ids.join(', ')}.`);
    return ids;
  } catch {
    session.out.warn(
      'The schedules could not be updated, so any that exist still check the old pins. Run: firstboot schedule',
    );
    return [];
  }
}

export function stagedLines({ nodes }: RollResult): Line[] {
  const staged = nodes.filter(({ action }) => action === 'staged').map(({ name }) => name);
  return [
    [paint('yellow', 'Staged: '), `${listOf(staged)} will run the new config only after a reboot.`],
    'Reboot each with talosctl, or set its mode to auto. Then run this command again.',
  ];
}
