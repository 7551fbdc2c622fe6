import type { ClusterRef } from './apply/applied.js';
import type { ApplyOptions } from './apply/approval.js';
import type { ClusterPlan } from './apply/steps.js';
import type { BackupList, BackupResult } from './backup/manifest.js';
import type { BackupQuery } from './backup/query.js';
import type { RetireInput, RetireResult } from './bootstrap/retirement.js';
import type { ClusterDiff } from './diff/values.js';
import type { IngressResult } from './ingress/result.js';
import type { RestoreInput } from './restore/input.js';
import type { RestorePlan, RestoreResult } from './restore/types.js';
import type { DestroyInput, RemovalInput, RemoveInput, ReplaceInput } from './removal/request.js';
import type { DestroyResult, RemovalPlan, RemoveResult, ReplaceResult } from './removal/types.js';
import type { ApplyResult, FirstBootResult } from './results.js';
import type { RollResult } from './roll/types.js';
import type { SpecInput } from './spec/schema.js';
import type { RenewResult } from './verify/lifetimes.js';
import type { VerifyReport } from './verify/report.js';

/** The workflows that people and schedules start. */
export interface Workflows {
  applyCluster: (spec: SpecInput, options?: ApplyOptions) => Promise<ApplyResult>;
  firstBoot: (spec: SpecInput) => Promise<FirstBootResult>;
  rollConfig: (spec: SpecInput) => Promise<RollResult>;
  retireBootstrap: (input: RetireInput) => Promise<RetireResult>;
  restoreCluster: (input: RestoreInput) => Promise<RestoreResult>;
  planRestore: (input: RestoreInput) => Promise<RestorePlan>;
  removeNode: (input: RemoveInput) => Promise<RemoveResult>;
  replaceNode: (input: ReplaceInput) => Promise<ReplaceResult>;
  destroyCluster: (input: DestroyInput) => Promise<DestroyResult>;
  planRemoval: (input: RemovalInput) => Promise<RemovalPlan>;
  planCluster: (spec: SpecInput) => Promise<ClusterPlan>;
  diffCluster: (spec: SpecInput, only?: string[]) => Promise<ClusterDiff>;
  verifyCluster: (cluster: SpecInput | ClusterRef) => Promise<VerifyReport>;
  renewCredentials: (cluster: SpecInput | ClusterRef) => Promise<RenewResult>;
  backupCluster: (cluster: SpecInput | ClusterRef) => Promise<BackupResult>;
  listBackups: (cluster: SpecInput | ClusterRef, query?: BackupQuery) => Promise<BackupList>;
  publishIngress: (cluster: SpecInput | ClusterRef) => Promise<IngressResult>;
}

export type WorkflowType = keyof Workflows;
export type WorkflowArgs<Type extends WorkflowType> = Parameters<Workflows[Type]>;
export type WorkflowResult<Type extends WorkflowType> = Awaited<ReturnType<Workflows[Type]>>;

/** Whether each runs under the id `cluster/<name>` and holds the lock in the store. */
export const TAKES_LOCK = {
  applyCluster: true,
  firstBoot: true,
  rollConfig: true,
  retireBootstrap: true,
  restoreCluster: true,
  planRestore: false,
  removeNode: true,
  replaceNode: true,
  destroyCluster: true,
  planRemoval: false,
  planCluster: false,
  diffCluster: false,
  verifyCluster: false,
  renewCredentials: false,
  backupCluster: false,
  listBackups: false,
  publishIngress: false,
} as const satisfies Record<WorkflowType, boolean>;

export function takesLock(type: string): boolean {
  return Object.entries(TAKES_LOCK).some(([name, takes]) => takes && name === type);
}
