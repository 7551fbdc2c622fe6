// Tells a member from a stranger, and this cluster from a copy of its file.
import { type ControlPlaneEvidence, describeEvidence, judgeEtcd } from '../etcd.js';
import { type Hardware, identityMismatches, sameHardware } from '../identity.js';
import type { NodePlan, Plan } from '../plan.js';
import { describeContents } from '../preflight/disk-contents.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import type { Upgrades } from '../upgrade/decide.js';
import type { AppliedMember, AppliedRecord } from './applied.js';

/** What the machines and the store report, beyond the spec and the applied record. */
export interface ClusterReport {
  /** Preflight's findings, with the hardware and the change of each configured node. */
  plan: Plan;
  /** By node, for those that would get a config: the hostname in the config that it runs, and in its pin. */
  hostnames: Map<string, { live?: string | undefined; pinned?: string | undefined }>;
  /** Each control plane that is declared or on record. Empty where the plan needs none of it. */
  etcd: ControlPlaneEvidence[];
  /** Recorded members that still answer at an address that the spec no longer has. */
  answering: NodeRef[];
  cni?: { objects: string[]; applied: boolean } | undefined;
  upgrades?: Upgrades | undefined;
}

/** A record of other secrets, or from before a retirement, is about another cluster. */
export function membersOnRecord(
  applied: AppliedRecord | undefined,
  { identity, bootstrap }: Pick<Plan, 'identity' | 'bootstrap'>,
): AppliedMember[] {
  if (!applied || applied.idHash !== identity?.idHash || bootstrap.ledger?.state === 'retired') return [];
  return applied.generation < (bootstrap.ledger?.generation ?? 0) ? [] : applied.members;
}

/** A container has nothing to be told by. */
export function isDistinctive({ uuid, serial, macs }: Hardware): boolean {
  return Boolean(uuid ?? serial ?? macs[0]);
}

type Identified = NodeRef & Pick<NodePlan, 'hardware' | 'identity'>;

/** What a machine is, in maintenance mode or not, without what changes from boot to boot. */
export function hardwareIn({ identity, hardware = identity }: Identified): Hardware | undefined {
  return hardware && { uuid: hardware.uuid, serial: hardware.serial, macs: hardware.macs };
}

function isSameMachine(member: AppliedMember, node: Identified): boolean {
  const hardware = node.hardware ?? node.identity;
  return member.hardware && hardware && isDistinctive(member.hardware)
    ? sameHardware(member.hardware, hardware)
    : member.address === node.address;
}

/** The recorded members that are none of these nodes, by name or, as after a new name, by machine. */
export function otherMembers(members: readonly AppliedMember[], nodes: readonly Identified[]): AppliedMember[] {
  const names = new Set(nodes.map(({ name }) => name));
  return members.filter((member) => !names.has(member.name) && !nodes.some((node) => isSameMachine(member, node)));
}

/** What the plan has found each of these nodes to be. */
export function membersIn(nodes: readonly Omit<NodePlan, 'state' | 'action'>[]): AppliedMember[] {
  return nodes.map(({ name, address, role, disk, systemDisk = disk, ...node }) => ({
    name,
    address,
    role,
    hardware: hardwareIn({ name, address, ...node }),
    disk: systemDisk && {
      path: systemDisk.path,
      sizeBytes: systemDisk.sizeBytes,
      serial: systemDisk.serial,
      wwid: systemDisk.wwid,
    },
  }));
}

export function describeHardware({ uuid, serial, macs }: Hardware): string {
  return [uuid && `UUID ${uuid}`, serial && `serial ${serial}`, macs[0] && `MAC ${macs[0]}`].filter(Boolean).join(', ');
}

/** Why the configured machine at a node's address is not that node. The surest witness that there is decides. */
function whyWrongMachine(
  node: SpecNode,
  found: NodePlan & { hardware: Hardware },
  spec: Spec,
  members: readonly AppliedMember[],
  { plan, hostnames }: ClusterReport,
): string | undefined {
  const { certFingerprint: _, ...declared } = node.identity ?? {};
  if (Object.values(declared).some(Boolean))
    return identityMismatches(declared, { ...found.hardware, certFingerprint: '' }).join('; ') || undefined;

  const others = spec.nodes.filter(({ name }) => name !== node.name);
  if (isDistinctive(found.hardware)) {
    const recorded = members.find(({ name }) => name === node.name)?.hardware;
    if (recorded && sameHardware(recorded, found.hardware)) return undefined;
    const owner = members.find(({ hardware }) => hardware && sameHardware(hardware, found.hardware));
    if (others.some(({ name }) => name === owner?.name)) return `the applied record knows that one as ${owner?.name}`;
    if (recorded) return `expected ${describeHardware(recorded)}, found ${describeHardware(found.hardware)}`;
  }

  const { live, pinned } = hostnames.get(node.name) ?? {};
  const namesake =
    live !== pinned && others.find(({ name }) => live !== undefined && hostnames.get(name)?.pinned === live);
  if (namesake) return `it has the hostname of ${namesake.name}`;
  // Nodes may share a config, so it points to another node only if none of those runs it.
  const pinnedTo = new Set(spec.nodes.flatMap((it) => (it.configDigest === found.liveDigest ? [it.name] : [])));
  const owners = plan.nodes.filter(({ name }) => pinnedTo.has(name));
  const displaced = owners.length > 0 && owners.every((it) => it.liveDigest && it.liveDigest !== found.liveDigest);
  return displaced ? `it runs the config of ${owners[0]?.name}, which does not` : undefined;
}

