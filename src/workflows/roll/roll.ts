import { type ClusterPlan, stepsOf, type UpdateStep } from '../../domain/apply/steps.js';
import type { ClusterIdentity } from '../../domain/plan.js';
import { listOf } from '../../domain/problems.js';
import type { ChangeJob, ChangeOutcome } from '../../domain/roll/job.js';
import { chunks } from '../../domain/roll/order.js';
import type { RollAction, RollResult } from '../../domain/roll/types.js';
import type { Role } from '../../domain/spec/fields.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { partsOf, rollNodes } from '../released.js';
import { failureOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import { changeBatches, changeInGroup } from './children.js';
import { type Jobs, prepareJobs } from './jobs.js';

/** A node adds some tens of events to the run that shows it, so more workers than this go in groups of this size. */
const GROUP_SIZE = 30;

/** The nodes of one roll, and what has become of each. */
class Roll {
  readonly #change: Change;
  readonly #plan: ClusterPlan;
  readonly #nodes: Map<string, SpecNode>;
  readonly #liveDigests: Map<string, string | undefined>;
  readonly #actions = new Map<string, RollAction>();

  constructor(change: Change, plan: ClusterPlan) {
    this.#change = change;
    this.#plan = plan;
    this.#nodes = new Map(change.spec.nodes.map((node) => [node.name, node]));
    this.#liveDigests = new Map(plan.nodes.map(({ name, liveDigest }) => [name, liveDigest]));
    for (const { name, state, action } of plan.nodes)
      if (state === 'configured' && action === 'none') this.#settle(name, 'unchanged');
  }

  /** Control planes one at a time, then workers batch by batch. It fails after the first batch in which a node does. */
  async pass(jobs: Jobs, steps: readonly UpdateStep[]): Promise<void> {
    const { run, spec, released } = this.#change;
    const inTurn = (part: ChangeJob[][]): Promise<ChangeOutcome[]> => (released ? rollNodes : changeBatches)(run, part);
    run.phase('control planes');
    for (const batch of this.#batches(jobs, steps, 'controlplane')) await this.#track([batch], inTurn);

    run.phase('workers');
    const workers = this.#batches(jobs, steps, 'worker');
    if (released) for (const part of partsOf(workers)) await this.#track(part, inTurn);
    else if (workers.flat().length <= GROUP_SIZE) for (const batch of workers) await this.#track([batch], inTurn);
    else
      for (const group of chunks(workers, Math.ceil(GROUP_SIZE / spec.roll.workerBatch)))
        await this.#track(group, (part) => changeInGroup(run, spec.cluster, part));
  }

  result(warnings: string[]): RollResult {
    const nodes = this.#plan.nodes.map(({ name, address }) => ({
      name,
      address,
      action: this.#actions.get(name) ?? 'skipped',
    }));
    const staged = nodes.filter(({ action }) => action === 'staged').map(({ name }) => name);
    if (staged.length > 0)
      warnings.push(
        `Staged, and not converged before a reboot: ${listOf(staged)}. To reboot them in order, set their mode to reboot and run: firstboot up`,
      );
    return {
      cluster: this.#plan.cluster,
      nodes,
      converged: staged.length === 0,
      ...(warnings.length > 0 && { warnings }),
    };
  }

  #batches(jobs: Jobs, steps: readonly UpdateStep[], role: Role): ChangeJob[][] {
    const batches = new Map<number, ChangeJob[]>();
    for (const {
      node: { name },
      batch,
      drain,
      sendOnly = false,
    } of steps) {
      const node = this.#nodes.get(name);
      if (node?.role !== role) continue;
      batches.set(batch, [
        ...(batches.get(batch) ?? []),
        jobs.jobFor(node, { drain, call: { kind: 'config', sendOnly } }),
      ]);
    }
    return [...batches.values()];
  }

  async #track(batches: ChangeJob[][], change: (batches: ChangeJob[][]) => Promise<ChangeOutcome[]>): Promise<void> {
    const { run, audit } = this.#change;
    const names = batches.flat().map(({ node }) => node.name);
    for (const name of names) {
      run.node(name, 'rolling');
      audit.node(name, { action: 'started', after: null });
    }
    const ended = new Map((await change(batches)).map((outcome) => [outcome.name, outcome]));
    for (const name of names) {
      const outcome = ended.get(name);
      if (outcome && 'problems' in outcome) audit.node(name, { action: 'failed' });
      else this.#settle(name, outcome?.action ?? this.#actions.get(name));
    }

    const problems = [...ended.values()].flatMap((outcome) => ('problems' in outcome ? outcome.problems : []));
    if (problems.length === 0) return;
    const untouched = this.#plan.nodes.filter(
      ({ name, change }) => change && !this.#actions.has(name) && !ended.has(name),
    );
    const rest =
      untouched.length > 0
        ? ` The roll stopped there, and left ${listOf(untouched.map(({ name }) => name))} untouched.`
        : '';
    throw failureOf(problems.map((problem) => ({ ...problem, message: problem.message + rest })));
  }

  /** No action means that the roll stopped before this node. */
  #settle(name: string, action: RollAction | undefined): void {
    const { run, audit } = this.#change;
    const atPin = action !== undefined && action !== 'staged';
    if (action) this.#actions.set(name, action);
    run.node(name, action ?? 'pending');
    const after = atPin ? this.#nodes.get(name)?.configDigest : this.#liveDigests.get(name);
    audit.node(name, { action: action ?? 'untouched', after: after ?? null });
  }
}

/** Walks the plan's updates. `repaired` are the control planes that this run has installed before. */
export async function roll(
  change: Change,
  plan: ClusterPlan,
  identity: ClusterIdentity,
  repaired: readonly SpecNode[] = [],
): Promise<RollResult> {
  const nodes = new Roll(change, plan);
  const updates = stepsOf(plan.steps, 'update');
  if (updates.length === 0) return nodes.result([]);
  const jobs = await prepareJobs(change, plan, identity, repaired);
  const newKeys = updates.filter(({ sendOnly }) => sendOnly);
  if (newKeys.length > 0) await nodes.pass(jobs, newKeys);
  await nodes.pass(jobs, updates.slice(newKeys.length));
  return nodes.result(jobs.warnings);
}
