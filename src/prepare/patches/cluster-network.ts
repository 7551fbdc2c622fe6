// Which of a node's addresses Kubernetes and etcd use, and how pods reach each other.
import ipaddr from 'ipaddr.js';
import { platformOf } from '../../cluster-file/platform.js';
import type { ClusterContent, FileNode } from '../../cluster-file/schema.js';
import { cniNamedIn } from '../../domain/config/manifest.js';
import { documentsOfKind } from '../../domain/config/tree.js';
import { hostRange } from '../../domain/mesh/range.js';
import { document, hasKind, isDeletion, type PatchedNode, settingsIn } from './node.js';

/** Talos's own, which it generates only for an endpoint that is no URL. */
export const IPV6_RANGES = { podSubnets: ['fc00:db8:10::/56'], serviceSubnets: ['fc00:db8:20::/112'] };

/** There a public address is translated outside the machine, and is on none of its links. */
const TRANSLATING_CLOUDS = new Set(['aws', 'azure', 'gcp', 'oracle', 'openstack', 'cloudstack', 'scaleway']);

const isIpv6 = (address: string): boolean => address.includes(':');

export function bringsOwnCni({ cni }: ClusterContent): boolean {
  return typeof cni === 'string' ? cni === 'none' : Boolean(cni.manifest ?? cni.chart ?? cni.manifestDigest);
}

export function usesIpv6({ mesh }: ClusterContent, node: FileNode): boolean {
  return isIpv6(mesh?.type === 'wireguard' && mesh.clusterTraffic ? mesh.cidr : node.address.address);
}

export function serviceRangesIn(documents: readonly unknown[]): string[] | undefined {
  const ranges = settingsIn(documents, 'cluster.network.serviceSubnets', ['KubeNetworkConfig', 'serviceSubnets']).at(
    -1,
  );
  return Array.isArray(ranges) ? ranges.map(String) : undefined;
}

/** A dual-stack kubelet needs an address of each family, in the order of the service ranges. */
function kubeletSubnets({ content, rendering, written }: PatchedNode, address: string): string[] {
  const own = hostRange(address);
  // A whole family could admit the address on the mesh.
  if (rendering.edition === 1 || content.mesh?.type === 'wireguard') return [own];
  const families = serviceRangesIn(written)?.map(isIpv6) ?? [rendering.ipv6Ranges];
  const subnets = families.map((six) => (six === isIpv6(address) ? own : six ? '::/0' : '0.0.0.0/0'));
  return [...new Set([...subnets, own])];
}

/** Without a filter, each takes the node's lowest address. Lists append, so a filter of the user's stands alone. */
export function addressPatches(it: PatchedNode): object[] {
  const { content, node, rendering, written, meshAddress } = it;
  const { mesh } = content;
  const address = (mesh?.clusterTraffic && meshAddress) || node.address.address;
  const translated =
    TRANSLATING_CLOUDS.has(platformOf(content, node).name) && ipaddr.parse(address).range() === 'unicast';
  if (!mesh && (it.given || rendering.edition === 1 || translated)) return [];
  const isOurs = (...where: [string, [string, string]?]): boolean => {
    // A patch that only deletes the filter means this one.
    const theirs = settingsIn(written, ...where)
      .flat()
      .filter((filter) => !isDeletion(filter));
    return mesh ? rendering.edition === 1 || !theirs.includes(hostRange(address)) : theirs.length === 0;
  };
  const nodeIP = { validSubnets: kubeletSubnets(it, address) };
  const kubelet = rendering.newLayout ? document('KubeNodeConfig', { nodeIP }) : { machine: { kubelet: { nodeIP } } };
  const etcd = { cluster: { etcd: { advertisedSubnets: [hostRange(address)] } } };
  return [
    ...(isOurs('machine.kubelet.nodeIP.validSubnets', ['KubeNodeConfig', 'nodeIP.validSubnets']) ? [kubelet] : []),
    ...(node.role === 'controlplane' && isOurs('cluster.etcd.advertisedSubnets') ? [etcd] : []),
  ];
}

export function kubeSpanPatches({ content, rendering, written }: PatchedNode): object[] {
  if (content.mesh?.type !== 'kubespan') return [];
  const on = { enabled: true };
  if (!rendering.newLayout) return [{ machine: { network: { kubespan: on } }, cluster: { discovery: on } }];
  const inV1alpha1 = settingsIn(written, 'machine.network.kubespan').length > 0;
  return [inV1alpha1 ? { machine: { network: { kubespan: on } } } : document('KubeSpanConfig', on)];
}

export function rangePatches({ rendering, given }: PatchedNode): object[] {
  if (!rendering.ipv6Ranges || given) return [];
  return [rendering.newLayout ? document('KubeNetworkConfig', IPV6_RANGES) : { cluster: { network: IPV6_RANGES } }];
}

/** A file that names only another CNI's DaemonSet has handed it to another tool, so Flannel stays off where it was. */
function turnsFlannelOff({ content, rendering, given }: PatchedNode): boolean {
  const daemonSet = typeof content.cni === 'string' ? undefined : content.cni.daemonSet;
  const isHandedOver = !!daemonSet && cniNamedIn(daemonSet) !== 'Flannel' && rendering.wasWithoutFlannel;
  return !given && (bringsOwnCni(content) || isHandedOver);
}

function runsFlannel(it: PatchedNode): boolean {
  const { rendering, written, given } = it;
  if (turnsFlannelOff(it)) return false;
  if (!rendering.newLayout) return (settingsIn(written, 'cluster.network.cni.name').at(-1) ?? 'flannel') === 'flannel';
  if (given) return hasKind(written, 'KubeFlannelCNIConfig');
  return !documentsOfKind(written, 'KubeFlannelCNIConfig').some(isDeletion);
}

/** Flannel takes the link of the default route, unless it is told another. */
export function flannelLinkOf(it: PatchedNode): string | undefined {
  const { mesh } = it.content;
  if (mesh?.type !== 'wireguard' || !mesh.clusterTraffic || it.node.role !== 'controlplane' || !runsFlannel(it))
    return undefined;
  const args = settingsIn(it.written, 'cluster.network.cni.flannel.extraArgs', ['KubeFlannelCNIConfig', 'extraArgs']);
  return args.flat().some((arg) => /^--?iface/.test(String(arg))) ? undefined : mesh.interface;
}

export function cniPatches(it: PatchedNode): object[] {
  const { node, rendering, written } = it;
  const link = rendering.flannelOnMesh ? flannelLinkOf(it) : undefined;
  if (link) {
    const flannel = { extraArgs: [`--iface=${link}`] };
    const v1alpha1 = { cluster: { network: { cni: { name: 'flannel', flannel } } } };
    return [rendering.newLayout ? document('KubeFlannelCNIConfig', flannel) : v1alpha1];
  }
  if (!turnsFlannelOff(it)) return [];
  if (!rendering.newLayout) return [{ cluster: { network: { cni: { name: 'none' } } } }];
  // Only a control plane has the document, and talosctl refuses to delete one twice.
  const present = node.role === 'controlplane' && !documentsOfKind(written, 'KubeFlannelCNIConfig').some(isDeletion);
  return present ? [document('KubeFlannelCNIConfig', { $patch: 'delete' })] : [];
}
