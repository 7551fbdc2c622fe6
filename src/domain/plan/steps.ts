// The kinds of step. A run does nothing that is not one of these, and takes them in the plan's order.
import type { RetireRequest } from '../bootstrap/retirement.js';
import type { Hardware } from '../identity.js';
import type { DiskIdentity, PlannedDisk } from '../preflight/install-disk.js';
import type { RemovalAction } from '../removal/types.js';
import type { Wipe } from '../restore/types.js';
import type { Effect } from '../roll/types.js';
import type { SecretName, Stage } from '../rotation/stages.js';
import type { Role } from '../spec/fields.js';
import type { NodeRef } from '../spec/views.js';
import type { Component, Images } from '../upgrade/components.js';
import type { TalosMove } from '../upgrade/talos-guards.js';

export interface StepNode extends NodeRef {
  role: Role;
}

interface NodeStep {
  node: StepNode;
  /** Neighbouring steps with the same number run at once. */
  batch?: number;
}

interface ProvisionStep extends NodeStep {
  /** It runs beside the steps that follow, until the gate `workers`: behind a VIP, a worker has no API before etcd. */
  background?: true;
}

/** Gives a machine in maintenance mode its config. A `repair` does so for a control plane that etcd is missing. */
export interface InstallStep extends ProvisionStep {
  kind: 'install' | 'repair';
  hardware: Hardware;
  /** The disk that is erased. A machine that has Talos already keeps its `systemDisk`. */
  disk: PlannedDisk | undefined;
  systemDisk?: PlannedDisk | undefined;
  /** The cluster's own images of Kubernetes, which the node gets in place of its pin's. */
  images?: Images | undefined;
}

/** Waits until a machine that has its config runs it from its disk. */
export interface AwaitStep extends ProvisionStep {
  kind: 'await';
}

/** An install that does not wait for the drain. */
export interface Early {
  /** The installer of the Talos that the node runs, which is put back if the run stops before the reboot. */
  back?: string;
  /** It is installed during the turn of the batch before. */
  ahead?: true;
}

/** Brings a configured node from one config to another. What differs is in the plan's entry for that node. */
export interface UpdateStep extends NodeStep {
  kind: 'update';
  hardware: Hardware | undefined;
  from: string;
  to: string;
  effect: Effect;
  drain: boolean;
  reboot: boolean;
  /** The node only gets its new mesh keys here. A later step waits for it, since a link needs both its ends changed. */
  sendOnly?: true;
  /** It gets another Talos in the same turn: with `configFirst` after its config, which may take a `secondReboot`. */
  talos?: { from: string; to: string; configFirst?: true; secondReboot?: true } & Early;
  /** These keep their images until their stage, so `to` is not the pin yet. */
  held?: Component[];
  /** The address that it has until its reboot. */
  movesFrom?: string;
  /** Kubernetes goes back to the version of a snapshot, while etcd is empty. */
  goesBack?: true;
  /** It is only rebooted, and is sent no config. */
  rebootOnly?: true;
  /** The roll pauses after this node, unless it is the last. */
  pause?: true;
}

/** Each node fetches its images, so that one which is missing stops the run before any change. */
export interface PullStep {
  kind: 'pull';
  nodes: string[];
  /** Missing for the images of Kubernetes. */
  talos?: TalosMove;
}

/** One node in a stage, with the digests of its config. Without `held`, `to` is its pin. */
export interface StageNode {
  name: string;
  from: string;
  to: string;
  held?: Component[];
  pause?: true;
}

export interface StageStep {
  kind: 'kubernetes';
  components: Component[];
  from: string[];
  to: string[];
  /** The nodes of a batch change at once. */
  batches: StageNode[][];
}

/** One machine's way out. A `leave` is from a cluster that stays, and a `reset` from one that ends. */
export interface LeaveStep extends NodeStep {
  kind: 'leave' | 'reset';
  hardware: Hardware | undefined;
  action: RemovalAction;
  /** Every disk that loses something, and the volumes that become unreadable. */
  disks: (DiskIdentity | undefined)[];
  lockedVolumes: string[];
}

