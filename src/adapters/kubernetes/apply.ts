import { z } from 'zod';
import { at, isMap, textAt } from '../../domain/config/tree.js';
import { listOf } from '../../domain/problems.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { type Conflict, conflictsIn, describeConflict, without } from './conflicts.js';
import { type ManifestObject, toJson } from './manifest.js';
import { read } from './reads.js';
import { refusalOf } from './refusal.js';

/** An object that Kubernetes has not taken. `reason` is safe to show. */
export interface Unapplied {
  object: ManifestObject;
  reason: string;
}

export interface ApplyPass {
  /** In the order in which to try them again. */
  remaining: ManifestObject[];
  waiting: Unapplied[];
  rejected: Unapplied[];
  /** Objects that went in without the fields that another manager owns. `reason` lists those. */
  shared: Unapplied[];
}

type Outcome =
  { state: 'applied'; left: Conflict[] } | { state: 'waiting' | 'rejected' | 'unreachable'; reason: string };

/** Without `force`, so that a CNI that was handed to Flux or Argo is never taken back. */
const APPLY_QUERY = 'fieldManager=firstboot&fieldValidation=Strict';

const resourceList = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});
type Discovery = (apiVersion: string) => Promise<KubernetesAnswer<z.output<typeof resourceList>>>;

export function describeObject({ kind, namespace, name }: ManifestObject): string {
  return `${kind} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

/** Whether `definition` is the CRD of `object`. */
export function defines(definition: ManifestObject, object: ManifestObject): boolean {
  if (definition.kind !== 'CustomResourceDefinition' || textAt(definition.body, 'spec.names.kind') !== object.kind)
    return false;
  return object.apiVersion.startsWith(`${textAt(definition.body, 'spec.group')}/`);
}

/** Webhooks come last, since one whose pods do not run yet can refuse the very objects that would start them. */
function rank({ kind }: ManifestObject): number {
  if (kind === 'Namespace' || kind === 'CustomResourceDefinition') return 0;
  return kind === 'ValidatingWebhookConfiguration' || kind === 'MutatingWebhookConfiguration' ? 2 : 1;
}

const groupPath = (apiVersion: string): string => `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;

interface Sending {
  api: KubernetesApi;
  /** The managers whose fields are taken over. */
  succeeds: RegExp | undefined;
}

async function send(
  sending: Sending,
  path: string,
  body: unknown,
  left: Conflict[] = [],
  force = false,
): Promise<Outcome> {
  const answer = await sending.api.request(`${path}?${APPLY_QUERY}${force ? '&force=true' : ''}`, {
    method: 'PATCH',
    contentType: 'application/apply-patch+yaml',
    body: Buffer.from(toJson(body)),
  });
  // The answer is the object as the server now holds it, which makes it the read back.
  if (answer.ok)
    return textAt(answer.value, 'metadata.name') === textAt(body, 'metadata.name')
      ? { state: 'applied', left }
      : { state: 'waiting', reason: 'its answer was unexpected' };
  if (answer.status === undefined) return { state: 'unreachable', reason: answer.reason };
  const conflicts = answer.status === 409 ? conflictsIn(answer.body) : [];
  if (conflicts.length === 0) {
    const { final, reason } = refusalOf(answer.status, answer.body, body);
    return { state: final ? 'rejected' : 'waiting', reason };
  }
  const theirs = conflicts.filter(({ manager }) => !sending.succeeds?.test(manager));
  if (theirs.length === 0 && !force) return send(sending, path, body, left, true);
  const rest = theirs.reduce((smaller, conflict) => without(smaller, conflict.path) ?? smaller, body);
  if (rest !== body) return send(sending, path, rest, [...left, ...theirs]);
  return { state: 'rejected', reason: `other managers own ${listOf(conflicts.map(describeConflict), 5)}` };
}

async function applyOne(sending: Sending, discover: Discovery, object: ManifestObject): Promise<Outcome> {
  const { apiVersion, kind, name, body } = object;
  const served = await discover(apiVersion);
  if (!served.ok && served.status !== 404)
    return { state: served.status ? 'waiting' : 'unreachable', reason: served.reason };
  const resource = served.ok
    ? served.value.resources.find((it) => it.kind === kind && !it.name.includes('/'))
    : undefined;
  if (!resource) return { state: 'waiting', reason: `the kind ${kind} of ${apiVersion} is not served` };

  const namespace = resource.namespaced ? (object.namespace ?? 'default') : undefined;
  const parts = [...(namespace ? ['namespaces', namespace] : []), resource.name, name].map(encodeURIComponent);
  const given = at(body, 'metadata');
  // What a server once set, in a manifest that was exported from a cluster, holds for that cluster alone.
  const {
    namespace: _given,
    uid: _uid,
    resourceVersion: _version,
    managedFields: _managed,
    ...metadata
  } = isMap(given) ? given : {};
  const sent = { ...body, metadata: { ...metadata, ...(namespace && { namespace }) } };
  return send(sending, `${groupPath(apiVersion)}/${parts.join('/')}`, sent);
}

/** Whether the cluster has any of these DaemonSets and Deployments. */
export async function hasAny(
  api: KubernetesApi,
  workloads: readonly ManifestObject[],
): Promise<KubernetesAnswer<boolean>> {
  for (const { kind, namespace = 'default', name } of workloads) {
    const parts = [namespace, `${kind.toLowerCase()}s`, name].map(encodeURIComponent);
    const answer = await api.request(`/apis/apps/v1/namespaces/${parts.join('/')}`);
    if (answer.ok) return { ok: true, value: true };
    if (answer.status !== 404) return answer;
  }
  return { ok: true, value: false };
}

/**
 * Tries each object once, by server-side apply, and nothing else until every namespace and CRD is in. After those, one
 * that has to wait holds no other back: a later object may be the operator that brings its kind.
 */
export async function applyObjects(
  api: KubernetesApi,
  objects: readonly ManifestObject[],
  succeeds?: RegExp,
): Promise<ApplyPass> {
  const pass: ApplyPass = { remaining: [], waiting: [], rejected: [], shared: [] };
  let stopped = false;
  for (const stage of [0, 1, 2]) {
    const lists = new Map<string, ReturnType<Discovery>>();
    const discover: Discovery = (apiVersion) => {
      const list = lists.get(apiVersion) ?? read(api, groupPath(apiVersion), resourceList);
      lists.set(apiVersion, list);
      return list;
    };
    for (const object of objects.filter((it) => rank(it) === stage)) {
      const outcome: Outcome | undefined = stopped ? undefined : await applyOne({ api, succeeds }, discover, object);
      if (outcome?.state === 'applied') {
        if (outcome.left.length > 0)
          pass.shared.push({ object, reason: listOf(outcome.left.map(describeConflict), 5) });
        continue;
      }
      pass.remaining.push(object);
      if (outcome) pass[outcome.state === 'rejected' ? 'rejected' : 'waiting'].push({ object, reason: outcome.reason });
      stopped ||= outcome?.state === 'unreachable';
    }
    stopped ||= pass.remaining.length > 0;
  }
  return pass;
}
