// A node's labels, annotations and taints, and the route by which each reaches its Node.
import { isRestrictedLabel } from '../domain/config/rules/kubelet.js';
import { labelsOf } from '../domain/labels.js';
import { type NodeLabels } from '../domain/spec/labels.js';
import { type FileNode, isRendered } from './schema.js';

/** Talos sets a worker's Node with the kubelet's login, which Kubernetes allows no taint and no label of its own domains. */
export function labelRoutes(node: FileNode): { config: NodeLabels; api: NodeLabels } {
  const all: NodeLabels = { labels: node.labels, annotations: node.annotations, taints: node.taints };
  if (!isRendered(node)) return { config: {}, api: labelsOf(all) };
  if (node.role === 'controlplane') return { config: labelsOf(all), api: {} };
  const labels = (restricted: boolean): Record<string, string> =>
    Object.fromEntries(Object.entries(all.labels ?? {}).filter(([key]) => isRestrictedLabel(key) === restricted));
  return {
    config: labelsOf({ labels: labels(false), annotations: all.annotations }),
    api: labelsOf({ labels: labels(true), taints: all.taints }),
  };
}
