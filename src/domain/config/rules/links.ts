// Link settings that cut a node off.
import { addressWithin } from '../../address.js';
import { contains, parseRange } from '../../mesh/range.js';
import type { Link } from '../../preflight/machine.js';
import { listOf } from '../../problems.js';
import { holdsAddress, isAlias, type LinkRef, type LinkSettings, refersTo } from '../links.js';
import { textAt } from '../tree.js';
import { type Fault, rule, type RuleNode, shown, when } from './rule.js';

/** Links that Talos, a CNI or an extension brings up after the config is applied. */
const COMES_LATER = /^(lo$|kubespan$|siderolink|tailscale|cilium_|flannel|cni\d)/;

export function linkTitle({ name, selector }: LinkRef): string {
  return selector ? 'a selected link' : shown(name, /^[A-Za-z][\w.-]{0,14}$/, 'a link');
}

const placeOf = ({ field, name }: LinkRef): Pick<Fault, 'field' | 'value'> => ({
  field,
  value: field.endsWith('.vlans') ? undefined : name,
});

/** The entry that creates the link, if the config has one. */
function creatorOf({ settings }: RuleNode, ref: LinkRef | LinkSettings): LinkSettings | undefined {
  if ('creates' in ref && ref.creates) return ref;
  return ref.name === undefined ? undefined : settings.network.links.find((it) => it.creates && it.name === ref.name);
}

/** The link's own name, and those of the links that it is made of. */
function partsOf(node: RuleNode, ref: LinkRef, throughVlans: boolean, depth = 0): LinkRef[] {
  const creator = depth < 4 ? creatorOf(node, ref) : undefined;
  if (!creator || (creator.creates === 'vlan' && !throughVlans)) return [ref];
  const ports = node.settings.network.links.filter(({ master }) => master !== undefined && master === creator.name);
  return [ref, ...[...creator.over, ...ports].flatMap((part) => partsOf(node, part, throughVlans, depth + 1))];
}

export function holderOf({ machine, address }: RuleNode): Link | undefined {
  return machine?.links.find((link) => link.addresses.some((it) => addressWithin(it) === address));
}

/** Whether the config says how the node gets its address. DHCP on another link than the one that has it is no help. */
function givesAddress(node: RuleNode): boolean {
  const { network } = node.settings;
  if (node.platform === 'container' || node.declared?.addressFromPlatform || holderOf(node)?.staticByPlatform)
    return true;
  // The default DHCP is for IPv4, and router advertisements go on without it.
  if (node.address.includes(':') || network.links.some((link) => holdsAddress(link, node.address))) return true;
  const holder = holderOf(node);
  const moves = (node.maintenanceAddress ?? node.address) !== node.address;
  return network.links.some((link) => {
    if (!link.dhcp4 || link.off) return false;
    if (holder) return partsOf(node, link, false).some((part) => refersTo(part, holder) || isAlias(network, part));
    return moves || [undefined, 'bond', 'bridge'].includes(creatorOf(node, link)?.creates);
  });
}

const defaultDhcpEnded = rule('default-dhcp-ended', 'confirm', (node) => {
  const [first] = node.settings.network.endDefaultDhcp;
  if (!first || givesAddress(node)) return [];
  const link = holderOf(node)?.name ?? 'the link that has the address';
  return [
    {
      what: `has a ${first.field.split('.')[0]}. Any link document ends the default DHCP on every link, and nothing else gives the node its address`,
      remedy: `Add a DHCPv4Config for ${link}, or make the address static`,
      ...placeOf(first),
    },
  ];
});

/** Without the machine, whether an entry looks like that of the link by which the node is reached. */
function looksPrimary(node: RuleNode, link: LinkSettings): boolean {
  if (link.name === 'lo' || ![undefined, 'bond', 'bridge'].includes(link.creates)) return false;
  const isEveryLink = JSON.stringify(link.selector) === '{"physical":true}';
  const inSubnet = link.addresses
    .flatMap(({ value }) => parseRange(value) ?? [])
    .some((it) => contains(it, node.address));
  const isPart =
    link.master !== undefined ||
    node.settings.network.links.some(({ over }) => over.some((it) => it.name === link.name));
  const isBare = link.addresses.length === 0 && link.dhcp4 === undefined && !link.off && !isPart;
  const hasGateway = link.routes.some(({ destination, gateway }) => !destination && gateway?.value.includes('.'));
  return isEveryLink || inSubnet || isBare || hasGateway;
}

const linkLosesAddress = rule('link-loses-address', 'confirm', (node) => {
  const { links, endDefaultDhcp } = node.settings.network;
  if (endDefaultDhcp.length > 0 || givesAddress(node)) return [];
  const holder = holderOf(node);
  const taker = links
    .filter(({ field }) => field.startsWith('machine.'))
    .find((link) =>
      holder ? partsOf(node, link, true).some((part) => refersTo(part, holder)) : looksPrimary(node, link),
    );
  if (!taker) return [];
  return [
    {
      what: `sets up ${linkTitle(taker)} with neither DHCP nor the node's address. Talos runs its default DHCP only on links that have no config`,
      remedy: 'Add dhcp: true or the address to that link. If the node moves, declare its lease as maintenanceAddress',
      ...placeOf(taker),
    },
  ];
});

/** Whether the node's address, its only DHCP or the VIP depends on this entry. */
function isVital({ address, settings: { network } }: RuleNode, link: LinkSettings): boolean {
  if (holdsAddress(link, address) || link.vip) return true;
  const sources = network.links.filter((it) => it.dhcp4 || holdsAddress(it, address));
  return (
    sources.length === 1 && sources[0] === link && (network.endDefaultDhcp.length > 0 || link.creates !== undefined)
  );
}

