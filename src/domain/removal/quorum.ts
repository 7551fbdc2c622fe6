// Whether a control plane may leave etcd. Only the votes of those that stay are counted.
import type { AppliedMember } from '../applied.js';
import { type ControlPlaneEvidence, describeEvidence, type EtcdMember, judgeEtcd, type Witness } from '../etcd.js';
import { releaseAdvice } from '../hold.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';

export type LeaveDecision =
  /** etcd has a quorum, and does not list it. */
  | { action: 'done' }
  /** `through` is a voter that stays. `healthy`: the member itself works, and so can leave by itself. */
  | { action: 'remove'; entry: EtcdMember; through: Witness; healthy: boolean; othersHealthy: boolean }
  /** `reason` completes "waiting for". Waiting does not help with a `final` one. */
  | { action: 'refuse'; reason: string; problem: Problem; final: boolean };

export interface LeaveSituation {
  member: AppliedMember;
  survivors: readonly AppliedMember[];
  /** Of the survivors, and of the machine that leaves if it is known to be that machine. */
  evidence: readonly ControlPlaneEvidence[];
  replacing: boolean;
}

function isAt({ peerAddresses }: EtcdMember, { address, clusterAddress }: AppliedMember): boolean {
  return peerAddresses.some((it) => it === address || it === clusterAddress);
}

/** An id decides. An address or a hostname counts only where no survivor has it too, since both are handed on. */
function entriesOf({ member, survivors, evidence }: LeaveSituation, listed: readonly EtcdMember[]): EtcdMember[] {
  const idOf = ({ name, address }: AppliedMember): string | undefined =>
    evidence.flatMap((it) =>
      it.state === 'member' && it.name === name && it.address === address ? it.memberId : [],
    )[0];
  const taken = new Set(survivors.map((it) => idOf(it) ?? it.etcdMemberId));
  const resembles = (entry: EtcdMember, node: AppliedMember): boolean =>
    isAt(entry, node) || entry.hostname === (node.kubernetesName ?? node.name);
  return listed.filter(
    (entry) =>
      !taken.has(entry.id) &&
      ([idOf(member), member.etcdMemberId].includes(entry.id) ||
        (resembles(entry, member) && !survivors.some((it) => resembles(entry, it)))),
  );
}

function nameOf({ hostname, peerAddresses, id }: EtcdMember): string {
  return hostname || (peerAddresses[0] ?? id);
}

export function decideLeave(situation: LeaveSituation): LeaveDecision {
  const { member, survivors, evidence, replacing } = situation;
  const refuse = (why: string, next: string, final = false): LeaveDecision => ({
    action: 'refuse',
    reason: `etcd to hold quorum without it: ${why}`,
    problem: nodeProblem('QuorumAtRisk', member, `cannot be ${replacing ? 'replaced' : 'removed'} now: ${why}`, next),
    final,
  });
  const { split, witnesses, voters, voting, quorum, hasQuorum } = judgeEtcd(evidence);
  if (split) return refuse(`the control planes form separate etcd clusters: ${split}`, 'Run: firstboot verify', true);
  const ailing = evidence.flatMap((it) => (it.state === 'member' ? [] : [describeEvidence(it)]));
  const details = ailing.length > 0 ? ` (${ailing.join('; ')})` : '';
  if (!hasQuorum) {
    const count = voters.length > 0 ? `it needs ${quorum} of its ${voters.length} votes, and has ${voting.length}` : '';
    return refuse(
      `etcd has no quorum, so it can remove no member${count && `: ${count}`}${details}`,
      `${releaseAdvice(evidence) ?? 'Bring a control plane back, then start again.'} If they are lost for good, run: firstboot restore --snapshot latest`,
    );
  }

  const listed = [...new Map(witnesses.flatMap((it) => it.members).map((it) => [it.id, it])).values()];
  const own = entriesOf(situation, listed);
  const stays = ({ id }: Pick<EtcdMember, 'id'>): boolean => !own.some((it) => it.id === id);
  const remaining = voters.filter(stays);
  const left = voting.filter(({ memberId }) => stays({ id: memberId }));
  const [through] = left;
  if (remaining.length === 0 || !through) {
    const next =
      'Add another control plane to the file and run: firstboot up. To end the cluster, run: firstboot destroy';
    return refuse("it is etcd's last voting member", next, true);
  }
  const lagging = listed.filter((it) => stays(it) && !left.some(({ memberId }) => memberId === it.id));
  const names = lagging.map((it) => survivors.find((node) => node.hardware && isAt(it, node))?.name ?? nameOf(it));
  const first =
    releaseAdvice(evidence) ??
    `Bring ${listOf(names)} back. Or take what is gone for good out of the file, and run: firstboot remove ${shellWord(names[0] ?? '')} --gone. Then start again.`;
  const needed = Math.floor(remaining.length / 2) + 1;
  if (left.length < needed)
    return refuse(
      `etcd would need ${needed} of ${remaining.length} votes, and the others hold ${left.length}${details}`,
      first,
    );
  if (replacing && lagging.length > 0)
    return refuse(`etcd takes no new member while ${listOf(names)} does not vote${details}`, first);

  const [entry] = own;
  if (!entry) return { action: 'done' };
  const healthy = voting.some(({ memberId }) => memberId === entry.id);
  return { action: 'remove', entry, through, healthy, othersHealthy: lagging.length === 0 };
}

/** The members of etcd that are none of these nodes. */
export function unlistedMembers(
  evidence: readonly ControlPlaneEvidence[],
  nodes: readonly AppliedMember[],
): AppliedMember[] {
  const { members, witnesses } = judgeEtcd(evidence);
  return members.flatMap((entry): AppliedMember[] => {
    const {
      id,
      peerAddresses: [address],
    } = entry;
    const listed =
      witnesses.some(({ memberId }) => memberId === id) ||
      nodes.some((it) => it.etcdMemberId === id || isAt(entry, it));
    return listed || !address ? [] : [{ name: nameOf(entry), address, role: 'controlplane', etcdMemberId: id }];
  });
}

/** etcd adds no member while a voter is down. Talos removes only one that has the new member's hostname. */
export function deadMemberProblems(
  joining: readonly { name: string; address: string; hostname: string | undefined }[],
  undeclared: readonly AppliedMember[],
  evidence: readonly ControlPlaneEvidence[],
): Problem[] {
  const { voters, voting, hasQuorum } = judgeEtcd(evidence);
  const down = voters.filter(
    (it) =>
      !voting.some(({ memberId }) => memberId === it.id) && !joining.some(({ hostname }) => hostname === it.hostname),
  );
  const dead = undeclared.filter((member) => down.some((it) => it.id === member.etcdMemberId || isAt(it, member)));
  const [node] = joining;
  if (!node || !hasQuorum) return [];
  return dead.map(({ name, address }) =>
    nodeProblem(
      'QuorumAtRisk',
      node,
      `cannot join etcd while that lists ${name} (${address}), which is down and no longer declared`,
      `Bring ${name} back, or run: firstboot remove ${shellWord(name)} --gone. Then start again.`,
    ),
  );
}
