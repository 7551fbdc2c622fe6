// What the kubelet and Talos put on a Node from the machine's config.
import type { Config } from '../config.js';
import { fields, list, text, type Fields } from '../data.js';
import type { KubeNode } from './state.js';

/** Kubernetes' own domains, without the parts that a kubelet may use. */
const RESTRICTED = /^(?!(.*\.)?(kubelet|node|topology)\.kubernetes\.io\/)(.*\.)?(kubernetes|k8s)\.io\//;

const applied = new WeakMap<KubeNode, Record<'labels' | 'annotations' | 'taints', Fields>>();

const documentOf = (config: Config, kind: string): Fields | undefined =>
  config.documents.find((it) => it['kind'] === kind);

/** Only a new Node gets these. */
export function registerTaints(node: KubeNode, config: Config): void {
  const taints = [
    ...list(config.main, 'machine.kubelet.extraConfig.registerWithTaints'),
    ...list(documentOf(config, 'KubeletConfig'), 'config.registerWithTaints'),
  ];
  for (const it of taints)
    node.taints.push({ key: text(it, 'key'), value: text(it, 'value') || undefined, effect: text(it, 'effect') });
}

/** Talos changes all three in one update, so where a worker may not make one of the changes, it makes none. */
export function applyNodeConfig(node: KubeNode, config: Config): void {
  const wanted = (field: string, legacy: string): Fields => ({
    ...fields(config.main, `machine.${legacy}`),
    ...fields(documentOf(config, 'KubeNodeConfig'), field),
  });
  const next = {
    labels: wanted('labels', 'nodeLabels'),
    annotations: wanted('annotations', 'nodeAnnotations'),
    taints: wanted('taints', 'nodeTaints'),
  };
  const forbidden =
    Object.entries(next.labels).some(([key, value]) => RESTRICTED.test(key) && node.labels[key] !== value) ||
    Object.keys(next.taints).some((key) => !node.taints.some((taint) => taint.key === key));
  if (forbidden && !config.controlPlane) return;
  const last = applied.get(node);
  for (const field of ['labels', 'annotations'] as const) {
    for (const key of Object.keys(last?.[field] ?? {})) delete node[field][key];
    Object.assign(node[field], next[field]);
  }
  node.taints = [
    ...node.taints.filter(({ key }) => !(key in { ...last?.taints, ...next.taints })),
    ...Object.entries(next.taints).map(([key, it]) => {
      const [effect = '', value] = String(it).split(':').toReversed();
      return { key, value: value || undefined, effect };
    }),
  ];
  applied.set(node, next);
}
