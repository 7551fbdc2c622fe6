import { type ControlPlaneEvidence, describeEvidence, entryOf, type EtcdHealth, judgeEtcd } from './etcd.js';
import { label } from './problems.js';
import type { NodeRef } from './spec/views.js';

export interface Laggard extends NodeRef {
  /** A clause that begins with the node's name. */
  reason: string;
  remedy: string;
  /** Waiting will not help. */
  final: boolean;
}

function laggard(evidence: ControlPlaneEvidence, clusterAddress: string, health: EtcdHealth): Laggard | undefined {
  const { name, address } = evidence;
  const on = `-e ${address} -n ${address}`;
  const lagging = (reason: string, remedy: string, final = false): Laggard => ({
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
    return lagging(`${label(evidence)} has not joined etcd yet`, `See why with: talosctl service etcd ${on}`);
  if (evidence.state !== 'member')
    return lagging(describeEvidence(evidence), `See why with: talosctl service etcd ${on}`);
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
export function laggards(
  evidence: readonly ControlPlaneEvidence[],
  clusterAddresses: ReadonlyMap<string, string>,
): Laggard[] {
  const health = judgeEtcd(evidence);
  return evidence.flatMap((it) => laggard(it, clusterAddresses.get(it.address) ?? it.address, health) ?? []);
}
