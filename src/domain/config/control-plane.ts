// The static pods of the control plane, in either layout.
import { type Setting, treesAt } from './setting.js';
import { textAt } from './tree.js';

const PLACES = [
  ['kube-apiserver', 'cluster.apiServer', 'KubeAPIServerConfig'],
  ['kube-controller-manager', 'cluster.controllerManager', 'KubeControllerManagerConfig'],
  ['kube-scheduler', 'cluster.scheduler', 'KubeSchedulerConfig'],
] as const;

export interface PodSettings {
  component: (typeof PLACES)[number][0];
  /** `field` is that of `mountPath`. */
  volumes: { field: string; hostPath: string; mountPath: string }[];
  resources: Setting<unknown> | undefined;
}

export function controlPlanePodsOf(documents: readonly unknown[]): PodSettings[] {
  return PLACES.map(([component, path, kind]) => ({
    component,
    volumes: treesAt(documents, `${path}.extraVolumes`).map(({ field, value }) => ({
      field: `${field}.mountPath`,
      hostPath: textAt(value, 'hostPath') ?? '',
      mountPath: textAt(value, 'mountPath') ?? '',
    })),
    resources: treesAt(documents, `${kind}.resources`, `${path}.resources`)[0],
  }));
}
