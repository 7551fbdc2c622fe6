import { z } from 'zod';
import { canonicalAddress } from '../../domain/address.js';
import type { DaemonSetRollout, KubernetesNode } from '../../domain/readiness.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';

const PAGE_SIZE = 500;

/** Reads a path, and counts a body of another shape as a failed read. */
export async function read<T>(api: KubernetesApi, path: string, schema: z.ZodType<T>): Promise<KubernetesAnswer<T>> {
  const answer = await api.request(path);
  if (!answer.ok) return answer;
  const parsed = schema.safeParse(answer.value);
  return parsed.success
    ? { ok: true, value: parsed.data }
    : { ok: false, reason: 'its answer was cut short or unexpected' };
}

export async function readList<T>(
  api: KubernetesApi,
  path: string,
  item: z.ZodType<T>,
): Promise<KubernetesAnswer<T[]>> {
  const page = z.object({ metadata: z.object({ continue: z.string().optional() }).optional(), items: z.array(item) });
  const items: T[] = [];
  let next: string | undefined;
  do {
    const query = `limit=${PAGE_SIZE}${next ? `&continue=${encodeURIComponent(next)}` : ''}`;
    const answer = await read(api, `${path}${path.includes('?') ? '&' : '?'}${query}`, page);
    if (!answer.ok) return answer;
    items.push(...answer.value.items);
    next = answer.value.metadata?.continue;
  } while (next);
  return { ok: true, value: items };
}

const node = z
  .object({
    metadata: z.object({
      name: z.string(),
      labels: z.record(z.string(), z.string()).optional(),
      annotations: z.record(z.string(), z.string()).optional(),
    }),
    spec: z
      .object({
        unschedulable: z.boolean().optional(),
        taints: z.array(z.object({ key: z.string(), effect: z.string() })).optional(),
      })
      .optional(),
    status: z
      .object({
        addresses: z.array(z.object({ address: z.string() })).optional(),
        conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
        nodeInfo: z
          .object({ bootID: z.string(), osImage: z.string(), kubeletVersion: z.string() })
          .partial()
          .optional(),
      })
      .optional(),
  })
  .transform(({ metadata, spec, status }): KubernetesNode => ({
    name: metadata.name,
    addresses: (status?.addresses ?? []).flatMap(({ address }) => canonicalAddress(address) ?? []),
    controlPlane: metadata.labels?.['node-role.kubernetes.io/control-plane'] !== undefined,
    ready: status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false,
    cordoned: spec?.unschedulable ?? false,
    zone: metadata.labels?.['topology.kubernetes.io/zone'],
    taints: spec?.taints ?? [],
    bootId: status?.nodeInfo?.bootID,
    osImage: status?.nodeInfo?.osImage,
    kubeletVersion: status?.nodeInfo?.kubeletVersion,
    annotations: metadata.annotations ?? {},
  }));

export function readNodes(api: KubernetesApi): Promise<KubernetesAnswer<KubernetesNode[]>> {
  return readList(api, '/api/v1/nodes', node);
}

const count = z.number().default(0);
const daemonSet = z
  .object({
    metadata: z.object({ generation: count }),
    spec: z.object({ updateStrategy: z.object({ type: z.string().optional() }).optional() }).optional(),
    status: z
      .object({
        observedGeneration: count,
        desiredNumberScheduled: count,
        updatedNumberScheduled: count,
        numberAvailable: count,
      })
      .prefault({}),
  })
  .transform(({ metadata, spec, status }): DaemonSetRollout => ({
    exists: true,
    observed: status.observedGeneration >= metadata.generation,
    desired: status.desiredNumberScheduled,
    // With OnDelete the controller replaces no pod, so there is no update to wait for.
    updated: spec?.updateStrategy?.type === 'OnDelete' ? status.desiredNumberScheduled : status.updatedNumberScheduled,
    available: status.numberAvailable,
  }));

const deployment = z
  .object({
    metadata: z.object({ generation: count }),
    spec: z.object({ replicas: z.number().default(1) }).prefault({}),
    status: z
      .object({ observedGeneration: count, replicas: count, updatedReplicas: count, availableReplicas: count })
      .prefault({}),
  })
  .transform(({ metadata, spec, status }): DaemonSetRollout => ({
    exists: true,
    observed: status.observedGeneration >= metadata.generation,
    // Old pods count as available too, until they are gone.
    desired: Math.max(spec.replicas, status.replicas),
    updated: status.updatedReplicas,
    available: status.availableReplicas,
  }));

/** `reference` is `<namespace>/<name>`. */
function rolloutReader(resource: string, schema: z.ZodType<DaemonSetRollout>) {
  return async (api: KubernetesApi, reference: string): Promise<KubernetesAnswer<DaemonSetRollout>> => {
    const [namespace, name] = reference.split('/').map(encodeURIComponent);
    const answer = await read(api, `/apis/apps/v1/namespaces/${namespace}/${resource}/${name}`, schema);
    return !answer.ok && answer.status === 404 ? { ok: true, value: { exists: false } } : answer;
  };
}

export const readDaemonSet = rolloutReader('daemonsets', daemonSet);
export const readDeployment = rolloutReader('deployments', deployment);

/** The UID of kube-system, which is new in every etcd cluster and so tells a replaced cluster from the recorded one. */
export function readClusterUid(api: KubernetesApi): Promise<KubernetesAnswer<string>> {
  const namespace = z.object({ metadata: z.object({ uid: z.string().min(1).max(64) }) });
  return read(
    api,
    '/api/v1/namespaces/kube-system',
    namespace.transform(({ metadata }) => metadata.uid),
  );
}

/** etcd's revision, which Kubernetes gives as the version of a list. */
export function readRevision(api: KubernetesApi): Promise<KubernetesAnswer<number>> {
  const list = z.object({ metadata: z.object({ resourceVersion: z.string().regex(/^\d{1,15}$/) }) });
  return read(
    api,
    '/api/v1/nodes?limit=1',
    list.transform(({ metadata }) => Number(metadata.resourceVersion)),
  );
}
