// The objects of Kubernetes that hold a cluster's keys, or are made with them.
import { z } from 'zod';
import { at, listAt } from '../../domain/config/tree.js';
import { mapBounded } from '../each.js';
import type { KubernetesAnswer, KubernetesApi, KubernetesRequest } from './api.js';
import { readList } from './reads.js';

const WRITES_AT_ONCE = 8;
const ROOT_CA = 'kube-root-ca.crt';

const named = z.object({ name: z.string(), namespace: z.string().default('') });

/** One that is gone needs nothing. */
async function requestAll(
  api: KubernetesApi,
  requests: readonly [string, KubernetesRequest][],
): Promise<KubernetesAnswer<undefined>> {
  const answers = await mapBounded(requests, WRITES_AT_ONCE, ([path, options]) => api.request(path, options));
  const failed = answers.find((it) => !it.ok && it.status !== 404);
  return failed && !failed.ok ? failed : { ok: true, value: undefined };
}

/** Returns the namespaces whose pods did not have these CAs. */
export async function publishRootCa(api: KubernetesApi, pem: string): Promise<KubernetesAnswer<string[]>> {
  const [namespaces, maps] = await Promise.all([
    readList(
      api,
      '/api/v1/namespaces',
      z.object({ metadata: named.extend({ deletionTimestamp: z.string().nullish() }) }),
    ),
    readList(
      api,
      `/api/v1/configmaps?fieldSelector=metadata.name%3D${ROOT_CA}`,
      z.object({ metadata: named, data: z.record(z.string(), z.string()).default({}) }),
    ),
  ]);
  if (!namespaces.ok) return namespaces;
  if (!maps.ok) return maps;
  const current = new Set(
    maps.value.flatMap(({ metadata, data }) => (data['ca.crt'] === pem ? metadata.namespace : [])),
  );
  const due = namespaces.value.flatMap(({ metadata: it }) =>
    it.deletionTimestamp || current.has(it.name) ? [] : it.name,
  );
  const written = await requestAll(
    api,
    due.map((namespace) => [
      `/api/v1/namespaces/${namespace}/configmaps/${ROOT_CA}?fieldManager=firstboot&force=true`,
      {
        method: 'PATCH',
        contentType: 'application/apply-patch+yaml',
        body: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: ROOT_CA, namespace }, data: { 'ca.crt': pem } },
      },
    ]),
  );
  return written.ok ? { ok: true, value: due } : written;
}

/**
 * Talos deletes no token that it has made. The API servers add each CA to the list that aggregated APIs trust and take
 * none out before it expires, but they write a missing list again.
 */
export function clearReplacedKeys(
  api: KubernetesApi,
  tokenIds: readonly string[],
): Promise<KubernetesAnswer<undefined>> {
  const objects = [
    ...tokenIds.map((id) => `secrets/bootstrap-token-${encodeURIComponent(id)}`),
    'configmaps/extension-apiserver-authentication',
  ];
  return requestAll(
    api,
    objects.map((it) => [`/api/v1/namespaces/kube-system/${it}`, { method: 'DELETE' }]),
  );
}

/** An API server stores a Secret again, even unchanged, if it is under another key. Returns those that hold a token. */
export async function rewriteSecrets(api: KubernetesApi): Promise<KubernetesAnswer<string[]>> {
  const secrets = await readList(api, '/api/v1/secrets', z.object({ metadata: named, type: z.string().optional() }));
  if (!secrets.ok) return secrets;
  const written = await requestAll(
    api,
    secrets.value.map(({ metadata: { namespace, name } }) => [
      `/api/v1/namespaces/${namespace}/secrets/${encodeURIComponent(name)}`,
      { method: 'PATCH', contentType: 'application/merge-patch+json', body: {} },
    ]),
  );
  const tokens = secrets.value.filter(({ type }) => type === 'kubernetes.io/service-account-token');
  return written.ok
    ? { ok: true, value: tokens.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`) }
    : written;
}

/** A kubelet renews a token at 80% of its life or after a day. The rest is for the pod to read it. */
const LONGEST_TURNOVER_S = 24 * 3600 + 600;

const tokenLives = z.unknown().transform((pod) =>
  listAt(pod, 'spec.volumes')
    .flatMap((volume) => listAt(volume, 'projected.sources'))
    .flatMap((source) =>
      at(source, 'serviceAccountToken') ? Number(at(source, 'serviceAccountToken.expirationSeconds') ?? 3600) : [],
    ),
);

/** The milliseconds within which every pod has a new token. */
export async function readTokenTurnover(api: KubernetesApi): Promise<KubernetesAnswer<number>> {
  const pods = await readList(api, '/api/v1/pods', tokenLives);
  if (!pods.ok) return pods;
  const longest = pods.value.flat().reduce((most, it) => Math.max(most, it), 0);
  return { ok: true, value: 1000 * Math.min(longest, LONGEST_TURNOVER_S) };
}
