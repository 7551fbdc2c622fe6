// The links that a config sets up, from machine.network.interfaces and from the link documents alike.
import { addressWithin } from '../address.js';
import type { Link } from '../preflight/machine.js';
import { UPLINK } from '../uplink.js';
import { isScalar, type Setting, settingsAt, valuesAt } from './setting.js';
import { at, documentsOfKind, isMap, listAt, textAt } from './tree.js';

/** A link by its name, or every link that a selector matches. */
export interface LinkRef {
  field: string;
  name?: string | undefined;
  selector?: Record<string, unknown> | undefined;
}

export interface Route {
  /** Undefined for a default route. */
  destination: string | undefined;
  gateway: Setting | undefined;
}

export interface LinkSettings extends LinkRef {
  /** What kind of link it creates. Undefined where it only configures one. */
  creates: 'bond' | 'bridge' | 'vlan' | 'wireguard' | 'dummy' | 'vrf' | 'veth' | undefined;
  /** The ports of a bond, bridge or VRF, or the parent of a VLAN. */
  over: LinkRef[];
  /** The bridge that it makes itself a port of. */
  master?: string | undefined;
  /** With their prefix lengths. */
  addresses: Setting[];
  routes: Route[];
  /** `dhcp4` is undefined where the config does not say. */
  dhcp4?: boolean | undefined;
  dhcp6?: boolean;
  off?: boolean;
  /** A VIP that is announced on the link, as against one that a cloud's API moves. */
  vip?: Setting | undefined;
}

export interface NetworkSettings {
  links: LinkSettings[];
  /** The names that LinkAliasConfig documents give. `%d` stands for a number. */
  aliases: string[];
  /** Those aliases whose selector is simple enough to be read as a device selector. */
  selectedAliases: LinkRef[];
  /** The selector of the alias that firstboot gives the node's link, where the config has it. */
  uplink: string | undefined;
  /** The documents after which Talos runs DHCP on no link unasked. */
  endDefaultDhcp: LinkRef[];
}

const INTERFACES = 'machine.network.interfaces';

const LINK_DOCUMENTS: Record<string, LinkSettings['creates']> = {
  LinkConfig: undefined,
  BondConfig: 'bond',
  BridgeConfig: 'bridge',
  VLANConfig: 'vlan',
  WireguardConfig: 'wireguard',
  DummyLinkConfig: 'dummy',
  VRFConfig: 'vrf',
  VethConfig: 'veth',
};

function textsIn(holder: unknown, under: string, path: string): Setting[] {
  const values = path.split('.').reduce<unknown[]>((found, key) => found.flatMap((it) => at(it, key) ?? []), [holder]);
  // talosctl writes a field that is not set as empty text.
  return values
    .filter((value) => isScalar(value) && value !== '')
    .map((value) => ({ field: `${under}.${path}`, value: String(value) }));
}

function namesIn(holder: unknown, under: string, path: string): LinkRef[] {
  return textsIn(holder, under, path).map(({ field, value }) => ({ field, name: value }));
}

function routesIn(holder: unknown, under: string, destinationKey: string): Route[] {
  return listAt(holder, 'routes').map((route) => {
    const destination = textAt(route, destinationKey);
    return {
      destination: destination?.endsWith('/0') ? undefined : destination,
      gateway: textsIn(route, `${under}.routes`, 'gateway')[0],
    };
  });
}

function addressing(entry: unknown, under: string): Omit<LinkSettings, keyof LinkRef | 'creates' | 'over'> {
  const dhcp = at(entry, 'dhcp');
  const byCloud = at(entry, 'vip.hcloud') ?? at(entry, 'vip.equinixMetal');
  return {
    addresses: [...textsIn(entry, under, 'addresses'), ...textsIn(entry, under, 'cidr')],
    routes: routesIn(entry, under, 'network'),
    dhcp4: dhcp === undefined ? undefined : dhcp === true && at(entry, 'dhcpOptions.ipv4') !== false,
    dhcp6: dhcp === true && at(entry, 'dhcpOptions.ipv6') === true,
    vip: byCloud ? undefined : textsIn(entry, under, 'vip.ip')[0],
  };
}

function fromInterface(entry: unknown): LinkSettings[] {
  const selector = at(entry, 'deviceSelector');
  const name = textAt(entry, 'interface');
  const ref = isMap(selector)
    ? { field: `${INTERFACES}.deviceSelector`, selector }
    : { field: `${INTERFACES}.interface`, name };
  const over = [
    ...namesIn(entry, INTERFACES, 'bond.interfaces'),
    ...namesIn(entry, INTERFACES, 'bridge.interfaces'),
    ...listAt(entry, 'bond.deviceSelectors')
      .filter(isMap)
      .map((it) => ({ field: `${INTERFACES}.bond.deviceSelectors`, selector: it })),
  ];
  const creates = (['bond', 'bridge', 'wireguard', 'dummy'] as const).find((kind) => at(entry, kind));
  const off = at(entry, 'ignore') === true;
  return [
    { ...ref, ...addressing(entry, INTERFACES), creates, over, off, master: textAt(entry, 'bridgePort.master') },
    ...listAt(entry, 'vlans').map((vlan): LinkSettings => ({
      ...addressing(vlan, `${INTERFACES}.vlans`),
      field: `${INTERFACES}.vlans`,
      name: name && `${name}.${textAt(vlan, 'vlanId')}`,
      creates: 'vlan',
      over: [ref],
      off,
    })),
  ];
}

