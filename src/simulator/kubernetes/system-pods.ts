// The pods that Kubernetes itself would make. They are worked out on demand, so they follow the nodes at once.
import { fields, type Fields } from '../data.js';
import type { Stored } from './objects.js';
import type { KubeNode, Kubernetes } from './state.js';
import { mirrorPods } from './static-pods.js';

const COREDNS_TOLERATES = ['node-role.kubernetes.io/control-plane', 'node.cloudprovider.kubernetes.io/uninitialized'];
export const COREDNS_REPLICAS = 2;

function podStatus(image: string, state: 'ready' | 'starting' | 'unpullable'): Fields {
  const waiting =
    state === 'unpullable'
      ? { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}"` }
      : { reason: 'ContainerCreating' };
  const ready = state === 'ready';
  return {
    phase: ready ? 'Running' : 'Pending',
    conditions: [
      { type: 'Ready', status: ready ? 'True' : 'False' },
      { type: 'PodScheduled', status: 'True' },
    ],
    containerStatuses: [{ name: 'main', image, ready, state: ready ? { running: {} } : { waiting } }],
  };
}

function pod(owner: Pick<Stored, 'kind' | 'namespace' | 'name'>, name: string, labels: Fields, rest: Fields): Stored {
  const metadata = { name, labels, ownerReferences: [{ kind: owner.kind, name: owner.name, controller: true }] };
  const body = { apiVersion: 'v1', kind: 'Pod', metadata, ...rest };
  const now = Date.now();
  return { ...owner, kind: 'Pod', name, uid: name, generation: 1, body, createdAt: now, changedAt: now };
}

/** Why the scheduler will not put CoreDNS on a node. */
function obstacle({ ready, unschedulable, taints }: KubeNode): string | undefined {
  if (unschedulable) return 'were unschedulable';
  const taint = ready
    ? taints.find(({ key, effect }) => effect !== 'PreferNoSchedule' && !COREDNS_TOLERATES.includes(key))
    : { key: 'node.kubernetes.io/not-ready', value: '' };
  return taint && `had untolerated taint {${taint.key}: ${taint.value ?? ''}}`;
}

export function coreDnsRuns(state: Kubernetes): boolean {
  return !state.unpullable.has('kube-system/coredns') && [...state.nodes.values()].some((node) => !obstacle(node));
}

function coreDnsPods(state: Kubernetes): Stored[] {
  if (!state.objects.get('Deployment', 'kube-system', 'coredns')) return [];
  const nodes = [...state.nodes.values()];
  const host = nodes.find((node) => !obstacle(node));
  const obstacles = nodes.map(obstacle);
  const counts = [...new Set(obstacles)].map((one) => `${obstacles.filter((it) => it === one).length} node(s) ${one}`);
  const message = `0/${nodes.length} nodes are available: ${counts.join(', ')}. preemption: not helpful for scheduling.`;
  const status = host
    ? podStatus('registry.k8s.io/coredns/coredns:v1.13.2', coreDnsRuns(state) ? 'ready' : 'unpullable')
    : { phase: 'Pending', conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }] };
  const owner = { kind: 'ReplicaSet', namespace: 'kube-system', name: 'coredns-0' };
  return Array.from({ length: COREDNS_REPLICAS }, (_, index) =>
    pod(owner, `coredns-0-${index}`, { 'k8s-app': 'kube-dns' }, { spec: { nodeName: host?.name }, status }),
  );
}

function daemonSetPods(state: Kubernetes, daemonSet: Stored): Stored[] {
  const { body, namespace, name, createdAt } = daemonSet;
  const image = /"image":"([^"]*)"/.exec(JSON.stringify(body))?.[1] ?? name;
  const failing = state.unpullable.has(`${namespace}/${name}`) ? 'unpullable' : 'starting';
  return [...state.nodes.values()].map((node) =>
    pod(daemonSet, `${name}-${node.uid.slice(0, 5)}`, fields(body, 'spec.template.metadata.labels'), {
      spec: { nodeName: node.name },
      status: podStatus(image, node.runs(daemonSet, createdAt) ? 'ready' : failing),
    }),
  );
}

export function systemPods(state: Kubernetes, namespace: string): Stored[] {
  const daemonSets = state.objects.all('DaemonSet').filter((it) => it.namespace === namespace);
  return [
    ...daemonSets.flatMap((daemonSet) => daemonSetPods(state, daemonSet)),
    ...(namespace === 'kube-system' ? [...coreDnsPods(state), ...[...state.nodes.values()].flatMap(mirrorPods)] : []),
  ];
}

/** Only selectors of the form `a=b,c=d` are understood. */
export function hasLabels({ body }: Stored, selector: string): boolean {
  const labels = fields(body, 'metadata.labels');
  return [...selector.matchAll(/([^,=]+)==?([^,]*)/g)].every(([, key = '', value]) => labels[key] === value);
}
