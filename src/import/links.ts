import { addressWithin } from '../domain/address.js';
import { at, documentsOfKind, listAt, mainDocument, textAt } from '../domain/config/tree.js';
import { canonicalMac } from '../domain/identity.js';
import type { Link } from './inventory.js';

type Fill = (text: string) => string | undefined;

/** Reads a list in the shape of machine.network.interfaces. A selector with a wildcard gives no MAC. */
export function interfaceLinks(interfaces: readonly unknown[], fill: Fill = (text) => text): Link[] {
  const filled = (value: unknown): string => (typeof value === 'string' ? (fill(value) ?? '') : '');
  const addressesIn = (values: unknown[]): string[] => values.flatMap((value) => addressWithin(filled(value)) ?? []);
  return interfaces
    .filter((link) => at(link, 'wireguard') === undefined && !['true', '1'].includes(String(at(link, 'dummy'))))
    .map((link) => {
      const selectors = [at(link, 'deviceSelector'), ...listAt(link, 'bond.deviceSelectors')];
      const patterns = selectors.flatMap((it) => at(it, 'permanentAddr') ?? at(it, 'hardwareAddr') ?? []);
      const macs = patterns.flatMap((pattern) => canonicalMac(filled(pattern)) ?? []);
      const parts = [link, ...listAt(link, 'vlans')];
      return {
        mac: macs[0],
        addresses: addressesIn(parts.flatMap((part) => listAt(part, 'addresses'))),
        vips: addressesIn(parts.map((part) => at(part, 'vip.ip'))),
        dhcp: parts.some((part) => String(at(part, 'dhcp')) === 'true'),
        vague: macs.length === 0 && patterns.length > 0,
      };
    });
}

const LINK_MAC = String.raw`mac\(link\.(?:permanent_addr|hardware_addr|address)\)`;
const QUOTED = `["']([^"']+)["']`;
const BY_MAC = new RegExp(`^(?:${LINK_MAC}==${QUOTED}|${QUOTED}==${LINK_MAC}|glob\\(${QUOTED},${LINK_MAC}\\))$`);

/** The one MAC that a CEL selector demands. With an alternative in it, it demands none. */
function macIn(expression: string): string | undefined {
  const terms = expression.includes('||') ? [] : expression.replace(/\s/g, '').split('&&');
  return terms.map((term) => canonicalMac(BY_MAC.exec(term)?.slice(1).find(Boolean) ?? '')).find(Boolean);
}

/** The links of a rendered config, in the v1alpha1 document or, from Talos 1.12, in documents of their own. */
export function configLinks(documents: readonly unknown[]): Link[] {
  const ofKinds = (...kinds: string[]): unknown[] => kinds.flatMap((kind) => documentsOfKind(documents, kind));
  const selectors = new Map(
    ofKinds('LinkAliasConfig').map((it) => [at(it, 'name'), textAt(it, 'selector.match') ?? '']),
  );
  const leased = new Set(ofKinds('DHCPv4Config', 'DHCPv6Config').map((it) => at(it, 'name')));
  const declared = ofKinds('LinkAliasConfig', 'LinkConfig', 'BondConfig', 'BridgeConfig', 'VLANConfig').map(
    (link): Link => {
      const expressions = [at(link, 'name'), at(link, 'parent'), ...listAt(link, 'links')].flatMap(
        (name) => selectors.get(name) ?? [],
      );
      const mac = expressions.map(macIn).find(Boolean);
      return {
        mac,
        addresses: listAt(link, 'addresses').flatMap((entry) => addressWithin(textAt(entry, 'address') ?? '') ?? []),
        vips: [],
        dhcp: leased.has(at(link, 'name')),
        vague: !mac && expressions.some((it) => it.includes('mac(')),
      };
    },
  );
  return [...interfaceLinks(listAt(mainDocument(documents), 'machine.network.interfaces')), ...declared];
}

/**
 * The MAC of the link that has the address, else of the only one with DHCP, else the only one there is. A wrong one
 * would have the machine refused.
 */
export function macAt(links: readonly Link[], address: string): string | undefined {
  return [links.filter((link) => link.addresses.includes(address)), links.filter((link) => link.dhcp), links]
    .map((some) => [...new Set(some.flatMap((link) => link.mac ?? []))])
    .find((macs) => macs.length === 1)?.[0];
}

/** The static addresses that could be the node's own: those of IPv4 where it has both versions. */
export function staticAddresses(links: readonly Link[], vips: readonly string[]): string[] {
  const all = [...new Set(links.flatMap((link) => link.addresses))].filter(
    (it) => !vips.includes(it) && !/^(169\.254\.|fe80:)/.test(it),
  );
  const four = all.filter((address) => !address.includes(':'));
  return four.length > 0 ? four : all;
}
