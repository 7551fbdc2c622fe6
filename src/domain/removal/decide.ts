// Which machines leave, what becomes of each, and what stands in the way.
import type { AppliedMember } from '../applied.js';
import { leadsTo, type ResolvedEndpoint, strandedProblem } from '../endpoint.js';
import { type ControlPlaneEvidence, judgeEtcd } from '../etcd.js';
import { isDistinctive, sameHardware } from '../identity.js';
import type { RemovalPlan } from '../plan/plan.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import { membersOf } from '../spec/views.js';
import { commandOf, decideAction, disksToWipe, lockedVolumes } from './action.js';
import type { Candidate } from './candidates.js';
import { decideLeave } from './quorum.js';
import { asSeen } from './record.js';
import { isNamed, type RemovalRequest } from '../request.js';
import type { Departure, Presence } from './types.js';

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

export type RemovalDecision = Pick<RemovalPlan, 'departures' | 'isEndpoint' | 'problems' | 'warnings'> & {
  hasQuorum: boolean;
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
  request: RemovalRequest,
  { endpoints, discovery }: RemovalReport,
  member: AppliedMember,
  presence: Presence,
): Pick<RemovalDecision, 'isEndpoint' | 'problems' | 'warnings'> {
  const { command, spec } = request;
  const isEndpoint = endpoints.some((it) => leadsTo(it, member) === 'only');
  const isPinned = (node: Parameters<typeof leadsTo>[1]): boolean =>
    endpoints[0] !== undefined && leadsTo(endpoints[0], node) === 'only';
  const heir = membersOf(spec).find(
    ({ name, address, role }) =>
      role === 'controlplane' && (address === member.address || (command === 'replace' && name === member.name)),
  );
  if (heir && !discovery && isPinned(heir)) {
    const next =
      'Set endpoint to a control plane that stays, write "acknowledge: [endpoint-changed]", and start again. Afterwards put the endpoint back, and run: firstboot up';
    return { isEndpoint, problems: [strandedProblem(heir, next)], warnings: [] };
  }
  if (heir?.address === member.address) return { isEndpoint, problems: [], warnings: [] };
  // While the machine runs, `up` moves the endpoint with no time in which the API is down.
  const moveFirst = command === 'remove' && presence.state === 'running';
  const way = moveFirst
    ? `Keep it in the file, set endpoint to a VIP, a load balancer or another control plane, and run: firstboot up. Or give a new machine the same address, and run: firstboot replace ${shellWord(member.name)}`
    : `Set endpoint to a VIP, a load balancer or a control plane that the file declares, and run: ${commandOf(request)}`;
  const evidence = 'has the address of the Kubernetes endpoint, so every node would lose the API with it';
  const lost = isPinned(member) || (isEndpoint && moveFirst) ? [nodeProblem('InvalidSpec', member, evidence, way)] : [];
  const warnings = endpoints.flatMap((it) => {
    if (it.addresses.length === 0)
      return `The service cannot resolve the endpoint ${it.url}. Check that it does not lead to ${label(member)} alone.`;
    return leadsTo(it, member) === 'also'
      ? `The endpoint ${it.url} leads to ${label(member)} too. Take that address out of its DNS record.`
      : [];
  });
  return { isEndpoint, problems: lost, warnings };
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
    const action = decideAction(request, member, presence);
    if (owner) {
      const evidence = `is the machine of ${label(owner)}, which stays in the cluster`;
      final.push(nodeProblem('WrongMachine', member, evidence, 'Check the names and addresses with: firstboot plan'));
    } else if (typeof action === 'string') {
      const named = disksNamed(request, member);
      const locked = lockedVolumes(request, member, presence, named);
      const { disks, problems } = disksToWipe(
        member,
        presence,
        named.filter((it) => !locked.volumes.includes(it)),
      );
      final.push(...problems, ...locked.problems);
      departures.push({ member, presence, action, wipeDisks: disks, lockedVolumes: locked.volumes });
    } else if (presence.state === 'silent' || presence.state === 'unreadable')
      passing.push({ problem: action, reason: `${label(member)}: ${presence.reason}` });
    else final.push(action);
    if (command === 'destroy' || member.role !== 'controlplane') continue;

    const survivors = report.others.filter(({ role }) => role === 'controlplane');
    const leave = decideLeave({ member, survivors, evidence: report.etcd, replacing: command === 'replace' });
    if (leave.action === 'refuse') final.push(leave.problem);
    const endpoint = judgeEndpoint(request, report, member, presence);
    isEndpoint = endpoint.isEndpoint;
    if (optional) continue;
    final.push(...endpoint.problems);
    warnings.push(...endpoint.warnings);
  }

  const { hasQuorum } = judgeEtcd(report.etcd);
  const noBackup = command === 'destroy' && spec.backup !== false && !hasQuorum;
  return {
    departures,
    hasQuorum,
    isEndpoint,
    problems: [...final, ...passing.map(({ problem }) => problem)],
    warnings: noBackup
      ? ['etcd has no quorum, so a last backup may lack writes, or not be had at all. The earlier ones stay.']
      : warnings,
    waitingFor: final.length === 0 ? passing[0]?.reason : undefined,
  };
}
