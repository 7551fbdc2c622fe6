// Jobs that cross commands, in which each must go by what the others have done.
import { expect, test } from '@jest/globals';
import { deleteSchedules, scheduleCluster } from '../../src/adapters/temporal/schedules.js';
import { isChange } from '../../src/domain/plan/steps.js';
import { describePlan } from '../../src/domain/plan/summary.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { listClusters } from '../../src/fleet/list.js';
import { backUp, restore } from '../backup/support.js';
import {
  cluster,
  declareNew,
  destroy,
  etcdMembers,
  lab,
  nodeNames,
  received,
  replace,
  service,
  verify,
} from '../removal/support.js';
import { freshRange } from '../support/addresses.js';
import { failureOf } from '../support/harness.js';
import { apply, startApply, waitingPlan } from './apply/support.js';
import { imageOf, pinVersions, plainInstaller, planOf, runningAt } from './upgrade/support.js';

const at = (kubernetes: string) => ({ installer: plainInstaller('v1.12.6'), kubernetes });
const staticAddress = (address: string) => ({
  documents: [{ kind: 'LinkConfig', name: 'eth0', addresses: [{ address: `${address}/24` }] }],
});
const LIVE = { machine: { sysctls: { 'vm.swappiness': '7' } } };

test.concurrent(
  'a node that is replaced joins at the Kubernetes that the cluster runs, whatever the file names',
  async () => {
    const it = await cluster(runningAt(at('v1.33.5'), { controlPlanes: 3, spec: { backup: false } }));
    await pinVersions(it, at('v1.35.2'));
    expect((await failureOf(apply(it))).type).toBe('UnsafeUpgrade');
    expect(await replace(it, 'cp3')).toMatchObject({
      healthy: true,
      warnings: [expect.stringContaining('firstboot plan')],
    });
    expect(it.machine('cp3').config).toMatch(/kube-apiserver:v1.33.5/);
    expect(it.machine('cp3').config).not.toContain('v1.35.2');
    await pinVersions(it, at('v1.34.3'));
    expect((await planOf(it)).problems).toEqual([]);
  },
);

test.concurrent("destroy with a file that has the cluster's name and none of its machines erases nothing", async () => {
  const it = await cluster({});
  const nodes = [{ ...it.node('cp1'), address: it.range.at(99) }];
  await it.sim.addMachine({ address: it.range.at(99) });
  expect([(await failureOf(destroy(it, {}, { nodes }))).type, received(it)]).toEqual(['ClusterMismatch', []]);
});

test.concurrent('a restore sets the declared labels again, and verify misses one that has gone', async () => {
  const it = await cluster({ workers: 1 });
  await backUp(it);
  it.node('w1').labels = { 'node-role.kubernetes.io/db': '' };
  await apply(it);
  await restore(it, { replaceRunning: true });
  const { labels } = it.sim.kubernetes().node('w1');
  expect([labels, (await verify(it)).state]).toMatchObject([{ 'node-role.kubernetes.io/db': '' }, 'healthy']);
  delete labels['node-role.kubernetes.io/db'];
  expect((await failureOf(verify(it))).message).toContain('does not have the labels');
});

test.concurrent('going back from a Kubernetes upgrade by its snapshot takes the nodes back too', async () => {
  const it = await cluster(runningAt(at('v1.34.3'), { workers: 1 }));
  await pinVersions(it, at('v1.35.2'));
  await apply(it);
  await pinVersions(it, at('v1.34.3'));
  await restore(it, { replaceRunning: true });
  expect(['cp1', 'w1'].map((name) => it.machine(name).config === it.texts.get(name))).toEqual([true, true]);
  expect([imageOf(it, 'DaemonSet', 'kube-proxy'), (await verify(it)).state]).toEqual([
    expect.stringContaining('v1.34.3'),
    'healthy',
  ]);
});

test.concurrent('from an older checkout, the loss of the backup schedule is a step that needs approval', async () => {
  const it = await cluster({ spec: { backup: {} } });
  await scheduleCluster(
    service.client,
    { spec: parseSpec(it.spec), applied: true },
    'a queue with no worker',
    86_400_000,
  );
  try {
    const run = await startApply(it, undefined, { backup: undefined });
    expect(describePlan(await waitingPlan(run)).join('\n')).toContain(`backup/${it.name} is deleted`);
    await run.signal('reject');
    await failureOf(run.result());
    expect((await service.client.schedule.getHandle(`backup/${it.name}`).describe()).scheduleId).toBe(
      `backup/${it.name}`,
    );
  } finally {
    await deleteSchedules(service.client, it.spec);
  }
});

