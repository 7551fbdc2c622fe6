// Whether a pod can run and resolve a name. Ready nodes do not show that, nor does `talosctl health` from Talos 1.13.
import { at, documentsOfKind, mainDocument } from '../config/tree.js';
import type { KubernetesNode } from '../readiness.js';

export type CoreDns = 'available' | 'unavailable' | 'missing';

export const COREDNS_ADVICE = 'See: kubectl -n kube-system describe pods -l k8s-app=kube-dns';

/** Who takes that taint off a Ready node, and where to look if it stays. */
export function lifterOf(taint: string): { who: string; next: string } {
  return taint === 'node.kubernetes.io/not-ready'
    ? { who: 'kube-controller-manager', next: 'kube-controller-manager lifts that taint, so see the logs of its pods.' }
    : {
        who: 'its CNI',
        next: 'A CNI lifts its taint once it works on that node, so see the logs of its pods and of its operator.',
      };
}

/** A storage driver's start-up taint is named as a CNI's is, and that driver is installed after the first boot. */
export function networkTaints({ taints = [] }: KubernetesNode): string[] {
  const keys = taints
    .filter(({ effect }) => effect !== 'PreferNoSchedule')
    .map(({ key }) => key)
    .filter((key) => /(not-?ready|network-unavailable)$/i.test(key) && !/\bcsi\b/.test(key));
  // A Node may have one key with several effects.
  return [...new Set(keys)];
}

/** `documents` are a control plane's config. */
export function disablesCoreDns(documents: readonly unknown[]): boolean {
  const [own] = documentsOfKind(documents, 'KubeCoreDNSConfig');
  return own ? at(own, 'enabled') === false : at(mainDocument(documents), 'cluster.coreDNS.disabled') === true;
}

export function coreDnsShortfall(state: CoreDns): string | undefined {
  if (state === 'available') return undefined;
  return state === 'missing' ? 'its Deployment does not exist' : 'none of its pods is available';
}
