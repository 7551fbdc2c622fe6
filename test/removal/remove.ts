import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { lossOf } from '../../src/domain/plan/loss.js';
import { freshRange } from '../support/addresses.js';
import { startCaddy } from '../support/caddy.js';
import { failureOf } from '../support/harness.js';
import { until } from '../support/until.js';
import { apply } from '../workflows/apply/support.js';
import {
  cluster,
  etcdMembers,
  lab,
  nodeNames,
  received,
  remove,
  service,
  SOON,
  start,
  undeclare,
  verify,
} from './support.js';

const DISKS = [
  { name: 'sda' },
  { name: 'sdb', serial: 'CEPH1', holds: { filesystem: 'bluestore' } },
  { name: 'sdc', serial: 'PHOTOS', holds: { filesystem: 'xfs' } },
];

test.concurrent(
  'an opened encrypted volume is no disk that a reset keeps, and a volume on the system disk is',
  async () => {
    const encryption = { provider: 'luks2', keys: [{ nodeID: {}, slot: 0 }] };
    const documents = [
      { apiVersion: 'v1alpha1', kind: 'VolumeConfig', name: 'STATE', encryption },
      {
        apiVersion: 'v1alpha1',
        kind: 'UserVolumeConfig',
        name: 'data',
        provisioning: { diskSelector: { match: 'system_disk' }, minSize: '1GiB' },
      },
    ];
    const it = await cluster({ workers: 2, nodes: { w2: { config: { documents } } } });
    undeclare(it, 'w2');
    const plan = await service.run('planRemoval', { command: 'remove', spec: it.spec, node: 'w2' });
    expect(lossOf(plan).consequences.filter((line) => line.includes('keeps'))).toEqual([
      expect.stringContaining('keeps u-data on its system disk'),
    ]);
    expect((await failureOf(remove(it, 'w2', { wipeDisks: ['/dev/dm-0'] }))).message).toContain(
      'names none of its disks',
    );
  },
);

test.concurrent(
  'a worker is drained, wiped by label with only the named data disk, and leaves no Node behind',
  async () => {
    const it = await cluster({
      workers: 2,
      nodes: { w2: { machine: { disks: DISKS, faults: { noBootMedium: true } } } },
    });
    const w2 = it.machine('w2');
    it.sim.kubernetes().addPod({ name: 'db', node: 'w2', volumes: ['local', 'network'] });
    for (const [node, says] of [
      ['w2', 'is still declared'],
      ['w9', 'has no node "w9"'],
    ] as const)
      expect(await failureOf(remove(it, node))).toMatchObject({
        type: 'InvalidSpec',
        message: expect.stringContaining(says),
      });
    undeclare(it, 'w2');
    expect((await failureOf(remove(it, 'w2', { gone: true }))).message).toContain('answers, so it is not gone');
    expect((await failureOf(remove(it, 'w2', { wipeDisks: ['/dev/sda'] }))).message).toContain('/dev/sdb, /dev/sdc');
    expect((await failureOf(remove(it, 'w2', { plan: 'sha256:0' }))).type).toBe('PlanStale');
    expect(it.sim.journal.changing).toEqual([]);

    const plan = await service.run('planRemoval', {
      command: 'remove',
      spec: it.spec,
      node: 'w2',
      wipeDisks: ['CEPH1'],
    });
    expect(plan.departures).toMatchObject([{ action: 'reset', volumes: [{ name: 'pv-db-0', claim: 'default/db-0' }] }]);
    const result = await remove(it, 'w2', { wipeDisks: ['CEPH1'], plan: plan.digest });
    expect(result.node).toMatchObject({ outcome: 'wiped', disksWiped: ['/dev/sdb'], disksKept: ['/dev/sdc'] });
    expect([w2.stage, w2.labelsOn('/dev/sdb'), w2.labelsOn('/dev/sdc')]).toEqual(['maintenance', [], ['xfs']]);
    expect(received(it)).toEqual([['Reset', w2.address]]);
    const order = ['pod-evicted', 'wiped', 'node-deleted'];
    expect([...new Set(it.sim.journal.events.map(({ type }) => type))].filter((type) => order.includes(type))).toEqual(
      order,
    );
    expect(nodeNames(it)).toEqual(['cp1', 'w1']);
    expect((await verify(it)).state).toBe('healthy');
    expect(await remove(it, 'w2')).toEqual({ cluster: it.name, meshUpdated: [] });
  },
);

