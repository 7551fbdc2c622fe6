import { type ApplyOptions, parseApplyOptions, stalePlanProblem } from '../domain/apply/approval.js';
import { type ClusterPlan, isChange, stepsOf } from '../domain/apply/steps.js';
import { approvedSpec } from '../domain/plan.js';
import { ProblemError } from '../domain/problems.js';
import type { ApplyResult } from '../domain/results.js';
import { heldToApproval } from '../domain/roll/approval.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { Approval } from './apply/approval.js';
import { makePlan, requireSound } from './apply/plan.js';
import { recordApplied, updateSchedules } from './apply/record.js';
import { snapshotBefore } from './backup/snapshot.js';
import { bootCluster, repairControlPlanes } from './first-boot/boot.js';
import { Provisioning } from './first-boot/provisioning.js';
import { loadRoutes } from './publish-ingress.js';
import { hasRoll, roll } from './roll/roll.js';
import { failureOf, problemsOf } from './run/failures.js';
import { type Change, underLock, withoutLock } from './run/lock.js';
import { withRun } from './run/run.js';
import { Pause } from './upgrade/pause.js';

/** Brings a cluster to its spec from wherever it is: plan, approval, repair, roll and upgrades, new nodes, gates, record, ingress. */
export function applyCluster(input: SpecInput, options?: ApplyOptions): Promise<ApplyResult> {
  return withRun(async (run) => {
    const approval = new Approval(run);
    const pause = new Pause();
    const spec = parseSpec(input);
    const parsed = parseApplyOptions(options);
    const body = async (change: Change): Promise<ApplyResult> =>
      walk(change, await approvedPlan(change, approval, parsed), pause);
    return underLock(run, spec, input, body, parsed);
  });
}

async function approvedPlan(change: Change, approval: Approval, options: ApplyOptions): Promise<ClusterPlan> {
  const { run, audit, spec } = change;
  const plan = heldToApproval(spec, await makePlan(run, spec));
  const stale = options.plan !== undefined && options.plan !== plan.digest;
  const asks = !options.yes && !stale && plan.problems.length === 0 && plan.steps.some(isChange);
  if (!asks) approval.show(plan);
  audit.plan(plan);
  requireSound(plan);
  if (stale) throw new ProblemError(stalePlanProblem('saved'));
  if (!asks) return plan;

  await withoutLock(change, () => approval.ask(change, plan));
  const again = await makePlan(run, spec);
  requireSound(again);
  if (again.digest === plan.digest) return again;
  // Held to what was approved, a plan names the machine, disk or config that is another now.
  const approved = approvedSpec(spec, plan);
  requireSound(heldToApproval(approved, await makePlan(run, approved)));
  throw new ProblemError(stalePlanProblem('approved'));
}

async function walk(change: Change, plan: ClusterPlan, pause: Pause): Promise<ApplyResult> {
  const { run, audit, spec } = change;
  const identity = requireSound(plan);
  audit.note('plan', plan.digest);
  audit.begin(plan);

  const nodes = new Provisioning(change, plan);
  const repaired = await repairControlPlanes(change, plan, identity, nodes);
  for (const { before } of stepsOf(plan.steps, 'snapshot')) await snapshotBefore(change, before);
  const rolled = hasRoll(plan)
    ? await roll({ ...change, spec: approvedSpec(spec, plan) }, plan, identity, { repaired, pause })
    : undefined;
  if (rolled && !rolled.converged) {
    await recordApplied(change, identity, { members: nodes.members(), reached: false });
    const notInstalled = stepsOf(plan.steps, 'postponed').map(({ node }) => node.name);
    return { state: 'staged', cluster: spec.cluster, roll: rolled, notInstalled, warnings: rolled.warnings ?? [] };
  }

  nodes.leave(plan.nodes.filter(({ change: changed }) => changed).map(({ name }) => name));
  const boot = await bootCluster(change, plan, identity, nodes);
  const warnings = [...(plan.notUpgraded ?? []), ...(rolled?.warnings ?? []), ...(boot.warnings ?? [])];
  const schedules = await updateSchedules(change, warnings);
  const result = {
    ...boot,
    state: 'healthy',
    ...(rolled && { roll: rolled }),
    schedules,
    ...(warnings.length > 0 && { warnings }),
  } as const;
  if (!spec.ingress) return result;
  const ingress = await loadRoutes(run, spec).catch((error: unknown) => {
    throw failureOf(problemsOf(error), { result });
  });
  return { ...result, ingress };
}
