import { CancellationScope, isCancellation, log, workflowInfo } from '@temporalio/workflow';
import type { AuditNode, AuditRecord } from '../../domain/audit.js';
import type { Plan } from '../../domain/plan.js';
import type { Problem } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { accessOf } from '../../domain/spec/views.js';
import { activity } from './activity.js';
import { problemsOf } from './failures.js';

/** The record that a changing run leaves in the store. */
export class Audit {
  readonly #spec: Spec;
  readonly #nodes: Map<string, AuditNode>;
  readonly #notes: Record<string, string> = {};
  #begun: Promise<void> | undefined;

  constructor(spec: Spec) {
    this.#spec = spec;
    this.#nodes = new Map(
      spec.nodes.map(({ name, address }) => [name, { name, address, before: null, after: null, action: 'untouched' }]),
    );
  }

  /** Takes the digests that the nodes start from, and records the run as running, so that a terminated one shows. */
  begin(plan: Plan): void {
    for (const { name, liveDigest = null } of plan.nodes) this.node(name, { before: liveDigest, after: liveDigest });
    if (plan.problems.length === 0) this.#begun = this.#write({ outcome: 'running' }, '30s');
  }

  node(name: string, change: Partial<Pick<AuditNode, 'before' | 'after' | 'action'>>): void {
    Object.assign(this.#nodes.get(name) ?? {}, change);
  }

  note(name: string, text: string): void {
    this.#notes[name] = text;
  }

  async around<Result>(body: () => Promise<Result>): Promise<Result> {
    let result: Result;
    try {
      result = await body();
    } catch (error) {
      await (isCancellation(error) ? this.#end('cancelled') : this.#end('failed', problemsOf(error)[0]));
      throw error;
    }
    await this.#end('succeeded');
    return result;
  }

  async #end(outcome: AuditRecord['outcome'], problem?: Problem): Promise<void> {
    await this.#begun;
    const failure = problem && { type: problem.type, message: problem.message };
    // A run that has already waited out the store does not wait for it again.
    await this.#write(
      { outcome, failure, endedAt: new Date().toISOString() },
      problem?.type === 'StoreUnavailable' ? '1ms' : '30s',
    );
  }

  /** A record that cannot be written is logged, and does not change the outcome of work that is already done. */
  async #write(state: Pick<AuditRecord, 'outcome' | 'failure' | 'endedAt'>, budget: string): Promise<void> {
    const { workflowType, workflowId, runId, startTime, parent } = workflowInfo();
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
    const origin = { workflowId: parent?.workflowId ?? workflowId, runId: parent?.runId ?? runId };
    try {
      const plan = { summary: `Write the audit record: ${state.outcome}`, budget };
      await CancellationScope.nonCancellable(() =>
        activity('writeAudit', { access: accessOf(this.#spec), record, origin, budget }, plan),
      );
    } catch (error) {
      log.error('The audit record was not written', { cluster, cause: problemsOf(error)[0]?.message });
    }
  }
}
