// The Kubernetes endpoint, where it is one control plane and not a VIP or a load balancer.
import { nodeProblem, type Problem } from './problems.js';
import type { NodeRef } from './spec/views.js';

export interface ResolvedEndpoint {
  url: string;
  /** What its host stands for. Empty where the worker cannot resolve the name. */
  addresses: string[];
}

type ControlPlane = NodeRef & { clusterAddress?: string | undefined };

/** `only`: the API is lost with this node. `also`: the name has other addresses too. */
export function leadsTo({ addresses }: ResolvedEndpoint, node: ControlPlane): 'only' | 'also' | undefined {
  const own = addresses.filter((it) => it === node.address || it === node.clusterAddress);
  if (own.length === 0) return undefined;
  // An address of the other family may be this same machine's.
  const families = new Set(own.map((it) => it.includes(':')));
  return addresses.some((it) => !own.includes(it) && families.has(it.includes(':'))) ? 'also' : 'only';
}

/** Without the discovery service, a control plane with no etcd data looks for its peers at the endpoint alone. */
export function strandedProblem(node: NodeRef, next: string): Problem {
  const evidence =
    'is the Kubernetes endpoint, and discovery is off. With no etcd data it would look for its peers only at its own address, and never join';
  return nodeProblem('InvalidSpec', node, evidence, next);
}
