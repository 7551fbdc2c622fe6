// Why pods do not run. A container's own message can hold anything, so it is never passed on.
import { z } from 'zod';
import { at, listAt, textAt } from '../../domain/config/tree.js';
import type { CoreDns } from '../../domain/health/network.js';
import type { Pod } from '../../domain/health/pods.js';
import { describePullFailure } from '../pull-failure.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { read, readList } from './reads.js';

/** The scheduler's counts of nodes, taints and resources, without its account of preemption. */
const UNSCHEDULABLE = /^(\d+\/\d+ nodes are available: [\w ,.(){}:/'-]{1,400}?)\.(?: preemption| no new claims|$)/;

function containerTrouble(container: unknown): string | undefined {
  const reason = /^[A-Za-z]{1,60}$/.exec(textAt(container, 'state.waiting.reason') ?? '')?.[0];
  if (!reason || reason === 'PodInitializing') return undefined;
  if (/Image/.test(reason))
    return `cannot pull ${describePullFailure(textAt(container, 'state.waiting.message') ?? '', textAt(container, 'image'))}`;
  const code = at(container, 'lastState.terminated.exitCode');
  const exit = typeof code === 'number' ? `, after exit code ${code}` : '';
  return `has its container ${textAt(container, 'name')} in ${reason}${exit}`;
}

export function isReady(status: unknown): boolean {
  return listAt(status, 'conditions').some((it) => at(it, 'type') === 'Ready' && at(it, 'status') === 'True');
}

/** Completes "the pod ...". Undefined for the status of one that is ready. */
export function podTrouble(status: unknown): string | undefined {
  const condition = (type: string): unknown => listAt(status, 'conditions').find((it) => at(it, 'type') === type);
  if (isReady(status)) return undefined;
  if (at(condition('PodScheduled'), 'status') === 'False') {
    const why = UNSCHEDULABLE.exec(textAt(condition('PodScheduled'), 'message') ?? '')?.[1];
    return `is Pending: ${why ?? 'no node takes it'}`;
  }
  const containers = [...listAt(status, 'initContainerStatuses'), ...listAt(status, 'containerStatuses')];
  return containers.map(containerTrouble).find(Boolean) ?? 'is not ready';
}

const pod = z
  .object({
    metadata: z.object({
      name: z.string(),
      labels: z.record(z.string(), z.string()).optional(),
      ownerReferences: z.array(z.object({ name: z.string() })).optional(),
    }),
    spec: z.object({ nodeName: z.string().optional() }).optional(),
    status: z.unknown().optional(),
  })
  .transform(({ metadata, spec, status }): Pod => ({
    name: metadata.name,
    node: spec?.nodeName,
    app: metadata.labels?.['k8s-app'],
    owner: metadata.ownerReferences?.[0]?.name,
    trouble: podTrouble(status),
  }));

export function readPods(api: KubernetesApi, namespace: string, labels = ''): Promise<KubernetesAnswer<Pod[]>> {
  const selector = labels && `?labelSelector=${encodeURIComponent(labels)}`;
  return readList(api, `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods${selector}`, pod);
}

const deployment = z
  .object({ status: z.object({ availableReplicas: z.number().default(0) }).prefault({}) })
  .transform(({ status }): CoreDns => (status.availableReplicas > 0 ? 'available' : 'unavailable'));

export async function readCoreDns(api: KubernetesApi): Promise<KubernetesAnswer<CoreDns>> {
  const answer = await read(api, '/apis/apps/v1/namespaces/kube-system/deployments/coredns', deployment);
  return !answer.ok && answer.status === 404 ? { ok: true, value: 'missing' } : answer;
}

const firstImage = z.unknown().transform((it) => textAt(listAt(it, 'spec.template.spec.containers')[0], 'image'));

/** Undefined where there is no kube-proxy, or it cannot be read. */
export async function readProxyImage(api: KubernetesApi): Promise<string | undefined> {
  const answer = await read(api, '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy', firstImage);
  return answer.ok ? answer.value : undefined;
}
