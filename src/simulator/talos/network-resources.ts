import { createHash, createPrivateKey, createPublicKey } from 'node:crypto';
import { isIP } from 'node:net';
import { remembering, type Fields } from '../data.js';
import type { Machine } from '../machine.js';
import { bare, hostPort } from '../network.js';

const X25519_PKCS8_PREFIX = Buffer.from('302e020100300506032b656e04220420', 'hex');
const NO_KEY = Buffer.alloc(32).toString('base64');

const publicKeyOf = remembering((privateKey) => {
  const key = Buffer.concat([X25519_PKCS8_PREFIX, Buffer.from(privateKey, 'base64')]);
  const { x = '' } = createPublicKey(createPrivateKey({ key, format: 'der', type: 'pkcs8' })).export({ format: 'jwk' });
  return Buffer.from(x, 'base64url').toString('base64');
});

function link(index: number, type: string, mtu: number, mac: string, rest: Fields): Fields {
  return {
    index,
    type,
    linkIndex: 0,
    flags: 'UP,RUNNING,LOWER_UP',
    hardwareAddr: mac,
    permanentAddr: '',
    broadcastAddr: '',
    mtu,
    queueDisc: 'noqueue',
    operationalState: 'unknown',
    kind: '',
    slaveKind: '',
    linkState: true,
    port: 'Other',
    duplex: 'Unknown',
    ...rest,
  };
}

export function links(machine: Machine): Record<string, Fields> {
  const cards = machine.cards.map(({ name, mac, carrier }, index): [string, Fields] => [
    name,
    link(2 + index, 'ether', 1500, mac, {
      ...(machine.mode === 'container'
        ? { kind: 'veth', driver: 'veth' }
        : { permanentAddr: mac, driver: 'virtio_net' }),
      ...(carrier
        ? { operationalState: 'up', duplex: 'Full' }
        : { operationalState: 'down', linkState: false, flags: 'UP' }),
    }),
  ]);
  const wireguard = machine.wireguard.map(({ name, mtu, privateKey, listenPort, peers }, index): [string, Fields] => [
    name,
    link(2 + cards.length + index, 'nohdr', mtu, '', {
      kind: 'wireguard',
      wireguard: {
        publicKey: publicKeyOf(privateKey),
        listenPort,
        firewallMark: 0,
        peers: peers.map((peer) => ({ ...peer, presharedKey: peer.presharedKey === NO_KEY ? '' : peer.presharedKey })),
      },
    }),
  ]);
  return {
    ...Object.fromEntries(cards),
    lo: link(1, 'loopback', 65536, '00:00:00:00:00:00', {}),
    ...Object.fromEntries(wireguard),
  };
}

export function addresses(machine: Machine): Record<string, Fields> {
  const held = (vips: string[]): string[] =>
    vips
      .filter((vip) => machine.realm?.vipHolder(vip) === machine)
      .map((vip) => `${vip}/${isIP(vip) === 6 ? 128 : 32}`);
  const byLink: [string, string[]][] = [
    ['lo', ['127.0.0.1/8']],
    ...machine.cards.map(({ name, prefixes, vips }): [string, string[]] => [name, [...prefixes, ...held(vips)]]),
    ...machine.wireguard.map((mesh): [string, string[]] => [mesh.name, mesh.addresses]),
  ];
  return Object.fromEntries(
    byLink.flatMap(([linkName, prefixes], index) =>
      prefixes.map((address) => [
        `${linkName}/${address}`,
        {
          address,
          linkIndex: index + 1,
          linkName,
          family: isIP(bare(address)) === 6 ? 'inet6' : 'inet4',
          scope: linkName === 'lo' ? 'host' : 'global',
          flags: 'permanent',
          priority: 0,
        },
      ]),
    ),
  );
}

/** What Talos means each link to have, and which layer asked for it. A container's runtime goes past Talos. */
export function addressSpecs({ cards, network, mode, lease, config }: Machine): Record<string, Fields> {
  const layerOf = (address: string): string => {
    if (network.staticByPlatform && bare(address) === lease) return 'platform';
    return config?.staticAddresses.includes(address) ? 'configuration' : 'operator';
  };
  return Object.fromEntries(
    (mode === 'container' ? [] : cards).flatMap(({ name, prefixes }) =>
      prefixes.map((address) => [
        `${name}/${address}`,
        { address, linkName: name, scope: 'global', layer: layerOf(address) },
      ]),
    ),
  );
}

/** Without a lease or a config that names some, Talos falls back to public resolvers. */
export function resolvers({ config, resolvers: given, cards }: Machine): Record<string, Fields> {
  const sources = [config?.nameservers ?? [], cards.some((card) => card.told) ? given : []];
  const dnsServers = sources.find((servers) => servers.length > 0) ?? ['1.1.1.1', '8.8.8.8'];
  return { resolvers: { dnsServers, searchDomains: [] } };
}

/** The discovery service keeps a machine listed for a while after it goes down. */
export function discovered(machine: Machine): Machine[] {
  return machine.config?.discovery ? [...(machine.realm?.announced.keys() ?? [])] : [];
}

export function kubespanPeers(machine: Machine): Record<string, Fields> {
  if (!machine.config?.kubespan) return {};
  const peers = discovered(machine).filter((peer) => peer !== machine && peer.stored.config?.kubespan);
  return Object.fromEntries(
    peers.map((peer) => {
      const up = peer.phase === 'booted' && !peer.faults.kubespanDown && !machine.faults.kubespanDown;
      const seen = machine.realm?.announced.get(peer);
      const endpoint = hostPort(seen?.addresses[0] ?? peer.lease, 51820);
      const since = new Date(machine.bootedAt).toISOString();
      return [
        createHash('sha256').update(peer.nodeId).digest('base64'),
        {
          endpoint,
          label: seen?.hostname,
          state: up ? 'up' : 'down',
          receiveBytes: 0,
          transmitBytes: 0,
          lastHandshakeTime: up ? new Date().toISOString() : since,
          lastUsedEndpoint: endpoint,
          lastEndpointChange: since,
        },
      ];
    }),
  );
}
