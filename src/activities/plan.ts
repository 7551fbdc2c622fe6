// Makes a plan, and keeps it in the store for the activities of the run that walks it.
import { digestOfValue } from '../adapters/digest.js';
import { type RunRecord, runRecord } from '../adapters/store/run.js';
import { toMs } from '../domain/duration.js';
import { rollIssues } from '../domain/gates/own.js';
import { beyond, boundBy, remainingSteps, stalePlanProblem } from '../domain/plan/held.js';
import { type AnyPlan, type CommandRequest, type Draft, needsStoredApproval } from '../domain/plan/plan.js';
import { planFor } from '../domain/plan/planners.js';
import { planRestore } from '../domain/plan/restore.js';
import { withinPayload } from '../domain/plan/size.js';
import { stepsOf } from '../domain/plan/steps.js';
import type { Survey } from '../domain/plan/survey.js';
import { ProblemError, throwIfAny } from '../domain/problems.js';
import { specProblems } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { coreOf } from '../domain/spec/views.js';
import { awaitPermission, checkPrepared, isPermitted, permittedPlan } from './authority.js';
import { askSources } from './backup/sources.js';
import { type Cluster, openCluster, withNewBudget } from './cluster.js';
import { confirmLock, laggingProblem } from './lock.js';
import { readClusterFacts } from './pins.js';
import { chooseBackup } from './restore/backups.js';
import { withStagePins } from './rotation/state.js';
import type { ActivityContext } from './runtime/context.js';
import { despiteOutages } from './runtime/poll.js';
import { Surveyor } from './survey.js';

export interface PlanOutcome {
  plan: AnyPlan;
  /** The version of its record, once the store permits the run to walk it. */
  version?: number | undefined;
  /** Whether it needs an approval that is in the store. */
  needsApproval: boolean;
}

async function draftPlan(cluster: Cluster, request: CommandRequest, surveyor: Surveyor): Promise<[Draft, Survey]> {
  if (request.command !== 'restore') {
    const survey = await surveyor.look();
    return [planFor(survey, request), survey];
  }
  const core = coreOf(cluster.spec);
  const { idHash } = (await readClusterFacts(cluster, core)).identity;
  const chosen = await chooseBackup(cluster, idHash, request.snapshot);
  const survey = await surveyor.look();
  const ailing = [...survey.machines.values()].some((it) => it.state === 'running' && it.etcd?.state === 'data');
  const canSave = !ailing || (await askSources(cluster, core, await cluster.credentials(), idHash)).sources.length > 0;
  return [planRestore(survey, request, { ...chosen, canSave, token: `${cluster.runId}@${cluster.now()}` }), survey];
}

/** Looks again at machines that do not answer, for up to `timeouts.reach`. */
function planRequest(given: Cluster, asked: CommandRequest): Promise<Pick<RunRecord, 'spec' | 'plan' | 'reachedBy'>> {
  const { reach } = given.spec.timeouts;
  const deadline = given.startedAt + toMs(reach);
  let looking: { spec: Spec; surveyor: Surveyor } | undefined;
  return despiteOutages(given, reach, async () => {
    for (;;) {
      const spec = await withStagePins(given);
      const [cluster, request] = [
        { ...given, spec },
        { ...asked, spec },
      ];
      const { surveyor } = (looking =
        looking?.spec === spec ? looking : { spec, surveyor: new Surveyor(cluster, request) });
      const [{ waiting, ...draft }, { applied }] = await draftPlan(cluster, request, surveyor);
      if (!waiting || cluster.now() >= deadline)
        return {
          spec,
          plan: { ...withinPayload(draft), digest: digestOfValue(boundBy(spec, draft)) },
          reachedBy: applied?.reached?.runId,
        };
      cluster.waiting(waiting);
      await cluster.sleep(Math.min(1000, deadline - cluster.now()));
    }
  });
}

function storePlan(cluster: Cluster, record: Omit<RunRecord, 'formatVersion' | 'runId'>): Promise<number | undefined> {
  const { lock, spec, store } = cluster;
  return despiteOutages(withNewBudget(cluster), spec.timeouts.reach, async () => {
    await confirmLock(cluster);
    const { version } = await runRecord(store, spec).update(
      () => ({ ...record, formatVersion: 1, runId: lock?.runId ?? '' }) as RunRecord,
    );
    return record.permittedRun === undefined ? undefined : version;
  });
}

/** Finds out every step that a run would take, and every problem that can be foreseen. It changes no machine. */
export async function makePlan(context: ActivityContext, request: CommandRequest): Promise<PlanOutcome> {
  const { spec, ...rest } = request;
  const cluster = openCluster(context, spec);
  await despiteOutages(cluster, spec.timeouts.reach, () => checkPrepared(cluster, spec, { planOnly: true }));
  throwIfAny(specProblems(rollIssues(spec.roll)));
  const planned = await planRequest(cluster, request);
  const { plan } = planned;
  const needsApproval = context.requirePrepared === true && needsStoredApproval(request.command);
  if (!cluster.lock || plan.problems.length > 0) return { plan, needsApproval };
  const permitted = await despiteOutages(withNewBudget(cluster), spec.timeouts.reach, () =>
    isPermitted(cluster, request, plan.digest),
  );
  const permittedRun = permitted ? context.runId : undefined;
  return {
    plan,
    needsApproval,
    version: await storePlan(cluster, { ...planned, request: rest, permittedRun }),
  };
}

/** Lets a run walk the plan that it has stored under its present lock, if the store permits that. Returns its version. */
export async function permitPlan(context: ActivityContext, { reach }: { reach: string }): Promise<number | undefined> {
  const { lock, store, runId } = context;
  const record = await despiteOutages(context, reach, async () => {
    const stored = lock && runRecord(store, lock);
    const { value } = (await stored?.read()) ?? {};
    if (value && value.runId === lock?.runId) return value;
    throw new ProblemError(laggingProblem(store, stored?.name ?? 'the plan'));
  });
  const request = { ...record.request, spec: record.spec } as CommandRequest;
  if (!(await awaitPermission(context, { request, digest: record.plan.digest }))) return undefined;
  return storePlan(openCluster(context, record.spec), { ...record, permittedRun: runId });
}

/** Plans what is left of a run. The permission carries over, so the new plan may do no more than the stored one showed. */
export async function planAgain(
  context: ActivityContext,
  { reach, changed = [], stale }: { reach: string; changed?: string[]; stale?: boolean },
): Promise<PlanOutcome> {
  // An earlier attempt may have stored its plan, which is then the one to hold to.
  const shown = await despiteOutages(context, reach, () => permittedPlan(context, { orLater: true }));
  const { spec } = shown;
  const cluster = openCluster(context, spec);
  const request = { ...shown.request, spec } as CommandRequest;
  // No machine shows that it has had its reboot.
  if (request.command === 'reboot')
    request.nodes = stepsOf(shown.plan.steps, 'update').flatMap(({ node: { name } }) =>
      changed.includes(name) ? [] : name,
    );
  const { plan, reachedBy, spec: staged } = await planRequest(cluster, request);
  const overtaken = reachedBy === shown.reachedBy ? [] : [stalePlanProblem('approved')];
  const problems = plan.problems.length > 0 ? plan.problems : [...overtaken, ...beyond(shown.plan, plan, spec)];
  if (problems.length > 0) return { plan: { ...plan, steps: [], problems }, needsApproval: false };
  const rest = { ...plan, steps: remainingSteps(shown.plan, plan.steps, stale) };
  return {
    plan: rest,
    needsApproval: false,
    version: await storePlan(cluster, { ...shown, spec: staged, plan: rest }),
  };
}
