// What the gates read beside the storage: the workloads, the user's own gates, and what Kubernetes knows of one node.
import { z } from 'zod';
import { listAt, textAt } from '../../domain/config/tree.js';
import type { Health, Objection, Workload } from '../../domain/gates/health.js';
import { gateTest } from '../../domain/gates/own.js';
import type { Inventory } from '../../domain/gates/turn.js';
import type { OwnGate } from '../../domain/spec/roll.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { drainedPodSchema } from './drain.js';
import { isReady } from './pods.js';
import { read, readList } from './reads.js';
import { readStorage } from './storage.js';

const count = z.number().optional();
const workloadSchema = z.object({
  metadata: z.object({ namespace: z.string(), name: z.string() }),
  spec: z.object({ replicas: count }).optional(),
  status: z.object({ availableReplicas: count, desiredNumberScheduled: count, numberAvailable: count }).optional(),
});

async function readKind(api: KubernetesApi, kind: string): Promise<Workload[] | Objection> {
  const answer = await readList(api, `/apis/apps/v1/${kind.toLowerCase()}s`, workloadSchema);
  if (!answer.ok) return { gate: 'workloads', reason: `its ${kind}s cannot be read: ${answer.reason}`, unknown: true };
  return answer.value.map(({ metadata, spec, status }) => ({
    id: `${kind} ${metadata.namespace}/${metadata.name}`,
    wanted: status?.desiredNumberScheduled ?? spec?.replicas ?? 1,
    available: status?.numberAvailable ?? status?.availableReplicas ?? 0,
  }));
}

const resourcesSchema = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

/** No value of an object is repeated, since the gate may be over Secrets. */
async function judgeOwnGate(api: KubernetesApi, gate: OwnGate): Promise<Objection[]> {
  const { name, apiVersion, kind, namespace, labelSelector } = gate;
  const held = (why: string, unknown = false): Objection[] => [
    { gate: 'own', reason: `the gate "${name}" ${why}`, ...(unknown && { unknown }) },
  ];
  const group = `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;
  const served = await read(api, group, resourcesSchema);
  if (!served.ok && served.status !== 404) return held(`cannot read ${apiVersion}: ${served.reason}`, true);
  const resource = served.ok && served.value.resources.find((it) => it.kind === kind && !it.name.includes('/'));
  if (!resource) return held(`is of ${kind}, which the cluster does not have in ${apiVersion}`, true);
  const place = namespace && resource.namespaced ? `/namespaces/${namespace}` : '';
  const query = labelSelector ? `?labelSelector=${encodeURIComponent(labelSelector)}` : '';
  const objects = await readList(api, `${group}${place}/${resource.name}${query}`, z.looseObject({}));
  if (!objects.ok) return held(`cannot list ${resource.name}: ${objects.reason}`, true);
  if (labelSelector && objects.value.length === 0) return held(`finds no ${kind} with its labels`);
  const test = gateTest(gate);
  return objects.value.flatMap((object) => {
    const result = test({ apiVersion, kind, ...object });
    const which = `${kind} ${['namespace', 'name'].flatMap((it) => textAt(object, `metadata.${it}`) ?? []).join('/')}`;
    return result ? [] : result === false ? held(`is false for ${which}`) : held(`has no answer for ${which}`, true);
  });
}

export async function readHealth(api: KubernetesApi, gates: readonly OwnGate[] = []): Promise<Health> {
  const [{ unread, ...storage }, kinds, own] = await Promise.all([
    readStorage(api),
    Promise.all(['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) => readKind(api, kind))),
    Promise.all(gates.map((gate) => judgeOwnGate(api, gate))),
  ]);
  const all = kinds.flat();
  return {
    ...storage,
    workloads: all.filter((it) => 'id' in it),
    others: [...unread, ...all.filter((it) => 'gate' in it), ...own.flat()],
  };
}

const attachmentSchema = z
  .object({
    metadata: z.object({ name: z.string(), deletionTimestamp: z.string().nullish() }),
    spec: z.object({ nodeName: z.string(), source: z.object({ persistentVolumeName: z.string().optional() }) }),
    status: z.object({ attached: z.boolean().optional() }).optional(),
  })
  .transform(({ metadata, spec, status }) => ({
    node: spec.nodeName,
    volume: spec.source.persistentVolumeName ?? metadata.name,
    pending: !status?.attached && !metadata.deletionTimestamp,
  }));

export type Attachment = z.output<typeof attachmentSchema>;

export function readAttachments(api: KubernetesApi): Promise<KubernetesAnswer<Attachment[]>> {
  return readList(api, '/apis/storage.k8s.io/v1/volumeattachments', attachmentSchema);
}

const driversSchema = z.object({ spec: z.object({ drivers: z.array(z.object({ name: z.string() })).nullish() }) });
const allocatableSchema = z.object({ status: z.object({ allocatable: z.record(z.string(), z.string()).default({}) }) });
const daemonSchema = drainedPodSchema.extend({ status: z.unknown().optional() });

/** A Node's extended resources, its CSI drivers, and the pods of its DaemonSets that are ready. */
export async function readNodeParts(
  api: KubernetesApi,
  name: string,
): Promise<KubernetesAnswer<Pick<Inventory, 'parts' | 'daemons'>>> {
  const [node, csi, pods] = await Promise.all([
    read(api, `/api/v1/nodes/${encodeURIComponent(name)}`, allocatableSchema),
    read(api, `/apis/storage.k8s.io/v1/csinodes/${encodeURIComponent(name)}`, driversSchema),
    readList(api, `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${name}`)}`, daemonSchema),
  ]);
  if (!node.ok) return node;
  if (!csi.ok && csi.status !== 404) return csi;
  if (!pods.ok) return pods;
  const resources = Object.entries(node.value.status.allocatable).filter(
    ([it, amount]) => it.includes('/') && amount !== '0',
  );
  const daemons = pods.value.flatMap(({ metadata: { namespace, ownerReferences }, status }) => {
    const owner = ownerReferences.find(({ kind, controller }) => controller && kind === 'DaemonSet');
    const containers = listAt(status, 'containerStatuses').map((it) => textAt(it, 'containerID')?.slice(-12) ?? '');
    return owner && isReady(status) ? [[`DaemonSet ${namespace}/${owner.name}`, containers.join('')] as const] : [];
  });
  const parts = [
    ...resources.map(([it]) => `the resource ${it}`),
    ...((csi.ok && csi.value.spec.drivers) || []).map((it) => `the CSI driver ${it.name}`),
  ];
  return { ok: true, value: { parts, daemons: Object.fromEntries(daemons) } };
}

const pendingSchema = z.object({
  spec: z.object({
    nodeName: z.string().optional(),
    volumes: z.array(z.object({ persistentVolumeClaim: z.unknown().optional() })).default([]),
  }),
  status: z.object({ phase: z.string().optional() }).optional(),
});

/** The Nodes that have been given a pod with a claim, and have not started it. */
export async function readNodesAwaitingVolumes(api: KubernetesApi): Promise<KubernetesAnswer<string[]>> {
  const pods = await readList(
    api,
    `/api/v1/pods?fieldSelector=${encodeURIComponent('status.phase=Pending')}`,
    pendingSchema,
  );
  if (!pods.ok) return pods;
  const waiting = pods.value.filter(
    ({ spec, status }) => status?.phase === 'Pending' && spec.volumes.some((it) => it.persistentVolumeClaim),
  );
  return { ok: true, value: waiting.flatMap(({ spec }) => spec.nodeName ?? []) };
}
