// The plan of `remove`, `replace` and `destroy`: one pure function of the request and of what the machines report.
import type { AppliedMember } from '../apply/applied.js';
import { isDistinctive } from '../apply/members.js';
import { leadsTo, type ResolvedEndpoint, strandedProblem } from '../endpoint.js';
import { type ControlPlaneEvidence, judgeEtcd } from '../etcd.js';
import { sameHardware } from '../identity.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { Candidate } from './candidates.js';
import { disksToWipe, fateOf } from './fate.js';
import { decideLeave } from './quorum.js';
import { asSeen } from './record.js';
import { isNamed, type RemovalRequest } from './request.js';
import type { Departure, Presence, RemovalPlan } from './types.js';

export interface RemovalReport {
  found: (Candidate & { presence: Presence })[];
  /** The nodes that stay. */
  others: AppliedMember[];
  /** Of the control planes that stay, and of those that leave and are running. */
  etcd: ControlPlaneEvidence[];
  /** The Kubernetes endpoint of the pins, and then of the config that each control plane runs. */
  endpoints: ResolvedEndpoint[];
  /** Whether the pins have the discovery service. */
  discovery: boolean;
}

export type RemovalDecision = Pick<RemovalPlan, 'departures' | 'hasQuorum' | 'isEndpoint' | 'problems' | 'warnings'> & {
  /** Completes "waiting for", where each problem may pass by itself. */
  waitingFor: string | undefined;
};

/** A machine that has moved is on record at one address and declared at another. */
function distinctMachines(found: RemovalReport['found']): RemovalReport['found'] {
  const answering = found.flatMap((it) =>
    'hardware' in it.presence && isDistinctive(it.presence.hardware) ? [{ it, hardware: it.presence.hardware }] : [],
  );
  return found.filter((it) => {
    const hardware = 'hardware' in it.presence ? it.presence.hardware : it.member.hardware;
    const first = hardware && answering.find((other) => sameHardware(other.hardware, hardware));
    return !first || first.it === it;
  });
}

/** The node that stays and that this running machine is, as after a new name or an exchange of addresses. */
function ownerOf(
  { member, presence }: RemovalReport['found'][number],
  report: RemovalReport,
): AppliedMember | undefined {
  if (presence.state !== 'running') return undefined;
  const { hardware, kubernetesName, etcdMemberId } = presence;
  const proven = member.hardware !== undefined && isDistinctive(member.hardware);
  return report.others.find(
    (it) =>
      it.address === member.address ||
      (it.hardware && isDistinctive(hardware) && sameHardware(it.hardware, hardware)) ||
      (!proven && it.name !== member.name && it.name === kubernetesName) ||
      report.etcd.some((own) => own.address === it.address && own.state === 'member' && own.memberId === etcdMemberId),
  );
}

/** What the departure of a control plane does to the Kubernetes endpoint. */
function judgeEndpoint(
  { spec }: RemovalRequest,
  { endpoints, discovery }: RemovalReport,
  member: AppliedMember,
): Pick<RemovalDecision, 'isEndpoint' | 'problems' | 'warnings'> {
  const isEndpoint = endpoints.some((it) => leadsTo(it, member) === 'only');
  if (spec.nodes.some(({ address, role }) => address === member.address && role === 'controlplane')) {
    const stranded = !discovery && endpoints[0] && leadsTo(endpoints[0], member) === 'only';
    const next =
      'Set endpoint to a control plane that stays, write "acknowledge: [endpoint-changed]", and start again: that changes no other node. Afterwards undo both, and run: firstboot up';
    return { isEndpoint, problems: stranded ? [strandedProblem(member, next)] : [], warnings: [] };
  }
  const lost = nodeProblem(
    'InvalidSpec',
    member,
    'has the address of the Kubernetes endpoint, so every node would lose the API with it',
    `Keep it in the file, set endpoint to a VIP, a load balancer or another control plane, and run: firstboot up. Or give a new machine the same address, and run: firstboot replace ${shellWord(member.name)}`,
  );
  const warnings = endpoints.flatMap((it) => {
    if (it.addresses.length === 0)
      return `The worker cannot resolve the endpoint ${it.url}. Check that it does not lead to ${label(member)} alone.`;
    return leadsTo(it, member) === 'also'
      ? `The endpoint ${it.url} leads to ${label(member)} too. Take that address out of its DNS record.`
      : [];
  });
  return { isEndpoint, problems: isEndpoint ? [lost] : [], warnings };
}

