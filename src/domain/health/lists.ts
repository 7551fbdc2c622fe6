import { type KubernetesNode, matchNodes } from '../readiness.js';
import type { Member } from '../spec/views.js';

export interface HealthLists {
  controlPlanes: string[];
  workers: string[];
  /** Whether the checks of Kubernetes can pass with these lists too, and not only those of etcd and Talos. */
  whole: boolean;
}

/**
 * The addresses for `talosctl health`. It takes each for a node of its own, and wants every address of etcd among them
 * and exactly one of each Node's. No list meets both where etcd advertises a second address, or another than the Node.
 * `etcd` holds, by control plane, the addresses that its member advertises.
 */
export function healthLists(
  members: readonly Member[],
  nodes: readonly KubernetesNode[],
  etcd: ReadonlyMap<string, string[]>,
): HealthLists {
  const listed = matchNodes(members, nodes).declared.map(({ member: { name, role, clusterAddress }, node }) => {
    const advertised = etcd.get(name) ?? [];
    const reported = node?.addresses ?? [...advertised.slice(0, 1), clusterAddress];
    const one = [...advertised, clusterAddress].find((it) => reported.includes(it)) ?? reported[0] ?? clusterAddress;
    return { role, addresses: advertised.length > 0 ? advertised : [one], fits: advertised.every((it) => it === one) };
  });
  const withRole = (wanted: Member['role']): string[] =>
    listed.flatMap(({ role, addresses }) => (role === wanted ? addresses : [])).filter(Boolean);
  return { controlPlanes: withRole('controlplane'), workers: withRole('worker'), whole: listed.every((it) => it.fits) };
}