/** Only a node that would be changed is held to this, so a cluster whose file is unchanged is never refused. */
export function wrongMachineProblems(spec: Spec, members: readonly AppliedMember[], report: ClusterReport): Problem[] {
  const planned = new Map(report.plan.nodes.map((node) => [node.name, node]));
  return spec.nodes.flatMap((node) => {
    const found = planned.get(node.name);
    if (found?.state !== 'configured' || found.action === 'none' || !found.hardware) return [];
    const why = whyWrongMachine(node, { ...found, hardware: found.hardware }, spec, members, report);
    const itsIdentity = isDistinctive(found.hardware) ? ` (${describeHardware(found.hardware)})` : '';
    const next = `Correct the addresses in the file, or the DHCP leases. If that machine is meant to be ${node.name}, declare its identity${itsIdentity}. Then start again.`;
    return why ? [nodeProblem('WrongMachine', node, `is not the machine that answers there: ${why}`, next)] : [];
  });
}

/** A control plane that joins makes Talos remove any member with its hostname, so a copied file evicts the original. */
export function mismatchProblems(spec: Spec, { plan, etcd, answering, hostnames }: ClusterReport): Problem[] {
  const installs = plan.nodes.filter(({ state }) => state === 'maintenance');
  if (installs.length === 0 || plan.bootstrap.ledger?.state === 'retired') return [];
  const declared = new Set(spec.nodes.map(({ address }) => address));
  const elsewhere = etcd.filter(({ address }) => !declared.has(address));
  const ownName =
    'If this file is for a second cluster, give it a name of its own in `cluster`. Otherwise put the addresses back';

  const holders = elsewhere.filter(({ state }) => state === 'member' || state === 'data' || state === 'unknown');
  const runsNone = !plan.nodes.some(({ role, state }) => role === 'controlplane' && state === 'configured');
  if (runsNone && holders.length > 0 && plan.bootstrap.ledger?.state === 'confirmed') {
    const message = `The cluster ${spec.cluster} exists, and this spec has none of its control planes: ${listOf(holders.map(describeEvidence))}.`;
    const next = `${ownName}; or, if those machines are gone for good, run: firstboot retire`;
    return [{ type: 'ClusterMismatch', message, next }];
  }

  const { members } = judgeEtcd(etcd);
  return installs.flatMap((node) => {
    const hostname = hostnames.get(node.name)?.pinned;
    const evicted = elsewhere.find(
      (it) =>
        it.state === 'member' &&
        (it.name === node.name || members.some((member) => member.id === it.memberId && member.hostname === hostname)),
    );
    const original = evicted ?? answering.find(({ name }) => name === node.name);
    const evidence = `would be installed in the place of ${original && label(original)}, which is a running member of ${spec.cluster}`;
    const next = `${ownName}, or give the new machine another name. Then start again.`;
    return original ? [nodeProblem('ClusterMismatch', node, evidence, next)] : [];
  });
}

/** Whether a control plane in maintenance mode is one that the cluster has had, as against one that is added. */
export function isFormerControlPlane(
  node: NodePlan,
  clusterAddress: string,
  members: readonly AppliedMember[],
  { etcd, hostnames }: ClusterReport,
): boolean {
  const recorded = members.some(
    (it) => it.role === 'controlplane' && (it.name === node.name || isSameMachine(it, node)),
  );
  const listed = judgeEtcd(etcd).members.some(
    ({ hostname, peerAddresses }) =>
      peerAddresses.includes(clusterAddress) || hostname === hostnames.get(node.name)?.pinned,
  );
  return recorded || listed;
}

/** A machine in maintenance mode may only have booted its install medium, with etcd's data still on its disk. */
export function diskDataProblem(
  node: NodePlan,
  former: boolean,
  members: readonly AppliedMember[],
  { plan, etcd }: ClusterReport,
): Problem | undefined {
  const ledger = plan.bootstrap.ledger?.state;
  const { hasQuorum, holdsData } = judgeEtcd(etcd);
  const disk = node.disk ?? node.systemDisk;
  if (!disk || ledger === 'retired' || (ledger !== 'confirmed' && !holdsData)) return undefined;
  const controlPlanes = members.filter(({ role }) => role === 'controlplane');
  const known = controlPlanes.some((it) => isSameMachine(it, node));
  // Without a record, any machine that is declared as a control plane may have been one.
  const unrecorded = node.role === 'controlplane' && controlPlanes.length === 0;
  if (!known && !(unrecorded && (former || !hasQuorum))) return undefined;

  const contents = disk.contents ?? { holds: 'unknown', volumes: [] };
  if (contents.holds !== 'talos-data' && (contents.holds !== 'unknown' || hasQuorum)) return undefined;
  const evidence = `is in maintenance mode, but ${disk.path} holds ${describeContents(contents)}`;
  const boot = 'Take out its install medium and boot it from its disk, then start again.';
  return hasQuorum
    ? nodeProblem(
        'DiskHoldsData',
        node,
        `${evidence}, and it has been a control plane of this cluster`,
        `${boot} To erase it instead, run: firstboot replace ${node.name}`,
      )
    : nodeProblem(
        'DiskHoldsData',
        node,
        `${evidence}. etcd has no quorum, so that may be the last copy of its data`,
        boot,
      );
}