/** The words of --wipe-disk that are about this machine. */
function disksNamed({ command, wipeDisks }: RemovalRequest, member: AppliedMember): string[] {
  if (command !== 'destroy') return wipeDisks;
  const prefixes = [`${member.name}:`, `${member.address}:`];
  return wipeDisks.flatMap((it) =>
    prefixes.flatMap((prefix) => (it.startsWith(prefix) ? it.slice(prefix.length) : [])),
  );
}

function unknownNames(request: RemovalRequest, members: readonly AppliedMember[]): Problem[] {
  if (request.command !== 'destroy') return [];
  const problem = (message: string, next: string): Problem => ({ type: 'InvalidSpec', message, next });
  return [
    ...request.gone
      .filter((given) => !members.some((it) => isNamed(it, given)))
      .map((given) => problem(`--gone names "${given}", which is no machine of the cluster.`, 'Correct it.')),
    ...request.wipeDisks
      .filter((given) => !members.some((it) => disksNamed({ ...request, wipeDisks: [given] }, it).length > 0))
      .map((given) => problem(`--wipe-disk "${given}" names no machine of the cluster.`, 'Write it as <node>:<disk>.')),
  ];
}

export function decideRemoval(request: RemovalRequest, report: RemovalReport): RemovalDecision {
  const { command, spec } = request;
  const departures: Departure[] = [];
  const final = unknownNames(
    request,
    report.found.map(({ member }) => member),
  );
  const passing: { problem: Problem; reason: string }[] = [];
  const warnings: string[] = [];
  let isEndpoint = false;

  for (const found of distinctMachines(report.found)) {
    const { presence, optional } = found;
    const member = asSeen(found);
    if (optional && presence.state !== 'running' && (command === 'destroy' || presence.state !== 'wiped')) continue;
    const owner = ownerOf(found, report);
    const fate = fateOf(request, member, presence);
    if (owner) {
      const evidence = `is the machine of ${label(owner)}, which stays in the cluster`;
      final.push(nodeProblem('WrongMachine', member, evidence, 'Check the names and addresses with: firstboot plan'));
    } else if (typeof fate === 'string') {
      const { disks, problems } = disksToWipe(member, presence, disksNamed(request, member));
      final.push(...problems);
      departures.push({ member, presence, fate, wipeDisks: disks });
    } else if (presence.state === 'silent' || presence.state === 'unreadable')
      passing.push({ problem: fate, reason: `${label(member)}: ${presence.reason}` });
    else final.push(fate);
    if (command === 'destroy' || member.role !== 'controlplane') continue;

    const survivors = report.others.filter(({ role }) => role === 'controlplane');
    const leave = decideLeave({ member, survivors, evidence: report.etcd, replacing: command === 'replace' });
    if (leave.action === 'refuse') final.push(leave.problem);
    const endpoint = judgeEndpoint(request, report, member);
    isEndpoint = endpoint.isEndpoint;
    if (optional) continue;
    final.push(...endpoint.problems);
    warnings.push(...endpoint.warnings);
  }

  const { hasQuorum } = judgeEtcd(report.etcd);
  const noBackup = command === 'destroy' && spec.backup && !hasQuorum;
  return {
    departures,
    hasQuorum,
    isEndpoint,
    problems: [...final, ...passing.map(({ problem }) => problem)],
    warnings: noBackup ? ['etcd has no quorum, so no last backup is taken. The earlier ones stay.'] : warnings,
    waitingFor: final.length === 0 ? passing[0]?.reason : undefined,
  };
}

/** What a confirmation binds to. */
export function erasedBy({ departures, successor }: Pick<RemovalPlan, 'departures' | 'successor'>): object {
  const machines = departures.map(({ member, presence, fate, wipeDisks }) => {
    const disks = [...(presence.state === 'running' ? [presence.systemDisk] : []), ...wipeDisks];
    return [
      member.name,
      member.address,
      member.hardware,
      fate,
      disks.map((it) => [it?.serial, it?.wwid, it?.sizeBytes]),
    ];
  });
  return [machines, successor];
}
