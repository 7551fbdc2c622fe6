// What the cluster's machines run, and so what a node joins with.
import { type Component, componentsOf, type Images } from '../upgrade/components.js';
import { compareReleases, minorOf, releaseOfImage } from '../upgrade/installer.js';
import type { NodeSoftware } from '../upgrade/software.js';
import type { StepNode } from './steps.js';
import { type Findings, pinnedConfig } from './survey.js';

/** A node that joins gets the Kubernetes that the cluster runs: its oldest API server's, or with none left its newest kubelet's. With no node at all, it gets the version `atLeast` if its pin is older. */
export function imagesToJoinWith(findings: Findings, { name, role }: StepNode, atLeast?: string): Images | undefined {
  const others = softwareOf(findings.machines).filter((it) => it.name !== name);
  const inOrderOf = (component: Component): Images[] =>
    others
      .flatMap(({ live: { images } }) => (releaseOfImage(images[component]) ? images : []))
      .toSorted((a, b) => compareReleases(releaseOfImage(a[component]) ?? '', releaseOfImage(b[component]) ?? ''));
  const running = inOrderOf('kube-apiserver')[0] ?? inOrderOf('kubelet').at(-1) ?? {};
  const pinned = pinnedConfig(findings, name)?.named.images ?? {};
  const differing = componentsOf(role).flatMap((component) => {
    const own = releaseOfImage(pinned[component]);
    const least = own && atLeast && minorOf(atLeast) > minorOf(own) ? atLeast : undefined;
    const version = releaseOfImage(running[component] ?? running.kubelet) ?? least;
    if (!own || !version || own === version) return [];
    return [[component, running[component] ?? pinned[component]?.replace(/@.*/, '').replace(own, version)] as const];
  });
  return differing.length > 0 ? Object.fromEntries(differing) : undefined;
}

/** A join goes by every machine, since a node that has yet to move to its address is not found there. */
export function softwareOf(machines: Findings['found']): NodeSoftware[] {
  return [...machines.values()].flatMap((it) => (it?.state === 'running' ? (it.comparison?.software ?? []) : []));
}
