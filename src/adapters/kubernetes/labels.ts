import { z } from 'zod';
import type { LabeledNode, NodePatch } from '../../domain/labels.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { readList } from './reads.js';

const map = z.record(z.string(), z.string()).default({});

const nodeSchema = z
  .object({
    metadata: z.object({ name: z.string(), resourceVersion: z.string(), labels: map, annotations: map }),
    // Loose, since the taints of others are sent back as they came.
    spec: z
      .object({
        taints: z
          .array(z.looseObject({ key: z.string(), value: z.string().optional(), effect: z.string() }))
          .default([]),
      })
      .prefault({}),
  })
  .transform(({ metadata, spec }) => ({ ...metadata, taints: spec.taints }));

export type VersionedNode = LabeledNode & { name: string; resourceVersion: string };

export function readNodeLabels(api: KubernetesApi): Promise<KubernetesAnswer<VersionedNode[]>> {
  return readList(api, '/api/v1/nodes', nodeSchema);
}

/** It fails with 409 if the Node has changed since it was read, so that nobody's taint is lost. */
export function patchNodeLabels(
  api: KubernetesApi,
  { name, resourceVersion }: VersionedNode,
  { labels, annotations, taints }: NodePatch,
): Promise<KubernetesAnswer<unknown>> {
  return api.request(`/api/v1/nodes/${encodeURIComponent(name)}`, {
    method: 'PATCH',
    contentType: 'application/merge-patch+json',
    body: { metadata: { resourceVersion, labels, annotations }, spec: taints && { taints } },
  });
}
