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
      const macs = selectors.flatMap(
        (it) => canonicalMac(filled(at(it, 'permanentAddr') ?? at(it, 'hardwareAddr'))) ?? [],
      );
      const parts = [link, ...listAt(link, 'vlans')];
      return {
        mac: macs[0],
        addresses: addressesIn(parts.flatMap((part) => listAt(part, 'addresses'))),
        vips: addressesIn(parts.map((part) => at(part, 'vip.ip'))),
      };
    });
}

/** The links of a rendered config, in the v1alpha1 document or, from Talos 1.12, in documents of their own. */
export function configLinks(documents: readonly unknown[]): Link[] {
  const aliases = new Map(
    documentsOfKind(documents, 'LinkAliasConfig').map((alias) => {
      const match = /^mac\(link\.(?:permanent_addr|address)\) *== *["']([^"']+)["']$/.exec(
        textAt(alias, 'selector.match')?.trim() ?? '',
      );
      return [textAt(alias, 'name'), canonicalMac(match?.[1] ?? '')];
    }),
  );
  const declared = ['LinkConfig', 'BondConfig', 'BridgeConfig', 'VLANConfig'].flatMap((kind) =>
    documentsOfKind(documents, kind),
  );
  return [
    ...interfaceLinks(listAt(mainDocument(documents), 'machine.network.interfaces')),
    ...[...aliases.values()].map((mac) => ({ mac, addresses: [], vips: [] })),
    ...declared.map((link) => ({
      mac: [at(link, 'name'), at(link, 'parent'), ...listAt(link, 'links')]
        .map((name) => aliases.get(String(name)))
        .find(Boolean),
      addresses: listAt(link, 'addresses').flatMap((entry) => addressWithin(textAt(entry, 'address') ?? '') ?? []),
      vips: [],
    })),
  ];
}

/** The MAC of the link that has the address, else the only one there is. A wrong one would have the machine refused. */
export function macAt(links: readonly Link[], address: string): string | undefined {
  const macs = new Set(links.flatMap((link) => link.mac ?? []));
  return (
    links.find((link) => link.mac && link.addresses.includes(address))?.mac ??
    (macs.size === 1 ? [...macs][0] : undefined)
  );
}

/** The static addresses that could be the node's own: those of IPv4 where it has both versions. */
export function staticAddresses(links: readonly Link[], vips: readonly string[]): string[] {
  const all = [...new Set(links.flatMap((link) => link.addresses))].filter(
    (it) => !vips.includes(it) && !/^(169\.254\.|fe80:)/.test(it),
  );
  const four = all.filter((address) => !address.includes(':'));
  return four.length > 0 ? four : all;
}