test.concurrent(
  'the leader hands over and leaves after a backup, with each call dialled to a node itself',
  async () => {
    const it = await cluster({ controlPlanes: 3 });
    const [cp1, cp2, cp3] = it.spec.nodes.map(({ address }) => address);
    const talosconfig = parse(it.configs.talosconfig);
    talosconfig.contexts[talosconfig.context].endpoints = [cp1, cp2, cp3];
    await it.put('talosconfig', { talosconfig: stringify(talosconfig) });
    undeclare(it, 'cp1');
    expect((await service.run('planCluster', it.spec)).warnings).toEqual([
      expect.stringContaining('even-control-planes'),
      expect.stringContaining('firstboot remove cp1'),
    ]);
    expect((await apply(it)).warnings).toEqual([expect.stringContaining('firstboot remove cp1')]);
    expect(received(it)).toEqual([]);

    expect((await remove(it, 'cp1')).snapshot).toEqual(expect.any(String));
    expect(received(it)).toEqual(['EtcdForfeitLeadership', 'EtcdLeaveCluster', 'Reset'].map((method) => [method, cp1]));
    const calls = it.sim.journal.calls.filter(({ api }) => api === 'talos');
    expect(calls.filter(({ machine, address }) => machine !== address)).toEqual([]);
    const methods = calls.map(({ method }) => method);
    expect(methods.slice(0, methods.indexOf('EtcdForfeitLeadership'))).toContain('EtcdSnapshot');
    expect(etcdMembers(it, 'cp2')).toEqual(['cp2', 'cp3']);
    expect(parse((await it.get('talosconfig')).talosconfig).contexts[talosconfig.context].endpoints).toEqual([
      cp2,
      cp3,
    ]);
    expect((await it.ledger()).controlPlanes.map(({ name }: { name: string }) => name)).toEqual(['cp2', 'cp3']);
    expect((await verify(it)).state).toBe('healthy');
  },
);