/** A node, with the machine that it must be and its name in Kubernetes, as far as those are known. */
export interface KnownNode extends StepNode {
  hardware: Hardware | undefined;
  kubernetesName: string | undefined;
}

/** Takes a node out of service until it is released. One that is not `running` is only put on record and cordoned. */
export interface HoldStep {
  kind: 'hold';
  node: KnownNode;
  running: boolean;
  drain: boolean;
}

/** Gives nodes their config of one stage of the rotation with this id. The nodes of a batch get it at once. */
export interface KeysStep {
  kind: 'keys';
  rotation: string;
  stage: Stage;
  /** The secrets that it acts on. */
  secrets: SecretName[];
  batches: string[][];
}

export type Gate = 'etcd' | 'kubeconfig' | 'kubernetes' | 'workers' | 'cni' | 'health' | 'staticPods';

export interface RecordStep {
  kind: 'record';
  /** Whether the spec becomes the applied one. */
  reached: boolean;
  /** The settings for unattended runs in which it differs from the applied one. */
  changed: string[];
  /** Only these are recorded, as members that run their pins. */
  only?: string[];
  /** The node whose replacement ends here. */
  replaced?: string | undefined;
}

/** One thing that a run will do. `changed` says whether it is known to change something, and is not only a check. */
export type PlanStep =
  | InstallStep
  | AwaitStep
  | UpdateStep
  | PullStep
  | StageStep
  | LeaveStep
  | RecordStep
  | HoldStep
  | KeysStep
  /** Gives the pods of every namespace both Kubernetes CAs. */
  | { kind: 'publishCas' }
  /** Talos cannot reboot a container, so its owner restarts it into the config `to`. */
  | { kind: 'awaitRestart'; node: StepNode; to: string }
  /** Takes out of Kubernetes what replaced keys have left there. */
  | { kind: 'purge' }
  /** Waits until every pod's token has been renewed since the service account key changed. */
  | { kind: 'awaitTokens' }
  /** Shows that the old CAs are refused, and makes the new pins the applied ones. */
  | { kind: 'rotated'; replaces: SecretName[] }
  /** Records the shutdown, and where Kubernetes answers, stops what would keep a volume in use. */
  | { kind: 'quiesce'; inKubernetes: boolean }
  | { kind: 'powerOff'; nodes: KnownNode[] }
  | { kind: 'awaitMachines'; nodes: KnownNode[] }
  /** `release` ends the hold of these nodes, whose cordon may stay `untilStart`. `resume` undoes `quiesce` once they are back. */
  | { kind: 'release' | 'resume'; nodes: KnownNode[]; untilStart?: true }
  /** Installs the Talos that a node runs, over another that an earlier run has left on its disk. */
  | { kind: 'putBack'; node: StepNode; hardware: Hardware | undefined; image: string; over: string }
  /** Applies kube-proxy, CoreDNS and Flannel as Talos now renders them. */
  | { kind: 'manifests' }
  /** Waits for what these nodes and the cluster had before an earlier run's last turn. */
  | { kind: 'settle'; nodes: string[] }
  /** A backup. `before` completes "before". A `lastResort` is whatever a member without a quorum still gives. */
  | { kind: 'snapshot'; before: string; lastResort?: true }
  /**
   * `adopt` records a running etcd in the ledger. `wait` leaves the decision until etcd has settled. `none` only brings
   * the ledger's list of control planes up to date, so that each is on record before it can hold data.
   */
  | { kind: 'bootstrap'; action: 'bootstrap' | 'adopt' | 'wait' | 'none'; node: string | undefined }
  /** The ledger has an earlier cluster under these secrets than the one that runs, which is `kubeSystemUid`. */
  | { kind: 'adoptRebuilt'; kubeSystemUid: string }
  /** `objects` reads "DaemonSet kube-system/cilium", and `more` counts those left out of it. */
  | { kind: 'cni'; digest: string; objects: string[]; more: number; changed: boolean }
  /** The labels, annotations and taints that go through the Kubernetes API. Without `only`, every node is checked. */
  | { kind: 'labels'; nodes: string[]; changed: boolean; only?: true }
  /** `voters` are the control planes of the gate `etcd`, where that is not all. */
  | { kind: 'gates'; gates: Gate[]; voters?: string[] }
  /** Deletes a Node that a machine leaves behind under its earlier hostname. */
  | { kind: 'deleteNode'; name: string; node: StepNode }
  | { kind: 'schedules'; changes: ScheduleEdit[] }
  /** Without hosts, it takes the cluster's routes out of Caddy. */
  | { kind: 'ingress'; hosts: string[]; changed: boolean }
  /** Looks at the machines again. The steps after it are then planned anew, and may do no more than these show. */
  | { kind: 'planAgain' }
  /** Reads a backup to its end, so that nothing is wiped for one that would not restore. */
  | { kind: 'checkBackup'; id: string; hash: string }
  /** Backs up the most current etcd that still runs. */
  | { kind: 'saveEtcd' }
  /** Empties etcd on every control plane. `blank` are the addresses of those that are not installed yet. */
  | { kind: 'wipe'; wipes: Wipe[]; blank: string[] }
  | { kind: 'recover'; node: string; id: string; mode: 'restore' | 'continue' }
  /** Proves that Kubernetes is the snapshot's, and deletes the Nodes of machines that have left since. */
  | { kind: 'readBack'; gone: string[] }
  | { kind: 'restartKubelets'; nodes: string[] }
  | ({ kind: 'retire'; stopped: string[] } & RetireRequest)
  /** Ends the alerts and empties the applied record. */
  | { kind: 'forget' };

