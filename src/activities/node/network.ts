// A machine's links, addresses and resolvers, from its resources.
import type { Resource } from '../../adapters/talos/port.js';
import { addressWithin } from '../../domain/address.js';
import { at, listAt, textAt } from '../../domain/config/tree.js';
import { canonicalMac } from '../../domain/identity.js';
import type { Link, MachineNetwork } from '../../domain/preflight/machine.js';

export const NETWORK = ['links', 'addresses', 'addressSpecs', 'resolvers'] as const;

function macAt(spec: unknown, field: string): string | undefined {
  const mac = canonicalMac(textAt(spec, field) ?? '');
  return mac === '00:00:00:00:00:00' ? undefined : mac;
}

type NetworkResources = Record<(typeof NETWORK)[number], Resource[]>;

function linkOf({ id, spec }: Resource, { addresses, addressSpecs }: NetworkResources): Link {
  return {
    name: id,
    altNames: [at(spec, 'alias'), ...listAt(spec, 'altNames')].filter((it) => typeof it === 'string' && it).map(String),
    mac: macAt(spec, 'hardwareAddr'),
    permanentMac: macAt(spec, 'permanentAddr'),
    physical: textAt(spec, 'type') === 'ether' && !textAt(spec, 'kind'),
    kind: textAt(spec, 'kind'),
    carrier: at(spec, 'linkState') === true,
    driver: textAt(spec, 'driver'),
    busPath: textAt(spec, 'busPath'),
    staticByPlatform: addressSpecs.some(
      (it) =>
        textAt(it.spec, 'linkName') === id &&
        ['platform', 'cmdline'].includes(textAt(it.spec, 'layer') ?? '') &&
        !textAt(it.spec, 'address')?.includes(':'),
    ),
    addresses: addresses
      .filter((it) => textAt(it.spec, 'linkName') === id && textAt(it.spec, 'scope') === 'global')
      .flatMap((it) => textAt(it.spec, 'address') ?? []),
  };
}

export function networkOf(resources: NetworkResources): MachineNetwork {
  const links = resources.links.map((link) => linkOf(link, resources));
  return {
    links,
    addresses: links.flatMap((link) => link.addresses),
    resolvers: listAt(resources.resolvers[0]?.spec, 'dnsServers').flatMap((it) => addressWithin(String(it)) ?? []),
  };
}
