// The patches that the fields of cluster.yaml stand for.
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import type { ClusterContent, FileNode } from '../cluster-file/schema.js';
import { factsOf } from '../domain/config/facts.js';
import { at, documentsOfKind, listAt, mainDocument } from '../domain/config/tree.js';
import { compareVersions, parseVersion, type Version } from '../domain/config/versions.js';
import { contains, hostRange, rangeOf } from '../domain/mesh/range.js';
import type { Input, NodeInputs } from './inputs.js';

/** The Image Factory's schematic with no additions. */
const PLAIN_SCHEMATIC = '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba';

/** Container mode refuses a config without these. */
const CONTAINER_DNS = { enabled: true, forwardKubeDNSToHost: true };

function isAtLeast({ talosVersion }: ClusterContent, version: Version): boolean {
  return compareVersions(parseVersion(talosVersion) ?? version, version) >= 0;
}

/** Talos 1.14 generates another layout but still takes that of 1.13, so one set of patches serves every version. */
export function contractOf(content: ClusterContent): string {
  return isAtLeast(content, [1, 14, 0]) ? 'v1.13' : `v${parseVersion(content.talosVersion)?.slice(0, 2).join('.')}`;
}

/** An installer carries its platform's name and its signatures, so another's turns the machine into something else. */
function installImage(content: ClusterContent, node: FileNode): string {
  const { installImage: image, schematic } = (node.installImage ?? node.schematic) ? node : content;
  if (image) return /[:@][^/]*$/.test(image) ? image : `${image}:${content.talosVersion}`;
  const { name, secureBoot } = platformOf(content, node);
  const installer = `${name === 'container' ? 'metal' : name.toLowerCase()}-installer${secureBoot ? '-secureboot' : ''}`;
  // Only the plain metal installer is published outside the Image Factory, and only before 1.14.
  const published = installer === 'metal-installer' && !schematic && !isAtLeast(content, [1, 14, 0]);
  const repository = published
    ? 'ghcr.io/siderolabs/installer'
    : `factory.talos.dev/${installer}/${schematic ?? PLAIN_SCHEMATIC}`;
  return `${repository}:${content.talosVersion}`;
}

export function bringsOwnCni({ cni }: ClusterContent): boolean {
  return typeof cni === 'string' ? cni === 'none' : Boolean(cni.manifest ?? cni.chart ?? cni.manifestDigest);
}

/** Whether these documents leave the node without a way to get its address, other than Talos's default DHCP. */
function reliesOnDefaultDhcp(node: FileNode, inputs: readonly Input[]): boolean {
  return !inputs.some(({ documents }) => {
    const links = listAt(mainDocument(documents), 'machine.network.interfaces').flatMap((link) => [
      link,
      ...listAt(link, 'vlans'),
    ]);
    return (
      factsOf(documents).staticAddresses.includes(node.address.address) ||
      links.some((link) => at(link, 'dhcp') === true) ||
      ['DHCPv4Config', 'DHCPv6Config'].some((kind) => documentsOfKind(documents, kind).length > 0)
    );
  });
}

function linkOf({ interface: name, identity }: Pick<FileNode, 'interface' | 'identity'>): object {
  if (name) return { interface: name };
  return { deviceSelector: identity?.mac ? { hardwareAddr: identity.mac, physical: true } : { physical: true } };
}

/** Some hosters give a node such a gateway, which the kernel takes only beside a route to it. */
export function isGatewayOffLink({ address: { address, prefixLength }, gateway }: FileNode): boolean {
  if (!gateway || gateway.startsWith('fe80:')) return false;
  return !contains(rangeOf(`${address}/${prefixLength}`), gateway);
}

/** Talos stops its default DHCP on a link that has any config, and on all links once there is a WireguardConfig. */
function linkPatch(
  content: ClusterContent,
  { node, given, sharedPatches, ownPatches }: NodeInputs,
): object | undefined {
  const { address, prefixLength } = node.address;
  const vip = content.vip && node.role === 'controlplane' && !given ? { ip: content.vip } : undefined;
  const link = (settings: object, which = linkOf(node)): object => ({
    machine: { network: { interfaces: [{ ...which, ...settings, vip }] } },
  });
  // A container's link is virtual, and has its address from the runtime.
  if (platformOf(content, node).name === 'container') return vip && link({}, { interface: node.interface ?? 'eth0' });
  if (node.gateway) {
    const routes = [
      ...(isGatewayOffLink(node) ? [{ network: hostRange(node.gateway) }] : []),
      { network: address.includes(':') ? '::/0' : '0.0.0.0/0', gateway: node.gateway },
    ];
    return link({ addresses: [`${address}/${prefixLength}`], routes });
  }
  if (!vip && content.mesh?.type !== 'wireguard') return undefined;
  const dhcp = reliesOnDefaultDhcp(node, given ? [given] : [...sharedPatches, ...ownPatches]) || undefined;
  if (vip) return link({ dhcp });
  // The default was DHCP on every link, and identity.mac need not be the link that has the address.
  return dhcp && link({ dhcp }, linkOf({ interface: node.interface }));
}

/** Health needs etcd and the kubelet at one known address each, and a node on a mesh has two. */
function meshPatch({ mesh }: ClusterContent, node: FileNode, meshAddress: string | undefined): object | undefined {
  if (!mesh) return undefined;
  const subnets = [hostRange((mesh.clusterTraffic && meshAddress) || node.address.address)];
  const kubespan = mesh.type === 'kubespan' ? { enabled: true } : undefined;
  const etcd = node.role === 'controlplane' ? { advertisedSubnets: subnets } : undefined;
  return {
    machine: { kubelet: { nodeIP: { validSubnets: subnets } }, network: kubespan && { kubespan } },
    cluster: (etcd ?? kubespan) && { etcd, discovery: kubespan },
  };
}

export type Patch = Pick<Input, 'field' | 'text'>;

/** In the order that they apply. A node's own fields come after the shared patches, so that they win. */
export function patchesOf(content: ClusterContent, inputs: NodeInputs, meshAddress: string | undefined): Patch[] {
  const { node, field } = inputs;
  const own = (name: string[], patch: object | undefined): Patch[] =>
    patch ? [{ field: [...field, ...name], text: JSON.stringify(patch) }] : [];
  const mesh = own([], meshPatch(content, node, meshAddress));
  const link = own(['address'], linkPatch(content, inputs));
  if (inputs.given) return [...mesh, ...link];

  const defaults = {
    machine: {
      install: { image: installImage(content, { ...node, installImage: undefined, schematic: undefined }) },
      features: platformOf(content, node).name === 'container' ? { hostDNS: CONTAINER_DNS } : undefined,
      network: content.nameservers && { nameservers: content.nameservers },
    },
    cluster: bringsOwnCni(content) ? { network: { cni: { name: 'none' } } } : undefined,
  };
  const { installDisk: disk, installDiskSelector: diskSelector } = declaredDisk(content, node);
  const image = (node.installImage ?? node.schematic) && installImage(content, node);
  const hostname = isAtLeast(content, [1, 12, 0])
    ? { apiVersion: 'v1alpha1', kind: 'HostnameConfig', hostname: node.name, auto: 'off' }
    : { machine: { network: { hostname: node.name } } };
  return [
    { field: [], text: JSON.stringify(defaults) },
    ...mesh,
    ...inputs.sharedPatches,
    ...own([disk ? 'installDisk' : 'installDiskSelector'], { machine: { install: { disk, diskSelector, image } } }),
    ...own(['name'], hostname),
    ...link,
    ...inputs.ownPatches,
  ];
}
