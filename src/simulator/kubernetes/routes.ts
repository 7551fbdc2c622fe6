import { parse } from 'yaml';
import { at, fields, isFields, list, text, type Fields } from '../data.js';
import { discovery, nodeTable, resourceList } from './discovery.js';
import { kindsOf, type Kind } from './kinds.js';
import { render, renderNode } from './render.js';
import { publishRootCa } from './root-ca.js';
import type { KubeNode, Kubernetes } from './state.js';
import { hasLabels, systemPods } from './system-pods.js';

export interface Request {
  method: string;
  url: URL;
  contentType: string;
  accept: string;
  body: string;
}

export type Reply = [status: number, body: Fields | string];

const REASONS: Record<number, string> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  409: 'Conflict',
  415: 'UnsupportedMediaType',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
};

export function failure(code: number, message: string, details?: Fields): Reply {
  return [code, { kind: 'Status', apiVersion: 'v1', status: 'Failure', message, reason: REASONS[code], details, code }];
}

const NO_ROUTE = failure(404, 'the server could not find the requested resource');
const notFound = (plural: string, name: string): Reply =>
  failure(404, `${plural} "${name}" not found`, { name, kind: plural });

function page({ apiVersion, kind }: Kind, all: [key: string, build: () => Fields][], { searchParams }: URL): Reply {
  const after = Buffer.from(searchParams.get('continue') ?? '', 'base64url').toString();
  const rest = all.filter(([key]) => key > after).sort(([a], [b]) => (a < b ? -1 : 1));
  const chosen = rest.slice(0, Number(searchParams.get('limit')) || undefined);
  const more =
    chosen.length < rest.length ? { continue: Buffer.from(chosen.at(-1)?.[0] ?? '').toString('base64url') } : {};
  const items = chosen.map(([, build]) => ({ ...build(), apiVersion: undefined, kind: undefined }));
  return [200, { apiVersion, kind: `${kind}List`, metadata: { resourceVersion: '1', ...more }, items }];
}

function mergePatch(body: unknown, patch: Fields): Fields {
  const base = isFields(body) ? body : {};
  const patched = Object.entries(patch).map(
    ([key, value]) => [key, isFields(value) ? mergePatch(base[key], value) : value] as const,
  );
  return Object.fromEntries(
    Object.entries({ ...base, ...Object.fromEntries(patched) }).filter(([, value]) => value !== null),
  );
}

function patchNode(node: KubeNode, request: Request): Reply {
  if (!request.contentType.includes('merge-patch+json'))
    return failure(415, 'the body of the request was in an unknown format');
  const patch: unknown = JSON.parse(request.body);
  const version = text(patch, 'metadata.resourceVersion');
  if (version && version !== String(node.resourceVersion)) {
    return failure(409, `Operation cannot be fulfilled on nodes "${node.name}": the object has been modified`);
  }
  for (const key of ['labels', 'annotations'] as const) {
    const merged = Object.entries({ ...node[key], ...fields(patch, `metadata.${key}`) });
    node[key] = Object.fromEntries(merged.filter(([, value]) => value !== null));
  }
  if (at(patch, 'spec.taints') !== undefined) {
    node.taints = list(patch, 'spec.taints')
      .map((taint) => ({
        key: text(taint, 'key'),
        value: text(taint, 'value') || undefined,
        effect: text(taint, 'effect'),
      }))
      .filter(({ key }) => key !== 'node.kubernetes.io/unschedulable');
  }
  const wanted = at(patch, 'spec.unschedulable');
  if (wanted !== undefined && (wanted === true) !== node.unschedulable) {
    node.unschedulable = wanted === true;
    node.machine?.record(node.unschedulable ? 'cordoned' : 'uncordoned');
  }
  node.resourceVersion += 1;
  return [200, renderNode(node)];
}

function nodes(state: Kubernetes, kind: Kind, name: string | undefined, request: Request): Reply {
  const asTable = request.accept.includes('as=Table');
  if (!name && asTable) return [200, nodeTable([...state.nodes.values()].sort((a, b) => (a.name < b.name ? -1 : 1)))];
  if (!name)
    return page(
      kind,
      [...state.nodes.values()].map((node) => [node.name, () => renderNode(node)]),
      request.url,
    );
  const node = state.nodes.get(name);
  if (!node) return notFound('nodes', name);
  if (request.method === 'PATCH') return patchNode(node, request);
  if (request.method === 'DELETE') {
    const uid = text(JSON.parse(request.body || '{}'), 'preconditions.uid');
    if (uid && uid !== node.uid) return failure(409, `Precondition failed: UID in precondition: ${uid}`);
    state.nodes.delete(name);
    for (const pod of state.pods(name)) state.objects.delete('Pod', pod.namespace, pod.name);
    node.machine?.record('node-deleted');
  }
  return [200, asTable ? nodeTable([node]) : renderNode(node)];
}

