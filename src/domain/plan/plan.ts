import type { AppliedMember } from '../applied.js';
import type { BackupSummary } from '../backup/manifest.js';
import type { Decision } from '../bootstrap/decision.js';
import type { RetireRequest } from '../bootstrap/retirement.js';
import type { Hardware, MachineIdentity } from '../identity.js';
import { diskIdentityOf, type PlannedDisk } from '../preflight/install-disk.js';
import { nodeProblem, type Problem } from '../problems.js';
import type { Departure, LocalVolume } from '../removal/types.js';
import type { RemovalRequest, Request } from '../request.js';
import type { RestoreOrder, RestoreRequest, Wipe } from '../restore/types.js';
import type { NodeChange } from '../roll/types.js';
import type { Role } from '../spec/fields.js';
import type { Spec } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import type { Waiting } from '../status.js';
import type { PlanStep } from './steps.js';

export interface NodePlan extends NodeRef {
  role: Role;
  /** `unknown` where a problem with the inputs kept firstboot from looking. */
  state: 'maintenance' | 'configured' | 'foreign' | 'unreachable' | 'held' | 'unknown';
  /**
   * `apply`: install it. `none`: it is at its pin. `update`: it is configured and differs from its pin, so it
   * gets another config. `wait`: it is a worker whose API may come up only after bootstrap. `refuse`: it has a problem.
   */
  action: 'apply' | 'none' | 'update' | 'wait' | 'refuse';
  /** Where a machine in maintenance mode answered, or a running one that is to move to its address. */
  answersAt?: string;
  identity?: MachineIdentity;
  /** Absent where Talos is there already, as in a container or on a disk image. */
  disk?: PlannedDisk;
  /** The disk that Talos is on already. It is not erased, so the node starts with whatever data it holds. */
  systemDisk?: PlannedDisk;
  /** As the machine names it. A `container` refuses to reboot or upgrade, and a reset only stops it. */
  platform?: string | undefined;
  talosVersion?: string | undefined;
  /** The digest of the config that a configured node runs. */
  liveDigest?: string | undefined;
  /** Whether a configured node runs its pin from its disk, so that there is nothing to wait for. */
  converged?: boolean;
  /** What a configured node is. */
  hardware?: Hardware | undefined;
  /** The name of its Node, where Kubernetes has one. */
  kubernetesName?: string | undefined;
  /** Present where the action is `update`, unless problems kept firstboot from looking. */
  change?: NodeChange | undefined;
}

export interface BootstrapPlan {
  action: 'bootstrap' | 'adopt' | 'none' | 'wait' | 'refuse' | 'unknown';
  row?: Decision['row'];
  target?: string | undefined;
  ledger?: {
    state: 'absent' | 'claimed' | 'confirmed' | 'retired' | 'restoring' | 'conflict' | 'unreadable';
    generation: number;
  };
  /** One line for each control plane. */
  evidence: string[];
  reason: string;
}

/** What ties a spec to one cluster. It follows from the pinned configs, and holds no secret. */
export interface ClusterIdentity {
  /** The SHA-256 of the Talos cluster id, which names the ledger record. */
  idHash: string;
  clusterName: string;
  endpoint: string;
  kubernetesCaFingerprint: string;
}

/** What the machines and the store were found to be. */
export interface Plan {
  cluster: string;
  identity?: ClusterIdentity | undefined;
  nodes: NodePlan[];
  bootstrap: BootstrapPlan;
  /** Whether any control plane is a healthy etcd member now. */
  etcdRunning: boolean;
  problems: Problem[];
  warnings: string[];
  /** Those of the warnings that tell of what stays behind the file. The run's result repeats them. */
  notUpgraded?: string[];
}

export function driftProblem(node: NodeRef, liveDigest: string | undefined): Problem {
  return nodeProblem(
    'ConfigDrift',
    node,
    `runs a config that is not its pin (its digest is ${liveDigest ?? 'unknown'}). It was left as it is`,
    'To change the node, run firstboot up or the workflow rollConfig. To keep its config, store and pin that one.',
  );
}