test.concurrent('verify goes by the applied spec, and a paused run plans again when it goes on', async () => {
  const it = await cluster({ workers: 2, spec: { roll: { pauseAfterFirst: true } } });
  const listed = (await listClusters({ env: service.env })).clusters.find((entry) => entry.cluster === it.name);
  expect(listed).toMatchObject({ state: 'healthy', versions: { talos: ['v1.12.6'] } });
  for (const name of ['w1', 'w2']) await it.pin(name, it.config(name, { patch: LIVE }));
  expect(describePlan(await planOf(it))).toContain('Changes on w1, w2: machine.sysctls');
  expect(await service.run('verifyCluster', it.spec)).toMatchObject({ state: 'healthy' });

  const run = await it.start();
  await it.statusWhen(({ phase }) => phase === 'paused');
  expect((await failureOf(verify(it))).details).toMatchObject({ report: { state: 'changing' } });
  it.machine('w2').editConfig((text) => `${text}# by another run\n`);
  await run.signal('continue');
  expect((await failureOf(run.result())).problems).toMatchObject([{ type: 'ConfigDrift', node: 'w2' }]);
  expect(it.machine('w2').config).toContain('by another run');
});

test.concurrent('a node is renamed by up, and its earlier Node goes', async () => {
  const it = await cluster({ workers: 1 });
  it.node('w1').name = 'db1';
  await it.pin('db1', it.config('db1'));
  expect(await apply(it)).toMatchObject({ state: 'healthy' });
  expect([nodeNames(it), (await verify(it)).state, (await planOf(it)).steps.some(isChange)]).toEqual([
    ['cp1', 'db1'],
    'healthy',
    false,
  ]);
});

test.concurrent('a running node is moved to another static address by up', async () => {
  const range = freshRange();
  const it = await cluster({ range, workers: 1, nodes: { w1: { config: staticAddress(range.at(12)) } } });
  it.node('w1').address = range.at(60);
  await it.pin('w1', it.config('w1', staticAddress(range.at(60))));
  expect(await apply(it)).toMatchObject({ state: 'healthy', roll: { nodes: [{}, { action: 'rebooted' }] } });
  expect([it.sim.journal.eventsOf('wiped'), (await verify(it)).state]).toEqual([[], 'healthy']);
});

test.concurrent('a dead control plane that is the endpoint is replaced at another address', async () => {
  const range = freshRange();
  const it = await cluster({ controlPlanes: 3, range, configs: { endpoint: range.at(11) } });
  (await declareNew(it, 'cp1')).powerOff();
  expect((await failureOf(replace(it, 'cp1'))).problems).toMatchObject([
    { next: expect.stringMatching(/^Set endpoint .*firstboot replace cp1$/) },
  ]);
  const patch = { cluster: { controlPlane: { endpoint: `https://${it.node('cp1').address}:6443` } } };
  for (const { name } of it.spec.nodes) await it.pin(name, it.config(name, { patch }));
  expect(await replace(it, 'cp1', {}, { acknowledge: ['endpoint-changed'] })).toMatchObject({ healthy: true });
  expect([etcdMembers(it, 'cp2'), (await verify(it)).state]).toEqual([['cp1', 'cp2', 'cp3'], 'healthy']);
});

test.concurrent('a store from before a rebuild is brought up to the running cluster by up', async () => {
  const it = await cluster({});
  const { version: _, ...ledger } = await it.ledger();
  await it.put(it.ledgerPath, { ...ledger, kubeSystemUid: 'of-an-earlier-life' });
  expect((await failureOf(verify(it))).message).toMatch(/store import.*firstboot up/s);
  await apply(it);
  expect([await it.ledger(), (await verify(it)).state]).toMatchObject([{ generation: 2 }, 'healthy']);
});

test.concurrent('a plan asks each machine once', async () => {
  const it = await lab({ controlPlanes: 3, workers: 2, running: true });
  await it.pin('w1', it.config('w1', { patch: LIVE }));
  await planOf(it);
  const reads = it.sim.journal.calls.filter(({ subject }) => subject?.startsWith('MachineStatus'));
  expect(reads.map(({ machine }) => machine).toSorted()).toEqual(it.spec.nodes.map(({ address }) => address));
});
