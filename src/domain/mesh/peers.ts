import { addressWithin } from '../address.js';
import { at, documentsOfKind, listAt, textAt } from '../config/tree.js';
import { toMs } from '../duration.js';
import { type MeshNode, type MeshPlan, WIREGUARD_KEY, type WireguardMesh } from '../spec/mesh.js';
import { canonicalEndpoint } from './endpoint.js';
import { formatRange, hostRange, parseRange, rangeOf } from './range.js';

export type PlannedPeer = MeshNode & { name: string };

/** Every other node of a WireGuard mesh, in an order that does not depend on the spec's. */
export function plannedPeers(spec: MeshPlan, node: { name: string }): PlannedPeer[] {
  if (spec.mesh?.type !== 'wireguard') return [];
  return spec.nodes
    .flatMap(({ name, mesh }) => (mesh && name !== node.name ? [{ name, ...mesh }] : []))
    .toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

/** The node's WireguardConfig document, as YAML. It holds the private key. */
export function wireguardDocument(
  mesh: WireguardMesh,
  own: { address: string; privateKey: string },
  peers: PlannedPeer[],
): string {
  const keepalive = toMs(mesh.keepalive) / 1000;
  const peerLines = peers.flatMap((peer) => [
    `  - publicKey: "${peer.publicKey}"`,
    ...(peer.endpoint ? [`    endpoint: "${peer.endpoint}"`] : []),
    ...(keepalive > 0 ? [`    persistentKeepaliveInterval: ${keepalive}s`] : []),
    `    allowedIPs: ["${hostRange(peer.address)}"]`,
  ]);
  return [
    'apiVersion: v1alpha1',
    'kind: WireguardConfig',
    `name: "${mesh.interface}"`,
    `privateKey: "${own.privateKey}"`,
    `listenPort: ${mesh.port}`,
    ...(mesh.mtu ? [`mtu: ${mesh.mtu}`] : []),
    'up: true',
    'addresses:',
    `  - address: "${own.address}/${rangeOf(mesh.cidr).prefixLength}"`,
    ...(peers.length > 0 ? ['peers:', ...peerLines] : []),
    '',
  ].join('\n');
}

/** A peer of a config or a live link. Each text is checked for its form, so no field can carry a misplaced secret. */
export interface SeenPeer {
  publicKey: string;
  endpoint: string | undefined;
  allowedIPs: string[];
  keepaliveMs: number;
  hasPresharedKey: boolean;
}

/** What Talos shows for a peer without a preshared key. */
const ZERO_KEY = `${'A'.repeat(43)}=`;

export function shownPublicKey(value: unknown): string {
  return typeof value === 'string' && WIREGUARD_KEY.test(value) ? value : 'a malformed key';
}

export function seenPeer(peer: unknown): SeenPeer {
  const keepalive = at(peer, 'persistentKeepaliveInterval');
  const ranges = listAt(peer, 'allowedIPs').flatMap((text) => parseRange(String(text)) ?? []);
  return {
    publicKey: shownPublicKey(at(peer, 'publicKey')),
    endpoint: canonicalEndpoint(textAt(peer, 'endpoint') ?? ''),
    allowedIPs: ranges.map(formatRange).toSorted(),
    // Go writes a duration as text in YAML and as nanoseconds in JSON.
    keepaliveMs:
      typeof keepalive === 'number' ? keepalive / 1e6 : toMs(textAt(peer, 'persistentKeepaliveInterval') ?? '') || 0,
    hasPresharedKey: (textAt(peer, 'presharedKey') ?? ZERO_KEY) !== ZERO_KEY,
  };
}

export interface PeerRef {
  publicKey: string;
  /** Its address inside the mesh. */
  address: string | undefined;
  /** Known for the nodes of the spec. */
  name: string | undefined;
}

export type PeerField = 'publicKey' | 'endpoint' | 'allowedIPs' | 'keepalive' | 'presharedKey';

export interface PeerChanges {
  add: PeerRef[];
  remove: PeerRef[];
  update: (PeerRef & { fields: PeerField[] })[];
}

function configuredPeers(
  documents: readonly unknown[],
): Map<string, SeenPeer & { link: string; presharedKey: unknown }> {
  const peers = documentsOfKind(documents, 'WireguardConfig').flatMap((link) =>
    listAt(link, 'peers').map((peer) => ({
      ...seenPeer(peer),
      link: textAt(link, 'name') ?? '',
      presharedKey: at(peer, 'presharedKey'),
    })),
  );
  return new Map(peers.map((peer) => [`${peer.link} ${peer.publicKey}`, peer]));
}

/** What applying the pinned config does to a node's peers. A new key at the same address is an update: a rotation. */
export function peerChanges(live: readonly unknown[], pinned: readonly unknown[], spec?: MeshPlan): PeerChanges {
  const names = new Map(spec?.nodes.map((node) => [node.mesh?.publicKey, node.name]));
  const refOf = ({ publicKey, allowedIPs }: SeenPeer): PeerRef => ({
    publicKey,
    address: addressWithin(allowedIPs[0] ?? ''),
    name: names.get(publicKey),
  });
  const [before, after] = [configuredPeers(live), configuredPeers(pinned)];
  const gone = new Set([...before].filter(([id]) => !after.has(id)).map(([, peer]) => peer));
  const goneByAddress = new Map([...gone].map((peer) => [`${peer.link} ${peer.allowedIPs.join()}`, peer]));
  const changes: Omit<PeerChanges, 'remove'> = { add: [], update: [] };
  for (const [id, peer] of after) {
    const predecessor = goneByAddress.get(`${peer.link} ${peer.allowedIPs.join()}`);
    // Another endpoint too means another machine that took over a freed address.
    const rotated = predecessor?.endpoint === peer.endpoint ? predecessor : undefined;
    const old = before.get(id) ?? rotated;
    if (!old) {
      changes.add.push(refOf(peer));
      continue;
    }
    gone.delete(old);
    const differs: [PeerField, boolean][] = [
      ['publicKey', old.publicKey !== peer.publicKey],
      ['endpoint', old.endpoint !== peer.endpoint],
      ['allowedIPs', old.allowedIPs.join() !== peer.allowedIPs.join()],
      ['keepalive', old.keepaliveMs !== peer.keepaliveMs],
      ['presharedKey', old.presharedKey !== peer.presharedKey],
    ];
    const fields = differs.filter(([, changed]) => changed).map(([field]) => field);
    if (fields.length > 0) changes.update.push({ ...refOf(peer), fields });
  }
  return { ...changes, remove: [...gone].map(refOf) };
}
