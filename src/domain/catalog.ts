import type { ClusterRef } from './applied.js';
import type { ApplyOptions } from './approval.js';
import type { BackupList, BackupResult } from './backup/manifest.js';
import type { BackupQuery } from './backup/query.js';
import type { RetireInput, RetireResult } from './bootstrap/retirement.js';
import type { ClusterDiff } from './diff/values.js';
import type { IngressResult } from './ingress/result.js';
import type { ClusterPlan, RemovalPlan, RestorePlan } from './plan/plan.js';
import type { DestroyResult, RemoveResult, ReplaceResult } from './removal/types.js';
import type {
  DestroyInput,
  HoldInput,
  RebootInput,
  ReleaseInput,
  RemovalInput,
  RemoveInput,
  ReplaceInput,
  RotateInput,
  ShutdownInput,
} from './request.js';
import type { RestoreInput, RestoreResult } from './restore/types.js';
import type { ApplyResult, FirstBootResult, PowerResult } from './results.js';
import type { RollResult } from './roll/types.js';
import type { RotationResult } from './rotation/record.js';
import type { SpecInput } from './spec/schema.js';
import type { RenewResult } from './verify/lifetimes.js';
import type { VerifyReport } from './verify/report.js';

/** The workflows that people and schedules start. */
export interface Workflows {
  applyCluster: (spec: SpecInput, options?: ApplyOptions) => Promise<ApplyResult>;
  firstBoot: (spec: SpecInput, options?: ApplyOptions) => Promise<FirstBootResult>;
  rollConfig: (spec: SpecInput, options?: ApplyOptions) => Promise<RollResult>;
  rebootCluster: (input: RebootInput, options?: ApplyOptions) => Promise<RollResult>;
  holdNode: (input: HoldInput, options?: ApplyOptions) => Promise<PowerResult>;
  releaseNode: (input: ReleaseInput, options?: ApplyOptions) => Promise<PowerResult>;
  shutdownCluster: (input: ShutdownInput, options?: ApplyOptions) => Promise<PowerResult>;
  startCluster: (spec: SpecInput, options?: ApplyOptions) => Promise<PowerResult>;
  rotateSecrets: (input: RotateInput, options?: ApplyOptions) => Promise<RotationResult>;
  retireBootstrap: (input: RetireInput, options?: ApplyOptions) => Promise<RetireResult>;
  restoreCluster: (input: RestoreInput, options?: ApplyOptions) => Promise<RestoreResult>;
  planRestore: (input: RestoreInput) => Promise<RestorePlan>;
  removeNode: (input: RemoveInput, options?: ApplyOptions) => Promise<RemoveResult>;
  replaceNode: (input: ReplaceInput, options?: ApplyOptions) => Promise<ReplaceResult>;
  destroyCluster: (input: DestroyInput, options?: ApplyOptions) => Promise<DestroyResult>;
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
  rebootCluster: true,
  holdNode: true,
  releaseNode: true,
  shutdownCluster: true,
  startCluster: true,
  rotateSecrets: true,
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

/** The one command that resumes each type of run that erases something. */
export const ERASING_COMMANDS = new Map([
  ['removeNode', 'remove'],
  ['replaceNode', 'replace'],
  ['destroyCluster', 'destroy'],
  ['restoreCluster', 'restore'],
  ['retireBootstrap', 'retire'],
]);

export function erases({ type }: { type: string }): boolean {
  return ERASING_COMMANDS.has(type);
}

/** Whether the store has to hold the approval of such a run's plan. */
export function isApprovedInStore({ type }: { type: string }): boolean {
  return erases({ type }) || ['rebootCluster', 'holdNode', 'shutdownCluster', 'rotateSecrets'].includes(type);
}
