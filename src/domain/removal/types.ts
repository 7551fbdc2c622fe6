import type { AppliedMember } from '../apply/applied.js';
import type { Hardware } from '../identity.js';
import type { IngressResult } from '../ingress/result.js';
import type { ClusterIdentity, PlannedDisk } from '../plan.js';
import type { Problem } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import type { ClusterAccess, NodeRef } from '../spec/views.js';
import type { ReportTo } from '../status.js';
import type { Command } from './request.js';

/** Data that is lost with a node. An emptyDir is left out, since its pod loses that at any eviction. */
export type LocalVolume =
  | { kind: 'persistentVolume'; name: string; claim: string | undefined }
  | { kind: 'hostPath'; name: string; pod: string };

interface Seen {
  /** Where it answered. */
  at: string;
  hardware: Hardware;
  platform: string | undefined;
  systemDisk: PlannedDisk | undefined;
  /** Its other disks that hold something. */
  dataDisks: PlannedDisk[];
}

/** What has become of a member's machine. */
export type Presence =
  | (Seen & {
      state: 'running';
      stage: string;
      talosVersion: string | undefined;
      kubernetesName: string | undefined;
      etcdMemberId: string | undefined;
    })
  /** In maintenance mode. `unbooted` still has its data, as when it has started from its install medium. */
  | (Seen & { state: 'wiped' })
  | (Seen & { state: 'unbooted' })
  /** Not this machine, for certain: nothing answers, or another one does. */
  | { state: 'silent' | 'foreign' | 'other'; reason: string }
  /** Something answers, and it cannot be told what. */
  | { state: 'unreadable'; reason: string };

/**
 * `reset`: it is erased. `stop`: a container, which Talos can only stop. `none`: it is erased already.
 * `forget`: it cannot be erased, and may come back with its data.
 */
export type Fate = 'reset' | 'stop' | 'none' | 'forget';

/** One machine that leaves the cluster. */
export interface Departure {
  member: AppliedMember;
  presence: Presence;
  fate: Fate;
  /** The data disks that were named. */
  wipeDisks: PlannedDisk[];
  /** Text in place of the list says why it is not known. */
  volumes?: LocalVolume[] | string | undefined;
}

/** The result of planRemoval, and what the three workflows walk. */
export interface RemovalPlan {
  command: Command;
  cluster: string;
  identity: ClusterIdentity;
  generation: number;
  departures: Departure[];
  /** The control planes that stay. */
  survivors: AppliedMember[];
  /** Whether etcd has a quorum, and so can give a snapshot. */
  hasQuorum: boolean;
  /** Whether the Kubernetes endpoint is the address of the machine that leaves. */
  isEndpoint: boolean;
  /** For `replace`: the machine that takes over, where it is not the one that is reset. */
  successor?: (NodeRef & { hardware: Hardware | undefined; disk: PlannedDisk | undefined }) | undefined;
  problems: Problem[];
  warnings: string[];
  /** Covers each machine and disk that is erased. */
  digest: string;
}

/** One machine's way out: the input of `leaveNode`, and of each of its activities. */
export interface LeaveJob extends Omit<Departure, 'presence' | 'volumes'> {
  access: ClusterAccess & Pick<Spec, 'kubeconfig'>;
  drainTimeout: string;
  /** Missing where the whole cluster goes, so that there is no quorum to keep. */
  survivors: AppliedMember[] | undefined;
  /** The nodes that stay, whose Nodes are never taken for this machine's. */
  neighbours: AppliedMember[];
  isEndpoint: boolean;
  /** A new member follows, which etcd takes only while every voter is up. */
  replacing: boolean;
  /** The command that carries on after a failure. */
  again: string;
  /** How many machines are waited for at once. */
  crowd?: number;
}

export type WatchedLeave = LeaveJob & { reportTo: ReportTo };

export interface DepartedNode extends NodeRef {
  /** `gone` was not erased. `stopped` is a container that keeps its volumes. */
  outcome: 'wiped' | 'stopped' | 'gone';
  disksWiped: string[];
  disksKept: string[];
}

export interface RemoveResult {
  cluster: string;
  /** Missing where an earlier run had taken the machine out. */
  node?: DepartedNode | undefined;
  snapshot?: string | undefined;
  /** The nodes whose mesh peers were changed. */
  meshUpdated: string[];
  ingress?: IngressResult;
  warnings?: string[];
}

export interface ReplaceResult extends RemoveResult {
  installed: NodeRef;
  /** False where another node is down, so that the gates of the whole cluster could not be passed. */
  healthy: boolean;
}

export interface DestroyResult {
  cluster: string;
  nodes: DepartedNode[];
  snapshot?: string | undefined;
  schedules: string[];
  /** The generation that the next first boot builds. */
  generation: number;
  warnings?: string[];
}
