import type { Fields } from '../data.js';
import type { StaticPod } from '../kubelet.js';
import type { Machine } from '../machine.js';
import type { Stored } from './objects.js';
import type { KubeNode } from './state.js';

function podStatus({ component, image, containerId, state }: StaticPod, ready: boolean): Fields {
  const started = state === 'Running' || state === 'CrashLoopBackOff';
  const message = state === 'ImagePullBackOff' ? `Back-off pulling image "${image}"` : undefined;
  const container = {
    name: component,
    image,
    ready,
    restartCount: state === 'CrashLoopBackOff' ? 3 : 0,
    ...(started && { containerID: containerId }),
    state: state === 'Running' ? { running: {} } : { waiting: { reason: state, message } },
  };
  return {
    phase: started ? 'Running' : 'Pending',
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    containerStatuses: [container],
  };
}

/** Talos renders the pods once its etcd is healthy, and only the API server's readiness depends on etcd after that. */
function podsOf({ etcd, kubelet, hostname }: Machine): { name: string; pod: StaticPod; status: Fields }[] {
  return [...(etcd.podsRendered ? kubelet.pods.values() : [])].map((pod) => {
    const ready = pod.state === 'Running' && (pod.component !== 'kube-apiserver' || etcd.healthy);
    return { name: `${pod.component}-${hostname.toLowerCase()}`, pod, status: podStatus(pod, ready) };
  });
}

/** The specs of `StaticPodStatuses.kubernetes.talos.dev`, by id. */
export function staticPodStatuses(machine: Machine): Record<string, Fields> {
  return Object.fromEntries(podsOf(machine).map(({ name, status }) => [`kube-system/${name}`, status]));
}

/** A kubelet's copies of its static pods. */
export function mirrorPods(node: KubeNode): Stored[] {
  if (!node.machine || !node.kubeletUp) return [];
  return podsOf(node.machine).map(({ name, pod, status }): Stored => {
    const uid = pod.containerId.slice(-32);
    const metadata = {
      name,
      labels: { tier: 'control-plane', 'k8s-app': pod.component, component: pod.component },
      annotations: { 'kubernetes.io/config.mirror': uid, 'talos.dev/config-version': String(pod.configVersion) },
      ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name: node.name, uid: node.uid, controller: true }],
    };
    const spec = { nodeName: node.name, containers: [{ name: pod.component, image: pod.image }] };
    const body = { apiVersion: 'v1', kind: 'Pod', metadata, spec, status };
    const since = node.registeredAt;
    return {
      kind: 'Pod',
      namespace: 'kube-system',
      name,
      uid,
      generation: 1,
      body,
      createdAt: since,
      changedAt: since,
    };
  });
}
