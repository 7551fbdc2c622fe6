import { CancellationScope, isCancellation, log, workflowInfo } from '@temporalio/workflow';
import type { AuditNode, AuditRecord } from '../../domain/audit.js';
import type { Plan } from '../../domain/plan/plan.js';
import type { Problem } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { accessOf } from '../../domain/spec/views.js';
import { activity } from './activity.js';
import { problemsOf } from './failures.js';
import type { Run } from './run.js';

/** The run that a person started, which differs from this one where it was started under another id. */
export function originOf(): { workflowId: string; runId: string } {
  const { parent, ...own } = workflowInfo();
  const { workflowId, runId } = parent ?? own;
  return { workflowId, runId };
}

/** The record that a changing run leaves in the store. */
export class Audit {
  readonly #run: Run;
  readonly #spec: Spec;
  readonly #nodes: Map<string, AuditNode>;
  readonly #notes: Record<string, string> = {};
  #begun: Promise<unknown> | undefined;

  constructor(run: Run, spec: Spec) {
    this.#run = run;
    this.#spec = spec;
    this.#nodes = new Map(
      spec.nodes.map(({ name, address }) => [name, { name, address, before: null, after: null, action: 'untouched' }]),
    );
  }

  /** Takes the digests that the nodes start from. */
  plan(plan: Pick<Plan, 'nodes'>): void {
    for (const { name, liveDigest = null } of plan.nodes) this.node(name, { before: liveDigest, after: liveDigest });
  }

  /** As `plan`, and records the run as running, so that a terminated one shows. */
  begin(plan: Pick<Plan, 'nodes' | 'problems'>): void {
    this.plan(plan);
    if (plan.problems.length === 0) this.#begun = this.#write({ outcome: 'running' }, '30s');
  }

  node(name: string, change: Partial<Pick<AuditNode, 'before' | 'after' | 'action'>>): void {
    Object.assign(this.#nodes.get(name) ?? {}, change);
  }

  note(name: string, text: string): void {
    this.#notes[name] = text;
  }

  /** A record that cannot be written does not change the outcome of work that is done, and the result says so. */
  async around<Result extends { warnings?: string[] }>(body: () => Promise<Result>): Promise<Result> {
    let result: Result;
    try {
      result = await body();
    } catch (error) {
      await (isCancellation(error) ? this.#end('cancelled') : this.#end('failed', problemsOf(error)[0]));
      throw error;
    }
    const warning = await this.#end('succeeded');
    return warning ? { ...result, warnings: [...(result.warnings ?? []), warning] } : result;
  }

  async #end(outcome: AuditRecord['outcome'], problem?: Problem): Promise<string | undefined> {
    await this.#begun;
    const cordoned = this.#run.cordoned();
    if (cordoned.length > 0) this.note('cordoned', cordoned.join(', '));
    const failure = problem && { type: problem.type, message: problem.message };
    // A run that has already waited out the store does not wait for it again.
    return this.#write(
      { outcome, failure, endedAt: new Date().toISOString() },
      problem?.type === 'StoreUnavailable' ? '1ms' : '30s',
    );
  }

  /** Returns a warning if it fails. */
  async #write(
    state: Pick<AuditRecord, 'outcome' | 'failure' | 'endedAt'>,
    budget: string,
  ): Promise<string | undefined> {
    const { workflowType, runId, startTime } = workflowInfo();
    const { cluster } = this.#spec;
    const record = {
      formatVersion: 1 as const,
      cluster,
      workflow: workflowType,
      runId,
      startedAt: startTime.toISOString(),
      notes: this.#notes,
      nodes: [...this.#nodes.values()],
      ...state,
    };
    try {
      const plan = { summary: `Write the audit record: ${state.outcome}`, budget };
      await CancellationScope.nonCancellable(() =>
        activity('writeAudit', { access: accessOf(this.#spec), record, origin: originOf(), budget }, plan),
      );
      return undefined;
    } catch (error) {
      const { message, next } = problemsOf(error)[0] ?? {};
      log.error('The audit record was not written', { cluster, cause: message });
      return `The audit record of this run was not written. ${message} ${next}`;
    }
  }
}
