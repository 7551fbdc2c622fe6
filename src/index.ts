// The package's exports. They load zod and the Temporal client, and neither the worker nor its native module.
export { type ClientOptions, FirstbootClient, type Run, RunFailedError } from './client.js';
export { digestOf } from './adapters/digest.js';
export type { RetireInput, RetireResult } from './domain/bootstrap/retirement.js';
export type { IngressResult } from './domain/ingress/result.js';
export { approvedSpec, type BootstrapPlan, type NodePlan, type Plan } from './domain/plan.js';
export { type Problem, PROBLEM_TYPES, ProblemError, type ProblemType } from './domain/problems.js';
export type { BootstrapOutcome, FirstBootResult, KubeconfigSummary } from './domain/results.js';
export type { RollNodePlan, RollPlan, RollResult } from './domain/roll/types.js';
export type { Role } from './domain/spec/fields.js';
export { checkSpec, parseSpec, type SpecCheck } from './domain/spec/parse.js';
export { type Spec, type SpecInput, type SpecIssue, type SpecNode, specSchema } from './domain/spec/schema.js';
export { lockId, type NodeStatus, type RunStatus } from './domain/status.js';
export type { RenewResult } from './domain/verify/lifetimes.js';
export type { CheckResult, VerifyReport } from './domain/verify/report.js';
