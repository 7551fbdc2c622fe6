// Live mesh state against the plan. Each difference completes "<node>: ...", and is safe to show.
import { at, isMap, listAt, textAt } from '../config/tree.js';
import { toMs } from '../duration.js';
import { listOf } from '../problems.js';
import type { MeshPlan, WireguardMesh } from '../spec/mesh.js';
import { type PlannedPeer, plannedPeers, type SeenPeer, seenPeer, shownPublicKey } from './peers.js';
import { hostRange } from './range.js';

const MOST_DIFFERENCES = 10;

/** A thousand nodes that each lack a thousand peers still fit one result. */
function few(differences: string[]): string[] {
  const more = differences.length - MOST_DIFFERENCES;
  return more > 0 ? [...differences.slice(0, MOST_DIFFERENCES), `and ${more} more differences`] : differences;
}

function peerDifferences(mesh: WireguardMesh, planned: PlannedPeer, live: SeenPeer): string[] {
  const allowed = hostRange(planned.address);
  const checks: [boolean, string][] = [
    [
      planned.endpoint !== undefined && live.endpoint !== planned.endpoint,
      `has the endpoint ${live.endpoint ?? 'none'}, not ${planned.endpoint}`,
    ],
    [live.allowedIPs.join() !== allowed, `is allowed ${listOf(live.allowedIPs, 3) || 'no address'}, not ${allowed}`],
    [
      live.keepaliveMs !== toMs(mesh.keepalive),
      `has a keepalive of ${live.keepaliveMs / 1000}s, not ${mesh.keepalive}`,
    ],
    [live.hasPresharedKey, 'has a preshared key, and the plan has none'],
  ];
  return checks.filter(([differs]) => differs).map(([, how]) => `peer ${planned.name} ${how}`);
}

/** `link` is the spec of the node's LinkStatus for `mesh.interface`, or undefined where the node has no such link. */
export function linkDifferences(spec: MeshPlan, node: MeshPlan['nodes'][number], link: unknown): string[] {
  const { mesh } = spec;
  if (mesh?.type !== 'wireguard' || !node.mesh) return [];
  if (!isMap(at(link, 'wireguard'))) return [`there is no WireGuard link ${mesh.interface}`];
  const differences: string[] = [];
  const publicKey = shownPublicKey(at(link, 'wireguard.publicKey'));
  if (publicKey !== node.mesh.publicKey) {
    differences.push(`${mesh.interface} has the public key ${publicKey}, not ${node.mesh.publicKey}`);
  }
  const port = Number(at(link, 'wireguard.listenPort') ?? 0);
  if (port !== mesh.port) differences.push(`${mesh.interface} listens on port ${port}, not ${mesh.port}`);
  if (at(link, 'operationalState') === 'down') differences.push(`${mesh.interface} is down`);

  const live = new Map(
    listAt(link, 'wireguard.peers')
      .map(seenPeer)
      .map((peer) => [peer.publicKey, peer]),
  );
  for (const planned of plannedPeers(spec, node)) {
    const peer = live.get(planned.publicKey);
    live.delete(planned.publicKey);
    if (peer) differences.push(...peerDifferences(mesh, planned, peer));
    else differences.push(`peer ${planned.name} (${planned.publicKey}) is missing`);
  }
  for (const peer of live.values()) {
    differences.push(
      `peer ${peer.publicKey}, allowed ${listOf(peer.allowedIPs, 3) || 'no address'}, is not in the plan`,
    );
  }
  return few(differences);
}

const NODE_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/i;

/** `statuses` are the specs of one node's KubeSpanPeerStatuses. Their labels are Kubernetes node names. */
export function kubeSpanDifferences(spec: MeshPlan, node: { name: string }, statuses: readonly unknown[]): string[] {
  if (spec.mesh?.type !== 'kubespan') return [];
  const peers = statuses.map((status) => {
    const label = textAt(status, 'label') ?? '';
    return { label: NODE_NAME.test(label) ? label : 'without a name', state: at(status, 'state') };
  });
  const differences = peers
    .filter(({ state }) => state !== 'up')
    .map(({ label, state }) => `KubeSpan peer ${label} is ${state === 'down' ? 'down' : 'not up yet'}`);

  const shortName = (name: string): string => name.toLowerCase().replace(/\..*/, '');
  const labels = new Set(peers.map(({ label }) => shortName(label)));
  const others = spec.nodes.filter(({ name }) => name !== node.name);
  // A spec's name need not be the hostname, so the count decides and the names only help.
  const distinct = new Set(peers.map(({ label }) => label)).size;
  if (distinct < others.length) {
    const unseen = others.map(({ name }) => name).filter((name) => !labels.has(shortName(name)));
    const names = unseen.length > 0 ? `; none is named ${listOf(unseen)}` : '';
    differences.unshift(`KubeSpan knows ${distinct} of ${others.length} peers${names}`);
  }
  return few(differences);
}
