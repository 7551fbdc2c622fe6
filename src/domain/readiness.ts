import { label } from './problems.js';
import type { Member } from './spec/views.js';

export interface KubernetesNode {
  name: string;
  addresses: string[];
  controlPlane: boolean;
  ready: boolean;
  cordoned: boolean;
  zone?: string | undefined;
  taints?: { key: string; effect: string }[];
  /** The declared address of its machine, where that is none of `addresses` and the machine has claimed it. */
  declaredAt?: string | undefined;
  bootId: string | undefined;
  /** Such as "Talos (v1.12.6)". */
  osImage?: string | undefined;
  kubeletVersion?: string | undefined;
  annotations: Record<string, string>;
}

export type DaemonSetRollout =
  { exists: false } | { exists: true; observed: boolean; desired: number; updated: number; available: number };

export interface NodeMatches {
  declared: { member: Member; node: KubernetesNode | undefined }[];
  /** `leftBy` has the same address, so this Node is left from an earlier hostname of that member. */
  undeclared: (KubernetesNode & { leftBy?: Member | undefined })[];
}

/** Pairs declared nodes with Kubernetes nodes by address, since a node's name in the spec is only a label. */
export function matchNodes(members: readonly Member[], nodes: readonly KubernetesNode[]): NodeMatches {
  // A renamed machine leaves a stale Node at its address, so a Ready one wins.
  const readyLast = nodes.toSorted((a, b) => Number(a.ready) - Number(b.ready));
  const byAddress = new Map(
    readyLast.flatMap((node) => [...node.addresses, node.declaredAt].map((address) => [address, node] as const)),
  );
  const declared = members.map((member) => ({
    member,
    node: byAddress.get(member.clusterAddress) ?? byAddress.get(member.address),
  }));
  const matched = new Set(declared.map(({ node }) => node));
  const owners = new Map(
    declared.flatMap(({ member, node }) =>
      [member.address, member.clusterAddress, ...(node?.addresses ?? [])].map((address) => [address, member] as const),
    ),
  );
  const undeclared = nodes
    .filter((node) => !matched.has(node))
    .map((node) => ({ ...node, leftBy: node.addresses.map((address) => owners.get(address)).find(Boolean) }));
  return { declared, undeclared };
}

/** A Node at a declared address is left from an earlier hostname, and resetting its machine would wipe a good node. */
export function undeclaredWarning(node: Member, members: readonly Member[]): string {
  const owner = members.find(({ address, clusterAddress }) => [address, clusterAddress].includes(node.address));
  const remove = `kubectl delete node ${node.name}`;
  return owner
    ? `${label(node)} is a Node that ${owner.name} left behind under an earlier hostname. Remove it with: ${remove}`
    : `${label(node)} is in the cluster but not in the spec, and was left as it is. To take it out, run: firstboot remove ${node.name}`;
}

/** What is missing from a rollout, or undefined once it is complete but for the `absent` nodes. */
export function rolloutShortfall(rollout: DaemonSetRollout, absent = 0): string | undefined {
  if (!rollout.exists) return 'it does not exist';
  if (!rollout.observed) return 'its controller has not seen its latest version';
  if (rollout.desired === 0) return 'it has no pod to schedule';
  if (rollout.updated + absent < rollout.desired) return `${rollout.updated} of ${rollout.desired} pods are up to date`;
  return rollout.available + absent < rollout.desired
    ? `${rollout.available} of ${rollout.desired} pods are available`
    : undefined;
}
