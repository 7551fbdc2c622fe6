import type { KubernetesNode } from '../readiness.js';

/** Each version that some node runs, oldest first. An upgrade that is under way has two. */
export interface Versions {
  talos: string[];
  kubernetes: string[];
}

function distinct(texts: readonly (string | undefined)[]): string[] {
  const found = texts.flatMap((text) => /v\d+\.\d+\.\d+[\w.+-]{0,40}/.exec(text ?? '') ?? []);
  return [...new Set(found)].sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
}

/** As the kubelets report them. Undefined where no Node was read. */
export function versionsOf(nodes: readonly KubernetesNode[]): Versions | undefined {
  if (nodes.length === 0) return undefined;
  return {
    talos: distinct(nodes.map(({ osImage }) => osImage)),
    kubernetes: distinct(nodes.map(({ kubeletVersion }) => kubeletVersion)),
  };
}
