// The parts of Kubernetes that a config names, and the order in which they move.
import { valuesAt } from '../config/setting.js';
import { textAt } from '../config/tree.js';
import type { Role } from '../spec/fields.js';
import { releaseOfImage } from './installer.js';

/** Where each layout keeps a component's settings. */
export const SECTIONS = {
  'kube-apiserver': ['KubeAPIServerConfig', 'cluster.apiServer'],
  'kube-controller-manager': ['KubeControllerManagerConfig', 'cluster.controllerManager'],
  'kube-scheduler': ['KubeSchedulerConfig', 'cluster.scheduler'],
  kubelet: ['KubeletConfig', 'machine.kubelet'],
  'kube-proxy': ['KubeProxyConfig', 'cluster.proxy'],
} as const;

export type Component = keyof typeof SECTIONS;
/** A component that is missing follows the default of the node's Talos. */
export type Images = Partial<Record<Component, string>>;

export const STATIC_PODS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;

/** Nothing may be newer than the oldest API server, so each stage ends on every node before the next begins. */
export const STAGES: readonly (readonly Component[])[] = [
  ['kube-apiserver'],
  ['kube-controller-manager', 'kube-scheduler'],
  ['kubelet', 'kube-proxy'],
];

export function componentsOf(role: Role): Component[] {
  return role === 'worker' ? ['kubelet'] : STAGES.flat();
}

export function sectionsOf(documents: readonly unknown[], component: Component): unknown[] {
  return SECTIONS[component].flatMap((field) => valuesAt(documents, field));
}

export function imagesOf(documents: readonly unknown[], role: Role): Images {
  return Object.fromEntries(
    componentsOf(role).flatMap((component) => {
      const [image] = sectionsOf(documents, component).flatMap((section) => textAt(section, 'image') ?? []);
      return image ? [[component, image]] : [];
    }),
  );
}

/** By component, for those whose tag names one. */
export function versionsOf(images: Images): Record<string, string> {
  return Object.fromEntries(
    Object.entries(images).flatMap(([component, image]) => {
      const version = releaseOfImage(image);
      return version ? [[component, version]] : [];
    }),
  );
}

/**
 * The components that wait for their stage. One that a stopped roll has moved may be what stopped it, so a corrected
 * image goes out at once. `before` holds the versions from before that roll.
 */
export function movingComponents(live: Images, pinned: Images, before: Record<string, string> = {}): Component[] {
  return STAGES.flat().filter((component) => {
    const stuck = component in before && before[component] !== releaseOfImage(live[component]);
    return pinned[component] !== undefined && pinned[component] !== live[component] && !stuck;
  });
}

/** For each stage, what is still held back after it. Undefined where it moves nothing on this node. */
export function heldAfterStages(moving: readonly Component[]): (Component[] | undefined)[] {
  return STAGES.map((stage, index) => {
    const later = STAGES.slice(index + 1).flat();
    return stage.some((it) => moving.includes(it)) ? moving.filter((it) => later.includes(it)) : undefined;
  });
}
