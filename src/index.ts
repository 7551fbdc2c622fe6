// The package's exports. They load zod and the Temporal client, and neither the worker nor its native module.
export { type ClientOptions, FirstbootClient, type LatestRun } from './client.js';
export { type ClusterRun, type Run, RunFailedError } from './client/run.js';
export type { ClusterRef } from './domain/applied.js';
export type { Answer, ApplyOptions, PlanStatus } from './domain/approval.js';
export type { BackupEntry, BackupList, BackupResult, BackupSummary } from './domain/backup/manifest.js';
export type { BackupQuery } from './domain/backup/query.js';
export type { WorkflowArgs, WorkflowResult, WorkflowType } from './domain/catalog.js';
export type { ClusterDiff, ValueChange } from './domain/diff/values.js';
export type { ClusterSummary, FleetState } from './domain/fleet/summary.js';
export { type Fleet, type FleetOptions, listClusters } from './fleet/list.js';
export { digestOf } from './adapters/digest.js';
export type { RetireInput, RetireResult } from './domain/bootstrap/retirement.js';
export type { IngressResult } from './domain/ingress/result.js';
export {
  approvedSpec,
  type BootstrapPlan,
  type ClusterPlan,
  type NodePlan,
  type Plan,
  type RemovalPlan,
  type RestorePlan,
} from './domain/plan/plan.js';
export { countSteps, type PlanStep } from './domain/plan/steps.js';
export { type Problem, PROBLEM_TYPES, ProblemError, type ProblemType } from './domain/problems.js';
export type { RestoreInput, RestoreResult } from './domain/restore/types.js';
export type {
  DestroyInput,
  HoldInput,
  RebootInput,
  ReleaseInput,
  RemovalInput,
  RemoveInput,
  ReplaceInput,
  RotateInput,
  ShutdownInput,
} from './domain/request.js';
export type { DestroyResult, RemoveResult, ReplaceResult } from './domain/removal/types.js';
export type {
  ApplyResult,
  BootstrapOutcome,
  FirstBootResult,
  KubeconfigSummary,
  PowerResult,
} from './domain/results.js';
export type { RollResult } from './domain/roll/types.js';
export type { RotationResult } from './domain/rotation/record.js';
export type { Role } from './domain/spec/fields.js';
export { checkSpec, parseSpec, type SpecCheck } from './domain/spec/parse.js';
export { type Spec, type SpecInput, type SpecIssue, type SpecNode, specSchema } from './domain/spec/schema.js';
export { lockId, type NodeStatus, type RunStatus } from './domain/status.js';
export type { RenewResult } from './domain/verify/lifetimes.js';
export type { CheckResult, VerifyReport } from './domain/verify/report.js';
