import { canonicalEndpoint } from '../domain/mesh/endpoint.js';
import type { MeshNode, WireguardMesh } from '../domain/spec/mesh.js';
import { nodeSchema, type Spec, type SpecNode, specSchema } from '../domain/spec/schema.js';
import { labelRoutes } from './labels.js';
import type { ClusterContent, FileNode } from './schema.js';

/** What `prepare` works out, and the file does not say. */
export interface Pins {
  node(node: FileNode): Pick<SpecNode, 'configDigest' | 'configVersion'> & { mesh?: MeshNode | undefined };
  cni: Spec['cni'];
}

function only(shape: object, fields: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([key, value]) => key in shape && value !== undefined));
}

/** The input for `checkSpec`: every field of the file that the spec has too, and the pins. */
export function specInputOf(content: ClusterContent, pins: Pins): Record<string, unknown> {
  const nodes = content.nodes.map((node) => {
    const { labels, annotations, taints } = labelRoutes(node).api;
    const own = { address: node.address.address, mesh: undefined, labels, annotations, taints };
    return only(nodeSchema.shape, {
      ...node,
      ...own,
      allowDisk: node.allowDisk ?? content.allowDisk,
      ...pins.node(node),
    });
  });
  return only(specSchema.shape, { ...content, nodes, cni: pins.cni });
}

export function meshEndpointOf(node: FileNode, mesh: WireguardMesh): string | undefined {
  return node.publicAddress === 'none'
    ? undefined
    : canonicalEndpoint(node.publicAddress ?? node.address.address, mesh.port);
}
