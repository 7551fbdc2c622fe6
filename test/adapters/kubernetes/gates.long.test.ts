// What the gates read, and the forecast of a drain, against a real kube-apiserver.
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { readHealth } from '../../../src/adapters/kubernetes/health.js';
import { readWorkloads } from '../../../src/adapters/kubernetes/removal.js';
import { whyStuck } from '../../../src/domain/gates/drain.js';
import { objections } from '../../../src/domain/gates/judge.js';
import { type KubeApiserver, startKubeApiserver } from '../../support/kube-apiserver.js';
import { until } from '../../support/until.js';
import { readAwakeDatabases, setHibernation, stopVolumeUsers } from '../../../src/adapters/kubernetes/quiesce.js';

let server: KubeApiserver;
beforeAll(async () => void (server = await startKubeApiserver()));
afterAll(() => server?.stop());

async function send(path: string, body: object, method = 'POST'): Promise<void> {
  const contentType = method === 'PATCH' ? 'application/merge-patch+json' : undefined;
  const answer = await server.api.request(path, { method, body, contentType });
  if (!answer.ok) throw new Error(`${path}: ${JSON.stringify(answer.body)}`);
}

/** Defines a kind, and returns what creates one of its objects. */
async function define(apiVersion: string, kind: string) {
  const [[group, name], plural] = [apiVersion.split('/'), `${kind.toLowerCase()}s`];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const spec = {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [{ name, served: true, storage: true, schema }],
  };
  await send('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.${group}` },
    spec,
  });
  const path = `/apis/${apiVersion}/namespaces/default/${plural}`;
  await until(async () => (await server.api.request(path)).ok);
  return (own: string, fields: object) => send(path, { apiVersion, kind, metadata: { name: own }, ...fields });
}

test("each operator is found by its kind and judged by its own status, beside the user's gates", async () => {
  const reasons = async (gates = []) => {
    const next = [{ node: { name: 'w9' }, own: { name: 'w9', ready: true } }];
    return objections({ health: await readHealth(server.api, gates), held: [], returned: [] }, {}, next).map(
      ({ reason }) => reason,
    );
  };
  expect(await reasons()).toEqual([]);
  const [ceph, volume, replica, database] = await Promise.all([
    define('ceph.rook.io/v1', 'CephCluster'),
    define('longhorn.io/v1beta2', 'Volume'),
    define('longhorn.io/v1beta2', 'Replica'),
    define('postgresql.cnpg.io/v1', 'Cluster'),
  ]);
  await ceph('new', {});
  await ceph('warned', { status: { ceph: { health: 'HEALTH_WARN', details: { MON_DOWN: { message: 'secret' } } } } });
  await volume('idle', { status: { state: 'detached', robustness: 'unknown' } });
  await volume('lost', {
    status: { state: 'detached', robustness: 'faulted', kubernetesStatus: { namespace: 'a', pvcName: 'b' } },
  });
  await replica('lost-r', {
    spec: { volumeName: 'lost', nodeID: 'w1', healthyAt: '', failedAt: '2027-01-01T00:00:00Z' },
  });
  const status = { phase: 'Cluster in healthy state', readyInstances: 2, currentPrimary: 'a', targetPrimary: 'a' };
  await database('sound', { spec: { instances: 2 }, status });
  await database('switching', { spec: { instances: 2 }, status: { ...status, targetPrimary: 'b' } });
  await database('asleep', {
    metadata: { name: 'asleep', annotations: { 'cnpg.io/hibernation': 'on' } },
    spec: { instances: 2 },
  });
  const gate = { name: 'g', apiVersion: 'v1', kind: 'Namespace' };
  const gates = [
    { ...gate, expr: 'status.phase == "Active"' },
    { ...gate, expr: 'object.metadata.name != "default"' },
    { ...gate, expr: 'true', labelSelector: 'a=b' },
    { ...gate, expr: 'status.missing', labelSelector: 'kubernetes.io/metadata.name=default' },
  ];
  expect(await reasons(gates)).toEqual([
    'the Ceph cluster default/new has no status',
    'the Ceph cluster default/warned is HEALTH_WARN (MON_DOWN)',
    'the Longhorn volume lost (a/b) is faulted',
    'the CloudNativePG cluster default/switching is switching its primary',
    'the gate "g" is false for Namespace default',
    'the gate "g" finds no Namespace with its labels',
    'the gate "g" has no answer for Namespace default',
  ]);
});

