// What the removal of a node needs of Kubernetes.
import { z } from 'zod';
import type { LocalVolume } from '../../domain/removal/types.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { readList } from './reads.js';

const named = z.object({ namespace: z.string(), name: z.string() });
const requirements = z.array(z.object({ operator: z.string(), values: z.array(z.string()).default([]) })).default([]);
const term = z.object({ matchExpressions: requirements, matchFields: requirements });

const volumeSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({
    claimRef: named.optional(),
    nodeAffinity: z.object({ required: z.object({ nodeSelectorTerms: z.array(term) }).optional() }).optional(),
  }),
});

const podSchema = z.object({
  metadata: named.extend({ ownerReferences: z.array(z.object({ kind: z.string() })).default([]) }),
  spec: z.object({ volumes: z.array(z.object({ name: z.string(), hostPath: z.unknown().optional() })).default([]) }),
});

/** Each provisioner of local volumes has a topology key of its own, and all give it the Node's name as its value. */
function onlyOn(nodeName: string, { spec }: z.output<typeof volumeSchema>): boolean {
  const terms = spec.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  const pinned = ({ matchExpressions, matchFields }: z.output<typeof term>): boolean =>
    [...matchExpressions, ...matchFields].some(
      ({ operator, values }) => operator === 'In' && values.join() === nodeName,
    );
  return terms.length > 0 && terms.every(pinned);
}

/** Pods of DaemonSets and static pods mount the host for what it is, and not to keep data there. */
export async function readLocalVolumes(api: KubernetesApi, nodeName: string): Promise<KubernetesAnswer<LocalVolume[]>> {
  const selector = encodeURIComponent(`spec.nodeName=${nodeName}`);
  const [volumes, pods] = await Promise.all([
    readList(api, '/api/v1/persistentvolumes', volumeSchema),
    readList(api, `/api/v1/pods?fieldSelector=${selector}`, podSchema),
  ]);
  if (!volumes.ok) return volumes;
  if (!pods.ok) return pods;
  const persistent = volumes.value
    .filter((volume) => onlyOn(nodeName, volume))
    .map(({ metadata: { name }, spec: { claimRef } }): LocalVolume => {
      return { kind: 'persistentVolume', name, claim: claimRef && `${claimRef.namespace}/${claimRef.name}` };
    });
  const hostPaths = pods.value
    .filter(({ metadata }) => !metadata.ownerReferences.some(({ kind }) => kind === 'DaemonSet' || kind === 'Node'))
    .flatMap(({ metadata, spec }) =>
      spec.volumes
        .filter(({ hostPath }) => hostPath)
        .map(({ name }): LocalVolume => ({ kind: 'hostPath', name, pod: `${metadata.namespace}/${metadata.name}` })),
    );
  return { ok: true, value: [...persistent, ...hostPaths] };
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
