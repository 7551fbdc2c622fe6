// A machine's network cards, and the addresses that a config leaves each of them with.
import { isIP } from 'node:net';
import type { Config } from './config.js';
import { at, fields, list, text, texts, type Fields } from './data.js';
import { bare } from './network.js';

export interface CardOptions {
  name: string;
  mac?: string;
  /** Whether it is cabled. Default: true. */
  carrier?: boolean;
  /** What DHCP gives it. */
  lease?: string;
}

export interface NetworkOptions {
  /** The name of the card that has `address` and `mac`. Default: eth0. */
  link?: string;
  otherLinks?: CardOptions[];
  /** The platform sets `address` statically, so that the default DHCP leaves that card alone. */
  staticByPlatform?: boolean;
  /** What DHCP gives a request without the MAC as client id, or any request where the address is the platform's. */
  otherLease?: string;
}

export interface Card extends Required<Omit<CardOptions, 'lease'>> {
  lease?: string | undefined;
  /** The card that the machine was added with. */
  first: boolean;
}

const VIRTUAL = ['BondConfig', 'BridgeConfig', 'VLANConfig', 'VRFConfig', 'DummyLinkConfig', 'VethConfig'];
const ENDS_DEFAULT_DHCP = [...VIRTUAL, 'LinkConfig', 'WireguardConfig', 'DHCPv4Config', 'DHCPv6Config'];

const ofKinds = (config: Config, ...kinds: string[]): Fields[] =>
  config.documents.filter((document) => kinds.includes(text(document, 'kind')));

function matchesExpression(expression: string, { mac, carrier }: Card): boolean {
  const wanted = /([0-9a-f]{2}:){5}[0-9a-f]{2}/.exec(expression)?.[0];
  return wanted ? wanted === mac : carrier || !expression.includes('link_state');
}

/** An alias is given only where its selector matches exactly one card. */
function namesOf(card: Card, cards: readonly Card[], config: Config): string[] {
  const aliases = ofKinds(config, 'LinkAliasConfig').filter((alias) => {
    const matches = cards.filter((one) => matchesExpression(text(alias, 'selector.match'), one));
    return matches.length === 1 && matches[0] === card;
  });
  // Bonds, bridges and VLANs are not simulated: what they are given goes on the first card.
  const virtual = card.first ? ofKinds(config, ...VIRTUAL) : [];
  return [card.name, ...[...aliases, ...virtual].map((document) => text(document, 'name'))];
}

/** A selector applies to every card that it matches, cabled or not. */
function entriesFor(card: Card, names: readonly string[], config: Config): unknown[] {
  return list(config.main, 'machine.network.interfaces').filter((entry) => {
    if (at(entry, 'bond') ?? at(entry, 'bridge') ?? at(entry, 'dummy')) return card.first;
    if (!at(entry, 'deviceSelector')) return names.includes(text(entry, 'interface'));
    const { hardwareAddr, permanentAddr } = fields(entry, 'deviceSelector');
    const pattern = hardwareAddr ?? permanentAddr;
    return typeof pattern !== 'string' || card.mac.startsWith(pattern.replace(/\*.*/, ''));
  });
}

export interface Addressing {
  /** With prefix lengths. */
  prefixes: string[];
  vips: string[];
  /** Whether DHCP or the platform tells it its resolvers. */
  told: boolean;
}

export function addressingOf(
  card: Card,
  cards: readonly Card[],
  { staticByPlatform, otherLease }: NetworkOptions,
  config: Config | undefined,
): Addressing {
  const names = config ? namesOf(card, cards, config) : [];
  const entries = config ? entriesFor(card, names, config) : [];
  const parts = entries.flatMap((entry) => [entry, ...list(entry, 'vlans')]);
  const documents = (kinds: string[], field = 'name'): Fields[] =>
    config ? ofKinds(config, ...kinds).filter((document) => names.includes(text(document, field))) : [];
  const fixed = [
    ...parts.flatMap((part) => texts(part, 'addresses')),
    ...documents(['LinkConfig', ...VIRTUAL]).flatMap((link) =>
      list(link, 'addresses').map((it) => text(it, 'address')),
    ),
  ];
  const byPlatform = card.first && staticByPlatform === true;
  const byDefault = !config || (entries.length === 0 && ofKinds(config, ...ENDS_DEFAULT_DHCP).length === 0);
  const withMac = (byDefault && !byPlatform) || documents(['DHCPv4Config']).length > 0;
  const withoutId = parts.some((part) => at(part, 'dhcp') === true);
  const other = card.first ? otherLease : undefined;
  const leased = withMac && !byPlatform ? card.lease : withMac || withoutId ? (other ?? card.lease) : undefined;
  const given = [byPlatform && card.lease, card.carrier && leased].flatMap((address) => address || []);
  const dynamic = [...new Set(given)].filter((address) => !fixed.map(bare).includes(address));
  return {
    prefixes: [...dynamic.map((address) => `${address}/${isIP(address) === 6 ? 64 : 24}`), ...fixed],
    vips: [
      ...parts.map((part) => text(part, 'vip.ip')),
      ...documents(['Layer2VIPConfig'], 'link').map((vip) => text(vip, 'name')),
    ]
      .filter(Boolean)
      .map(bare),
    told: given.length > 0,
  };
}
