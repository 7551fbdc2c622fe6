// What has become of a member's own machine, and which Nodes are its own.
import type { AppliedMember } from '../applied.js';
import { describeHardware, type Hardware, identityMismatches, isDistinctive, sameHardware } from '../identity.js';
import type { Machine } from '../machine.js';
import { plannedDisk } from '../plan/nodes.js';
import { type Disk, isDrive } from '../preflight/disks.js';
import type { BlankMachine } from '../preflight/machine.js';
import type { KubernetesNode } from '../readiness.js';
import type { SpecNode } from '../spec/schema.js';
import type { Presence } from './types.js';

function disksOf(
  disks: readonly Disk[],
  system: string | undefined,
): Pick<Presence & { state: 'wiped' }, 'systemDisk' | 'dataDisks'> {
  const holding = disks.filter((it) => !it.cdrom && !it.readonly && it.contents?.holds !== 'nothing');
  const own = disks.find(({ dev_path }) => dev_path === system);
  return {
    systemDisk: own && plannedDisk(own),
    dataDisks: holding.filter((it) => it !== own && isDrive(it)).map(plannedDisk),
  };
}

function inMaintenance({ disk }: AppliedMember, machine: BlankMachine): Presence {
  const { uuid, serial, macs } = machine.identity;
  const recorded = machine.disks.find((it) => disk?.serial && it.serial === disk.serial);
  const disks = disksOf(machine.disks, machine.systemDisk ?? recorded?.dev_path);
  const { holds, volumes = [] } = disks.systemDisk?.contents ?? {};
  if (holds === 'unknown') return { state: 'unreadable', reason: 'it has not read its system disk yet' };
  // A reset by label spares user volumes, which are no part of the cluster.
  const state = volumes.some(({ label }) => label === 'EPHEMERAL' || label === 'ETCD') ? 'unbooted' : 'wiped';
  return { state, at: machine.at, hardware: { uuid, serial, macs }, platform: machine.platform, ...disks };
}

function otherMachine({ hardware }: AppliedMember, found: Hardware): Presence | undefined {
  if (!hardware || !isDistinctive(hardware) || sameHardware(hardware, found)) return undefined;
  const reason = `another machine has its address (expected ${describeHardware(hardware)}, found ${describeHardware(found) || 'no identity'})`;
  return { state: 'other', reason };
}

function atItsAddress(member: AppliedMember, machine: Machine | undefined): Presence {
  if (!machine || 'reason' in machine) return machine ?? { state: 'unreadable', reason: 'it was not asked' };
  if (machine.state === 'foreign') return { state: 'foreign', reason: "another cluster's machine has its address" };
  if (machine.state === 'maintenance') return otherMachine(member, machine.identity) ?? inMaintenance(member, machine);
  const { state, at, hardware, platform, stage, talosVersion, kubernetesName, etcdMemberId, volumes } = machine;
  const seen = { state, at, hardware, platform, stage, talosVersion, kubernetesName, etcdMemberId };
  return (
    otherMachine(member, hardware) ?? {
      ...seen,
      ...disksOf(machine.disks, machine.systemDisk),
      declaredVolumes: volumes,
    }
  );
}

/** The lease that a member falls back to without its config. Any machine may hold that, so only its hardware tells. */
export function leaseOf({ address, maintenanceAddress: lease, hardware }: AppliedMember): string | undefined {
  return lease !== address && hardware && isDistinctive(hardware) ? lease : undefined;
}

export function presenceOf(member: AppliedMember, machines: ReadonlyMap<string, Machine>): Presence {
  const found = atItsAddress(member, machines.get(member.address));
  const leased = machines.get(leaseOf(member) ?? '');
  const there = !('at' in found) && leased?.state === 'maintenance' && !otherMachine(member, leased.identity);
  return there ? inMaintenance(member, leased) : found;
}

/** Whether the machine that leaves is also the one that the file declares now. */
export function isReused(node: SpecNode, presence: Presence): boolean {
  if (presence.state !== 'running' && presence.state !== 'unbooted') return false;
  if (presence.at !== node.address && presence.at !== node.maintenanceAddress) return false;
  const declared = { ...node.identity, certFingerprint: undefined };
  return identityMismatches(declared, { ...presence.hardware, certFingerprint: '' }).length === 0;
}

function isCalled(node: KubernetesNode, { name, kubernetesName = name }: AppliedMember): boolean {
  return node.name === kubernetesName;
}

function isAt({ addresses }: KubernetesNode, { address, clusterAddress }: AppliedMember): boolean {
  return addresses.some((it) => it === address || it === clusterAddress);
}

/** The Nodes of a machine that leaves. A name or an address may have been handed on, and is then no sign of it. */
export function nodesOf(
  member: AppliedMember,
  neighbours: readonly AppliedMember[],
  nodes: readonly KubernetesNode[],
): KubernetesNode[] {
  return nodes.filter((node) => {
    if (neighbours.some((it) => isCalled(node, it))) return false;
    const shared = neighbours.some((it) => isAt(node, it));
    return isCalled(node, member) ? !(shared && node.ready) : isAt(node, member) && !shared;
  });
}