test.concurrent('a stuck control plane is not erased while that would cost the quorum', async () => {
  const it = await cluster({ controlPlanes: 3 });
  it.machine('cp2').powerOff();
  undeclare(it, 'cp3');
  expect(await failureOf(remove(it, 'cp3'))).toMatchObject({
    type: 'QuorumAtRisk',
    message: expect.stringMatching(/would need 2 of 2 votes.*firstboot remove cp2 --gone/),
  });
  it.machine('cp3').setFaults({ etcdCutOff: true });
  expect((await failureOf(remove(it, 'cp3'))).type).toBe('QuorumAtRisk');
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('a control plane is added only after the dead one, which alone is wiped when it returns', async () => {
  const it = await cluster({ controlPlanes: 3 });
  const cp3 = it.machine('cp3');
  cp3.powerOff();
  undeclare(it, 'cp3');
  await it.addNode('cp4');
  expect(await failureOf(apply(it))).toMatchObject({
    type: 'QuorumAtRisk',
    message: expect.stringContaining('firstboot remove cp3 --gone'),
  });
  expect(await failureOf(remove(it, 'cp3', {}, SOON))).toMatchObject({
    type: 'NodeUnreachable',
    message: expect.stringContaining('--gone'),
  });
  expect(it.sim.journal.changing).toEqual([]);

  expect(await remove(it, 'cp3', { gone: true })).toMatchObject({ node: { outcome: 'gone' } });
  expect(received(it).map(([method]) => method)).toEqual(['EtcdRemoveMemberByID']);
  expect((await verify(it)).state).toBe('healthy');
  await apply(it);
  expect(etcdMembers(it)).toEqual(['cp1', 'cp2', 'cp4']);

  cp3.powerOn();
  await until(() => cp3.converged);
  expect((await failureOf(verify(it))).message).toMatch(/has come back with its old data.*firstboot remove cp3/);
  it.sim.journal.clear();
  await remove(it, 'cp3');
  expect([received(it), cp3.stage]).toEqual([[['Reset', cp3.address]], 'maintenance']);
  expect((await verify(it)).state).toBe('healthy');
});

test.concurrent('whatever now has the address of the node is sent nothing', async () => {
  const [it, other] = await Promise.all([cluster({ workers: 1 }), lab()]);
  const { address } = it.machine('w1');
  const config = it.config('w1');
  it.machine('w1').powerOff();
  undeclare(it, 'w1');
  const stranger = await it.sim.addMachine({ address: it.range.at(99), config });
  stranger.setLease(address);
  await until(() => stranger.converged);
  expect((await failureOf(remove(it, 'w1'))).type).toBe('WrongMachine');
  stranger.powerOff();

  const foreign = await it.sim.addMachine({ address: it.range.at(98), config: other.config('cp1') });
  foreign.setLease(address);
  await until(() => foreign.converged);
  expect((await failureOf(remove(it, 'w1'))).type).toBe('ForeignNode');
  expect(await remove(it, 'w1', { gone: true })).toMatchObject({ node: { outcome: 'gone' } });
  expect(received(it)).toEqual([]);
});

test.concurrent(
  'a budget, a dropped reset and a hung one each stop the run, and a revert lifts the cordon',
  async () => {
    const it = await cluster({ workers: 1 });
    const [w1, kubernetes, declared] = [it.machine('w1'), it.sim.kubernetes(), it.spec.nodes];
    kubernetes.addPod({ name: 'db', node: 'w1', labels: { app: 'db' } });
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
    undeclare(it, 'w1');
    expect(await failureOf(remove(it, 'w1', {}, SOON))).toMatchObject({
      type: 'DrainTimeout',
      message: expect.stringContaining('default/db'),
    });
    expect(received(it)).toEqual([]);
    await apply(it, { nodes: declared });
    expect(it.sim.journal.eventsOf('uncordoned')).toHaveLength(1);

    kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
    w1.setFaults({ dropsResets: true });
    const patient = { timeouts: { reach: '3s' } };
    expect(await failureOf(remove(it, 'w1', {}, patient))).toMatchObject({
      type: 'ResetFailed',
      message: expect.stringContaining('keeps running'),
    });
    w1.setFaults({ dropsResets: false, hangsUnmounting: true });
    expect(await failureOf(remove(it, 'w1', {}, SOON))).toMatchObject({
      type: 'ResetFailed',
      message: expect.stringContaining('power it off and on'),
    });
    expect(nodeNames(it)).toContain('w1');
    w1.setFaults({ hangsUnmounting: false });
    w1.powerOff();
    w1.powerOn();
    await remove(it, 'w1');
    expect([w1.stage, nodeNames(it)]).toEqual(['maintenance', ['cp1']]);
  },
);

test.concurrent('a container is stopped, and is remembered as not erased', async () => {
  const it = await cluster({ workers: 1, nodes: { w1: { machine: { platform: 'container' } } } });
  undeclare(it, 'w1');
  expect(await remove(it, 'w1')).toMatchObject({
    node: { outcome: 'stopped' },
    warnings: [expect.stringContaining('Delete it with its volumes')],
  });
  expect([it.machine('w1').stage, nodeNames(it)]).toEqual(['off', ['cp1']]);
  it.machine('w1').powerOn();
  await until(() => it.machine('w1').converged);
  expect((await failureOf(verify(it))).message).toContain('has come back');
});

test.concurrent('the child that takes a node out sends nothing when it is started by hand', async () => {
  const it = await cluster({ workers: 1 });
  undeclare(it, 'w1');
  it.machine('w1').setFaults({ dropsResets: true });
  const run = await start(it, 'removeNode', { node: 'w1' }, SOON);
  await failureOf(run.result());
  const { events } = await run.fetchHistory();
  const [payload] = events!.flatMap(
    (event) => event.startChildWorkflowExecutionInitiatedEventAttributes?.input?.payloads ?? [],
  );
  const job = JSON.parse(Buffer.from(payload!.data!).toString());
  it.sim.journal.clear();
  expect((await failureOf(service.run('leaveNode', job))).type).toBe('SpecNotPrepared');
  expect(
    (await failureOf(service.run('leaveNode', { ...job, reportTo: { ...job.reportTo, lock: undefined } }))).type,
  ).toBe('SpecNotPrepared');
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('the holder of the VIP is removed, and no Talos call goes to the address that moves', async () => {
  const range = freshRange();
  const vip = range.at(250);
  const network = { interfaces: [{ interface: 'eth0', dhcp: true, vip: { ip: vip } }] };
  const it = await cluster({ controlPlanes: 3, range, configs: { patch: { machine: { network } } } });
  const [cp1, cp2] = [it.machine('cp1'), it.machine('cp2')];
  const talosconfig = parse(it.configs.talosconfig);
  talosconfig.contexts[talosconfig.context].endpoints = [vip];
  await it.put('talosconfig', { talosconfig: stringify(talosconfig) });
  expect([cp1.holdsVip(vip), cp2.holdsVip(vip)]).toEqual([true, false]);

  undeclare(it, 'cp1');
  await remove(it, 'cp1');
  expect([cp1.holdsVip(vip), cp2.holdsVip(vip)]).toEqual([false, true]);
  expect([cp1.stage, etcdMembers(it, 'cp2'), nodeNames(it)]).toEqual(['maintenance', ['cp2', 'cp3'], ['cp2', 'cp3']]);
  expect(it.sim.journal.calls.filter(({ api, machine, address }) => api === 'talos' && machine !== address)).toEqual(
    [],
  );
});

test.concurrent('a removed node is out of the ingress, which keeps the others', async () => {
  const caddy = await startCaddy();
  try {
    const routes = [{ host: 'app.example.com', nodePort: 30080, tls: 'off' as const }];
    const it = await cluster({ workers: 2, spec: { ingress: { ...caddy.ingress, routes } } });
    const workers = ['w1', 'w2'].map((name) => `${it.node(name).address}:30080`);
    const served = async (): Promise<string[]> => {
      const config = JSON.stringify(await caddy.config());
      return workers.filter((upstream) => config.includes(upstream));
    };
    expect(await served()).toEqual(workers);
    undeclare(it, 'w2');
    expect(await remove(it, 'w2')).toMatchObject({ ingress: { action: 'loaded' } });
    expect(await served()).toEqual([workers[0]]);
  } finally {
    await caddy.stop();
  }
});
