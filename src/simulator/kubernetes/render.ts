import { fields, type Fields } from '../data.js';
import type { Stored } from './objects.js';
import type { KubeNode, Kubernetes } from './state.js';
import { COREDNS_REPLICAS, coreDnsRuns } from './system-pods.js';

const instant = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, '');

function readyCondition(node: KubeNode): Fields {
  if (node.ready) return { status: 'True', reason: 'KubeletReady', message: 'kubelet is posting ready status' };
  if (!node.kubeletUp)
    return { status: 'Unknown', reason: 'NodeStatusUnknown', message: 'Kubelet stopped posting node status.' };
  return {
    status: 'False',
    reason: 'KubeletNotReady',
    message:
      'container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady ' +
      'message:Network plugin returns error: cni plugin not initialized',
  };
}

export function renderNode(node: KubeNode): Fields {
  const { name, uid, labels, annotations, unschedulable } = node;
  const cordon = unschedulable ? [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }] : [];
  const taints = [...node.taints, ...cordon];
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      name,
      uid,
      resourceVersion: String(node.resourceVersion),
      creationTimestamp: instant(node.createdAt),
      labels,
      annotations,
    },
    spec: { ...(unschedulable && { unschedulable }), ...(taints.length > 0 && { taints }) },
    status: {
      conditions: [
        { type: 'MemoryPressure', status: 'False' },
        { type: 'Ready', ...readyCondition(node) },
      ],
      addresses: [
        ...node.addresses.map((address) => ({ type: 'InternalIP', address })),
        { type: 'Hostname', address: name },
      ],
      nodeInfo: {
        bootID: node.bootId,
        systemUUID: node.machine?.hardware.uuid ?? '',
        kubeletVersion: node.kubeletVersion,
        osImage: node.osImage,
      },
    },
  };
}

function rolling({ times }: Kubernetes, { generation, changedAt }: Stored): boolean {
  return generation > 1 && Date.now() < changedAt + times.cni;
}

function coreDnsStatus(state: Kubernetes, deployment: Stored): Fields {
  return {
    observedGeneration: deployment.generation,
    replicas: COREDNS_REPLICAS,
    updatedReplicas: rolling(state, deployment) ? undefined : COREDNS_REPLICAS,
    availableReplicas: coreDnsRuns(state) ? COREDNS_REPLICAS : undefined,
  };
}

/** As in Kubernetes, the optional counts are left out when they are zero. */
function daemonSetStatus(state: Kubernetes, daemonSet: Stored): Fields {
  const nodes = [...state.nodes.values()];
  const count = (since: number): number => nodes.filter((node) => node.runs(daemonSet, since)).length;
  const ready = count(daemonSet.createdAt);
  return {
    observedGeneration: daemonSet.generation,
    desiredNumberScheduled: nodes.length,
    currentNumberScheduled: nodes.length,
    numberMisscheduled: 0,
    numberReady: ready,
    updatedNumberScheduled: (rolling(state, daemonSet) ? 0 : nodes.length) || undefined,
    numberAvailable: ready || undefined,
    numberUnavailable: nodes.length - ready || undefined,
  };
}

function statusOf(state: Kubernetes, stored: Stored): unknown {
  if (stored.kind === 'DaemonSet') return daemonSetStatus(state, stored);
  if (stored.kind === 'Deployment' && stored.name === 'coredns') return coreDnsStatus(state, stored);
  const budget = stored.kind === 'PodDisruptionBudget' && state.budgets.get(stored.name);
  if (budget) return { observedGeneration: stored.generation, disruptionsAllowed: budget.allowed };
  if (stored.kind === 'Namespace') return { phase: 'Active' };
  if (stored.kind !== 'CustomResourceDefinition') return stored.body['status'];
  return { conditions: state.established(stored) ? [{ type: 'Established', status: 'True' }] : null };
}

export function render(state: Kubernetes, stored: Stored): Fields {
  const { body, namespace, name, uid, generation } = stored;
  const goneAt = stored.kind === 'Pod' ? state.terminating.get(`${namespace}/${name}`) : undefined;
  const metadata = {
    ...fields(body, 'metadata'),
    namespace: namespace || undefined,
    uid,
    generation,
    resourceVersion: String(generation),
    creationTimestamp: instant(stored.createdAt),
    deletionTimestamp: goneAt && instant(goneAt),
  };
  return { ...body, metadata, status: statusOf(state, stored) };
}
