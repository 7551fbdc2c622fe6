// What DHCP would have brought along, and a static address does not.
import { addressWithin } from '../../address.js';
import { contains, parseRange, type Range } from '../../mesh/range.js';
import { label, listOf } from '../../problems.js';
import { holdsAddress, type LinkSettings } from '../links.js';
import type { Setting } from '../setting.js';
import { holderOf, linkTitle } from './links.js';
import { rule, type Rule, type RuleNode, when } from './rule.js';

const LINK_LOCAL = /^(169\.254\.|fe80:)/;

/** The link that has the node's address, where the config asks for no lease on any link. */
function staticLink({ address, settings: { network } }: RuleNode): LinkSettings | undefined {
  const hasLease = network.links.some(({ dhcp4, dhcp6 }) => dhcp4 || dhcp6);
  return hasLease ? undefined : network.links.find((link) => holdsAddress(link, address));
}

function subnetsOf(links: readonly LinkSettings[]): Range[] {
  return links.flatMap(({ addresses }) => addresses.flatMap(({ value }) => parseRange(value) ?? []));
}

const noNameservers = rule('no-nameservers', 'warn', (node) => {
  const present = node.machine?.resolvers.filter((it) => it !== '1.1.1.1' && it !== '8.8.8.8') ?? [];
  const link = staticLink(node);
  return when(link && node.settings.nameservers.length === 0, {
    what: 'has a static address and no nameservers. Talos then asks 1.1.1.1 and 8.8.8.8, and pulls no image where those are blocked',
    remedy: `Set nameservers${present.length > 0 ? `: the machine now uses ${listOf(present)}` : ''}`,
    field: link?.addresses[0]?.field,
  });
});

const noDefaultRoute = rule('no-default-route', 'warn', (node) => {
  const link = staticLink(node);
  const routed = node.settings.network.links.some(({ routes }) => routes.some(({ destination }) => !destination));
  // IPv6 gets its route from router advertisements.
  return when(link && !routed && !node.address.includes(':') && node.settings.bgp.length === 0, {
    what: 'has a static address and no default route, so the node reaches no registry or time server outside its subnet',
    remedy: 'Add a route to 0.0.0.0/0 through the gateway',
    field: link?.addresses[0]?.field,
  });
});

const DEFAULT_TIME_SERVER = 'time.cloudflare.com';

const noTimeServer = rule('no-time-server', 'confirm', (node) => {
  const { timeServers, waitsForTime } = node.settings;
  const link = staticLink(node);
  // A platform's or the kernel arguments' time servers do not come by DHCP.
  const isByDhcp = (node.platform ?? 'metal') === 'metal' && !holderOf(node)?.staticByPlatform;
  const present = node.machine?.timeServers?.filter((it) => it !== DEFAULT_TIME_SERVER) ?? [];
  return when(link && waitsForTime && timeServers.length === 0 && isByDhcp && present.length > 0, {
    what: `has a static address and no time server, so the node loses ${listOf(present)} and asks ${DEFAULT_TIME_SERVER}. Where that is blocked, the kubelet and etcd wait for ever, at the latest after the next reboot`,
    remedy: `Name ${listOf(present)} under ntp.servers in a TimeSyncConfig, or in machine.time.servers`,
    field: link?.addresses[0]?.field,
  });
});

const timeServerUnreachable = rule('time-server-unreachable', 'confirm', (node) => {
  const { timeServers, waitsForTime, network, bgp } = node.settings;
  const routes = network.links.flatMap((link) => link.routes);
  const isRouted = routes.some(({ destination }) => !destination) || node.address.includes(':') || bgp.length > 0;
  if (!staticLink(node) || isRouted || !waitsForTime || node.platform === 'container') return [];
  const reached = [
    ...subnetsOf(network.links),
    ...routes.flatMap(({ destination }) => parseRange(destination ?? '') ?? []),
  ];
  const isBeyond = ({ value }: Setting): boolean =>
    /^[\d.]+$/.test(value) && !reached.some((range) => contains(range, value));
  return when(timeServers.length > 0 && timeServers.every(isBeyond), {
    what: 'has no route to any of its time servers, so the kubelet and etcd wait for ever',
    remedy: "Add a route, or name a time server in the node's subnet",
    ...timeServers[0],
  });
});

const gatewayUnreachable = rule('gateway-unreachable', 'confirm', ({ settings: { network } }) =>
  network.links.flatMap((link) => {
    const same = network.links.filter((it) => it === link || (it.name !== undefined && it.name === link.name));
    if (link.addresses.length === 0 || same.some(({ dhcp4, dhcp6 }) => dhcp4 || dhcp6)) return [];
    const direct = same.flatMap(({ routes }) => routes.filter(({ gateway }) => !gateway));
    const reached = [...subnetsOf(same), ...direct.flatMap(({ destination }) => parseRange(destination ?? '') ?? [])];
    return link.routes.flatMap(({ gateway }) => {
      const address = addressWithin(gateway?.value ?? '');
      if (!address || address.startsWith('fe80:') || address === '0.0.0.0' || address === '::') return [];
      return when(!reached.some((range) => contains(range, address)), {
        what: `routes through ${address}, which is in no subnet of ${linkTitle(link)}, so the kernel refuses the route`,
        remedy: 'Correct the gateway or the prefix length, or add a route to the gateway itself',
        ...gateway,
      });
    });
  }),
);

const vipOutsideSubnet = rule('vip-outside-subnet', 'confirm', (node) => {
  if (!staticLink(node)) return [];
  const { links } = node.settings.network;
  return links.flatMap(({ vip }) => {
    const address = addressWithin(vip?.value ?? '');
    return when(address && !subnetsOf(links).some((range) => contains(range, address)), {
      what: `has the VIP ${address} outside the node's subnets, and a VIP is announced only to its neighbours`,
      remedy: "Choose a free address in the control planes' subnet",
      ...vip,
    });
  });
});

/** A loopback or dummy link may share an address with other nodes, as for anycast. */
function wiredAddresses({ settings }: RuleNode): { address: string; field: string; value: string }[] {
  return settings.network.links
    .filter(({ name, creates, off }) => name !== 'lo' && creates !== 'dummy' && creates !== 'veth' && !off)
    .flatMap((link) => link.addresses)
    .flatMap((setting) => {
      const address = addressWithin(setting.value);
      return address && !LINK_LOCAL.test(address) ? [{ ...setting, address }] : [];
    });
}

const duplicateAddress: Rule = {
  name: 'duplicate-address',
  level: 'refuse',
  check({ nodes }) {
    const owners = new Map(nodes.map((node) => [node.address, node]));
    const wired = new Map(nodes.map((node) => [node, wiredAddresses(node)]));
    for (const [node, all] of wired) for (const { address } of all) owners.set(address, owners.get(address) ?? node);
    return (node) =>
      (wired.get(node) ?? []).flatMap(({ address, field, value }) => {
        const owner = owners.get(address) ?? node;
        return when(owner !== node, {
          what: `has the static address ${address}, which is also that of ${label(owner)}`,
          remedy: "Move the address to that node's own patches",
          field,
          value,
          // Two networks that are not joined may use the same addresses.
          unsure: owner.address !== address,
        });
      });
  },
};

export const STATIC_RULES = [
  noNameservers,
  noDefaultRoute,
  noTimeServer,
  timeServerUnreachable,
  gatewayUnreachable,
  vipOutsideSubnet,
  duplicateAddress,
];
