// The part of Kubernetes that an etcd snapshot carries.
import type { Stored } from './objects.js';
import { KubeNode, type Kubernetes } from './state.js';

type SavedNode = Omit<KubeNode, 'cluster' | 'machine' | 'kubeletUp' | 'ready' | 'runs'>;

interface Saved {
  objects: Stored[];
  nodes: SavedNode[];
  ready: string[];
  budgets: [string, { labels: Record<string, string>; allowed: number }][];
}

export function save({ objects, nodes, budgets }: Kubernetes): string {
  const ready = [...nodes.values()].flatMap((node) => (node.ready ? node.name : []));
  const saved = { objects: objects.everything(), nodes: [...nodes.values()], ready, budgets: [...budgets] };
  return JSON.stringify(saved, function (this: unknown, key, value: unknown) {
    return this instanceof KubeNode && (key === 'cluster' || key === 'machine') ? undefined : value;
  });
}

/** Nodes come back as they were, cordoned or Ready, whether or not their machines still exist. */
export function restore(state: Kubernetes, text: string): void {
  const { objects, nodes, ready, budgets } = JSON.parse(text) as Saved;
  state.objects.replaceAll(objects);
  for (const node of nodes) state.nodes.set(node.name, Object.assign(new KubeNode(state, node.name), node));
  for (const name of ready) state.node(name).looksReadyUntil = Date.now() + state.times.nodeGrace;
  for (const [name, budget] of budgets) state.budgets.set(name, budget);
}
