import type { AppliedMember } from '../apply/applied.js';
import type { KubernetesNode } from '../readiness.js';
import type { LeaveJob } from './types.js';

function isCalled(node: KubernetesNode, { name, kubernetesName = name }: AppliedMember): boolean {
  return node.name === kubernetesName;
}

function isAt({ addresses }: KubernetesNode, { address, clusterAddress }: AppliedMember): boolean {
  return addresses.some((it) => it === address || it === clusterAddress);
}

/** The Nodes of a machine that leaves. A name or an address may have been handed on, and is then no sign of it. */
export function nodesOf(
  { member, neighbours }: Pick<LeaveJob, 'member' | 'neighbours'>,
  nodes: readonly KubernetesNode[],
): KubernetesNode[] {
  return nodes.filter((node) => {
    if (neighbours.some((it) => isCalled(node, it))) return false;
    const shared = neighbours.some((it) => isAt(node, it));
    return isCalled(node, member) ? !(shared && node.ready) : isAt(node, member) && !shared;
  });
}
