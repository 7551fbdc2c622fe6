import { type ControlPlaneEvidence, describeEvidence, judgeEtcd } from '../etcd.js';
import { releaseAdvice } from '../hold.js';
import type { Plan } from '../plan/plan.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import { inRollOrder } from './order.js';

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

/** Why a control plane may not be changed now. */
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
  const { split, voters, voting, quorum } = judgeEtcd(evidence);
  if (split) return risk(`the control planes form separate etcd clusters: ${split}`, 'Run: firstboot verify', true);

  // With etcd down on all of them there is no quorum to keep, and a reboot may be what mends it.
  if (down && evidence.every(({ state }) => state === 'data')) {
    const next = 'If this change mends that, set roll.allowDowntime to true, then run: firstboot up';
    return allowDowntime ? undefined : risk('no control plane has a working etcd', next);
  }

  const others = voting.filter(
    ({ address, memberId }) => address !== node.address && !(own?.state === 'member' && own.memberId === memberId),
  );
  if (others.length >= quorum) return undefined;

  if (voters.length > 0 && voters.length <= 2 && voting.length === voters.length) {
    if (!down || allowDowntime) return undefined;
    const why = `etcd has only ${voters.length === 1 ? 'one voting member' : 'two voting members'}, so the Kubernetes API would be down until it is back`;
    return risk(why, 'To accept that downtime, set roll.allowDowntime to true, then run: firstboot up', true);
  }
  const ailing = evidence.flatMap((it) => {
    if (it.state !== 'member') return [describeEvidence(it)];
    return it.members ? [] : [`${label(it)} cannot list etcd's members`];
  });
  const missing = voters
    .filter(({ id }) => !voting.some(({ memberId }) => memberId === id))
    .map((it) => `${it.hostname || 'a member'} ${it.id}`);
  const count =
    voters.length === 0
      ? 'no control plane has a working etcd'
      : `etcd needs ${quorum} of its ${voters.length} votes, and the others hold ${others.length}`;
  const details = [...ailing, ...(missing.length > 0 ? [`not seen to vote: ${missing.join(', ')}`] : [])];
  const next =
    releaseAdvice(evidence) ??
    (voters.length === 0
      ? 'Bring the other control planes back, then run: firstboot up. If most of them have lost their data, run: firstboot restore --snapshot latest'
      : 'Bring the other control planes back, or put a new machine in the place of a dead one with firstboot replace. Then run: firstboot up');
  return risk(details.length > 0 ? `${count} (${details.join('; ')})` : count, next);
}

/** What the guard will say. Only the first control plane meets the cluster as it is: the rest meet it mended. */
export function forecastQuorum(
  spec: Spec,
  { nodes, etcdRunning }: Pick<Plan, 'nodes' | 'etcdRunning'>,
  evidence: readonly ControlPlaneEvidence[],
  repairs: readonly NodeRef[] = [],
): Problem[] {
  const ordered = inRollOrder(nodes, 'controlplane');
  const rekeyed = ordered.filter(({ change }) => change?.rekey === 'own').map(({ name }) => name);
  if (rekeyed.length > 1) {
    const message = `The mesh keys of ${listOf(rekeyed)} would change together, which cuts etcd's members off from each other.`;
    const next = "Rotate one control plane's key at a time, with: firstboot mesh rotate";
    return [{ type: 'QuorumAtRisk', message, next }];
  }
  const configured = nodes.filter(({ role, state }) => role === 'controlplane' && state === 'configured');
  const counted = evidence.filter((it) =>
    [...configured, ...nodes.filter(({ state }) => state === 'held')].some(({ address }) => address === it.address),
  );
  const { voters, voting } = judgeEtcd(counted);
  // A repair adds a vote, to a member that etcd still lists or as a new one.
  const repaired = repairs.length > 0 && Math.max(voters.length, voting.length + repairs.length) > 2;
  return ordered.flatMap((node, index) => {
    const { reboot, rekey, effect, resumed } = node.change ?? {};
    const down = reboot === true || (rekey === 'own' && configured.length > 1);
    const live = (effect === 'live' || effect === 'try') && !rekey && etcdRunning;
    if (repaired || (!down && !live)) return [];
    const risk = quorumRisk(node, counted, { down, allowDowntime: spec.roll.allowDowntime });
    return risk && (risk.final || (index === 0 && !resumed && repairs.length === 0)) ? [risk.problem] : [];
  });
}