export function describeLinks(links: readonly Link[]): string {
  const physical = links.filter((link) => link.physical);
  return listOf(
    (physical.length > 0 ? physical : links).map(
      ({ name, mac = 'no MAC', carrier }) => `${name} (${mac}${carrier ? '' : ', no carrier'})`,
    ),
  );
}

const linkNotOnMachine = rule('link-not-on-machine', 'confirm', (node) => {
  const { machine, settings } = node;
  if (!machine || machine.links.length === 0) return [];
  // With this argument the links get other names once Talos is installed.
  const renamed = settings.kernelArguments.some(({ value }) => value.includes('net.ifnames'));
  const isMissing = (ref: LinkRef): boolean =>
    !creatorOf(node, ref) &&
    !isAlias(settings.network, ref) &&
    !(ref.name !== undefined && (renamed || COMES_LATER.test(ref.name))) &&
    !machine.links.some((link) => refersTo(ref, link));
  const tuned = settings.ethernetLinks.map(({ field, value }): LinkSettings => ({
    field,
    name: value,
    creates: undefined,
    over: [],
    addresses: [],
    routes: [],
  }));
  return [...settings.network.links, ...tuned]
    .filter((link) => !link.off)
    .flatMap((link) => {
      const leaves = partsOf(node, link, true).filter((part) => !creatorOf(node, part));
      const missing = leaves.filter(isMissing);
      return missing.map((ref) => ({
        what: `${ref.selector ? 'has a link selector that matches nothing on the machine' : `names ${linkTitle(ref)}, which the machine does not have`}. Its links are ${describeLinks(machine.links)}`,
        remedy: "Name one of those, in the node's interface or in the patch",
        ...placeOf(ref),
        // A bond works with one of its ports.
        unsure: !isVital(node, link) || missing.length < leaves.length,
      }));
    });
});

/** Talos compares a selector as text with the address in its own spelling. */
const MAC_PATTERN = /^[0-9a-f:*]*$/;

const selectorSpelling = rule('selector-mac-spelling', 'refuse', (node) =>
  node.settings.network.links.flatMap((link) =>
    [link, ...link.over].flatMap(({ field, selector }) =>
      ['hardwareAddr', 'permanentAddr'].flatMap((key) =>
        when(!MAC_PATTERN.test(textAt(selector, key) ?? ''), {
          what: 'selects a link by a MAC address in a spelling that Talos matches with no link',
          remedy: 'Write it in lower case, with colons',
          field: `${field}.${key}`,
          value: textAt(selector, key),
          unsure: !isVital(node, link),
        }),
      ),
    ),
  ),
);

const aliasUnmatched = rule('link-alias-unmatched', 'confirm', (node) => {
  const { network } = node.settings;
  const links = node.machine?.links ?? [];
  /** The cards that the link is made of. */
  const cardsOf = (link: LinkSettings): LinkRef[] => partsOf(node, link, true).filter((part) => !creatorOf(node, part));
  const faults = network.selectedAliases.flatMap((alias) => {
    const matches = links.filter((link) => refersTo(alias, link));
    const isMisspelt = ['hardwareAddr', 'permanentAddr'].some(
      (key) => !MAC_PATTERN.test(textAt(alias.selector, key) ?? ''),
    );
    if (isMisspelt) return [{ alias, found: 'no link, since Talos writes a MAC address in lower case, with colons' }];
    const isFine = links.length === 0 || matches.length === 1 || (matches.length > 1 && alias.name?.includes('%d'));
    const count = matches.length === 0 ? 'no link' : 'several links, so Talos names none';
    return isFine ? [] : [{ alias, found: `${count}. The links are ${describeLinks(links)}` }];
  });
  const lost = { ...network, aliases: faults.flatMap(({ alias }) => alias.name ?? []) };
  const isCutOff = network.links.some(
    (link) => isVital(node, link) && cardsOf(link).every((card) => isAlias(lost, card)),
  );
  return faults.map(({ alias, found }) => ({
    what: `has the alias ${shown(alias.name, /^[A-Za-z][\w.%-]{0,14}$/, 'of a link')}, whose selector matches ${found}`,
    remedy: 'Make the selector match exactly one link',
    ...placeOf(alias),
    unsure: !isCutOff,
  }));
});

const wrongLink = rule('address-on-wrong-link', 'confirm', (node) => {
  const link = node.settings.network.links.find((it) => holdsAddress(it, node.address));
  if (!link || !node.machine) return [];
  const parts = partsOf(node, link, true).filter((part) => !creatorOf(node, part));
  const matches = node.machine.links.filter((it) => it.physical && parts.some((part) => refersTo(part, it)));
  const fault = (what: string): Fault[] => [
    { what, remedy: `Name one link that is cabled, of ${describeLinks(node.machine?.links ?? [])}`, ...placeOf(link) },
  ];
  const names = listOf(matches.map(({ name }) => name));
  if (link.selector && !link.selector['pciID'] && matches.length > 1)
    return fault(`puts the node's address on several links: ${names}`);
  const isDark = matches.length > 0 && !matches.some(({ carrier }) => carrier);
  return isDark ? fault(`puts the node's address on ${names}, with no carrier`) : [];
});

const linkDown = rule('address-link-down', 'confirm', (node) =>
  node.settings.network.links.flatMap((link) =>
    when(link.off && link.addresses.some(({ value }) => addressWithin(value) === node.address), {
      what: `puts the node's address on ${linkTitle(link)}, which it also ignores or takes down`,
      remedy: 'Take out "ignore: true" or "up: false"',
      ...placeOf(link),
    }),
  ),
);

export const LINK_RULES = [
  defaultDhcpEnded,
  linkLosesAddress,
  linkNotOnMachine,
  selectorSpelling,
  aliasUnmatched,
  wrongLink,
  linkDown,
];
