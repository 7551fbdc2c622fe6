// What the removal of a node needs of Kubernetes.
import { z } from 'zod';
import { groupsOf } from '../../domain/group.js';
import type { Workloads } from '../../domain/plan/survey.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { drainedPodSchema, isUnmanaged, mustLeave, podName } from './drain.js';
import { readList } from './reads.js';

const named = z.object({ namespace: z.string(), name: z.string() });
const requirements = z
  .array(z.object({ key: z.string().default(''), operator: z.string(), values: z.array(z.string()).default([]) }))
  .default([]);
const term = z.object({ matchExpressions: requirements, matchFields: requirements });

const volumeSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({
    claimRef: named.optional(),
    nodeAffinity: z.object({ required: z.object({ nodeSelectorTerms: z.array(term) }).optional() }).optional(),
  }),
});

const podSchema = drainedPodSchema.extend({
  spec: z.object({
    nodeName: z.string().default(''),
    volumes: z.array(z.object({ name: z.string(), hostPath: z.unknown().optional() })).default([]),
  }),
});

const budgetSchema = z.object({
  metadata: named,
  spec: z.object({
    selector: z
      .object({ matchLabels: z.record(z.string(), z.string()).default({}), matchExpressions: requirements })
      .nullish(),
  }),
  status: z.object({ expectedPods: z.number().optional(), desiredHealthy: z.number().optional() }).prefault({}),
});

/** A budget with no selector covers no pod, and one with an empty selector every pod of its namespace. */
function covers({ spec: { selector } }: z.output<typeof budgetSchema>, labels: Record<string, string>): boolean {
  if (!selector || Object.entries(selector.matchLabels).some(([key, value]) => labels[key] !== value)) return false;
  return selector.matchExpressions.every(({ key, operator, values }) => {
    const has = Object.hasOwn(labels, key) && (!operator.endsWith('In') || values.includes(labels[key] ?? ''));
    return has === (operator === 'In' || operator === 'Exists');
  });
}

/** Each provisioner of local volumes has a topology key of its own, and all give it the Node's name as its value. */
function boundTo({ spec }: z.output<typeof volumeSchema>): string[] {
  const [first = [], ...others] = (spec.nodeAffinity?.required?.nodeSelectorTerms ?? []).map(
    ({ matchExpressions, matchFields }) =>
      [...matchExpressions, ...matchFields].flatMap(({ operator, values }) =>
        operator === 'In' && values.length === 1 ? values : [],
      ),
  );
  return [...new Set(first)].filter((name) => others.every((names) => names.includes(name)));
}

/** Over all nodes, which keeps a plan well below Temporal's limit on a payload. */
const MOST_VOLUMES = 4000;

/** By Node. Pods of DaemonSets and static pods mount the host for what it is, and not to keep data there. */
export async function readWorkloads(api: KubernetesApi): Promise<KubernetesAnswer<Map<string, Workloads>>> {
  const [volumes, pods, budgets] = await Promise.all([
    readList(api, '/api/v1/persistentvolumes', volumeSchema),
    readList(api, '/api/v1/pods', podSchema),
    readList(api, '/apis/policy/v1/poddisruptionbudgets', budgetSchema),
  ]);
  if (!volumes.ok) return volumes;
  if (!pods.ok) return pods;
  if (!budgets.ok) return budgets;
  const byNamespace = new Map(
    groupsOf(budgets.value, (it) => it.metadata.namespace).map((it) => [it[0].metadata.namespace, it]),
  );
  const byNode = new Map<string, Workloads>();
  const on = (name: string): Workloads =>
    byNode.get(name) ?? (byNode.set(name, { evictable: false, unmanaged: [], volumes: [] }), on(name));
  for (const volume of volumes.value) {
    const { claimRef } = volume.spec;
    const claim = claimRef && `${claimRef.namespace}/${claimRef.name}`;
    for (const name of boundTo(volume))
      on(name).volumes.push({ kind: 'persistentVolume', name: volume.metadata.name, claim });
  }
  for (const pod of pods.value.filter(mustLeave)) {
    const own = on(pod.spec.nodeName);
    own.evictable = true;
    if (isUnmanaged(pod)) own.unmanaged.push(podName(pod));
    const { namespace, labels, deletionTimestamp } = pod.metadata;
    // Kubernetes evicts a pod that is pending or terminating without asking any budget.
    const asked = deletionTimestamp || pod.status?.phase === 'Pending' ? [] : (byNamespace.get(namespace) ?? []);
    const covering = asked
      .filter((it) => covers(it, labels))
      .map(({ metadata, status: { expectedPods, desiredHealthy } }) => ({
        id: `${namespace}/${metadata.name}`,
        expectedPods,
        desiredHealthy,
      }));
    if (covering.length > 0) (own.covered ??= []).push({ name: podName(pod), labels, budgets: covering });
    for (const { name, hostPath } of pod.spec.volumes)
      if (hostPath) own.volumes.push({ kind: 'hostPath', name, pod: podName(pod) });
  }
  const most = Math.ceil(MOST_VOLUMES / Math.max(1, byNode.size));
  for (const own of byNode.values()) {
    const more = own.volumes.splice(most).length;
    if (more > 0) own.volumes.push({ kind: 'more', name: String(more) });
  }
  return { ok: true, value: byNode };
}

/** With `uid`, a later Node of the same name is left alone, and counts as `absent`. */
export async function deleteNode(
  api: KubernetesApi,
  name: string,
  uid?: string,
): Promise<KubernetesAnswer<'deleted' | 'absent'>> {
  const body = { apiVersion: 'v1', kind: 'DeleteOptions', ...(uid !== undefined && { preconditions: { uid } }) };
  const answer = await api.request(`/api/v1/nodes/${encodeURIComponent(name)}`, { method: 'DELETE', body });
  if (answer.ok) return { ok: true, value: 'deleted' };
  return answer.status === 404 || (answer.status === 409 && uid !== undefined) ? { ok: true, value: 'absent' } : answer;
}
