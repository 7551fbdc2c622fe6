import { type ClusterPlan, stepsOf } from '../../domain/apply/steps.js';
import type { ClusterIdentity } from '../../domain/plan.js';
import { listOf } from '../../domain/problems.js';
import { type ChangeJob, type ChangeOutcome, sendsOnly } from '../../domain/roll/job.js';
import type { RollAction, RollResult } from '../../domain/roll/types.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { partsOf, rollNodes } from '../released.js';
import { failureOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import { prepareUpgrade, syncManifests } from '../upgrade/images.js';
import type { Pause } from '../upgrade/pause.js';
import { stageBatches, updateBatches } from '../upgrade/batches.js';
import { changeBatches, changeInGroup } from './children.js';
import { prepareJobs } from './jobs.js';

/** A node adds some tens of events to the run that shows it, so more workers than this go in groups of this size. */
const GROUP_SIZE = 30;

type Changer = (batches: ChangeJob[][]) => Promise<ChangeOutcome[]>;

/** The nodes of one roll, and what has become of each. */
class Roll {
  /** The config that each node was last seen to run. */
  readonly digests: Map<string, string | undefined>;
  readonly #change: Change;
  readonly #plan: ClusterPlan;
  readonly #pause: Pause | undefined;
  readonly #actions = new Map<string, RollAction>();

  constructor(change: Change, plan: ClusterPlan, pause: Pause | undefined) {
    this.#change = change;
    this.#plan = plan;
    this.#pause = pause;
    this.digests = new Map(plan.nodes.map(({ name, liveDigest }) => [name, liveDigest]));
    for (const { name, state, action } of plan.nodes)
      if (state === 'configured' && action === 'none') this.#settle(name, 'unchanged');
  }

  /** Control planes one at a time, then workers batch by batch. It fails after the first batch in which a node does. */
  async pass(batches: ChangeJob[][]): Promise<void> {
    const { run, spec, released } = this.#change;
    const inTurn: Changer = (part) => (released ? rollNodes : changeBatches)(run, part);
    const ofRole = (role: string): ChangeJob[][] => batches.filter(([job]) => job?.node.role === role);
    run.phase('control planes');
    await this.#walk(ofRole('controlplane'), 1, inTurn);

    run.phase('workers');
    const workers = ofRole('worker');
    if (released) for (const part of partsOf(workers)) await this.#track(part, inTurn);
    else if (workers.flat().length <= GROUP_SIZE) await this.#walk(workers, 1, inTurn);
    else
      await this.#walk(workers, Math.ceil(GROUP_SIZE / spec.roll.workerBatch), (part) =>
        changeInGroup(run, spec.cluster, part, this.#pause),
      );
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

  /** Hands over `size` batches at a time. A part may end early, for a pause. */
  async #walk(batches: ChangeJob[][], size: number, change: Changer): Promise<void> {
    for (let rest = batches; rest[0];) {
      // A mesh whose keys are half changed has links down, so that is never held.
      if (!rest[0].some(sendsOnly)) await this.#pause?.hold(this.#change, listOf(rest[0].map(({ node }) => node.name)));
      const part = rest.slice(0, size);
      const ended = await this.#track(part, change);
      const done = part.filter((batch) => batch.some(({ node }) => ended.has(node.name)));
      if (done.flat().some(({ pause }) => pause)) this.#pause?.request();
      rest = rest.slice(done.length);
    }
  }

  async #track(batches: ChangeJob[][], change: Changer): Promise<Map<string, ChangeOutcome>> {
    const { run, audit } = this.#change;
    const nodes = batches.flat().map(({ node }) => node);
    for (const { name } of nodes) {
      run.node(name, 'rolling');
      audit.node(name, { action: 'started', after: null });
    }
    const ended = new Map((await change(batches)).map((outcome) => [outcome.name, outcome]));
    for (const { name, configDigest } of nodes) {
      const outcome = ended.get(name);
      if (outcome && 'action' in outcome && outcome.action !== 'staged') this.digests.set(name, configDigest);
      if (outcome && 'problems' in outcome) audit.node(name, { action: 'failed' });
      else this.#settle(name, outcome?.action ?? this.#actions.get(name));
    }

    const problems = [...ended.values()].flatMap((outcome) => ('problems' in outcome ? outcome.problems : []));
    if (problems.length === 0) return ended;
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
    if (action) this.#actions.set(name, action);
    run.node(name, action ?? 'pending');
    audit.node(name, { action: action ?? 'untouched', after: this.digests.get(name) ?? null });
  }
}

export function hasRoll({ steps }: ClusterPlan): boolean {
  return stepsOf(steps, 'update', 'kubernetes', 'manifests').length > 0;
}

/** Walks the plan's updates and upgrades. `repaired` are the control planes that this run has installed before. */
export async function roll(
  change: Change,
  plan: ClusterPlan,
  identity: ClusterIdentity,
  { repaired = [], pause }: { repaired?: readonly SpecNode[]; pause?: Pause } = {},
): Promise<RollResult> {
  const nodes = new Roll(change, plan, pause);
  if (!hasRoll(plan)) return nodes.result([]);
  const declared = new Map(change.spec.nodes.map((node) => [node.name, node]));
  const updates = stepsOf(plan.steps, 'update');
  const jobs = await prepareJobs(change, plan, identity, repaired);
  await prepareUpgrade(change, plan);

  const newKeys = updates.filter(({ sendOnly }) => sendOnly);
  for (const steps of [newKeys, updates.slice(newKeys.length)])
    if (steps.length > 0) await nodes.pass(updateBatches(jobs, declared, steps));
  for (const stage of stepsOf(plan.steps, 'kubernetes'))
    await nodes.pass(stageBatches(jobs, declared, nodes.digests, stage));
  return nodes.result([...jobs.warnings, ...(await syncManifests(change, plan))]);
}