function fromDocument(document: unknown): LinkSettings[] {
  const kind = textAt(document, 'kind') ?? '';
  const name = textAt(document, 'name');
  const bare = { field: `${kind}.name`, name, creates: undefined, over: [], addresses: [], routes: [] };
  if (kind === 'DHCPv4Config') return [{ ...bare, dhcp4: true }];
  if (kind === 'DHCPv6Config') return [{ ...bare, dhcp6: true }];
  if (kind === 'Layer2VIPConfig' || kind === 'HCloudVIPConfig') {
    const vip = kind === 'Layer2VIPConfig' ? textsIn(document, kind, 'name')[0] : undefined;
    return [{ ...bare, field: `${kind}.link`, name: textAt(document, 'link'), vip }];
  }
  if (!Object.hasOwn(LINK_DOCUMENTS, kind)) return [];
  return [document, at(document, 'peer')].filter(isMap).map((link) => ({
    ...bare,
    name: textAt(link, 'name'),
    creates: LINK_DOCUMENTS[kind],
    over: [...namesIn(link, kind, 'links'), ...namesIn(link, kind, 'parent')],
    addresses: textsIn(link, kind, 'addresses.address'),
    routes: routesIn(link, kind, 'destination'),
    off: at(link, 'up') === false,
  }));
}

const ALIAS_TERMS: Record<string, string> = {
  'mac(link.permanent_addr)': 'permanentAddr',
  'mac(link.hardware_addr)': 'hardwareAddr',
  'link.driver': 'driver',
  'link.bus_path': 'busPath',
};

/** Undefined for any CEL but comparisons and globs of those terms, joined by `&&`. */
function selectorOf(expression: string): Record<string, unknown> | undefined {
  const selector: Record<string, unknown> = { physical: true };
  for (const term of expression.split('&&').map((it) => it.replace(/\s+/g, '').replaceAll("'", '"'))) {
    if (term === 'true') continue;
    const { of = '', text } =
      (/^(?<of>[^"]+)=="(?<text>[^"*]+)"$/.exec(term) ?? /^glob\("(?<text>[^"]+)",(?<of>[^"]+)\)$/.exec(term))
        ?.groups ?? {};
    const key = Object.hasOwn(ALIAS_TERMS, of) ? ALIAS_TERMS[of] : undefined;
    if (key === undefined || key in selector) return undefined;
    selector[key] = text;
  }
  return selector;
}

export function networkOf(documents: readonly unknown[]): NetworkSettings {
  const inDocuments = documents.flatMap(fromDocument);
  return {
    links: [...valuesAt(documents, INTERFACES).flatMap(fromInterface), ...inDocuments],
    aliases: settingsAt(documents, 'LinkAliasConfig.name').map(({ value }) => value),
    selectedAliases: documentsOfKind(documents, 'LinkAliasConfig').flatMap((alias) => {
      const [name, selector] = [textAt(alias, 'name'), selectorOf(textAt(alias, 'selector.match') ?? '')];
      return selector && name !== UPLINK ? [{ field: 'LinkAliasConfig.name', name, selector }] : [];
    }),
    uplink: textAt(
      documentsOfKind(documents, 'LinkAliasConfig').find((it) => at(it, 'name') === UPLINK),
      'selector.match',
    ),
    endDefaultDhcp: inDocuments.filter(({ field }) => field.endsWith('.name')),
  };
}

export function holdsAddress(link: LinkSettings, address: string): boolean {
  return !link.off && link.addresses.some(({ value }) => addressWithin(value) === address);
}

function globMatches(pattern: string, text: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return pattern === text;
  let from = first.length;
  for (const part of rest) {
    const index = text.indexOf(part, from);
    if (index < 0) return false;
    from = index + part.length;
  }
  return text.startsWith(first) && text.slice(from).endsWith(last);
}

export function refersTo({ name, selector }: LinkRef, link: Link): boolean {
  if (!selector) return name !== undefined && (name === link.name || link.altNames.includes(name));
  const { mac, permanentMac, busPath, driver } = link;
  const properties = { hardwareAddr: mac, permanentAddr: permanentMac, busPath, driver };
  const conditions = Object.entries(properties).flatMap(([key, actual = '']) => {
    const pattern = textAt(selector, key);
    return pattern ? [globMatches(pattern, actual)] : [];
  });
  if (typeof selector['physical'] === 'boolean') conditions.push(selector['physical'] === link.physical);
  // A link's PCI id is not read, so any card may have it.
  if (selector['pciID']) conditions.push(link.physical);
  return conditions.length > 0 && conditions.every(Boolean);
}

export function isAlias({ aliases }: NetworkSettings, { name }: LinkRef): boolean {
  return name !== undefined && aliases.some((alias) => alias === name || alias === name.replace(/\d{1,4}$/, '%d'));
}
