// What every changing workflow does: take the lock, plan, get the approval, and walk the plan.
import type { PlanOutcome } from '../activities/plan.js';
import { type ApplyOptions, parseApplyOptions } from '../domain/approval.js';
import { isGated } from '../domain/gates/steps.js';
import { beyond, stalePlanProblem } from '../domain/plan/held.js';
import { type CommandRequest, isErasing, isPowering } from '../domain/plan/plan.js';
import { isChange } from '../domain/plan/steps.js';
import type { Problem } from '../domain/problems.js';
import { Approval } from './approval.js';
import { Pause } from './pause.js';
import { failureOf, problemsOf } from './run/failures.js';
import { type Change, underLock, withoutLock } from './run/lock.js';
import { Run, withRun } from './run/run.js';
import { takeSteps } from './steps.js';
import { Walk } from './walk.js';

/** How long a run keeps its lock for the answer of a program. */
const ATTENDED_MS = 5000;

export function makePlan(run: Run, request: CommandRequest): Promise<PlanOutcome> {
  run.phase('preflight');
  return run.step('makePlan', request, {
    summary: 'Check every pin, config and machine, and plan the steps',
    waitingFor: 'the checks of the pins, configs and machines',
    budget: request.spec.timeouts.reach,
  });
}

function refuse({ command }: CommandRequest, problems: readonly Problem[]): void {
  const untouched =
    command === 'restore'
      ? 'Nothing was wiped.'
      : isErasing(command)
        ? 'No machine was changed.'
        : 'Nothing was applied to any node.';
  if (problems.length > 0) throw failureOf(problems.map((it) => ({ ...it, message: `${it.message} ${untouched}` })));
}

/** Returns the plan to walk, with the version under which the store has it for the run's activities. */
async function approvedPlan(
  change: Change,
  request: CommandRequest,
  options: ApplyOptions,
  approval: Approval,
): Promise<Omit<PlanOutcome, 'needsApproval'>> {
  const { run, audit, spec } = change;
  const { reach } = spec.timeouts;
  const { plan, needsApproval, ...stored } = await makePlan(run, request);
  let { version } = stored;
  const stale = options.plan !== undefined && options.plan !== plan.digest;
  const problems = stale && plan.problems.length === 0 ? [stalePlanProblem('saved')] : plan.problems;
  const wantsAnswer = !(options.yes ?? request.command !== 'apply') && plan.steps.some(isChange);
  const asks = problems.length === 0 && (needsApproval || wantsAnswer);
  if (!asks) approval.show(plan);
  audit.plan(plan);
  refuse(request, problems);

  const permission = {
    summary: 'See that the store permits the plan',
    waitingFor: 'the store to permit the plan',
    budget: reach,
  };
  const permit = async (): Promise<boolean> =>
    (version ??= await run.step('permitPlan', { reach }, permission)) !== undefined;
  if (asks && options.attended) approval.ask(spec, plan, needsApproval);
  const permitted = (): Promise<boolean> => run.step('awaitPermission', { request, digest: plan.digest }, permission);
  if (
    !asks ||
    (options.attended && (await approval.awaitAnswer(change, async () => !needsApproval || permit(), ATTENDED_MS)))
  ) {
    await permit();
    return { plan, version };
  }

  await withoutLock(change, () => {
    if (!options.attended) approval.ask(spec, plan, needsApproval);
    return approval.awaitAnswer(change, async () => !needsApproval || permitted());
  });
  const again = await makePlan(run, request);
  refuse(request, again.plan.problems);
  if (again.plan.digest !== plan.digest) {
    const unshown = beyond(plan, again.plan, spec);
    refuse(request, unshown.length > 0 ? unshown : [stalePlanProblem('approved')]);
  }
  ({ version } = again);
  await permit();
  return { plan: again.plan, version };
}

/** A workflow that changes a cluster. `report` makes its result of what the walk has done. */
export function changing<Input, Result extends { warnings?: string[] }>(
  parse: (input: Input) => CommandRequest,
  report: (walk: Walk) => Result,
): (input: Input, options?: ApplyOptions) => Promise<Result> {
  return (input, given) =>
    withRun(async (run) => {
      const [approval, pause] = [new Approval(run), new Pause()];
      const request = parse(input);
      const options = { ...('plan' in request && { plan: request.plan }), ...parseApplyOptions(given) };
      return underLock(run, request.spec, [input, options], async (change) => {
        if (request.command === 'retire') change.audit.note('reason', request.reason);
        const { plan, version } = await approvedPlan(change, request, options, approval);
        change.audit.note('plan', plan.digest);
        change.audit.begin(plan);
        const walk = new Walk(change, pause, plan, version);
        // A cluster that lacks a machine, its data or its power does not wait.
        const urgent = isErasing(plan.command) || isPowering(plan.command);
        const mayWait = !urgent || (['remove', 'hold'].includes(plan.command) && plan.steps.some(isGated));
        if (options.ignoreWindow || !change.spec.roll.window || !mayWait) walk.ignoreWindow();
        await takeSteps(walk).catch((error: unknown) => {
          // The cluster itself is right where only its routes are not, so that failure carries the result.
          throw failureOf(problemsOf(error), walk.step?.kind === 'ingress' ? { result: report(walk) } : {});
        });
        return report(walk);
      });
    });
}