export function evict(state: Kubernetes, namespace: string, name: string): Reply {
  const pod = state.pods().find((candidate) => candidate.namespace === namespace && candidate.name === name);
  if (!pod) return notFound('pods', name);
  const key = `${namespace}/${name}`;
  if (!state.terminating.has(key)) {
    const labels = fields(pod.body, 'metadata.labels');
    const [budgetName, budget] =
      [...state.budgets].find(([, one]) =>
        Object.entries(one.labels).every(([label, value]) => labels[label] === value),
      ) ?? [];
    if (budget && budget.allowed < 1) {
      const causes = [
        { reason: 'DisruptionBudget', message: `The disruption budget ${budgetName} needs more healthy pods` },
      ];
      return failure(429, "Cannot evict pod as it would violate the pod's disruption budget.", { causes });
    }
    if (budget) budget.allowed -= 1;
    state.terminating.set(key, Date.now() + state.times.podTermination);
    state.nodes.get(text(pod.body, 'spec.nodeName'))?.machine?.record('pod-evicted', key);
  }
  return [201, { kind: 'Status', apiVersion: 'v1', status: 'Success', code: 201 }];
}

function serverSideApply(state: Kubernetes, kind: Kind, namespace: string, name: string, request: Request): Reply {
  if (!request.contentType.startsWith('application/apply-patch+yaml'))
    return failure(415, 'the body of the request was in an unknown format');
  if (!request.url.searchParams.get('fieldManager'))
    return failure(422, 'fieldManager: Required value: is required for apply patch');
  if (kind.namespaced && !namespace) return NO_ROUTE;
  const body: unknown = parse(request.body);
  if (
    !isFields(body) ||
    body['kind'] !== kind.kind ||
    body['apiVersion'] !== kind.apiVersion ||
    text(body, 'metadata.name') !== name
  ) {
    return failure(400, 'the kind, version or name of the object does not match the URL');
  }
  if (namespace && (text(body, 'metadata.namespace') || namespace) !== namespace) {
    return failure(400, 'the namespace of the provided object does not match the namespace sent on the request');
  }
  if (namespace && !state.objects.get('Namespace', '', namespace)) return notFound('namespaces', namespace);
  const status = state.objects.get(kind.kind, namespace, name) ? 200 : 201;
  return [status, request.url.searchParams.has('dryRun') ? body : render(state, state.put(body, namespace))];
}

export function route(state: Kubernetes, request: Request): Reply {
  const { method, url } = request;
  for (const operator of state.operators) operator.reconcile();
  const [, apiVersion, rest = ''] = /^\/(?:api(?=\/v1)|apis)\/(v1|[^/]+\/[^/]+)(?:\/(.*))?$/.exec(url.pathname) ?? [];
  const served = kindsOf(state);
  const groups = discovery(served, url.pathname);
  if (groups) return [200, groups];
  const kinds = served.filter((kind) => kind.apiVersion === apiVersion);
  if (!apiVersion || kinds.length === 0) return NO_ROUTE;
  if (!rest) return [200, resourceList(apiVersion, kinds)];
  const parts = rest.split('/').map(decodeURIComponent);
  const namespace = parts[0] === 'namespaces' && parts.length > 2 ? (parts.splice(0, 2)[1] ?? '') : '';
  const [plural = '', name, subresource] = parts;
  const kind = kinds.find((candidate) => candidate.plural === plural);
  if (!kind || (namespace && !kind.namespaced)) return NO_ROUTE;
  if (kind.kind === 'Pod' && name && subresource === 'eviction' && method === 'POST')
    return evict(state, namespace, name);
  if (subresource && subresource !== 'status') return NO_ROUTE;
  if (method !== 'GET' && !(name && (method === 'PATCH' || method === 'DELETE'))) {
    return failure(405, 'the server does not allow this method on the requested resource');
  }
  if (kind.kind === 'ConfigMap') publishRootCa(state);
  if (kind.kind === 'Node') return nodes(state, kind, name, request);
  const merges = method === 'PATCH' && request.contentType.includes('merge-patch+json');
  if (name && method === 'PATCH' && !merges) return serverSideApply(state, kind, namespace, name, request);
  const node = /spec\.nodeName==?([^,]*)/.exec(url.searchParams.get('fieldSelector') ?? '')?.[1];
  // A drain lists a node's pods across namespaces, and finds no system pod: each would stay, or has moved already.
  const held =
    kind.kind === 'Pod' ? [...state.pods(node), ...systemPods(state, namespace)] : state.objects.all(kind.kind);
  const all = held
    .filter((stored) => stored.namespace === namespace || (!namespace && !name))
    .filter((stored) => hasLabels(stored, url.searchParams.get('labelSelector') ?? ''));
  if (!name)
    return page(
      kind,
      all.map((stored) => [`${stored.namespace}/${stored.name}`, () => render(state, stored)]),
      url,
    );
  const stored = all.find((candidate) => candidate.name === name);
  if (!stored) return notFound(plural, name);
  if (merges)
    return [200, render(state, state.put(mergePatch(stored.body, JSON.parse(request.body) as Fields), namespace))];
  if (method === 'DELETE') state.objects.delete(kind.kind, namespace, name);
  return [200, render(state, stored)];
}
