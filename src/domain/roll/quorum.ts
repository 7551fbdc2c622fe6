import { type ControlPlaneEvidence, describeEvidence, separateClusters } from '../etcd.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';

export interface QuorumRisk {
  /** Completes "waiting for". */
  reason: string;
  problem: Problem;
  /** Waiting will not help. */
  final: boolean;
}

export interface Disruption {
  /** The change takes the node out of etcd for a while. A live change only might. */
  down: boolean;
  allowDowntime: boolean;
}

/**
 * Why a control plane may not be changed now. The votes are counted from etcd's own member list, so a machine that has
 * never joined does not count, and a member that was wiped or taken out of the spec counts as one that is down.
 */
export function quorumRisk(
  node: NodeRef,
  evidence: readonly ControlPlaneEvidence[],
  { down, allowDowntime }: Disruption,
): QuorumRisk | undefined {
  const risk = (why: string, next: string, final = false): QuorumRisk => ({
    reason: `etcd to hold quorum without it: ${why}`,
    problem: nodeProblem('QuorumAtRisk', node, `cannot be ${down ? 'taken down' : 'changed'} now: ${why}`, next),
    final,
  });
  const own = evidence.find(({ address }) => address === node.address);
  // A node without data has no vote to lose, and a live change may be what mends one that has dropped out.
  if (own?.state === 'empty' || (own?.state === 'data' && !down)) return undefined;
  const split = separateClusters(evidence);
  if (split) return risk(`the control planes form separate etcd clusters: ${split}`, 'Run: firstboot verify', true);

  // With etcd down on all of them there is no quorum to keep, and a reboot may be what mends it.
  if (down && evidence.every(({ state }) => state === 'data')) {
    const next = 'If this change mends that, set roll.allowDowntime to true, then run: firstboot up';
    return allowDowntime ? undefined : risk('no control plane has a working etcd', next);
  }

  // Only a member that has a leader can list the members.
  const answering = evidence.flatMap((it) =>
    it.state === 'member' && it.members ? [{ ...it, members: it.members }] : [],
  );
  const voters = [
    ...new Map(
      answering.flatMap(({ members }) => members.filter(({ learner }) => !learner).map((it) => [it.id, it] as const)),
    ).values(),
  ];
  const isVoter = ({ memberId }: { memberId: string }): boolean => voters.some(({ id }) => id === memberId);
  const others = answering.filter((it) => it.address !== node.address && isVoter(it));
  const quorum = Math.floor(voters.length / 2) + 1;
  if (others.length >= quorum) return undefined;

  if (voters.length > 0 && voters.length <= 2 && answering.filter(isVoter).length === voters.length) {
    if (!down || allowDowntime) return undefined;
    const why = `etcd has only ${voters.length === 1 ? 'one voting member' : 'two voting members'}, so the Kubernetes API would be down until it is back`;
    return risk(why, 'To accept that downtime, set roll.allowDowntime to true, then run: firstboot up', true);
  }
  const ailing = evidence.flatMap((it) => {
    if (it.state !== 'member') return [describeEvidence(it)];
    return it.members ? [] : [`${label(it)} cannot list etcd's members`];
  });
  const missing = voters
    .filter(({ id }) => !answering.some(({ memberId }) => memberId === id))
    .map((it) => `${it.hostname || 'a member'} ${it.id}`);
  const count =
    voters.length === 0
      ? 'no control plane has a working etcd'
      : `etcd needs ${quorum} of its ${voters.length} votes, and the others hold ${others.length}`;
  const details = [...ailing, ...(missing.length > 0 ? [`not seen to vote: ${missing.join(', ')}`] : [])];
  const next =
    'Bring the other control planes back, or remove a member that is gone for good with talosctl etcd remove-member. Then run: firstboot up';
  return risk(details.length > 0 ? `${count} (${details.join('; ')})` : count, next);
}
