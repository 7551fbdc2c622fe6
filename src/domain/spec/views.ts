// Activities and children get only the part of a spec that they need: the whole of it for each would be quadratic.
import type { Spec, SpecNode } from './schema.js';

/** What any step needs to reach the store and a node. */
export type ClusterAccess = Pick<Spec, 'cluster' | 'store' | 'talosconfigKey' | 'timeouts'>;

export interface NodeRef {
  name: string;
  address: string;
}

/** What a step needs to reach the control planes. */
export type Core = ClusterAccess &
  Pick<Spec, 'bootstrapNode' | 'kubeconfig' | 'cni' | 'mesh'> & { controlPlanes: SpecNode[] };

/** A node as etcd, Kubernetes and `talosctl health` know it. */
export interface Member extends NodeRef {
  role: SpecNode['role'];
  clusterAddress: string;
}

export function accessOf({ cluster, store, talosconfigKey, timeouts }: ClusterAccess): ClusterAccess {
  return { cluster, store, talosconfigKey, timeouts };
}

export function controlPlanesOf(spec: Spec): SpecNode[] {
  return spec.nodes.filter((node) => node.role === 'controlplane');
}

export function coreOf(spec: Spec): Core {
  const { bootstrapNode, kubeconfig, cni, mesh } = spec;
  return { ...accessOf(spec), bootstrapNode, kubeconfig, cni, mesh, controlPlanes: controlPlanesOf(spec) };
}

export function memberOf(spec: Pick<Spec, 'mesh'>, node: SpecNode): Member {
  const onMesh = spec.mesh?.clusterTraffic ? node.mesh?.address : undefined;
  return { name: node.name, address: node.address, role: node.role, clusterAddress: onMesh ?? node.address };
}

export function membersOf(spec: Spec): Member[] {
  return spec.nodes.map((node) => memberOf(spec, node));
}

export function secretPath(access: Pick<ClusterAccess, 'store'>, key: string): { mount: string; key: string } {
  return { mount: access.store.mount, key: access.store.prefix ? `${access.store.prefix}/${key}` : key };
}

export function bootstrapNodeOf({ nodes, bootstrapNode }: Spec): NodeRef {
  return nodes.find(({ name }) => name === bootstrapNode) ?? { name: bootstrapNode, address: '' };
}
