import type { AppliedMember } from '../applied.js';
import type { Hardware } from '../identity.js';
import type { IngressResult } from '../ingress/result.js';
import type { DeclaredVolume } from '../machine.js';
import type { PlannedDisk } from '../preflight/install-disk.js';
import type { NodeRef } from '../spec/views.js';

/** Data that is lost with a node. An emptyDir is left out, since its pod loses that at any eviction. */
export type LocalVolume =
  | { kind: 'persistentVolume'; name: string; claim: string | undefined }
  | { kind: 'hostPath'; name: string; pod: string }
  | { kind: 'directory'; name: string }
  /** Stands for those that are left out of a long list. Its name is their number. */
  | { kind: 'more'; name: string };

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
      declaredVolumes: DeclaredVolume[];
    })
  /** In maintenance mode. `unbooted` still has its data, as after a reset of STATE alone. */
  | (Seen & { state: 'wiped' })
  | (Seen & { state: 'unbooted'; declaredVolumes?: DeclaredVolume[] })
  /** Not this machine, for certain: nothing answers, or another one does. */
  | { state: 'silent' | 'foreign' | 'other'; reason: string }
  /** Something answers, and it cannot be told what. */
  | { state: 'unreadable'; reason: string };

/**
 * `reset`: it is erased. `stop`: a container, which Talos can only stop. `none`: it is erased already.
 * `forget`: it cannot be erased, and may come back with its data.
 */
export type RemovalAction = 'reset' | 'stop' | 'none' | 'forget';

/** One machine that leaves the cluster. */
export interface Departure {
  member: AppliedMember;
  presence: Presence;
  action: RemovalAction;
  /** The data disks that were named. */
  wipeDisks: PlannedDisk[];
  /** The volumes that become unreadable. */
  lockedVolumes: string[];
  /** Text in place of the list says why it is not known. */
  volumes?: LocalVolume[] | string | undefined;
}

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
