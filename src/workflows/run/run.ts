import {
  ApplicationFailure,
  defineQuery,
  defineSignal,
  isCancellation,
  log,
  proxyLocalActivities,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { ActivityInput, ActivityName, ActivityOutput, LocalActivities } from '../../activities/index.js';
import type { HeldLock } from '../../domain/lock.js';
import type { Problem } from '../../domain/problems.js';
import type { Role } from '../../domain/spec/fields.js';
import type { NodeRef } from '../../domain/spec/views.js';
import {
  type NodeStatus,
  PROGRESS_SIGNAL,
  progressIn,
  renderDetails,
  type ReportTo,
  type RunStatus,
  STATUS_QUERY,
  type Waiting,
  type Watch,
} from '../../domain/status.js';
import { activity, type ActivityPlan } from './activity.js';
import { failureOf, problemsOf } from './failures.js';
import { attributeTags, builtInTags, type Tags } from './tags.js';

const statusQuery = defineQuery<RunStatus>(STATUS_QUERY);
const progressSignal = defineSignal<[unknown]>(PROGRESS_SIGNAL);
const local = proxyLocalActivities<LocalActivities>({ startToCloseTimeout: '10s', retry: { maximumAttempts: 3 } });

const AFTER_DRAIN = ['rebooting', 'booting', 'rejoining', 'uncordoning'];

export type ShownActivity = ActivityPlan & {
  /** What the step waits for until it says something more exact. It completes "waiting for". */
  waitingFor: string;
  /** The node that the step is about. Its waits then show on that node's line. */
  node?: string;
};

/** A run's status: it answers the query, keeps the web UI's current details, and runs the steps that it shows. */
export class Run {
  /** Set while the run holds the lock in the store. */
  lock: HeldLock | undefined;
  /** The nodes that have installed their new Talos ahead of their turn. */
  readonly installedAhead = new Set<string>();
  readonly #status: Omit<RunStatus, 'nodes'>;
  readonly #nodes = new Map<string, NodeStatus & { open: boolean }>();
  /** The nodes whose drain comes after an install, and may be over before it is reported. */
  readonly #toDrain = new Set<string>();
  readonly #steps = new Map<string, Waiting>();
  #explanation: readonly string[] = [];
  #tags: Tags | undefined;
  #drawing = false;

  constructor() {
    const { workflowType, startTime } = workflowInfo();
    this.#status = { workflow: workflowType, phase: 'starting', startedAt: startTime.toISOString(), problems: [] };
    setHandler(statusQuery, () => this.status(), { description: 'The phase, and what each node waits for' });
    setHandler(progressSignal, (updates) => this.#take(updates), {
      description: 'Sent by activities, to keep the status current',
    });
  }

  /** Names the cluster and the nodes on show. */
  show(cluster: string, nodes: readonly (NodeRef & { role: Role })[] = []): void {
    this.#status.cluster = cluster;
    for (const { name, address, role } of nodes) {
      this.#nodes.set(name, { name, address, role, phase: 'pending', since: this.#status.startedAt, open: false });
    }
    this.#redraw();
  }

  /** As `show`, and lets the web UI's list be filtered by cluster and phase. */
  async open(cluster: string, nodes: readonly (NodeRef & { role: Role })[] = []): Promise<void> {
    this.show(cluster, nodes);
    this.#tags = (await local.canSetSearchAttributes()) ? attributeTags(cluster) : builtInTags(cluster);
  }

  phase(phase: string, waitingFor?: string): void {
    Object.assign(this.#status, { phase, waitingFor });
    this.#tags?.phase(phase);
    log.info('Phase', { cluster: this.#status.cluster, phase });
    this.#redraw();
  }

  /** A node with something to wait for takes its activities' reports; one without has settled, and ignores late ones. */
  node(name: string, phase: string, waitingFor?: string): void {
    const node = this.#nodes.get(name);
    if (node)
      Object.assign(
        node,
        { phase, waitingFor, open: waitingFor !== undefined },
        phase !== node.phase && { since: new Date().toISOString() },
        (phase === 'draining' || (this.#toDrain.has(name) && AFTER_DRAIN.includes(phase))) && { cordoned: true },
      );
    this.#redraw();
  }

  willDrain(name: string): void {
    this.#toDrain.add(name);
  }

  uncordoned(name: string): void {
    this.#toDrain.delete(name);
    delete this.#nodes.get(name)?.cordoned;
  }

  /** The nodes whose drain has begun, and which have not been seen uncordoned. */
  cordoned(): string[] {
    return [...this.#nodes.values()].filter(({ cordoned }) => cordoned).map(({ name }) => name);
  }

  /** Puts a numbered list at the top of the web UI's details. */
  explain(lines: readonly string[]): void {
    this.#explanation = lines;
    this.#redraw();
  }

  inGroup(workflowId: string | undefined, waitingFor?: string): void {
    Object.assign(this.#status, { group: workflowId, waitingFor });
    this.#redraw();
  }

  reportTo(): ReportTo {
    const { workflowId, runId } = workflowInfo();
    return { workflowId, runId, lock: this.lock };
  }

  runsAs(workflowId: string): void {
    this.#status.runsAs = workflowId;
    this.phase('delegated', `the run ${workflowId}, which holds the cluster's lock and shows each node`);
  }

  async step<Name extends ActivityName>(
    name: Name,
    input: ActivityInput<Name>,
    plan: ShownActivity,
  ): Promise<ActivityOutput<Name>> {
    const subject: Watch['subject'] = plan.node === undefined ? { step: name } : { node: plan.node };
    if (plan.node === undefined) this.#steps.set(name, { reason: plan.waitingFor });
    else this.node(plan.node, this.#nodes.get(plan.node)?.phase ?? name, plan.waitingFor);
    this.#redraw();
    try {
      return await activity(name, input, plan, { ...this.reportTo(), subject });
    } finally {
      if (plan.node === undefined) this.#steps.delete(name);
      this.#redraw();
    }
  }

  end(phase: 'done' | 'failed' | 'cancelled', problems: Problem[] = []): void {
    this.#status.problems = problems;
    const failed = new Set(problems.map(({ node }) => node));
    for (const { name, phase: last, open } of this.#nodes.values())
      this.node(name, failed.has(name) ? 'failed' : open ? 'stopped' : last);
    this.phase(phase);
    setCurrentDetails(renderDetails(this.status()));
  }

  status(): RunStatus {
    const steps = [...this.#steps.values()];
    const byStep = new Map(steps.flatMap((step) => step.nodes ?? []));
    return {
      ...this.#status,
      waitingFor: steps.map(({ reason }) => reason).join(', and for ') || this.#status.waitingFor,
      nodes: [...this.#nodes.values()].map(({ open: _, ...node }) => ({
        ...node,
        waitingFor: node.waitingFor ?? byStep.get(node.name),
      })),
    };
  }

  #take(updates: unknown): void {
    // Anyone can send a signal, and a handler that throws would stall the run.
    for (const update of progressIn(updates)) {
      const { subject } = update;
      const node = 'node' in subject ? this.#nodes.get(subject.node) : undefined;
      if (node?.open) this.node(node.name, update.phase ?? node.phase, update.reason);
      else if ('step' in subject && this.#steps.has(subject.step)) this.#steps.set(subject.step, update);
    }
    this.#redraw();
  }

  /** Draws once for a burst of changes: once for each would be quadratic in the nodes. */
  #redraw(): void {
    if (this.#drawing) return;
    this.#drawing = true;
    void Promise.resolve().then(() => {
      this.#drawing = false;
      setCurrentDetails(renderDetails(this.status(), this.#explanation));
    });
  }
}

/** Gives a workflow its status, and makes whatever goes wrong in it one non-retryable failure that lists every problem. */
export async function withRun<Result>(body: (run: Run) => Promise<Result>): Promise<Result> {
  const run = new Run();
  try {
    const result = await body(run);
    run.end('done');
    return result;
  } catch (error) {
    if (isCancellation(error)) run.end('cancelled');
    const problems = problemsOf(error);
    run.end('failed', problems);
    throw error instanceof ApplicationFailure ? error : failureOf(problems);
  }
}
