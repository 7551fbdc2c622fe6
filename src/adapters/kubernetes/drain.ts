import { z } from 'zod';
import { listAt, textAt } from '../../domain/config/tree.js';
import { CORDON_ANNOTATION } from '../../domain/roll/record.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { read, readList } from './reads.js';

const annotations = z.record(z.string(), z.string()).default({});

const nodeSchema = z
  .object({
    metadata: z.object({ name: z.string(), resourceVersion: z.string(), annotations }),
    spec: z.object({ unschedulable: z.boolean().default(false) }).prefault({}),
    status: z
      .object({
        conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
        nodeInfo: z.object({ bootID: z.string().optional(), kubeletVersion: z.string().optional() }).optional(),
      })
      .prefault({}),
  })
  .transform(({ metadata, spec, status }) => ({
    name: metadata.name,
    version: metadata.resourceVersion,
    cordoned: spec.unschedulable,
    cordonedByUs: CORDON_ANNOTATION in metadata.annotations,
    ready: status.conditions.some((it) => it.type === 'Ready' && it.status === 'True'),
    bootId: status.nodeInfo?.bootID,
    kubeletVersion: status.nodeInfo?.kubeletVersion,
  }));

export type NodeObject = z.output<typeof nodeSchema>;

export const drainedPodSchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    annotations,
    labels: annotations,
    creationTimestamp: z.string().default(''),
    deletionTimestamp: z.string().nullish(),
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string().optional(), controller: z.boolean().optional() }))
      .default([]),
  }),
  status: z.object({ phase: z.string().optional() }).optional(),
});

type Pod = z.output<typeof drainedPodSchema>;

const nodePath = (name: string): string => `/api/v1/nodes/${encodeURIComponent(name)}`;

/** Undefined where Kubernetes says that it has no such Node. */
export async function readNode(api: KubernetesApi, name: string): Promise<KubernetesAnswer<NodeObject | undefined>> {
  const answer = await read(api, nodePath(name), nodeSchema);
  return !answer.ok && answer.status === 404 ? { ok: true, value: undefined } : answer;
}

/** It fails if the Node has changed since it was read: someone else may have cordoned it in between. */
export function setCordon(api: KubernetesApi, node: NodeObject, cordoned: boolean): Promise<KubernetesAnswer<unknown>> {
  return api.request(nodePath(node.name), {
    method: 'PATCH',
    contentType: 'application/merge-patch+json',
    body: {
      metadata: { resourceVersion: node.version, annotations: { [CORDON_ANNOTATION]: cordoned ? 'true' : null } },
      spec: { unschedulable: cordoned },
    },
  });
}

export const podName = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;

/** Whether no controller would start it again. */
export function isUnmanaged({ metadata }: Pod): boolean {
  return !metadata.deletionTimestamp && !metadata.ownerReferences.some(({ controller }) => controller);
}

export function mustLeave({ metadata, status }: Pod): boolean {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return false;
  if ('kubernetes.io/config.mirror' in metadata.annotations) return false;
  return !metadata.ownerReferences.some(({ kind, controller }) => controller && kind === 'DaemonSet');
}

async function evict(
  api: KubernetesApi,
  { metadata: { name, namespace, uid, deletionTimestamp } }: Pod,
): Promise<string> {
  if (deletionTimestamp) return 'is terminating';
  const answer = await api.request(
    `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}/eviction`,
    {
      method: 'POST',
      // A StatefulSet's pod comes back elsewhere under the same name, and the UID keeps that one from being evicted.
      body: {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name, namespace },
        deleteOptions: { preconditions: { uid } },
      },
    },
  );
  if (answer.ok || answer.status === 404 || answer.status === 409) return 'is terminating';
  if (answer.status !== 429) return `could not be evicted (${answer.reason})`;
  const byBudget = listAt(answer.body, 'details.causes').some((it) => textAt(it, 'reason') === 'DisruptionBudget');
  return byBudget ? 'is held by its disruption budget' : 'could not be evicted (the API server is limiting requests)';
}

/**
 * Asks every pod that must leave a node to do so, and returns a clause for each that is still there. A pod that
 * tolerates the cordon may be replaced on the same node without end, so only those that were there at the first call
 * count, as with kubectl drain. `memo` keeps the age of the newest of them between calls. Where a pod would be
 * lost for good and that is not allowed, none is evicted.
 */
export async function evictPods(
  api: KubernetesApi,
  nodeName: string,
  memo: Record<string, unknown>,
  deletesUnmanaged = false,
): Promise<KubernetesAnswer<string[] | { unmanaged: string[] }>> {
  const pods = await readList(
    api,
    `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${nodeName}`)}`,
    drainedPodSchema,
  );
  if (!pods.ok) return pods;
  const key = `newestPod/${nodeName}`;
  const created = pods.value.map(({ metadata }) => metadata.creationTimestamp);
  const newest = typeof memo[key] === 'string' ? memo[key] : (created.toSorted().at(-1) ?? '');
  const left = pods.value.filter((pod) => mustLeave(pod) && pod.metadata.creationTimestamp <= newest);
  memo[key] = left.length > 0 ? newest : undefined;
  const unmanaged = deletesUnmanaged ? [] : left.filter(isUnmanaged).map(podName);
  if (unmanaged.length > 0) return { ok: true, value: { unmanaged } };
  const clauses = left.map(async (pod) => `${podName(pod)} ${await evict(api, pod)}`);
  return { ok: true, value: await Promise.all(clauses) };
}
