// What kubectl asks for besides objects: the API's groups, and a list as a table.
import type { Fields } from '../data.js';
import type { Kind } from './kinds.js';
import type { KubeNode } from './state.js';

const SHORT_NAMES: Record<string, string> = {
  ConfigMap: 'cm',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  Namespace: 'ns',
  Node: 'no',
  Pod: 'po',
  Service: 'svc',
};

function groupsOf(kinds: Kind[]): Fields[] {
  const served = [...new Set(kinds.map(({ apiVersion }) => apiVersion))].filter((it) => it.includes('/'));
  return [...new Set(served.map((it) => it.split('/')[0]))].map((name) => {
    const versions = served
      .filter((it) => it.startsWith(`${name}/`))
      .map((groupVersion) => ({ groupVersion, version: groupVersion.split('/')[1] }));
    return { name, versions, preferredVersion: versions[0] };
  });
}

/** The answer for `/api`, `/apis` or `/apis/<group>`. */
export function discovery(kinds: Kind[], path: string): Fields | undefined {
  if (path === '/api') return { kind: 'APIVersions', versions: ['v1'] };
  if (path === '/apis') return { kind: 'APIGroupList', apiVersion: 'v1', groups: groupsOf(kinds) };
  const name = /^\/apis\/([^/]+)$/.exec(path)?.[1];
  const group = name && groupsOf(kinds).find((it) => it['name'] === name);
  return group ? { kind: 'APIGroup', apiVersion: 'v1', ...group } : undefined;
}

export function resourceList(apiVersion: string, kinds: Kind[]): Fields {
  const verbs = ['delete', 'get', 'list', 'patch'];
  const resources = kinds.map(({ plural, kind, namespaced }) => ({ name: plural, namespaced, kind, verbs }));
  return {
    kind: 'APIResourceList',
    groupVersion: apiVersion,
    resources: [
      ...resources.map((it) => ({
        ...it,
        singularName: it.kind.toLowerCase(),
        shortNames: SHORT_NAMES[it.kind]?.split(' '),
      })),
      ...resources.map((it) => ({ ...it, name: `${it.name}/status`, singularName: '' })),
    ],
  };
}

function age(since: number): string {
  const seconds = Math.floor((Date.now() - since) / 1000);
  if (seconds < 120) return `${seconds}s`;
  return seconds < 3 * 3600 ? `${Math.floor(seconds / 60)}m` : `${Math.floor(seconds / 3600)}h`;
}

export function nodeTable(nodes: KubeNode[]): Fields {
  const rows = nodes.map(({ name, ready, unschedulable, labels, createdAt, kubeletVersion, addresses }) => {
    const roles = Object.keys(labels).flatMap((key) => /^node-role\.kubernetes\.io\/(.+)/.exec(key)?.[1] ?? []);
    const status = `${ready ? 'Ready' : 'NotReady'}${unschedulable ? ',SchedulingDisabled' : ''}`;
    return {
      cells: [name, status, roles.sort().join() || '<none>', age(createdAt), kubeletVersion, addresses[0]],
      object: { kind: 'PartialObjectMetadata', apiVersion: 'meta.k8s.io/v1', metadata: { name, labels } },
    };
  });
  const columnDefinitions = ['Name', 'Status', 'Roles', 'Age', 'Version', 'Internal-IP'].map((name) => ({
    name,
    type: 'string',
    format: name === 'Name' ? 'name' : '',
    priority: name === 'Internal-IP' ? 1 : 0,
  }));
  return { kind: 'Table', apiVersion: 'meta.k8s.io/v1', metadata: {}, columnDefinitions, rows };
}
