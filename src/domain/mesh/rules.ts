import { toMs } from '../duration.js';
import { listOf } from '../problems.js';
import type { MeshNode, MeshPlan, WireguardMesh } from '../spec/mesh.js';
import { parseEndpoint } from './endpoint.js';
import { contains, hostCount, isHostOf, rangeOf } from './range.js';

interface Issue {
  path: PropertyKey[];
  message: string;
}

/** A mesh node before `prepare` has given it a key and an address. */
type Draft = Omit<MeshPlan['nodes'][number], 'mesh'> & { mesh?: Partial<MeshNode> | undefined };

function repeated(nodes: readonly Draft[], field: keyof MeshNode): Issue[] {
  const owners = new Map<string, string>();
  return nodes.flatMap((node, index) => {
    const value = node.mesh?.[field];
    if (value === undefined) return [];
    const owner = owners.get(value);
    owners.set(value, owner ?? node.name);
    const remedy = field === 'endpoint' ? 'give each its own port' : 'give each its own';
    const message = `is the same for ${owner} and ${node.name}: ${remedy}`;
    return owner === undefined ? [] : [{ path: ['nodes', index, 'mesh', field], message }];
  });
}

function rangeIssues(mesh: WireguardMesh, nodes: readonly Draft[]): Issue[] {
  const range = rangeOf(mesh.cidr);
  const issues: Issue[] = [];
  if (hostCount(range) < nodes.length) {
    const message = `${mesh.cidr} is full: it has ${hostCount(range)} host addresses for ${nodes.length} nodes`;
    issues.push({ path: ['mesh', 'cidr'], message });
  }
  const inside = nodes.filter((node) =>
    [node.address, node.maintenanceAddress, parseEndpoint(node.mesh?.endpoint ?? '')?.address].some(
      (address) => address !== undefined && contains(range, address),
    ),
  );
  if (inside.length > 0) {
    const names = listOf(inside.map((node) => node.name));
    issues.push({
      path: ['mesh', 'cidr'],
      message: `${mesh.cidr} overlaps the addresses of ${names}: choose another range`,
    });
  }
  nodes.forEach((node, index) => {
    if (node.mesh?.address === undefined || isHostOf(range, node.mesh.address)) return;
    issues.push({
      path: ['nodes', index, 'mesh', 'address'],
      message: `of ${node.name} must be a host address of ${mesh.cidr}`,
    });
  });
  return issues;
}

function endpointIssues(mesh: WireguardMesh, nodes: readonly Draft[]): Issue[] {
  const hidden = nodes.filter((node) => node.mesh && node.mesh.endpoint === undefined);
  const [first, second] = hidden;
  if (second) {
    const names = listOf(hidden.map((node) => node.name));
    const message = `is lacking on ${names}, which could not reach each other: at most one node may have no endpoint`;
    return [{ path: ['nodes', nodes.indexOf(second), 'mesh', 'endpoint'], message }];
  }
  if (!first || toMs(mesh.keepalive) > 0) return [];
  return [
    { path: ['mesh', 'keepalive'], message: `must be above zero, or no peer could reach ${first.name} behind NAT` },
  ];
}

/** The rules that can be judged before keys and addresses are given out. */
export function meshLayoutIssues(mesh: WireguardMesh, nodes: readonly Draft[]): Issue[] {
  return [
    ...rangeIssues(mesh, nodes),
    ...endpointIssues(mesh, nodes),
    ...(['address', 'publicKey', 'endpoint'] as const).flatMap((field) => repeated(nodes, field)),
  ];
}

/** The rules of a spec's mesh that span fields. */
export function meshIssues({ mesh, nodes }: MeshPlan): Issue[] {
  const wireguard = mesh?.type === 'wireguard';
  const message = wireguard
    ? 'is required in a WireGuard mesh; firstboot prepare writes it'
    : 'needs a mesh of type wireguard';
  return [
    ...nodes.flatMap((node, index) =>
      Boolean(node.mesh) === wireguard ? [] : [{ path: ['nodes', index, 'mesh'], message }],
    ),
    ...(wireguard ? meshLayoutIssues(mesh, nodes) : []),
  ];
}
