import { z } from 'zod';
import { type Problem, ProblemError } from '../problems.js';
import { digestSchema } from '../spec/fields.js';
import type { ClusterPlan } from './steps.js';

export const PLAN_QUERY = 'plan';
/** Each is the name of an update and of a signal. */
export const APPROVE = 'approve';
export const REJECT = 'reject';
/** The phase of a run that waits for its answer. */
export const APPROVAL_PHASE = 'approval';
/** The spec's `timeouts.approval` has no default of its own, so that an earlier lock file stays the same spec. */
export const DEFAULT_APPROVAL_TIMEOUT = '24h';

/** The second argument of applyCluster. */
export interface ApplyOptions {
  /** Go ahead without asking. */
  yes?: boolean | undefined;
  /** The digest of a saved plan. If the run's own differs, it fails as PlanStale and changes nothing. */
  plan?: string | undefined;
}

/** The optional argument of `approve` and `reject`. */
export interface Answer {
  /** The plan that the person saw. An answer to any other is refused. */
  digest?: string | undefined;
  /** For the audit record. */
  by?: string | undefined;
}

/** The answer to the query `plan`, during the run and after it. The updates return it without the plan. */
export interface PlanStatus {
  /** `not-needed`: the run was given `yes`, or its plan changes nothing or has problems. */
  approval: 'planning' | 'not-needed' | 'waiting' | 'approved' | 'rejected' | 'expired';
  plan?: ClusterPlan | undefined;
  /** While it waits: when it gives up, as ApprovalTimeout. */
  expiresAt?: string | undefined;
  by?: string | undefined;
}

const optionsSchema = z.strictObject({ yes: z.boolean().optional(), plan: digestSchema.optional() }).nullish();

export function parseApplyOptions(input: unknown): ApplyOptions {
  const parsed = optionsSchema.safeParse(input);
  if (parsed.success) return parsed.data ?? {};
  throw new ProblemError({
    type: 'InvalidSpec',
    message:
      'The second argument must be an object such as {"yes": true}, with at most "plan", a plan\'s digest, beside it.',
    next: 'Nothing was changed. Correct it and start again.',
  });
}

export function stalePlanProblem(which: 'saved' | 'approved'): Problem {
  return {
    type: 'PlanStale',
    message: `The spec or the machines have changed since the ${which} plan was made, so this run would take other steps. No machine was changed.`,
    next: 'Look at the new plan with: firstboot plan',
  };
}
