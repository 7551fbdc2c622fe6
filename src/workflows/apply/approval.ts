import { condition, defineQuery, defineSignal, defineUpdate, setHandler } from '@temporalio/workflow';
import {
  type Answer,
  APPROVAL_PHASE,
  APPROVE,
  DEFAULT_APPROVAL_TIMEOUT,
  PLAN_QUERY,
  type PlanStatus,
  REJECT,
} from '../../domain/apply/approval.js';
import { describeSteps } from '../../domain/apply/describe.js';
import type { ClusterPlan } from '../../domain/apply/steps.js';
import { textAt } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';
import { ProblemError } from '../../domain/problems.js';
import type { Change } from '../run/lock.js';
import type { Run } from '../run/run.js';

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
        (value?: unknown) => {
          this.#take(verdict, answerIn(value));
          return { ...this.#status, plan: undefined };
        },
        { description, validator: (value?: unknown) => this.#validate(answerIn(value)) },
      );
    }
  }

  /** For a plan that nobody will be asked about. */
  show(plan: ClusterPlan): void {
    this.#status = { approval: 'not-needed', plan };
  }

  /** Returns once the plan is approved, and fails if it is rejected or nobody answers. */
  async ask({ audit, spec }: Change, plan: ClusterPlan): Promise<void> {
    const timeout = spec.timeouts.approval ?? DEFAULT_APPROVAL_TIMEOUT;
    const expiresAt = new Date(Date.now() + toMs(timeout)).toISOString();
    this.#status = { approval: 'waiting', plan, expiresAt };
    for (const [verdict, answer] of this.#early)
      if (verdict === 'rejected' || answer.digest) this.#take(verdict, answer);
    this.#run.phase(APPROVAL_PHASE, `an answer to its plan, until ${expiresAt}: firstboot approve ${spec.cluster}`);
    this.#run.explain(describeSteps(plan.steps));
    await condition(() => this.#status.approval !== 'waiting', toMs(timeout), {
      summary: 'Wait for approve or reject',
    });
    this.#run.explain([]);
    this.#run.phase('answered');

    const { approval, by } = this.#status;
    const who = by ? ` by ${by}` : '';
    if (approval === 'waiting') this.#status = { approval: 'expired', plan };
    audit.note('approval', `${this.#status.approval}${who}`);
    if (approval === 'approved') return;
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
    else if (!this.#refusal(answer)) this.#status = { approval: verdict, plan: this.#status.plan, by: answer.by };
  }
}
