// A node's static address, its VIP, and the DHCP that keeps it at its address.
import { platformOf } from '../../cluster-file/platform.js';
import type { FileNode } from '../../cluster-file/schema.js';
import { factsOf } from '../../domain/config/facts.js';
import { holdsAddress, networkOf } from '../../domain/config/links.js';
import { at, documentsOfKind, listAt, textAt } from '../../domain/config/tree.js';
import { contains, hostRange, rangeOf } from '../../domain/mesh/range.js';
import { UPLINK, uplinkSelector } from '../../domain/uplink.js';
import { document, hasKind, type PatchedNode, settingsIn } from './node.js';

/** Some hosters give a node such a gateway, which the kernel takes only beside a route to it. */
export function isGatewayOffLink({ address: { address, prefixLength }, gateway }: FileNode): boolean {
  if (!gateway || gateway.startsWith('fe80:')) return false;
  return !contains(rangeOf(`${address}/${prefixLength}`), gateway);
}

function interfacesIn({ written }: PatchedNode): unknown[] {
  return settingsIn(written, 'machine.network.interfaces').flat();
}

function isStaticByPatch({ node, written }: PatchedNode): boolean {
  return written.some((it) => factsOf([it]).staticAddresses.includes(node.address.address));
}

function vipOf({ content, node, given }: PatchedNode): string | undefined {
  return node.role === 'controlplane' && !given ? content.vip : undefined;
}

function v1alpha1Link(
  it: PatchedNode,
  settings: object,
  { interface: name, identity }: Partial<FileNode> = it.node,
): object {
  const which = name ? { interface: name } : { deviceSelector: { hardwareAddr: identity?.mac, physical: true } };
  const ip = vipOf(it);
  return { machine: { network: { interfaces: [{ ...which, ...settings, vip: ip && { ip } }] } } };
}

/** `dhcp: true` sends no client id, where the default DHCP sends the MAC, so the server may give another address. */
function inV1alpha1(it: PatchedNode): object[] {
  const vip = vipOf(it);
  if (!vip && it.content.mesh?.type !== 'wireguard') return [];
  const hasDhcp =
    interfacesIn(it).some((link) => [link, ...listAt(link, 'vlans')].some((one) => at(one, 'dhcp') === true)) ||
    hasKind(it.written, 'DHCPv4Config', 'DHCPv6Config');
  const dhcp = hasDhcp || isStaticByPatch(it) || declinesDhcp(it) ? undefined : true;
  if (vip) return [v1alpha1Link(it, { dhcp })];
  // The default was DHCP on every link, and identity.mac need not be the link that has the address.
  return dhcp ? [v1alpha1Link(it, { dhcp }, { interface: it.node.interface })] : [];
}

function declinesDhcp({ content, node }: PatchedNode): boolean {
  return (node.dhcp ?? content.dhcp) === false;
}

/** DHCP on a VLAN, or on another link than the one that the file names, does not give the node its address. */
function hasOwnDhcp(it: PatchedNode): boolean {
  const { node, written } = it;
  const vlans = documentsOfKind(written, 'VLANConfig').map((vlan) => textAt(vlan, 'name'));
  const names = [
    ...interfacesIn(it).flatMap((link) => (at(link, 'dhcp') === true ? [textAt(link, 'interface')] : [])),
    ...['DHCPv4Config', 'DHCPv6Config']
      .flatMap((kind) => documentsOfKind(written, kind))
      .map((dhcp) => textAt(dhcp, 'name')),
  ];
  return names.some((name) =>
    node.interface ? (name ?? node.interface) === node.interface : !name || !vlans.includes(name),
  );
}

/** Where the patches name a bond or several cards, no selector finds the node's link, but the patches say which it is. */
function linkByPatch({ node, written, rendering }: PatchedNode): string | undefined {
  if (node.identity?.mac || rendering.hadUplink) return undefined;
  const { links } = networkOf(written);
  const cards = links.flatMap((link) =>
    link.creates === 'bond' || link.creates === 'bridge' ? link.over : link.creates || link.off ? [] : [link],
  );
  if (new Set(cards.map(({ name, selector }) => name ?? JSON.stringify(selector)).filter((it) => it !== 'lo')).size < 2)
    return undefined;
  const leased = links.filter(({ dhcp4 }) => dhcp4);
  return (
    links.find((link) => holdsAddress(link, node.address.address)) ?? (leased.length === 1 ? leased[0] : undefined)
  )?.name;
}

/** A Layer2VIPConfig leaves the default DHCP alone, and a DHCPv4Config identifies itself as the default does. */
function inDocuments(it: PatchedNode): object[] {
  const { content, node, written } = it;
  const vip = vipOf(it);
  const defaultEnds =
    content.mesh?.type === 'wireguard' || (vip !== undefined && networkOf(written).endDefaultDhcp.length > 0);
  const dhcp = defaultEnds && !isStaticByPatch(it) && !hasOwnDhcp(it) && !declinesDhcp(it);
  if (!vip && !dhcp) return [];
  const named = node.interface ?? linkByPatch(it);
  const name = named ?? UPLINK;
  return [
    ...(named ? [] : [document('LinkAliasConfig', { name, selector: { match: uplinkSelector(node.identity?.mac) } })]),
    ...(dhcp ? [document('DHCPv4Config', { name })] : []),
    ...(vip ? [document('Layer2VIPConfig', { name: vip, link: name })] : []),
  ];
}

export function linkPatches(it: PatchedNode): object[] {
  const { content, node, rendering, written } = it;
  const { address, prefixLength } = node.address;
  // A container's link is virtual, and has its address from the runtime.
  if (platformOf(content, node).name === 'container')
    return vipOf(it) ? [v1alpha1Link(it, {}, { interface: node.interface ?? 'eth0' })] : [];
  if (node.gateway) {
    const routes = [
      ...(isGatewayOffLink(node) ? [{ network: hostRange(node.gateway) }] : []),
      { network: address.includes(':') ? '::/0' : '0.0.0.0/0', gateway: node.gateway },
    ];
    return [v1alpha1Link(it, { addresses: [`${address}/${prefixLength}`], routes })];
  }
  // A link has one alias, which may be the user's.
  const aliasTaken = !node.interface && hasKind(written, 'LinkAliasConfig');
  return rendering.edition === 1 || aliasTaken ? inV1alpha1(it) : inDocuments(it);
}
