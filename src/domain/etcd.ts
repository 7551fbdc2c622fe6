import { label } from './problems.js';
import { shellWord } from './shell-word.js';
import type { NodeRef } from './spec/views.js';

export interface EtcdMember {
  id: string;
  hostname: string;
  peerAddresses: string[];
  learner: boolean;
}

/** What one control plane, asked directly, shows of its etcd. */
export type EtcdEvidence =
  /** Its etcd is healthy. `members` is missing where the list could not be read. */
  | { state: 'member'; memberId: string; members?: EtcdMember[] | undefined }
  /** Its directory is not empty, but its etcd is not healthy. */
  | { state: 'data' }
  /** `discovered` holds the addresses of each control plane that its discovery lists. */
  | { state: 'empty'; bootId: string; discovered: string[][]; gaveUpJoining: boolean }
  | { state: 'maintenance' }
  | { state: 'foreign' }
  /** `unmountable`: the partition that holds its etcd does not mount, so only a wipe brings it back. */
  | { state: 'unknown'; reason: string; unmountable?: true };

export type ControlPlaneEvidence = NodeRef & EtcdEvidence;

export function describeEvidence(evidence: ControlPlaneEvidence): string {
  const who = label(evidence);
  switch (evidence.state) {
    case 'member':
      return `${who} is a healthy etcd member`;
    case 'data':
      return `${who} holds etcd data but is not a healthy member`;
    case 'empty':
      return `${who} holds no etcd data`;
    case 'maintenance':
      return `${who} is in maintenance mode`;
    case 'foreign':
      return `${who} belongs to another cluster`;
    case 'unknown':
      return `${who} cannot be read: ${evidence.reason}`;
  }
}

/** A control plane that has listed etcd's members, which only one with a leader can. */
export type Witness = NodeRef & { memberId: string; members: EtcdMember[] };

/** The one judgement of etcd's health, which the bootstrap, the roll and verify all go by. */
export interface EtcdHealth {
  /** Describes the member sets, if the control planes form separate clusters. */
  split: string | undefined;
  witnesses: Witness[];
  /** The first witness's list, and the witnesses whose own differs from it. */
  members: EtcdMember[];
  dissenters: Witness[];
  /** Whoever any witness lists as voting, so a member that was wiped or is no longer declared counts, as one down. */
  voters: EtcdMember[];
  /** The witnesses that vote, and how many of them etcd needs. */
  voting: Witness[];
  quorum: number;
  hasQuorum: boolean;
  holdsData: boolean;
}

/** Sets that overlap are one cluster seen while it changes, and Talos does not expose etcd's cluster id. */
function splitAmong(witnesses: readonly Witness[]): string | undefined {
  const overlap = (a: Witness, b: Witness): boolean => a.members.some((x) => b.members.some((y) => x.id === y.id));
  if (witnesses.every((a) => witnesses.every((b) => overlap(a, b)))) return undefined;
  const named = (member: EtcdMember): string => `${member.hostname || member.peerAddresses.join('/')} ${member.id}`;
  return witnesses.map(({ name, members }) => `${name} sees [${members.map(named).join(', ')}]`).join('; ');
}

export function judgeEtcd(evidence: readonly ControlPlaneEvidence[]): EtcdHealth {
  const witnesses = evidence.flatMap((it) =>
    it.state === 'member' && it.members ? [{ ...it, members: it.members }] : [],
  );
  const members = witnesses[0]?.members ?? [];
  const roster = (list: readonly EtcdMember[]): string =>
    list
      .map(({ id, learner }) => `${id}${learner}`)
      .toSorted()
      .join();
  const listed = witnesses.flatMap((it) => it.members.filter(({ learner }) => !learner));
  const voters = new Map(listed.map((member) => [member.id, member]));
  // One machine that answers at two addresses has one vote.
  const voting = [...new Map(witnesses.map((it) => [it.memberId, it])).values()].filter((it) =>
    voters.has(it.memberId),
  );
  const quorum = Math.floor(voters.size / 2) + 1;
  return {
    split: splitAmong(witnesses),
    witnesses,
    members,
    dissenters: witnesses.filter((it) => roster(it.members) !== roster(members)),
    voters: [...voters.values()],
    voting,
    quorum,
    hasQuorum: voting.length >= quorum,
    holdsData: evidence.some(({ state }) => state === 'member' || state === 'data'),
  };
}

export function separateClusters(evidence: readonly ControlPlaneEvidence[]): string | undefined {
  return judgeEtcd(evidence).split;
}

/** A control plane's entry in the member list: by the id that it reports, or else by its address. */
export function entryOf(
  { members }: EtcdHealth,
  { memberId, clusterAddress }: { memberId: string | undefined; clusterAddress: string },
): EtcdMember | undefined {
  return members.find(({ id }) => id === memberId) ?? members.find((it) => it.peerAddresses.includes(clusterAddress));
}

export interface NodeBehind extends NodeRef {
  /** A clause that begins with the node's name. */
  reason: string;
  remedy: string;
  /** Waiting will not help. */
  final: boolean;
}

const WITHOUT_QUORUM =
  'etcd needs most of its members, so power the others on. If most have lost their data, run: firstboot restore --snapshot latest';

function behind(evidence: ControlPlaneEvidence, clusterAddress: string, health: EtcdHealth): NodeBehind | undefined {
  const { name, address } = evidence;
  const on = `-e ${address} -n ${address}`;
  const lagging = (reason: string, remedy: string, final = false): NodeBehind => ({
    name,
    address,
    reason,
    remedy,
    final,
  });
  const memberId = evidence.state === 'member' ? evidence.memberId : undefined;
  const entry = entryOf(health, { memberId, clusterAddress });
  if (entry?.learner) {
    return lagging(
      `${label(evidence)} is still an etcd learner`,
      `Check that it reaches its peers on port 2380 (talosctl logs etcd ${on}), then run: talosctl reboot ${on}`,
    );
  }
  if (evidence.state === 'empty' && evidence.gaveUpJoining) {
    return lagging(
      `${label(evidence)} gave up joining etcd, and tries again only after a reboot`,
      `Run: talosctl reboot ${on}`,
      true,
    );
  }
  if (evidence.state === 'empty')
    return lagging(
      `${label(evidence)} has not joined etcd yet`,
      `See why with: talosctl service etcd ${on}. If an interrupted command has taken it out of etcd, run: firstboot replace ${shellWord(name)}`,
    );
  if (evidence.state !== 'member')
    return lagging(
      describeEvidence(evidence),
      `See why with: talosctl service etcd ${on}${health.hasQuorum ? '' : `. ${WITHOUT_QUORUM}`}`,
    );
  if (!evidence.members || !entry)
    return lagging(
      `${label(evidence)} does not list itself among etcd's members yet`,
      `See: talosctl etcd members ${on}`,
    );
  return health.dissenters.some((it) => it.address === address)
    ? lagging(`${label(evidence)} reports other etcd members than its peers`, `See: talosctl etcd members ${on}`)
    : undefined;
}

/** The control planes that are not yet voting members who agree on the members. */
export function nodesBehind(
  evidence: readonly ControlPlaneEvidence[],
  clusterAddresses: ReadonlyMap<string, string>,
): NodeBehind[] {
  const health = judgeEtcd(evidence);
  return evidence.flatMap((it) => behind(it, clusterAddresses.get(it.address) ?? it.address, health) ?? []);
}
