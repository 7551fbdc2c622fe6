import type { ClusterPlan } from './steps.js';

export const PLAN_QUERY = 'plan';
/** Each is the name of an update and of a signal. */
export const APPROVE = 'approve';
export const REJECT = 'reject';
/** The phase of a run that waits for its answer. */
export const APPROVAL_PHASE = 'approval';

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
