import { z } from 'zod';
import type { AnyPlan } from './plan/plan.js';
import { ProblemError } from './problems.js';
import { digestSchema } from './spec/fields.js';

export const PLAN_QUERY = 'plan';
/** Each is the name of an update and of a signal. */
export const APPROVE = 'approve';
export const REJECT = 'reject';
/** The phase of a run that waits for its answer. */
export const APPROVAL_PHASE = 'approval';
/** The spec's `timeouts.approval` has no default of its own, so that an earlier lock file stays the same spec. */
export const DEFAULT_APPROVAL_TIMEOUT = '24h';

/** The second argument of a changing workflow. */
export interface ApplyOptions {
  /** Go ahead without asking, where the store need hold no approval. `false` has any workflow ask. */
  yes?: boolean | undefined;
  /** The digest of a saved plan. If the run's own differs, it fails as PlanStale and changes nothing. */
  plan?: string | undefined;
  /** A program is about to answer. The run keeps its lock for a moment, so that it need not plan twice. */
  attended?: boolean | undefined;
  /** Change nodes outside `roll.window`. */
  ignoreWindow?: boolean | undefined;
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
  plan?: AnyPlan | undefined;
  /** While it waits: set where the store has to hold the approval. */
  inStore?: true | undefined;
  /** While it waits: when it gives up, as ApprovalTimeout. */
  expiresAt?: string | undefined;
  by?: string | undefined;
}

const optionsSchema = z
  .strictObject({
    yes: z.boolean().optional(),
    plan: digestSchema.optional(),
    attended: z.boolean().optional(),
    ignoreWindow: z.boolean().optional(),
  })
  .nullish();

export function parseApplyOptions(input: unknown): ApplyOptions {
  const parsed = optionsSchema.safeParse(input);
  if (parsed.success) return parsed.data ?? {};
  throw new ProblemError({
    type: 'InvalidSpec',
    message:
      'The second argument must be an object such as {"yes": true}, with at most "plan", a plan\'s digest, "attended" and "ignoreWindow" beside it.',
    next: 'Nothing was changed. Correct it and start again.',
  });
}

/** Each is the name of a signal of applyCluster and rollConfig. */
export const PAUSE = 'pause';
export const CONTINUE = 'continue';
/** The query for a `PauseState`. */
export const PAUSE_QUERY = 'pauseState';
export const PAUSED_PHASE = 'paused';
/** The phase of a run that waits for `roll.window`. */
export const WINDOW_PHASE = 'window';

/** `requested`: the run finishes the nodes that it has begun, and starts no other. */
export type PauseState = 'none' | 'requested' | 'paused';