/** Holds a run to a plan: only the machines, disks, changes and reboots that it showed. */
export function approvedSpec(spec: Spec, plan: Plan): Spec {
  const planned = new Map(plan.nodes.map((node) => [node.name, node]));
  return {
    ...spec,
    nodes: spec.nodes.map((node) => {
      const { action, identity, disk, systemDisk, liveDigest, change } = planned.get(node.name) ?? {};
      const update = action === 'update' && liveDigest ? { from: liveDigest, reboot: change?.reboot ?? false } : null;
      if (action !== 'apply' || !identity) return { ...node, approved: { erase: null, update } };
      const { uuid, serial, macs } = identity;
      const shown = diskIdentityOf(disk ?? systemDisk);
      return {
        ...node,
        identity: { ...node.identity, uuid, serial, mac: node.identity?.mac ?? macs[0] },
        approved: {
          ...(disk ? { erase: disk.path } : { erase: null, configure: true }),
          ...(shown && { disk: shown }),
          update,
        },
      };
    }),
  };
}

/** `install` and `update` are the parts of `apply` that the workflows firstBoot and rollConfig do. */
export type CommandRequest =
  | { command: 'apply' | 'install' | 'update'; spec: Spec }
  | { command: 'start'; spec: Spec }
  | Request
  | ({ command: 'restore'; spec: Spec } & RestoreRequest)
  | ({ command: 'retire'; spec: Spec } & RetireRequest);

export function isErasing(command: CommandRequest['command']): boolean {
  return ['remove', 'replace', 'destroy', 'restore', 'retire'].includes(command);
}

/** These go ahead only on an approval that is in the store, since no prepared spec asks for what they do. */
export function needsStoredApproval(command: CommandRequest['command']): boolean {
  return isConfirmedByName(command) || command === 'reboot' || command === 'hold';
}

/** For these, a person types the cluster's name. */
export function isConfirmedByName(command: CommandRequest['command']): boolean {
  return isErasing(command) || command === 'shutdown' || command === 'rotate';
}

/** These take nodes out of service or put them back, and look at no config. */
export function isPowering(command: CommandRequest['command']): boolean {
  return ['hold', 'release', 'shutdown', 'start'].includes(command);
}

/** What a cluster has got as far as, and so what a changed node is expected to return to. */
export interface Gates {
  etcd: boolean;
  ready: boolean;
  /** Kubernetes did not answer before the roll, so the change may be what mends it, and only at the last node. */
  apiDown?: boolean | undefined;
}

/** What every planner returns, and what a changing run walks. With a problem it has no steps. */
export interface ClusterPlan extends Plan {
  command: CommandRequest['command'];
  steps: PlanStep[];
  gates: Gates;
  /**
   * Covers the spec and the steps, with each machine and disk, so an approval of it holds for nothing else. It leaves
   * out where configs are stored, so the plan of a file that is not prepared yet has the digest of the later run.
   */
  digest: string;
}

/** The result of planRemoval. */
export interface RemovalPlan extends ClusterPlan {
  command: RemovalRequest['command'];
  generation: number;
  departures: Departure[];
  /** The control planes that stay. */
  survivors: AppliedMember[];
  /** Whether the Kubernetes endpoint is the address of the machine that leaves. */
  isEndpoint: boolean;
  /** For `replace`: the machine that takes over, where it is not the one that is reset. */
  successor?: (NodeRef & { hardware: Hardware | undefined; disk: PlannedDisk | undefined }) | undefined;
  /** The command that carries on after a failure. */
  again: string;
}

/** The result of planRestore. With a problem, restoreCluster changes nothing. */
export interface RestorePlan extends ClusterPlan {
  command: 'restore';
  location: string;
  snapshot: BackupSummary;
  /** `restore` begins one. `continue` takes up one whose call is on record, and wipes nothing. */
  mode: 'restore' | 'continue';
  wipes: Wipe[];
  /** By address, what goes with the EPHEMERAL partition of each of those. Text says why that is not known. */
  volumes: Record<string, LocalVolume[] | string>;
  /** The Kubernetes version of the pins. */
  kubernetesVersion: string | undefined;
  order: RestoreOrder;
}

export type AnyPlan = ClusterPlan | RemovalPlan | RestorePlan;

/** A plan before its digest. `waiting` is set where its problems may pass by themselves. */
export type Draft<P extends ClusterPlan = AnyPlan> = P extends unknown
  ? Omit<P, 'digest'> & { waiting?: Waiting | undefined }
  : never;
