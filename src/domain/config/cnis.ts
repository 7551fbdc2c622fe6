// The CNIs that a config has Talos install. Neither Talos nor firstboot removes one that is no longer named.
import { nodeProblem, listOf, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';
import { type ConfigSettings, settingsOf } from './config-settings.js';
import { cniNamedIn } from './manifest.js';
import { factsOf } from './facts.js';

/** The rule whose acknowledgement lifts every guard against a second CNI. */
export const TWO_CNIS = 'two-cnis';
export const IF_MIGRATING = `To move the cluster to another CNI, write "acknowledge: [${TWO_CNIS}]", and delete the old one yourself.`;

export function cnisOf({ flannel, inlineManifests, manifestUrls }: ConfigSettings): string[] {
  const fromUrls = manifestUrls.map(({ field, value }) =>
    field === 'cluster.network.cni.urls' ? (cniNamedIn(value) ?? 'a CNI from a URL') : cniNamedIn(value),
  );
  const all = [flannel.value ? 'Flannel' : undefined, ...inlineManifests.map(({ cni }) => cni), ...fromUrls];
  return [...new Set(all.filter((it) => it !== undefined))];
}

/** Only a control plane applies manifests. One that runs has a CNI already, wherever that came from. */
export function cniRefusals(node: NodeRef, live: readonly unknown[], pinned: readonly unknown[]): Problem[] {
  if (factsOf(live).type === 'worker') return [];
  const [before, after] = [settingsOf(live), settingsOf(pinned)];
  const gained = cnisOf(after).filter((it) => !cnisOf(before).includes(it));
  const refusal = (evidence: string, next: string): Problem[] => [
    nodeProblem('InvalidConfig', node, `has a pinned config that ${evidence}`, `${next} ${IF_MIGRATING}`),
  ];
  if (gained.length > 0) {
    const next = gained.includes('Flannel')
      ? 'To leave the CNI to another tool, write "cni: none", or keep its manifest or chart with "install: once".'
      : 'Take that manifest out.';
    return refusal(`would have Talos install ${listOf(gained)}, beside the CNI that the cluster runs`, next);
  }
  if (before.flannel.value && !cnisOf(after).includes('Flannel')) {
    const evidence =
      'turns Flannel off. Talos leaves kube-system/kube-flannel running, so the next CNI would be a second';
    return refusal(evidence, 'Take the change back.');
  }
  return [];
}
