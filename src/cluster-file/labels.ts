// A node's labels, annotations and taints, and the route by which each reaches its Node.
import { isRestrictedLabel } from '../domain/config/rules/kubelet.js';
import { labelsOf } from '../domain/labels.js';
import { LABEL_FIELDS, type NodeLabels } from '../domain/spec/labels.js';
import { type ClusterContent, type FileNode, isRendered } from './schema.js';

/** Talos sets a worker's Node with the kubelet's login, which Kubernetes allows no taint and no label of its own domains. */
export function labelRoutes(content: ClusterContent, node: FileNode): { config: NodeLabels; api: NodeLabels } {
  const role = content.roles?.[node.role];
  const all: NodeLabels = Object.fromEntries(
    LABEL_FIELDS.map((field) => [field, { ...role?.[field], ...node[field] }]),
  );
  if (!isRendered(node)) return { config: {}, api: labelsOf(all) };
  if (node.role === 'controlplane') return { config: labelsOf(all), api: {} };
  const labels = (restricted: boolean): Record<string, string> =>
    Object.fromEntries(Object.entries(all.labels ?? {}).filter(([key]) => isRestrictedLabel(key) === restricted));
  return {
    config: labelsOf({ labels: labels(false), annotations: all.annotations }),
    api: labelsOf({ labels: labels(true), taints: all.taints }),
  };
}
