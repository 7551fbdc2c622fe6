// What a changed node has to run before the next one is touched.
import { same } from '../config/diff.js';
import { at, documentsOfKind, isMap, mainDocument } from '../config/tree.js';
import type { Expected } from '../roll/record.js';
import { imagesOf, sectionsOf, STATIC_PODS } from './components.js';
import { releaseOfImage } from './installer.js';

/** Talos refreshes this every 15 s, so after a change the old pod still shows as ready. */
export interface StaticPod {
  component: (typeof STATIC_PODS)[number];
  /** Undefined until the kubelet has made its container. */
  image: string | undefined;
  /** Tells a new pod from the old one where the image is the same. */
  containerId: string | undefined;
  ready: boolean;
  restarts: number;
  /** Kubernetes's word for why its container is not running, such as CrashLoopBackOff or ImagePullBackOff. */
  waiting: string | undefined;
}

type Documents = readonly unknown[];

/** The layout of 1.14 keeps these settings of the API server in documents of their own. */
const API_SERVER_KINDS = [
  'KubeAdmissionControlConfig',
  'KubeAuditPolicyConfig',
  'KubeAuthenticationConfig',
  'KubeAuthorizerConfig',
];

/** Talos stamps each of the three pods with the version of these. */
function kubernetesSecrets(documents: Documents): unknown[] {
  const kinds = [
    'KubeAPIServerCAConfig',
    'KubeAggregatorCAConfig',
    'KubeServiceAccountConfig',
    'KubeEtcdEncryptionConfig',
  ];
  return [
    ...['cluster.ca', 'cluster.acceptedCAs'].map((path) => at(mainDocument(documents), path)),
    ...kinds.flatMap((kind) => documentsOfKind(documents, kind)),
  ];
}

/**
 * A change in these makes the kubelet start another container. New names in a certificate need not. Talos writes the
 * scheduler's config file with the API server's, under one version, so a change of the scheduler restarts both.
 */
function podSettings(documents: Documents, component: StaticPod['component']): unknown[] {
  const own = sectionsOf(documents, component).filter(isMap);
  return [
    kubernetesSecrets(documents),
    ...own.map(({ certSANs: _old, certExtraSANs: _new, ...settings }) => settings),
    ...(component === 'kube-apiserver'
      ? [
          ...API_SERVER_KINDS.flatMap((kind) => documentsOfKind(documents, kind)),
          ...podSettings(documents, 'kube-scheduler'),
        ]
      : []),
  ];
}

export interface PodChange {
  live: Documents;
  wanted: Documents;
  pods: readonly StaticPod[];
  /** The components that the wanted config turns off. */
  off: readonly string[];
  /** What a change that is still open expected. */
  earlier: Expected['pods'];
}

/** A pod that was not ready before is not waited for, since this change need not be what mends it. */
export function expectedPods({ live, wanted, pods, off, earlier }: PodChange): Expected['pods'] {
  const [before, after] = [imagesOf(live, 'controlplane'), imagesOf(wanted, 'controlplane')];
  return STATIC_PODS.filter((component) => !off.includes(component)).flatMap((component) => {
    const pod = pods.find((it) => it.component === component);
    const open = earlier.find((it) => it.component === component);
    const moves = before[component] !== after[component];
    if (!moves && !pod?.ready && !open) return [];
    const restarts = !same(podSettings(live, component), podSettings(wanted, component));
    const version = moves || open?.version ? releaseOfImage(after[component]) : undefined;
    return [{ component, version, replaces: restarts ? pod?.containerId : open?.replaces }];
  });
}

/**
 * Completes "waiting for", or is undefined once every pod is as expected. A setting may change and leave the pod as it
 * is, so an old container counts once `patient` is false. Talos's own counter starts again at each boot, and is not used.
 */
export function podShortfall(
  expected: Expected['pods'],
  pods: readonly StaticPod[],
  patient: boolean,
): string | undefined {
  return expected.flatMap(({ component, version, replaces }) => {
    const pod = pods.find((it) => it.component === component);
    if (!pod) return [`its ${component} to start`];
    const runs = releaseOfImage(pod.image);
    if (version && runs && runs !== version) return [`its ${component} to run ${version} in place of ${runs}`];
    if (!pod.ready) return [`its ${component} to be ready${pod.waiting ? `: it is in ${pod.waiting}` : ''}`];
    return patient && replaces && replaces === pod.containerId
      ? [`its ${component} to restart with its new settings`]
      : [];
  })[0];
}
