import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { failsWith, isTalosctl114, startLab } from './lab.js';

const APPLY = 'application/apply-patch+yaml';
const noCni = (): { cni: 'none' } => ({ cni: 'none' });
const cilium = { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: 'cilium', namespace: 'net' } };

test('without a CNI, health blocks on Talos 1.12 until someone installs one', async () => {
  const lab = await startLab({ running: true, cluster: noCni });
  const prefix = (await isTalosctl114()) ? '' : 'healthcheck error: ';
  expect(await lab.stuckHealth()).toMatchObject(
    failsWith(`report ready: some nodes are not ready: [cp1]\n${prefix}rpc error: code = DeadlineExceeded`),
  );
  lab.sim.kubernetes().installCni();
  expect((await lab.health()).code).toBe(0);
});

test('without a CNI, health passes on Talos 1.13 with every node NotReady', async () => {
  const patch = { cluster: { proxy: { disabled: true } } };
  const lab = await startLab({ running: true, version: '1.13', cluster: () => ({ cni: 'none', patch }) });
  const { code, stderr } = await lab.health();
  expect([code, stderr.match(/SKIP/g)?.length, lab.sim.machine(lab.at(1)).nodeReady]).toEqual([0, 3, false]);
});

test('an inline manifest brings its CNI', async () => {
  const patch = { cluster: { inlineManifests: [{ name: 'cni', contents: stringify(cilium) }] } };
  const { sim, at } = await startLab({ running: true, cluster: () => ({ cni: 'none', patch }) });
  expect(sim.machine(at(1)).nodeReady).toBe(true);
});

test('server-side apply needs the namespace, and a custom kind needs its definition', async () => {
  const lab = await startLab({ running: true, cluster: noCni, times: { crdEstablished: 0 } });
  const kubernetes = await lab.kubernetes();
  const apply = async (path: string, body: object): Promise<number> =>
    (await kubernetes(`${path}?fieldManager=test`, 'PATCH', body, APPLY)).status;
  const daemonSet = '/apis/apps/v1/namespaces/net/daemonsets/cilium';
  expect(await apply(daemonSet, cilium)).toBe(404);
  expect(
    await apply('/api/v1/namespaces/net', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'net' } }),
  ).toBe(201);
  expect([await apply(daemonSet, cilium), await apply(daemonSet, cilium)]).toEqual([201, 200]);
  await lab.sim.until(() => lab.sim.machine(lab.at(1)).nodeReady);

  expect((await kubernetes('/apis/example.com/v1')).status).toBe(404);
  await apply('/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pools.example.com', {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'pools.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Cluster',
      names: { kind: 'Pool', plural: 'pools' },
      versions: [{ name: 'v1' }],
    },
  });
  expect(
    await apply('/apis/example.com/v1/pools/a', {
      apiVersion: 'example.com/v1',
      kind: 'Pool',
      metadata: { name: 'a' },
    }),
  ).toBe(201);
});

test('a node can be cordoned and drained within its disruption budgets', async () => {
  const lab = await startLab({ workers: 1, running: true });
  const kubernetes = await lab.kubernetes();
  const state = lab.sim.kubernetes();
  state.addPod({ name: 'web', node: 'w2', labels: { app: 'web' } });
  state.addPod({ name: 'elsewhere', node: 'cp1' });
  state.setDisruptionBudget('web', { app: 'web' }, 0);
  const patch = { spec: { unschedulable: true }, metadata: { annotations: { by: 'test' } } };
  expect((await kubernetes('/api/v1/nodes/w2', 'PATCH', patch, 'application/merge-patch+json')).body).toMatchObject(
    patch,
  );
  expect((await kubernetes('/api/v1/pods?fieldSelector=spec.nodeName%3Dw2')).body).toMatchObject({
    items: [{ metadata: { name: 'web' } }],
  });
  const evict = async (): Promise<number> =>
    (await kubernetes('/api/v1/namespaces/default/pods/web/eviction', 'POST', {})).status;
  expect(await evict()).toBe(429);
  expect((await kubernetes('/apis/policy/v1/poddisruptionbudgets')).body).toMatchObject({
    items: [{ spec: { selector: { matchLabels: { app: 'web' } } }, status: { disruptionsAllowed: 0 } }],
  });
  state.setDisruptionBudget('web', { app: 'web' }, 1);
  expect(await evict()).toBe(201);
  await lab.sim.until(() => state.pods('w2').length === 0);
});

test('a Node keeps its old boot id, and for a while its Ready condition, when its machine goes down', async () => {
  const { sim, at } = await startLab({ workers: 2, running: true });
  const { bootId } = sim.machine(at(2));
  sim.machine(at(2)).setTimes({ nodeGrace: 600_000 });
  for (const n of [2, 3]) sim.machine(at(n)).powerOff();
  const [w2, w3] = [sim.kubernetes().node('w2'), sim.kubernetes().node('w3')];
  expect([w2.ready, w2.bootId, w3.ready]).toEqual([true, bootId, false]);
});

test('health names a Node that its lists leave out', async () => {
  const lab = await startLab({ running: true });
  lab.sim.kubernetes().addNode('stray', '192.0.2.99');
  expect(await lab.stuckHealth()).toMatchObject(failsWith('unexpected nodes with IPs ["192.0.2.99"]'));
});

test('the API can be turned off and on again', async () => {
  const lab = await startLab({ running: true });
  const kubernetes = await lab.kubernetes();
  await lab.sim.setKubernetesApi('off');
  await expect(kubernetes('/version')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await lab.sim.setKubernetesApi('on');
  expect((await kubernetes('/version')).body).toMatchObject({ major: '1' });
});

test('Talos 1.14 takes the cluster from the new documents, and older releases refuse them', async () => {
  const documents = [
    { kind: 'KubeClusterConfig', clusterName: 'new', endpoint: 'https://192.0.2.1:6443' },
    { kind: 'KubeNetworkConfig' },
  ];
  const lab = await startLab({ running: true, version: '1.14', node: () => ({ documents }) });
  expect(await lab.get(1, 'info')).toEqual([{ clusterId: lab.configs.clusterId, clusterName: 'new' }]);
  expect(lab.sim.kubernetes().cni).toBeUndefined();
  await lab.sim.addMachine({ address: lab.at(2), version: '1.13' });
  expect(await lab.apply(2, '-i')).toMatchObject(failsWith('"KubeClusterConfig" "v1alpha1": not registered'));
});
