// The calls that take a node out of etcd, and erase it.
import protobuf from 'protobufjs';
import { change, type ChangeResult } from './change.js';
import type { AuthenticatedTarget } from './port.js';

/** Talos 1.14 can give the last four a partition each, which a wipe of EPHEMERAL spares. Earlier ones refuse them. */
export type SystemLabel = 'STATE' | 'EPHEMERAL' | 'ETCD' | 'CRI' | 'KUBELET' | 'LOG';

export interface ResetOptions {
  /** Drains, whatever the budgets, and leaves etcd. If it cannot leave, it reboots with nothing erased. */
  graceful: boolean;
  /** Otherwise it powers off. */
  reboot: boolean;
  /** What goes of the system disk. `whole` leaves nothing to boot. There is no default, since Talos's is `whole`. */
  system: readonly [SystemLabel, ...SystemLabel[]] | 'whole' | 'nothing';
  /** By path. */
  userDisks?: readonly string[];
}

/**
 * For the first three, the node asks the etcd of any control plane that it knows, picked at random, even one that is in
 * another cluster under the same CA. So they are only for control planes that are known to form one cluster.
 */
export interface RemovalCalls {
  /** Talos hands over to the first other member that it lists, healthy or not. On a follower it does nothing. */
  forfeitLeadership(target: AuthenticatedTarget): Promise<ChangeResult<'only-member' | 'not-healthy'>>;
  /** Also deletes the node's etcd data. It can take 8 minutes, and a node that keeps its config joins at its next boot. */
  leaveEtcd(target: AuthenticatedTarget): Promise<ChangeResult<'only-member' | 'not-healthy'>>;
  /** `target` is a member that stays, and `memberId` has 16 hex digits. The removed node keeps its data. */
  removeMember(
    target: AuthenticatedTarget,
    memberId: string,
  ): Promise<ChangeResult<'not-found' | 'only-member' | 'no-quorum'>>;
  /** A node that is rebooting, resetting or upgrading accepts this and then drops it. */
  reset(target: AuthenticatedTarget, options: ResetOptions): Promise<ChangeResult<'label' | 'disk'>>;
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message RemoveMember { uint64 id = 1; }
  message Partition { string label = 1; bool wipe = 2; }
  message Reset { bool graceful = 1; bool reboot = 2; repeated Partition partitions = 3; repeated string disks = 4; int32 mode = 5; }
`);
const NO_FIELDS = new Uint8Array();
const USER_DISKS_ONLY = 2;

const ONLY_MEMBER = [/only one member|not enough started members/, 'only-member', 'etcd has no other member'] as const;
const NOT_HEALTHY = [/failed to get local etcd member ID/, 'not-healthy', 'its own etcd is not healthy'] as const;
// etcd says these two before it proposes a change. One that times out may still be committed, so that is unknown.
const NO_LEADER = [/etcdserver: no leader/, 'no-quorum', 'etcd has no leader'] as const;
const UNHEALTHY = [/etcdserver: unhealthy cluster/, 'no-quorum', 'etcd would lose its quorum'] as const;

const RESET_REFUSALS = [
  [/^failed to (reset|get volume status)/, 'label', 'it has no partition of its own for one of the labels'],
  [/^reset user disk failed: .* wasn't found/, 'disk', 'it does not have one of the disks'],
  [/^reset user disk failed: .* is readonly/, 'disk', 'one of the disks is read-only'],
  [/^reset user disk failed: .* is the system disk/, 'disk', 'one of the disks is its system disk'],
] as const;

function resetRequest({ graceful, reboot, system, userDisks = [] }: ResetOptions): Uint8Array {
  // To Talos no labels mean the whole disk.
  if (system.length === 0) throw new RangeError('A reset by label needs a label.');
  const fields = {
    ...(graceful && { graceful }),
    ...(reboot && { reboot }),
    partitions: typeof system === 'string' ? [] : system.map((label) => ({ label, wipe: true })),
    disks: userDisks,
    ...(system === 'nothing' && { mode: USER_DISKS_ONLY }),
  };
  return root.lookupType('Reset').encode(fields).finish();
}

export const removalCalls: RemovalCalls = {
  forfeitLeadership: (target) => change(target, 'EtcdForfeitLeadership', NO_FIELDS, [ONLY_MEMBER, NOT_HEALTHY]),
  // Talos tries a leave again after errors that can follow a committed one, so `no leader` proves nothing here.
  leaveEtcd: (target) => change(target, 'EtcdLeaveCluster', NO_FIELDS, [ONLY_MEMBER, NOT_HEALTHY]),
  async removeMember(target, memberId) {
    const id = BigInt(`0x${memberId}`).toString();
    return change(target, 'EtcdRemoveMemberByID', root.lookupType('RemoveMember').encode({ id }).finish(), [
      [/etcdserver: member not found/, 'not-found', 'etcd has no such member'],
      ONLY_MEMBER,
      NO_LEADER,
      UNHEALTHY,
    ]);
  },
  reset: async (target, options) => change(target, 'Reset', resetRequest(options), RESET_REFUSALS),
};
