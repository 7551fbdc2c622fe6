import type { Hardware } from '../identity.js';
import type { Plan, PlannedDisk } from '../plan.js';
import type { Effect } from '../roll/types.js';
import type { Role } from '../spec/fields.js';
import type { NodeRef } from '../spec/views.js';
import type { Component } from '../upgrade/components.js';
import type { PullStep, StageStep } from '../upgrade/steps.js';

export interface StepNode extends NodeRef {
  role: Role;
}

/** Erases one disk of a machine in maintenance mode. A `repair` does so for a control plane that etcd is missing. */
export interface InstallStep {
  kind: 'install' | 'repair';
  node: StepNode;
  hardware: Hardware;
  /** Missing for a machine that installs nothing. One that has Talos already keeps its `systemDisk`. */
  disk: PlannedDisk | undefined;
  systemDisk?: PlannedDisk | undefined;
}

/** Brings a configured node from one config to another. What differs is in the plan's entry for that node. */
export interface UpdateStep {
  kind: 'update';
  node: StepNode;
  hardware: Hardware | undefined;
  from: string;
  to: string;
  effect: Effect;
  drain: boolean;
  reboot: boolean;
  /** Steps with the same number run at once, and end before the next number begins. */
  batch: number;
  /** The node only gets its new mesh keys here. A later step waits for it, since a link needs both its ends changed. */
  sendOnly?: true;
  /** It gets another Talos in the same turn. */
  talos?: { from: string; to: string };
  /** These keep their images until their stage, so `to` is not the pin yet. */
  held?: Component[];
  /** The roll pauses after this node, unless it is the last. */
  pause?: true;
}

/** One thing that a run will do. `changed` says whether the spec differs there from the one that was last applied. */
export type PlanStep =
  | InstallStep
  | UpdateStep
  | PullStep
  | StageStep
  /** Applies kube-proxy, CoreDNS and Flannel as Talos now renders them. */
  | { kind: 'manifests' }
  /** A backup. `before` completes "before". */
  | { kind: 'snapshot'; before: string }
  /** `adopt` records a running etcd in the ledger. `wait` leaves the decision until etcd has settled. */
  | { kind: 'bootstrap'; action: 'bootstrap' | 'adopt' | 'wait'; node: string | undefined }
  /** `objects` reads "DaemonSet kube-system/cilium", and `more` counts those left out of it. */
  | { kind: 'cni'; digest: string; objects: string[]; more: number; changed: boolean }
  /** The labels, annotations and taints that go through the Kubernetes API. */
  | { kind: 'labels'; nodes: string[]; changed: boolean }
  | { kind: 'gates'; gates: ('etcd' | 'kubernetes' | 'cni' | 'health')[] }
  /** Writes the applied record, which schedules read. */
  | { kind: 'record' }
  | { kind: 'ingress'; hosts: string[]; changed: boolean }
  /** A member that the spec no longer declares. The run leaves it as it is. */
  | { kind: 'undeclared'; node: StepNode }
  /** A machine that is not installed in this run, since a staged node has yet to reboot. */
  | { kind: 'postponed'; node: StepNode };

/** The result of planCluster, and what applyCluster walks. With a problem it has no steps. */
export interface ClusterPlan extends Plan {
  steps: PlanStep[];
  /**
   * Covers the spec and the steps, with each machine and disk, so an approval of it holds for nothing else. It leaves
   * out where configs are stored, so the plan of a file that is not prepared yet has the digest of the later run.
   */
  digest: string;
}

export function isChange(step: PlanStep): boolean {
  switch (step.kind) {
    case 'repair':
    case 'install':
    case 'update':
    case 'kubernetes':
    case 'manifests':
    case 'bootstrap':
      return true;
    case 'cni':
    case 'labels':
    case 'ingress':
      return step.changed;
    case 'pull':
    case 'snapshot':
    case 'gates':
    case 'record':
    case 'undeclared':
    case 'postponed':
      return false;
  }
}

export function stepsOf<Kind extends PlanStep['kind']>(
  steps: readonly PlanStep[],
  ...kinds: Kind[]
): (PlanStep & { kind: Kind })[] {
  return steps.filter((step): step is PlanStep & { kind: Kind } => kinds.some((kind) => kind === step.kind));
}

export function countSteps(steps: readonly PlanStep[]): { disksErased: number; reboots: number; drains: number } {
  const updates = stepsOf(steps, 'update');
  return {
    disksErased: stepsOf(steps, 'install', 'repair').filter(({ disk }) => disk).length,
    reboots: updates.filter(({ reboot }) => reboot).length,
    drains: updates.filter(({ drain }) => drain).length,
  };
}
