import { labelRoutes } from '../../cluster-file/labels.js';
import { hasLabels, taintsOf } from '../../domain/labels.js';
import { document, type PatchedNode } from './node.js';

export function labelPatches({ node, rendering }: PatchedNode): object[] {
  const { config, api } = labelRoutes(node);
  const { labels: nodeLabels, annotations: nodeAnnotations, taints: nodeTaints } = config;
  const byTalos = rendering.newLayout
    ? document('KubeNodeConfig', config)
    : { machine: { nodeLabels, nodeAnnotations, nodeTaints } };
  // A worker may register with taints, so that no pod lands on it before firstboot has set them.
  const settings = { registerWithTaints: taintsOf(api) };
  const byKubelet = rendering.newLayout
    ? document('KubeletConfig', { config: settings })
    : { machine: { kubelet: { extraConfig: settings } } };
  return [...(hasLabels(config) ? [byTalos] : []), ...(api.taints ? [byKubelet] : [])];
}
