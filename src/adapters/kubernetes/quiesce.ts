// Stops what keeps a volume in use, ahead of a cluster's shutdown.
import { z } from 'zod';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { drainedPodSchema, isUnmanaged, mustLeave, podName } from './drain.js';
import { readList } from './reads.js';

const HIBERNATION = 'cnpg.io/hibernation';
const CNPG = '/apis/postgresql.cnpg.io/v1';

const databaseSchema = z.object({
  metadata: z.object({
    namespace: z.string(),
    name: z.string(),
    annotations: z.record(z.string(), z.string()).default({}),
  }),
});

/** CloudNativePG's clusters that nobody has asked to hibernate, as `<namespace>/<name>`. */
export async function readAwakeDatabases(api: KubernetesApi): Promise<KubernetesAnswer<string[]>> {
  const answer = await readList(api, `${CNPG}/clusters`, databaseSchema);
  if (!answer.ok) return answer.status === 404 ? { ok: true, value: [] } : answer;
  const value = answer.value.flatMap(({ metadata: { namespace, name, annotations } }) =>
    annotations[HIBERNATION] === 'on' ? [] : `${namespace}/${name}`,
  );
  return { ok: true, value };
}

/** One that has been deleted needs nothing. */
export async function setHibernation(
  api: KubernetesApi,
  database: string,
  on: boolean,
): Promise<KubernetesAnswer<unknown>> {
  const [namespace, name] = database.split('/');
  const answer = await api.request(`${CNPG}/namespaces/${namespace}/clusters/${name}`, {
    method: 'PATCH',
    contentType: 'application/merge-patch+json',
    body: { metadata: { annotations: { [HIBERNATION]: on ? 'on' : null } } },
  });
  return !answer.ok && answer.status === 404 ? { ok: true, value: undefined } : answer;
}

const podSchema = drainedPodSchema.extend({
  spec: z.object({
    nodeName: z.string().optional(),
    volumes: z
      .array(z.object({ persistentVolumeClaim: z.unknown().optional(), ephemeral: z.unknown().optional() }))
      .default([]),
  }),
});

/**
 * Deletes the pods on these Nodes that use a claim, and returns those that are still there. No budget can be kept, so
 * none is asked. Ceph's own daemons serve the others to the end, a database is stopped by its operator, and a pod that
 * no controller would start again is left to the kubelet.
 */
export async function stopVolumeUsers(
  api: KubernetesApi,
  nodes: ReadonlySet<string>,
): Promise<KubernetesAnswer<string[]>> {
  const pods = await readList(api, '/api/v1/pods', podSchema);
  if (!pods.ok) return pods;
  const users = pods.value.filter(
    (pod) =>
      nodes.has(pod.spec.nodeName ?? '') &&
      pod.spec.volumes.some((it) => it.persistentVolumeClaim ?? it.ephemeral) &&
      mustLeave(pod) &&
      !isUnmanaged(pod) &&
      !pod.metadata.labels['app']?.startsWith('rook-ceph-'),
  );
  const deleting = users.filter(
    ({ metadata }) => !metadata.deletionTimestamp && !('cnpg.io/cluster' in metadata.labels),
  );
  await Promise.all(
    deleting.map(({ metadata: { namespace, name, uid } }) =>
      api.request(`/api/v1/namespaces/${namespace}/pods/${name}`, {
        method: 'DELETE',
        body: { apiVersion: 'v1', kind: 'DeleteOptions', preconditions: { uid } },
      }),
    ),
  );
  return { ok: true, value: users.map(podName) };
}
