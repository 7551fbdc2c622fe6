// Tells a member from a stranger, and this cluster from a copy of its file.
import { type AppliedMember, type AppliedRecord, emptied } from '../applied.js';
import { type LedgerView, recordOf } from '../bootstrap/record.js';
import { describeEvidence, judgeEtcd } from '../etcd.js';
import { describeHardware, type Hardware, identityMismatches, isDistinctive, sameHardware } from '../identity.js';
import { describeContents } from '../preflight/disk-contents.js';
import { giveConfigBack } from '../preflight/medium.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { SpecNode } from '../spec/schema.js';
import { membersOf, type NodeRef } from '../spec/views.js';
import { talosctlOn } from '../verify/report.js';
import type { NodePlan } from './plan.js';
import { type Findings, pinnedConfig, runningMachine } from './survey.js';

/** The applied record, unless it is of other secrets or from before a retirement, and so about another cluster. */
export function ofThisLife(
  applied: AppliedRecord | undefined,
  idHash: string | undefined,
  ledger: LedgerView,
): AppliedRecord | undefined {
  const { state, generation = 0 } = recordOf(ledger) ?? {};
  if (!applied || applied.idHash !== idHash || applied.generation < generation) return undefined;
  return state === 'retired' ? emptied(applied) : applied;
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

/** Why the configured machine at a node's address is not that node. The surest witness that there is decides. */
function whyWrongMachine(
  findings: Findings,
  node: SpecNode,
  found: NodePlan & { hardware: Hardware },
): string | undefined {
  const { spec, members, plan } = findings;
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

  const live = runningMachine(findings, node.name)?.hostname;
  const isCalledSo = ({ name }: SpecNode): boolean =>
    live !== undefined && pinnedConfig(findings, name)?.facts.hostname === live;
  const namesake = !isCalledSo(node) && others.find(isCalledSo);
  if (namesake) return `it has the hostname of ${namesake.name}`;
  // Nodes may share a config, so it points to another node only if none of those runs it.
  const pinnedTo = new Set(spec.nodes.flatMap((it) => (it.configDigest === found.liveDigest ? [it.name] : [])));
  const owners = plan.nodes.filter(({ name }) => pinnedTo.has(name));
  const displaced = owners.length > 0 && owners.every((it) => it.liveDigest && it.liveDigest !== found.liveDigest);
  return displaced ? `it runs the config of ${owners[0]?.name}, which does not` : undefined;
}

/** Only a node that would be changed is held to this, so a cluster whose file is unchanged is never refused. */
export function wrongMachineProblems(findings: Findings, changed: readonly NodePlan[]): Problem[] {
  const planned = new Map(changed.map((node) => [node.name, node]));
  return findings.spec.nodes.flatMap((node) => {
    const found = planned.get(node.name);
    if (!found?.hardware) return [];
    const why = whyWrongMachine(findings, node, { ...found, hardware: found.hardware });
    const itsIdentity = isDistinctive(found.hardware) ? ` (${describeHardware(found.hardware)})` : '';
    const next = `Correct the addresses in the file, or the DHCP leases. If that machine is meant to be ${node.name}, declare its identity${itsIdentity}. Then start again.`;
    return why ? [nodeProblem('WrongMachine', node, `is not the machine that answers there: ${why}`, next)] : [];
  });
}

/** A control plane that joins makes Talos remove any member with its hostname, so a copied file evicts the original. */
export function mismatchProblems(
  findings: Findings,
  installs: readonly NodePlan[],
  vacated: ReadonlySet<string>,
): Problem[] {
  const { spec, plan, etcd, machines } = findings;
  const answering = findings.members.filter(
    ({ address }) => machines.get(address)?.state === 'running' && !spec.nodes.some((it) => it.address === address),
  );
  if (installs.length === 0 || plan.bootstrap.ledger?.state === 'retired') return [];
  const declared = new Set(spec.nodes.map(({ address }) => address));
  const elsewhere = etcd.filter(({ address }) => !declared.has(address));
  const ownName =
    'If this file is for a second cluster, give it a name of its own in `cluster`. Otherwise put the addresses back';

  const holders = elsewhere.filter(
    ({ name, state }) =>
      !(vacated.size > 0 && spec.nodes.some((it) => it.name === name)) && ['member', 'data', 'unknown'].includes(state),
  );
  const runsNone = !plan.nodes.some(
    ({ name, role, state }) => role === 'controlplane' && state === 'configured' && !vacated.has(name),
  );
  if (runsNone && holders.length > 0 && plan.bootstrap.ledger?.state === 'confirmed') {
    const message = `The cluster ${spec.cluster} exists, and this spec has none of its control planes: ${listOf(holders.map(describeEvidence))}.`;
    const next = `${ownName}; or, if those machines are gone for good, run: firstboot retire`;
    return [{ type: 'ClusterMismatch', message, next }];
  }

  const { members } = judgeEtcd(etcd);
  return installs.flatMap((node) => {
    const hostname = pinnedConfig(findings, node.name)?.facts.hostname;
    const evicted = elsewhere.find(
      (it) =>
        it.state === 'member' &&
        (it.name === node.name || members.some((member) => member.id === it.memberId && member.hostname === hostname)),
    );
    const original = evicted ?? answering.find(({ name }) => name === node.name);
    const evidence = `would be installed in the place of ${original && label(original)}, which is a running member of ${spec.cluster}`;
    const next = `${ownName}, or give the new machine another name. Then start again.`;
    return original && !vacated.has(node.name) ? [nodeProblem('ClusterMismatch', node, evidence, next)] : [];
  });
}

/** The control planes of a first boot that stopped, which the file has dropped since. Each joins whatever etcd is formed. */
export function orphansOf({ spec, applied, machines }: Findings): { problems: Problem[]; warnings: string[] } {
  const orphans = applied?.installing?.filter((it) => !spec.nodes.some(({ address }) => address === it.address)) ?? [];
  const stateOf = ({ address }: NodeRef): string | undefined => machines.get(address)?.state;
  const evidence = 'was given its config by a run that stopped, and would join etcd although it is not declared there';
  const reset = (node: NodeRef): string => talosctlOn('reset --graceful=false --reboot', node);
  return {
    problems: orphans.flatMap((it) => {
      const next = `If it is that machine, declare it at ${it.address} again. Otherwise erase it with: ${reset(it)}. Then start again.`;
      return stateOf(it) === 'running' ? nodeProblem('ClusterMismatch', it, evidence, next) : [];
    }),
    warnings: orphans.flatMap((it) =>
      stateOf(it) === 'silent' ? `${label(it)} ${evidence}. It does not answer: keep it off, or erase its disk.` : [],
    ),
  };
}

/** Whether a control plane in maintenance mode is one that the cluster has had, as against one that is added. */
export function isFormerControlPlane(findings: Findings, node: NodePlan): boolean {
  const { spec, members, etcd } = findings;
  if (node.role !== 'controlplane') return false;
  const clusterAddress = membersOf(spec).find(({ name }) => name === node.name)?.clusterAddress ?? '';
  const recorded = members.some(
    (it) => it.role === 'controlplane' && (it.name === node.name || isSameMachine(it, node)),
  );
  const listed = judgeEtcd(etcd).members.some(
    ({ hostname, peerAddresses }) =>
      peerAddresses.includes(clusterAddress) || hostname === pinnedConfig(findings, node.name)?.facts.hostname,
  );
  return recorded || listed;
}

/** A machine in maintenance mode may only have lost its config, with etcd's data still on its disk. */
export function diskDataProblem(findings: Findings, node: NodePlan): Problem | undefined {
  const { plan, etcd, members } = findings;
  const ledger = plan.bootstrap.ledger?.state;
  const { hasQuorum, holdsData } = judgeEtcd(etcd);
  const disk = node.disk ?? node.systemDisk;
  if (!disk || ledger === 'retired' || (ledger !== 'confirmed' && !holdsData)) return undefined;
  const controlPlanes = members.filter(({ role }) => role === 'controlplane');
  const known = controlPlanes.some((it) => isSameMachine(it, node));
  // Without a record, any machine that is declared as a control plane may have been one.
  const unrecorded = node.role === 'controlplane' && controlPlanes.length === 0;
  if (!known && !(unrecorded && (!hasQuorum || isFormerControlPlane(findings, node)))) return undefined;

  const contents = disk.contents ?? { holds: 'unknown', volumes: [] };
  if (contents.holds !== 'talos-data' && (contents.holds !== 'unknown' || hasQuorum)) return undefined;
  const evidence = `is in maintenance mode, but ${disk.path} holds ${describeContents(contents)}`;
  const boot = giveConfigBack(node);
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

/**
 * The hardware on record binds as an identity does, unless the file declares one. Where a `replace` has stopped halfway,
 * the machine that has left still binds, so that only that command chooses another.
 */
export function recordedMachineProblem(
  { spec, members, applied, etcd }: Findings,
  node: NodePlan,
  restoring: boolean,
): Problem | undefined {
  const declared = spec.nodes.find(({ name }) => name === node.name)?.identity ?? {};
  const member =
    members.find(({ name }) => name === node.name) ??
    applied?.departed?.findLast(({ name }) => name === node.name && applied.replacing?.includes(name)) ??
    members.find((it) => it.address === node.address && !spec.nodes.some(({ name }) => name === it.name));
  const [recorded, found] = [member?.hardware, hardwareIn(node)];
  if (!member || !recorded || !found || !isDistinctive(recorded) || sameHardware(recorded, found)) return undefined;
  if (Object.values(declared).some(Boolean)) return undefined;
  const evidence = `is not the machine that answers at ${node.answersAt}: ${member.name} is on record with ${describeHardware(recorded)}, and that one has ${describeHardware(found) || 'no identity'}`;
  const replace =
    member.name === node.name ? `replace ${shellWord(node.name)}` : `remove ${shellWord(member.name)} --gone`;
  const way =
    judgeEtcd(etcd).hasQuorum && !restoring
      ? `run: firstboot ${replace}`
      : `declare it as the identity of ${node.name}, then start again.`;
  return nodeProblem(
    'WrongMachine',
    node,
    evidence,
    `Check the DHCP leases. If that machine is to take its place, ${way}`,
  );
}