test('a pod is forecast to stay exactly where the server refuses its eviction, with all its peers healthy', async () => {
  await send('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'default' } });
  const one = (app: string) => ({ matchLabels: { app } });
  const expression = (key: string, operator: string, values?: string[]) => ({ key, operator, values });
  const budgets = [
    ['single', one('single'), 1, 1],
    ['spare', one('spare'), 3, 2],
    ['all', { matchExpressions: [expression('app', 'In', ['all', 'pending'])] }, 3, 3],
    ['twice-a', one('twice'), 3, 1],
    [
      'twice-b',
      { ...one('twice'), matchExpressions: [expression('x', 'DoesNotExist'), expression('y', 'NotIn', ['z'])] },
      3,
      1,
    ],
    ['other', { ...one('uncovered'), matchExpressions: [expression('x', 'Exists')] }, 1, 1],
    ['none', undefined, 1, 1],
  ] as const;
  const path = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
  for (const [name, selector, expectedPods, desiredHealthy] of budgets) {
    await send(path, { metadata: { name }, spec: { selector, minAvailable: desiredHealthy } });
    const counts = {
      expectedPods,
      desiredHealthy,
      currentHealthy: expectedPods,
      disruptionsAllowed: expectedPods - desiredHealthy,
    };
    await send(`${path}/${name}/status`, { status: { observedGeneration: 1, ...counts } }, 'PATCH');
  }
  const apps = ['single', 'spare', 'all', 'twice', 'uncovered', 'pending'];
  const pods = '/api/v1/namespaces/default/pods';
  for (const name of apps) {
    await send(pods, {
      metadata: { name, labels: { app: name } },
      spec: { nodeName: 'w1', containers: [{ name: 'c', image: 'c' }] },
    });
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    if (name !== 'pending') await send(`${pods}/${name}/status`, { status }, 'PATCH');
  }

  const covered = (await readWorkloads(server.api)).value.get('w1').covered;
  const forecast = covered.filter((pod) => whyStuck(pod)).map(({ name }) => name.split('/')[1]);
  const refused = [];
  for (const name of apps) {
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
    if (!(await server.api.request(`${pods}/${name}/eviction`, { method: 'POST', body })).ok) refused.push(name);
  }
  expect([forecast, refused.toSorted()]).toEqual(Array(2).fill(['all', 'single', 'twice']));
});

test('a shutdown hibernates the databases that are awake, and deletes only the pods that would keep a volume in use', async () => {
  const { api } = server;
  expect((await readAwakeDatabases(api)).value).toEqual(['default/sound', 'default/switching']);
  await setHibernation(api, 'default/sound', true);
  await setHibernation(api, 'default/asleep', false);
  expect((await setHibernation(api, 'default/deleted', false)).ok).toBe(true);
  expect((await readAwakeDatabases(api)).value).toEqual(['default/asleep', 'default/switching']);

  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  const pods = { app: {}, osd: { app: 'rook-ceph-osd' }, pg: { 'cnpg.io/cluster': 'sound' }, bare: {}, stateless: {} };
  for (const [name, labels] of Object.entries(pods)) {
    const owner = { apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid: name, controller: true };
    await send('/api/v1/namespaces/default/pods', {
      metadata: { name, labels, ownerReferences: name === 'bare' ? [] : [owner] },
      spec: { nodeName: 'w2', containers: [{ name: 'c', image: 'c' }], volumes: name === 'stateless' ? [] : volumes },
    });
  }
  expect((await stopVolumeUsers(api, new Set(['w2']))).value).toEqual(['default/app', 'default/pg']);
  const { items } = (await api.request('/api/v1/pods?fieldSelector=spec.nodeName=w2')).value;
  expect(items.flatMap(({ metadata }) => (metadata.deletionTimestamp ? metadata.name : []))).toEqual(['app']);
});

test.each([
  ['with', [], 1],
  ['without', ['longhorn'], 3],
])(
  '%s its gate, a roll leaves a volume whose operator rebuilds each lost copy this many short',
  async (name, skipGates, most) => {
    const [base, nodes] = ['/apis/longhorn.io/v1beta2/namespaces/default', ['w1', 'w2', 'w3']];
    await server.api.request(`${base}/volumes/lost`, { method: 'DELETE' });
    const create = (kind: string, own: string, fields: object) =>
      send(`${base}/${kind.toLowerCase()}s`, {
        apiVersion: 'longhorn.io/v1beta2',
        kind,
        metadata: { name: own },
        ...fields,
      });
    await create('Volume', name, {});
    for (const nodeID of nodes) await create('Replica', `${name}-${nodeID}`, { spec: { volumeName: name, nodeID } });
    const rebuilding = new Map<string, number>();
    const reconcile = async () => {
      for (const [node, left] of rebuilding)
        if (left > 0) rebuilding.set(node, left - 1);
        else rebuilding.delete(node);
      for (const node of nodes)
        await send(
          `${base}/replicas/${name}-${node}`,
          { spec: { healthyAt: rebuilding.has(node) ? '' : 'earlier' } },
          'PATCH',
        );
      await send(
        `${base}/volumes/${name}`,
        { status: { state: 'attached', robustness: rebuilding.size > 0 ? 'degraded' : 'healthy' } },
        'PATCH',
      );
    };
    const holds = async (node: string) => {
      const look = { health: await readHealth(server.api), held: [], returned: [] };
      const next = { node: { name: node }, own: { name: node, ready: true } };
      return objections(look, { skipGates: [...skipGates, 'ceph', 'cnpg'] }, [next]).length > 0;
    };

    let mostShort = 0;
    for (const node of nodes) {
      do await reconcile();
      while (await holds(node));
      mostShort = Math.max(mostShort, rebuilding.set(node, 3).size);
    }
    expect(mostShort).toBe(most);
  },
);