export type StepOf<Kind extends PlanStep['kind']> = PlanStep & { kind: Kind };

export interface ScheduleEdit {
  id: string;
  action: 'created' | 'updated' | 'deleted';
}

const CHECKS: PlanStep['kind'][] = [
  'await',
  'awaitMachines',
  'awaitRestart',
  'awaitTokens',
  'settle',
  'pull',
  'snapshot',
  'gates',
  'planAgain',
  'checkBackup',
  'saveEtcd',
];

/** Whether a step needs someone's approval. */
export function isChange(step: PlanStep): boolean {
  if (step.kind === 'bootstrap') return step.action !== 'none';
  if (step.kind === 'record') return step.changed.length > 0;
  if (step.kind === 'schedules') return step.changes.length > 0;
  return 'changed' in step ? step.changed : !CHECKS.includes(step.kind);
}

export function stepsOf<Kind extends PlanStep['kind']>(steps: readonly PlanStep[], ...kinds: Kind[]): StepOf<Kind>[] {
  return steps.filter((step): step is StepOf<Kind> => kinds.some((kind) => kind === step.kind));
}

/** A planner's runbook, in which a step that is not needed is false or undefined. */
export function inOrder(...steps: (PlanStep | readonly PlanStep[] | false | undefined)[]): PlanStep[] {
  return steps.flatMap((it) => it || []);
}

export function stepNode({ name, address, role }: StepNode): StepNode {
  return { name, address, role };
}

export function countSteps(steps: readonly PlanStep[]): { disksErased: number; reboots: number; drains: number } {
  const updates = stepsOf(steps, 'update');
  const resets = stepsOf(steps, 'leave', 'reset').filter(({ action }) => action === 'reset');
  const wipes = stepsOf(steps, 'wipe').flatMap((it) => it.wipes);
  const installs = stepsOf(steps, 'install', 'repair').filter(({ disk }) => disk);
  return {
    disksErased: installs.length + resets.flatMap(({ disks }) => disks).length,
    reboots:
      updates.filter(({ reboot }) => reboot).length +
      updates.filter(({ talos }) => talos?.secondReboot).length +
      resets.length +
      wipes.length,
    drains: stepsOf(steps, 'update', 'hold').filter(({ drain }) => drain).length + stepsOf(resets, 'leave').length,
  };
}
