// Who may do what. Anyone who reaches Temporal can schedule any activity with any input, so each is held to the store:
// one that looks goes by a spec that an operator has prepared, and one that changes goes by the stored plan of its run.
import type { Place } from '../adapters/store/catalog.js';
import { requirePrepared, specDigest, whyUnprepared } from '../adapters/store/prepared.js';
import { approvalRecord, plansRead, type RunRecord, runRecord } from '../adapters/store/run.js';
import { toMs } from '../domain/duration.js';
import { type CommandRequest, needsStoredApproval } from '../domain/plan/plan.js';
import { type PlanStep, type StepOf, stepsOf } from '../domain/plan/steps.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { lockId } from '../domain/status.js';
import { type Cluster, openCluster, type PlannedCluster } from './cluster.js';
import { explaining } from './health/node-report.js';
import { confirmLock, laggingProblem } from './lock.js';
import type { ActivityContext } from './runtime/context.js';
import { despiteOutages } from './runtime/poll.js';

/** The specs that have passed. With them a sealed store is reported like any other finding. */
const passed = new Set<string>();

/** Throws where the worker may not run this spec. `planOnly` takes a draft too. */
export async function checkPrepared(context: ActivityContext, spec: Spec, { planOnly = false } = {}): Promise<void> {
  if (context.requirePrepared) await requirePrepared(context.store, spec, { planOnly });
}

export function notePrepared(spec: Spec): void {
  passed.add(specDigest(spec));
}

/** As `checkPrepared`, where a store that gives no answer leaves the last one standing. */
export async function checkPreparedOnce(context: ActivityContext, spec: Spec, budget: string): Promise<void> {
  if (!context.requirePrepared) return;
  const digest = specDigest(spec);
  await despiteOutages(context, budget, () =>
    checkPrepared(context, spec).then(
      () => void passed.add(digest),
      (error: unknown) => {
        if (!(error instanceof ProblemError) || error.type === 'SpecNotPrepared') passed.delete(digest);
        if (!passed.has(digest)) throw error;
      },
    ),
  );
}

/** An activity that takes no lock, and is given its spec. */
export function withSpec<Input extends object, Output>(
  work: (cluster: Cluster, input: Input) => Promise<Output>,
): (context: ActivityContext, input: Input & { spec: Spec }) => Promise<Output> {
  return async (context, input) => {
    await checkPreparedOnce(context, input.spec, input.spec.timeouts.reach);
    return work(openCluster(context, input.spec), input);
  };
}

export async function isApproved(context: ActivityContext, place: Place, digest: string): Promise<boolean> {
  const { value } = await approvalRecord(context.store, place).read();
  return value?.runId === context.runId && value.digest === digest;
}

/** A standby may not have the approval yet. */
const APPROVAL_WITHIN_MS = 3000;
/** The command that has drafted a spec prepares it once the plan is approved, wherever that answer came from. */
const PREPARED_WITHIN_MS = 15_000;

/** Whether the store permits the plan with this digest, or comes to in a moment. */
export function awaitPermission(
  context: ActivityContext,
  { request, digest }: { request: CommandRequest; digest: string },
): Promise<boolean> {
  const { command, spec } = request;
  const limit = Math.min(
    needsStoredApproval(command) ? APPROVAL_WITHIN_MS : PREPARED_WITHIN_MS,
    toMs(spec.timeouts.reach),
  );
  return despiteOutages(context, spec.timeouts.reach, async () => {
    for (const end = context.now() + limit; !(await isPermitted(context, request, digest)); await context.sleep(100))
      if (context.now() >= end)
        return needsStoredApproval(command) ? false : checkPrepared(context, spec).then(() => true);
    return true;
  });
}

export async function isPermitted(
  context: ActivityContext,
  { command, spec }: CommandRequest,
  digest: string,
): Promise<boolean> {
  if (!context.requirePrepared) return true;
  return needsStoredApproval(command) ? isApproved(context, spec, digest) : !(await whyUnprepared(context.store, spec));
}

function unplanned(evidence: string): ProblemError {
  return new ProblemError({
    type: 'SpecNotPrepared',
    message: `${evidence} It sent nothing.`,
    next: 'Run the command again, such as: firstboot up',
  });
}

/** When each run was last seen to be open, so that the nodes of a batch ask Temporal once. */
const seenOpen = new WeakMap<RunRecord, number>();

/** The plan that this activity's run walks. */
export async function permittedPlan(context: ActivityContext, { orLater = false } = {}): Promise<RunRecord> {
  const { lock, store, runs } = context;
  if (lock?.plan === undefined) throw unplanned('This is no part of a run that has a plan in the store.');
  const stored = runRecord(store, lock);
  const key = `${stored.name} ${lock.runId} ${lock.plan}`;
  let record = orLater ? undefined : plansRead.get(key);
  if (!record) {
    const { value, version } = await stored.read();
    if (version < lock.plan) throw new ProblemError(laggingProblem(store, stored.name));
    record = version === lock.plan || orLater ? value : undefined;
  }
  if (record?.runId !== lock.runId || record.permittedRun === undefined)
    throw unplanned('The store no longer holds the plan of this run, or has not permitted it.');
  if (!orLater) plansRead.set(key, record);
  if (!context.requirePrepared || context.now() - (seenOpen.get(record) ?? 0) < 1000) return record;
  // A run that was reset has another id, and what was approved once is not approved again.
  if (await runs.isOpen(lockId(lock.cluster), record.permittedRun)) seenOpen.set(record, context.now());
  else if (needsStoredApproval(record.plan.command))
    throw unplanned('The run that was approved has ended, and an approval is good once.');
  else await checkPrepared(context, record.spec);
  return record;
}

/** Names a step of the run's plan, and for a stage of Kubernetes one of its nodes. */
export interface StepRef {
  step: number;
  node?: string | undefined;
  /** How long to wait for a store that does not answer. */
  reach: string;
}

/** An activity that does a part of one of these kinds of step. A wait that runs out fails with what the nodes report. */
export function forStep<const Kind extends PlanStep['kind'], Input extends object, Output>(
  kinds: Kind[],
  work: (cluster: PlannedCluster, step: StepOf<Kind>, input: Input & StepRef) => Promise<Output>,
): (context: ActivityContext, input: Input & StepRef) => Promise<Output> {
  return async (context, input) => {
    const { spec, plan } = await despiteOutages(context, input.reach, async () => {
      const record = await permittedPlan(context);
      await confirmLock(context, (context.lock?.lapseMs ?? 0) / 5);
      return record;
    });
    const [step] = stepsOf(plan.steps.slice(input.step, input.step + 1), ...kinds);
    if (!step || !plan.identity) throw unplanned('The plan of this run has no such step.');
    const held = plan.nodes.filter(({ state }) => state === 'held');
    const cluster = { ...openCluster(context, spec), plan, identity: plan.identity, held };
    return explaining(cluster, { kind: step.kind, node: input.node }, (it) => work(it, step, input));
  };
}
