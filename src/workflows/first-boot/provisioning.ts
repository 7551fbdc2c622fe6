import { CancellationScope, ParentClosePolicy, patched, sleep, workflowInfo } from '@temporalio/workflow';
import type { NodePlan, Plan } from '../../domain/plan.js';
import { diskIdentityOf } from '../../domain/preflight/install-disk.js';
import { type Problem, throwIfAny } from '../../domain/problems.js';
import type { NodeJob, NodeOutcome } from '../../domain/provision.js';
import type { FirstBootResult } from '../../domain/results.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { accessOf } from '../../domain/spec/views.js';
import type { provisionGroup } from '../provision-group.js';
import type { Audit } from '../run/audit.js';
import { BEHIND_CONTROL_PLANES, CROWD, provisionChild } from './children.js';
import { executeOwnChild } from '../run/children.js';
import { allEnded, failureOf, problemsOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import type { Run } from '../run/run.js';

const MOST_DIRECT_CHILDREN = 200;
const GROUP_SIZE = 100;
const HEAD_START_MS = 1000;

/** The nodes of one first boot, a child for each that preflight did not find converged. */
export class Provisioning {
  readonly #run: Run;
  readonly #audit: Audit;
  readonly #spec: Spec;
  readonly #plan: Plan;
  readonly #installs: Map<string, NodeJob['install']>;
  readonly #outcomes = new Map<string, NodeOutcome>();

  constructor({ run, audit, spec }: Change, plan: Plan) {
    this.#plan = plan;
    this.#run = run;
    this.#audit = audit;
    this.#spec = spec;
    this.#installs = new Map(
      plan.nodes.map(({ name, answersAt: at, identity, disk, systemDisk }) => [
        name,
        at && identity ? { at, identity, disk: disk?.path, shown: diskIdentityOf(disk ?? systemDisk) } : undefined,
      ]),
    );
    const converged = new Set(
      plan.nodes.filter((node) => node.converged && node.action !== 'update').map(({ name }) => name),
    );
    for (const node of spec.nodes)
      if (converged.has(node.name)) this.#settle(node, { name: node.name, action: 'unchanged' });
  }

  /** Whether the node is still to be installed. */
  installs({ name }: SpecNode): boolean {
    return this.#installs.get(name) !== undefined && !this.#outcomes.has(name);
  }

  /** A roll has seen these nodes back, so there is nothing to wait for. */
  leave(names: readonly string[]): void {
    for (const name of names) this.#outcomes.set(name, { name, action: 'unchanged' });
  }

  /** The nodes that are configured now. */
  members(): NodePlan[] {
    return this.#plan.nodes.filter(
      ({ name, state }) => state === 'configured' || 'action' in (this.#outcomes.get(name) ?? {}),
    );
  }

  /** Provisions these nodes at once, and fails when all have ended if any has failed. */
  async all(nodes: readonly SpecNode[]): Promise<void> {
    const jobs = nodes.filter(({ name }) => !this.#outcomes.has(name)).map((node) => this.#start(node));
    if (jobs.length <= MOST_DIRECT_CHILDREN)
      await allEnded(jobs.map(async (job) => this.#settle(job.node, await provisionChild(job))));
    else
      await allEnded(
        Array.from({ length: Math.ceil(jobs.length / GROUP_SIZE) }, (_, index) => this.#group(jobs, index)),
      );
    throwIfAny(this.#problems(nodes));
  }

  /**
   * Provisions these nodes while `body` runs, and fails if either does. If `body` fails first they are no
   * longer waited for: without a control plane, they might never answer.
   */
  async alongside<Result>(nodes: readonly SpecNode[], body: () => Promise<Result>): Promise<Result> {
    const scope = new CancellationScope();
    // The body's children start first, since the control planes are on the critical path.
    const main = body();
    const stopOthers = main.catch(() => scope.cancel());
    const [others] = await Promise.allSettled([scope.run(() => this.#afterHeadStart(nodes)), stopOthers]);
    const result = await main.catch((error: unknown) => {
      throw failureOf([...problemsOf(error), ...this.#problems(nodes)]);
    });
    if (others.status === 'rejected') throw others.reason;
    return result;
  }

  results(): FirstBootResult['nodes'] {
    return this.#spec.nodes.map(({ name, address }) => {
      const outcome = this.#outcomes.get(name);
      return { name, address, action: outcome && 'action' in outcome ? outcome.action : 'unchanged' };
    });
  }

  async #afterHeadStart(nodes: readonly SpecNode[]): Promise<void> {
    const count = nodes.filter((node) => this.installs(node)).length;
    // They have the whole of the bootstrap in hand, and would compete with the control planes at each step before it.
    const forming = count > 0 && this.#plan.bootstrap.action === 'bootstrap';
    if (count > CROWD || (forming && patched('control-planes-go-first'))) await sleep(HEAD_START_MS);
    await this.all(nodes);
  }

  #problems(nodes: readonly SpecNode[]): Problem[] {
    return nodes.flatMap(({ name }) => {
      const outcome = this.#outcomes.get(name);
      return outcome && 'problems' in outcome ? outcome.problems : [];
    });
  }

  #start(node: SpecNode): NodeJob {
    const install = this.#installs.get(node.name);
    this.#run.node(
      node.name,
      install ? 'applying' : 'checking',
      install ? 'it to take its config' : 'it to report its pinned config',
    );
    if (install) this.#audit.node(node.name, { action: 'started' });
    return {
      access: accessOf(this.#spec),
      node,
      install,
      peers: this.#spec.nodes.length,
      reportTo: this.#run.reportTo(),
    };
  }

  #settle(node: SpecNode, outcome: NodeOutcome): void {
    this.#outcomes.set(node.name, outcome);
    this.#run.node(node.name, 'action' in outcome ? 'converged' : 'failed');
    this.#audit.node(
      node.name,
      'action' in outcome ? { action: outcome.action, after: node.configDigest } : { action: 'failed' },
    );
  }

  async #group(all: NodeJob[], index: number): Promise<void> {
    const jobs = all.slice(index * GROUP_SIZE, (index + 1) * GROUP_SIZE);
    const outcomes = await executeOwnChild<typeof provisionGroup>('provisionGroup', {
      workflowId: `${workflowInfo().workflowId}/group/${index + 1}`,
      args: [jobs.map((job) => ({ ...job, inOneStep: true }))],
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      priority: BEHIND_CONTROL_PLANES,
      staticSummary: `Provision ${jobs.length} workers, group ${index + 1}`,
    }).catch((error: unknown) =>
      jobs.map(({ node }): NodeOutcome => ({ name: node.name, problems: problemsOf(error, node.name) })),
    );
    for (const [position, job] of jobs.entries())
      this.#settle(job.node, outcomes[position] ?? { name: job.node.name, problems: [] });
  }
}
