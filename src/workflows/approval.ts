import {
  allHandlersFinished,
  condition,
  defineQuery,
  defineSignal,
  defineUpdate,
  setHandler,
} from '@temporalio/workflow';
import {
  type Answer,
  APPROVAL_PHASE,
  APPROVE,
  DEFAULT_APPROVAL_TIMEOUT,
  PLAN_QUERY,
  type PlanStatus,
  REJECT,
} from '../domain/approval.js';
import { textAt } from '../domain/config/tree.js';
import { toMs } from '../domain/duration.js';
import type { AnyPlan } from '../domain/plan/plan.js';
import { describePlan } from '../domain/plan/summary.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { failureOf } from './run/failures.js';
import type { Change } from './run/lock.js';
import { Run } from './run/run.js';

const VERDICTS = [
  [APPROVE, 'approved', 'Go ahead with the plan that this run shows. It needs no input'],
  [REJECT, 'rejected', 'End this run without a change. It needs no input'],
] as const;

type Verdict = (typeof VERDICTS)[number][1];

/** Anyone can send anything, and the web UI sends an empty text for no input. */
function answerIn(value: unknown): Answer {
  return { digest: textAt(value, 'digest') || undefined, by: textAt(value, 'by')?.slice(0, 200) || undefined };
}

/** Shows a run's plan, and takes a person's answer to it. */
export class Approval {
  #status: PlanStatus = { approval: 'planning' };
  /** The answer that is being looked into. */
  #given: [Verdict, Answer] | undefined;
  /** Signals that came before the plan. An approval among them counts only if it names that plan. */
  readonly #early: [Verdict, Answer][] = [];
  readonly #run: Run;

  constructor(run: Run) {
    this.#run = run;
    setHandler(defineQuery<PlanStatus>(PLAN_QUERY), () => this.#status, {
      description: 'The plan, and whether it waits for approval',
    });
    for (const [name, verdict, description] of VERDICTS) {
      setHandler(defineSignal<[unknown?]>(name), (value) => this.#take(verdict, answerIn(value)), { description });
      setHandler(
        defineUpdate<PlanStatus, [unknown?]>(name),
        async (value?: unknown) => {
          this.#take(verdict, answerIn(value));
          await condition(() => !this.#given);
          if (this.#status.approval !== 'waiting') return { ...this.#status, plan: undefined };
          const message = 'The approval of this plan has to be in the store. The run still waits.';
          throw failureOf([
            { type: 'SpecNotPrepared', message, next: `Run: firstboot approve ${this.#status.plan?.cluster}` },
          ]);
        },
        { description, validator: (value?: unknown) => this.#validate(answerIn(value)) },
      );
    }
  }

  /** For a plan that nobody will be asked about. */
  show(plan: AnyPlan): void {
    this.#status = { approval: 'not-needed', plan };
  }

  ask({ cluster, timeouts }: Spec, plan: AnyPlan, inStore: boolean): void {
    const expiresAt = new Date(Date.now() + toMs(timeouts.approval ?? DEFAULT_APPROVAL_TIMEOUT)).toISOString();
    this.#status = { approval: 'waiting', plan, expiresAt, ...(inStore && { inStore }) };
    for (const [verdict, answer] of this.#early)
      if (verdict === 'rejected' || answer.digest) this.#take(verdict, answer);
    this.#run.phase(APPROVAL_PHASE, `an answer to its plan, until ${expiresAt}: firstboot approve ${cluster}`);
    this.#run.explain(describePlan(plan));
  }

  /**
   * True once the plan is approved, and false if `withinMs` pass first. It fails if the plan is rejected or its time is
   * up. An approval counts only where `counts` says so.
   */
  async awaitAnswer({ audit, spec }: Change, counts: () => Promise<boolean>, withinMs = Infinity): Promise<boolean> {
    const { plan, expiresAt = '' } = this.#status;
    const end = Math.min(Date.parse(expiresAt), Date.now() + withinMs);
    while (this.#status.approval === 'waiting') {
      await condition(() => this.#given !== undefined, Math.max(1, end - Date.now()), {
        summary: 'Wait for approve or reject',
      });
      const [verdict, answer] = this.#given ?? [];
      if (!verdict && end < Date.parse(expiresAt)) return false;
      try {
        if (verdict !== 'approved' || (await counts()))
          this.#status = { approval: verdict ?? 'expired', plan, by: answer?.by };
      } finally {
        this.#given = undefined;
      }
    }
    await condition(allHandlersFinished);
    this.#run.explain([]);
    this.#run.phase('answered');
    const { approval, by } = this.#status;
    const who = by ? ` by ${by}` : '';
    audit.note('approval', `${approval}${who}`);
    if (approval === 'approved') return true;
    const timeout = spec.timeouts.approval ?? DEFAULT_APPROVAL_TIMEOUT;
    throw new ProblemError({
      type: approval === 'rejected' ? 'PlanRejected' : 'ApprovalTimeout',
      message: `The plan was ${approval === 'rejected' ? `rejected${who}` : `not answered within ${timeout}`}. No machine was changed.`,
      next: `To go ahead, start again and run: firstboot approve ${spec.cluster}`,
    });
  }

  #validate(answer: Answer): void {
    const refusal = this.#refusal(answer);
    if (refusal) throw new Error(refusal);
  }

  #refusal({ digest }: Answer): string | undefined {
    const { approval, plan } = this.#status;
    const { runsAs } = this.#run.status();
    if (runsAs) return `The run ${runsAs} does the work, and takes the answer.`;
    if (approval !== 'waiting') return `This run does not wait for an answer: its approval is "${approval}".`;
    return digest && digest !== plan?.digest ? `This run waits with another plan, ${plan?.digest}.` : undefined;
  }

  #take(verdict: Verdict, answer: Answer): void {
    if (this.#status.approval === 'planning') this.#early.push([verdict, answer]);
    else if (!this.#refusal(answer)) this.#given ??= [verdict, answer];
  }
}
