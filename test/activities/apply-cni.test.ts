import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { request, Agent } from 'undici';
import { applyCni } from '../../src/activities/apply-cni.js';
import { type Kubeconfig, parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { digestOf } from '../../src/adapters/digest.js';
import { servedApiVersions } from '../../src/adapters/kubernetes/served-kinds.js';
import { openStore } from '../../src/adapters/store/open.js';
import { at } from '../../src/domain/config/tree.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { coreOf } from '../../src/domain/spec/views.js';
import { scratchFolders } from '../support/folders.js';
import { type KubeApiserver, startKubeApiserver } from '../support/kube-apiserver.js';
import { directStep, problemOf } from './direct-step.js';

const store = openStore({ FIRSTBOOT_HOME: scratchFolders()() });
let server: KubeApiserver;
beforeAll(async () => {
  server = await startKubeApiserver();
});
afterAll(() => server.stop());

async function cluster({ secretNames = false } = {}) {
  const name = randomUUID();
  const path = (key: string) => ({ mount: 'secret', key: `talos/${name}/${key}` });
  const put = async (key: string, fields: Record<string, unknown>) => {
    const read = await store.read(path(key));
    await store.write(path(key), fields, read.state === 'absent' ? 0 : read.version);
  };
  await put('kubeconfig', { kubeconfig: server.kubeconfig });
  const apply = async (manifest: string, budget = '2m', install?: 'once') => {
    await put('cni', { manifest });
    const nodes = [{ name: 'cp1', role: 'controlplane', address: '127.0.0.1', configDigest: digestOf('') }];
    const spec = parseSpec({
      cluster: name,
      nodes,
      cni: { manifestDigest: digestOf(manifest), install },
      timeouts: { cni: budget, call: '2m' },
    });
    return applyCni(directStep(store), coreOf(spec), secretNames);
  };
  return { put, apply };
}

async function live(path: string, field: string): Promise<unknown> {
  const answer = await server.api.request(path);
  return answer.ok ? at(answer.value, field) : answer.reason;
}

const configMap = (name: string, data: string) =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata: ${data}\n`;

const definition = (kind: string, properties: string) => `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ${kind.toLowerCase()}s.cni.example.com}
spec:
  group: cni.example.com
  scope: Cluster
  names: {kind: ${kind}, plural: ${kind.toLowerCase()}s}
  versions:
  - {name: v1, served: yes, storage: yes, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: ${properties}}}}}}
`;

const MANIFEST = `
apiVersion: cni.example.com/v1
kind: Pool
metadata: {name: main, namespace: ignored}
spec: {size: 9007199254740993, since: 2024-01-02T03:04:05.10+01:00}
---
# Source: a template that rendered nothing
---
apiVersion: v1
kind: List
items:
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: only-agents, namespace: net}
  spec:
    podSelector: {}
    ingress:
    - from: [{podSelector: {matchLabels: {app: agent}}}]
- apiVersion: v1
  kind: LimitRange
  metadata: {name: limits, namespace: net, uid: ${randomUUID()}, resourceVersion: "7", creationTimestamp: null}
  spec:
    limits: [{type: Container, default: {memory: 64Mi}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: net}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: yes
      containers: [{name: agent, image: agent}]
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0440}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:cni agent?"}
---
${configMap('plain', '{day: 2024-01-02, time: 12:30:45, text: "é\\N\\L\\x7F😀"}')}---${definition('Pool', '{size: {type: integer}, since: {type: string}}')}---
apiVersion: v1
kind: Namespace
metadata: {name: net}
`;

test('a real API server gets every field, whatever the order of the manifest', async () => {
  expect(await (await cluster()).apply(MANIFEST)).toBe('applied');

  const policy = '/apis/networking.k8s.io/v1/namespaces/net/networkpolicies/only-agents';
  expect(await live(policy, 'spec.ingress')).toEqual([{ from: [{ podSelector: { matchLabels: { app: 'agent' } } }] }]);
  expect(await live(policy, 'metadata.managedFields')).toMatchObject([{ manager: 'firstboot', operation: 'Apply' }]);
  expect(await live('/api/v1/namespaces/net/limitranges/limits', 'spec.limits')).toMatchObject([
    { default: { memory: '64Mi' } },
  ]);
  const pod = await live('/apis/apps/v1/namespaces/net/daemonsets/agent', 'spec.template.spec');
  expect(pod).toMatchObject({ hostNetwork: true, volumes: [{ secret: { defaultMode: 0o440 } }] });
  expect(await live('/api/v1/namespaces/default/configmaps/plain', 'data')).toEqual({
    day: '2024-01-02',
    time: '12:30:45',
    text: 'é\u0085\u2028\u007f😀',
  });
  expect(await live('/apis/rbac.authorization.k8s.io/v1/clusterroles/system:cni%20agent%3F', 'kind')).toBe(
    'ClusterRole',
  );

  const { server: url, ca, crt: cert, key } = parseKubeconfig(server.kubeconfig) as Kubeconfig;
  const dispatcher = new Agent({ connect: { ca, cert, key } });
  const pool = await (await request(`${url}/apis/cni.example.com/v1/pools/main`, { dispatcher })).body.text();
  await dispatcher.destroy();
  expect(pool).toContain('"spec":{"since":"2024-01-02T03:04:05.10+01:00","size":9007199254740993}');
});

const edit = (path: string, body: object, manager = 'flux') =>
  server.api.request(`${path}?fieldManager=${manager}`, {
    method: 'PATCH',
    contentType: 'application/strategic-merge-patch+json',
    body,
  });

test('a pin is applied once to a cluster, and again for a new pin or a new cluster', async () => {
  const it = await cluster();
  const path = '/api/v1/namespaces/default/configmaps/settings';
  const [first, second] = [configMap('settings', '{mode: first, old: a}'), configMap('settings', '{mode: second}')];
  await it.apply(first);
  await edit(path, { data: { mode: null } });
  expect(await it.apply(first)).toBe('unchanged');
  expect(await live(path, 'data')).toEqual({ old: 'a' });

  expect(await it.apply(second)).toBe('applied');
  expect(await live(path, 'data')).toEqual({ mode: 'second' });

  await edit(path, { data: { mode: null } });
  await it.put('state/cni', {
    formatVersion: 1,
    digest: digestOf(second),
    kubeSystemUid: randomUUID(),
    state: 'applied',
  });
  expect(await it.apply(second)).toBe('applied');
  expect(await live(path, 'data')).toEqual({ mode: 'second' });
});

const agent = (name: string, version: string) => `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ${name}, labels: {app.kubernetes.io/version: ${version}, app: ${version}}}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers:
      - {name: agent, image: "agent:${version}", ports: [{containerPort: 80, name: ${version}}]}
      - {name: helper, image: "helper:${version}"}
