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
  | { state: 'unknown'; reason: string };

export type ControlPlaneEvidence = NodeRef & EtcdEvidence;

export function describeEvidence(evidence: ControlPlaneEvidence): string {
  const who = `${evidence.name} (${evidence.address})`;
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

/**
 * Describes the member sets if any two have no member in common. Sets that overlap are one cluster seen while it
 * changes, and Talos does not expose etcd's cluster id.
 */
export function separateClusters(controlPlanes: readonly ControlPlaneEvidence[]): string | undefined {
  const views = controlPlanes.flatMap((it) =>
    it.state === 'member' && it.members ? [{ ...it, members: it.members }] : [],
  );
  const split = views.some((a) => views.some((b) => !a.members.some((x) => b.members.some((y) => x.id === y.id))));
  if (!split) return undefined;
  const named = (member: EtcdMember): string => `${member.hostname || member.peerAddresses.join('/')} ${member.id}`;
  return views.map((view) => `${view.name} sees [${view.members.map(named).join(', ')}]`).join('; ');
}
