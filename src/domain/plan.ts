import type { Decision } from './bootstrap/decision.js';
import type { Hardware, MachineIdentity } from './identity.js';
import type { DiskContents } from './preflight/disk-contents.js';
import { diskIdentityOf } from './preflight/install-disk.js';
import { nodeProblem, type Problem } from './problems.js';
import type { NodeChange } from './roll/types.js';
import type { Role } from './spec/fields.js';
import type { Spec } from './spec/schema.js';
import type { NodeRef } from './spec/views.js';

export interface PlannedDisk {
  path: string;
  sizeBytes: number;
  model: string;
  serial: string;
  transport: string;
  /** These two are missing from a plan that an earlier release made. */
  wwid?: string;
  contents?: DiskContents | undefined;
}

export interface NodePlan extends NodeRef {
  role: Role;
  /** `unknown` where a problem with the inputs kept firstboot from looking. */
  state: 'maintenance' | 'configured' | 'foreign' | 'unreachable' | 'unknown';
  /**
   * `apply`: install it. `none`: it is at its pin. `update`: it is configured and differs from its pin, which is work
   * for rollConfig. `wait`: it is a worker whose API may come up only after bootstrap. `refuse`: it has a problem.
   */
  action: 'apply' | 'none' | 'update' | 'wait' | 'refuse';
  /** For a machine in maintenance mode: where it answered, what it is, and the disk that will be erased. */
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

export interface Plan {
  cluster: string;
  identity?: ClusterIdentity | undefined;
  nodes: NodePlan[];
  bootstrap: BootstrapPlan;
  /** Whether any control plane is a healthy etcd member now. */
  etcdRunning: boolean;
  problems: Problem[];
  warnings: string[];
  /** Those of the warnings that tell of a node which stays behind its config's Talos. The run's result repeats them. */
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