`;
const agentPath = (name: string) => `/apis/apps/v1/namespaces/default/daemonsets/${name}`;
const containersOf = (name: string) => live(agentPath(name), 'spec.template.spec.containers');

test('a new pin leaves each field that another manager owns, applies the rest and says so', async () => {
  const it = await cluster();
  await it.apply(agent('shared', 'v1'));
  const theirs = { name: 'agent', image: 'agent:theirs', ports: [{ containerPort: 80, name: 'theirs' }] };
  await edit(agentPath('shared'), {
    metadata: { labels: { 'app.kubernetes.io/version': 'theirs' } },
    spec: { template: { spec: { containers: [theirs] } } },
  });
  expect(await it.apply(agent('shared', 'v2'))).toEqual({
    warnings: [expect.stringMatching(/DaemonSet shared: .*spec\.template\.spec\.containers\[\]\.image \(flux\)/)],
  });
  expect(await containersOf('shared')).toMatchObject([theirs, { image: 'helper:v2' }]);
  expect(await live(agentPath('shared'), 'metadata.labels')).toEqual({
    'app.kubernetes.io/version': 'theirs',
    app: 'v2',
  });
  expect(await it.apply(agent('shared', 'v2'))).toBe('unchanged');
});

test('a CNI that is gone is applied again', async () => {
  const it = await cluster();
  await it.apply(agent('gone', 'v1'));
  await server.api.request(agentPath('gone'), { method: 'DELETE' });
  expect(await it.apply(agent('gone', 'v1'))).toBe('applied');
  expect(await containersOf('gone')).toHaveLength(2);
});

test('with install: once, nothing is sent to a cluster that has had the CNI, from firstboot or from another tool', async () => {
  const [it, adopting] = [await cluster(), await cluster()];
  expect(await it.apply(agent('once', 'v1'), '2m', 'once')).toBe('applied');
  expect(await it.apply(agent('once', 'v2'), '2m', 'once')).toBe('unchanged');
  expect(await adopting.apply(agent('once', 'v2'), '2m', 'once')).toBe('unchanged');
  expect(await containersOf('once')).toMatchObject([{ image: 'agent:v1' }, { image: 'helper:v1' }]);

  await server.api.request(agentPath('once'), { method: 'DELETE' });
  expect(await it.apply(agent('once', 'v1'), '2m', 'once')).toBe('unchanged');
  expect(await containersOf('once')).toBe('HTTP 404');
});

test('the old pin is applied again after a new one went in only in part', async () => {
  const it = await cluster();
  const good = configMap('partial', '{mode: good}');
  await it.apply(good);
  const { message } = await problemOf(
    it.apply(`${configMap('partial', '{mode: bad}')}---\n${configMap('broken', '{a: 1}')}`),
  );
  expect(message).toContain("1 of the manifest's 2 objects were applied.");
  expect(await it.apply(good)).toBe('applied');
  expect(await live('/api/v1/namespaces/default/configmaps/partial', 'data')).toEqual({ mode: 'good' });
});

test('a new pin may add a field to a CRD and use it at once', async () => {
  const it = await cluster();
  const peer = (spec: string) => `apiVersion: cni.example.com/v1\nkind: Peer\nmetadata: {name: a}\nspec: ${spec}\n---`;
  await it.apply(peer('{a: 1}') + definition('Peer', '{a: {type: integer}}'));
  await it.apply(peer('{b: 2}') + definition('Peer', '{a: {type: integer}, b: {type: integer}}'));
  expect(await live('/apis/cni.example.com/v1/peers/a', 'spec')).toEqual({ b: 2 });
});

test('each rejection names the object and the field, and never a value', async () => {
  const object = (kind: string, name: string, rest: string) =>
    `apiVersion: v1\nkind: ${kind}\nmetadata: {name: ${name}, namespace: default}\n${rest}\n`;
  const manifest = [
    object('Secret', 'typo', 'stringDate: {token: hunter2}'),
    object('Secret', 'number', 'stringData: {pin: 8675309, nested: ["x .hunter2: expected y"]}'),
    object('Secret', 'encoding', 'data: {token: "hunter2!"}'),
    object('Service', 'kind', 'spec: {type: hunter2, ports: [{port: 80}]}'),
    object('Pod', 'env', 'spec: {containers: [{name: hunter2, image: a, env: [{name: A, value: 8675309}]}]}'),
  ];
  const { problems, message } = await problemOf((await cluster()).apply(manifest.join('---\n')));
  expect(problems.map(({ type }) => type)).toEqual(Array(5).fill('InvalidConfig'));
  expect(problems.map((problem) => problem.message)).toEqual([
    expect.stringContaining('Secret default/typo of the CNI manifest: stringDate is not a known field.'),
    expect.stringMatching(/Secret default\/number .*stringData\.pin has the wrong type/),
    expect.stringContaining('Secret default/encoding of the CNI manifest: a field that takes base64 holds other text.'),
    expect.stringContaining('Service default/kind of the CNI manifest: spec.type has a value that is not supported.'),
    expect.stringContaining('Pod default/env of the CNI manifest: spec.containers[].env[].value has the wrong type.'),
  ]);
  expect(message).not.toMatch(/hunter2|8675309/);
});

test('a field that cannot be changed is met with the advice to delete its object', async () => {
  const it = await cluster();
  await it.apply(`${configMap('fixed', '{a: b}')}immutable: true\n`);
  expect((await problemOf(it.apply(`${configMap('fixed', '{a: c}')}immutable: true\n`))).message).toMatch(
    /ConfigMap fixed .*: data cannot be changed\..* Delete that object/,
  );
});

test('a kind or a namespace that never comes is waited for by name, and holds no other object back', async () => {
  const it = await cluster();
  const missing = `apiVersion: absent.example.com/v1\nkind: Thing\nmetadata: {name: a}\n---\n${configMap('lost, namespace: nowhere', '{}')}`;
  const { type, message } = await problemOf(it.apply(`${missing}---\n${configMap('later', '{a: b}')}`, '1s'));
  expect(type).toBe('CniTimeout');
  expect(message).toContain(
    'Thing a (the kind Thing of absent.example.com/v1 is not served), ConfigMap nowhere/lost (its namespace does not exist)',
  );
  expect(await live('/api/v1/namespaces/default/configmaps/later', 'data')).toEqual({ a: 'b' });
});

test('the kinds that a chart is told of are those that a new server of that version lists', async () => {
  const fresh = (api: string): boolean => !api.includes('.') || /\.k8s\.io\//.test(api);
  const groups = (await live('/apis', 'groups')) as { versions: { groupVersion: string }[] }[];
  const apis = ['v1', ...groups.flatMap(({ versions }) => versions.map((it) => it.groupVersion))].filter(fresh);
  const listed = [...apis];
  for (const api of apis) {
    const resources = (await live(`${api === 'v1' ? '/api' : '/apis'}/${api}`, 'resources')) as Record<
      string,
      string
    >[];
    listed.push(...resources.filter(({ name }) => !name!.includes('/')).map(({ kind }) => `${api}/${kind}`));
  }
  expect(servedApiVersions(String(await live('/version', 'gitVersion'))).toSorted()).toEqual(listed.toSorted());
});

test('a rejection names no object and no key that a secret may be part of', async () => {
  const { apply } = await cluster({ secretNames: true });
  const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'hunter2', namespace: 'default' } };
  for (const data of [{ 'hunter2!': 'a' }, { hunter2: 1 }]) {
    const problem = JSON.stringify(await problemOf(apply(JSON.stringify({ ...object, data }))));
    expect(problem).toContain('Kubernetes rejected ConfigMap (masked), object 1 of the CNI manifest: data');
    expect(problem).not.toContain('hunter2');
  }
});
