import { expect, test } from '@jest/globals';
import { backUp, restore } from '../backup/support.js';
import { freshRange } from '../support/addresses.js';
import { failureOf } from '../support/harness.js';
import { until } from '../support/until.js';
import { apply } from '../workflows/apply/support.js';
import {
  cluster,
  declareNew,
  etcdMembers,
  lab,
  nodeNames,
  received,
  remove,
  replace,
  SOON,
  undeclare,
  verify,
} from './support.js';

const THREE = ['cp1', 'cp2', 'cp3'];

test.concurrent("a dead control plane's member and Node go before its new machine is installed", async () => {
  const it = await cluster({ controlPlanes: 3 });
  it.machine('cp3').powerOff();
  expect((await failureOf(verify(it))).message).toContain('firstboot replace cp3');
  expect((await failureOf(replace(it, 'cp9'))).type).toBe('InvalidSpec');
  await declareNew(it, 'cp3');

  expect(await replace(it, 'cp3')).toMatchObject({ node: { outcome: 'gone' }, healthy: true });
  expect(it.sim.journal.changing.map(({ method }) => method)).toEqual([
    'EtcdRemoveMemberByID',
    'DELETE',
    'ApplyConfiguration',
  ]);
  expect([etcdMembers(it), it.machine('cp3').etcd.healthy, it.sim.clustersFormed]).toEqual([THREE, true, 1]);
  expect((await verify(it)).state).toBe('healthy');
});

test.concurrent('it needs no member on record, as on a cluster of an earlier release', async () => {
  const it = await lab({ controlPlanes: 3, running: true });
  await it.boot();
  await it.put('state/applied', { formatVersion: 1, cluster: it.name, idHash: 'none', generation: 0, members: [] });
  const old = await declareNew(it, 'cp2');
  old.powerOff();
  expect(await replace(it, 'cp2')).toMatchObject({ node: { address: old.address }, healthy: true });
  expect((await verify(it)).state).toBe('healthy');

  old.powerOn();
  await until(() => old.converged);
  expect((await failureOf(verify(it))).message).toContain(`firstboot remove ${old.address}`);
  it.sim.journal.clear();
  await remove(it, old.address);
  expect(it.sim.journal.changing.map(({ method, machine }) => [method, machine])).toEqual([['Reset', old.address]]);
  expect([etcdMembers(it), nodeNames(it)]).toEqual([THREE, THREE]);
});

test.concurrent('a live machine is erased only once its successor has passed every check', async () => {
  const it = await cluster({ controlPlanes: 3 });
  const old = await declareNew(it, 'cp3', { machine: { disks: [{ name: 'vda' }] } });
  expect((await failureOf(replace(it, 'cp3'))).type).toBe('InstallDiskProblem');
  expect(it.sim.journal.changing).toEqual([]);

  it.machine('cp3').setDisks([{ name: 'sda' }]);
  expect(await replace(it, 'cp3')).toMatchObject({ node: { outcome: 'wiped' }, healthy: true });
  expect(received(it)).toEqual([
    ['EtcdLeaveCluster', old.address],
    ['Reset', old.address],
    ['ApplyConfiguration', it.node('cp3').address],
  ]);
  expect([old.stage, etcdMembers(it)]).toEqual(['maintenance', THREE]);
});

test.concurrent('the same machine is replaced as it runs, with a new disk, and without its config', async () => {
  const it = await cluster({ controlPlanes: 3, version: '1.14' });
  const cp2 = it.machine('cp2');
  const newDisk = (): void => {
    cp2.powerOff();
    cp2.setDisks([{ name: 'sda', serial: 'NEW' }]);
    cp2.powerOn();
  };
  for (const [mishap, calls] of [
    [() => {}, ['EtcdLeaveCluster', 'Reset', 'ApplyConfiguration']],
    [newDisk, ['EtcdRemoveMemberByID', 'ApplyConfiguration']],
    [
      () => cp2.loseConfig(),
      ['ApplyConfiguration', expect.stringMatching(/^Etcd(Leave|Remove)/), 'Reset', 'ApplyConfiguration'],
    ],
  ] as const) {
    mishap();
    it.sim.journal.clear();
    expect(await replace(it, 'cp2')).toMatchObject({ healthy: true });
    expect(received(it).map(([method]) => method)).toEqual(calls);
    expect([etcdMembers(it), cp2.etcd.healthy]).toEqual([THREE, true]);
  }
});

test.concurrent('a new machine takes the static address of a live one, which is confirmed at its lease', async () => {
  const it = await lab({ workers: 1 });
  const [old, address] = [it.machine('w1'), it.range.at(210)];
  const network = { interfaces: [{ interface: 'eth0', addresses: [`${address}/8`] }], nameservers: ['192.0.2.53'] };
  await it.pin('w1', it.config('w1', { patch: { machine: { network } } }));
  Object.assign(it.node('w1'), { address, maintenanceAddress: old.address });
  await it.boot();
  const next = await it.sim.addMachine({ address: it.range.at(211) });
  Object.assign(it.node('w1'), { identity: { uuid: next.uuid } });
  it.sim.journal.clear();
  expect((await failureOf(replace(it, 'w1', {}, SOON))).type).toBe('NodeUnreachable');
  expect(it.sim.journal.changing).toEqual([]);

  it.node('w1').maintenanceAddress = next.address;
  expect(await replace(it, 'w1')).toMatchObject({ node: { outcome: 'wiped' }, healthy: true });
  expect([old.stage, next.addresses]).toEqual(['maintenance', expect.arrayContaining([address])]);
});

test.concurrent('one dead of two control planes is refused, and points to restore', async () => {
  const it = await cluster({ controlPlanes: 2 });
  (await declareNew(it, 'cp2')).powerOff();
  const refusal = { type: 'QuorumAtRisk', message: expect.stringContaining('firstboot restore') };
  expect(await failureOf(replace(it, 'cp2'))).toMatchObject(refusal);
  undeclare(it, 'cp2');
  expect(await failureOf(remove(it, 'cp2', { gone: true }))).toMatchObject(refusal);
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('a replacement that stays a learner fails in time, and no other control plane is touched', async () => {
  const it = await cluster({ controlPlanes: 3 });
  (await declareNew(it, 'cp3', { machine: { faults: { staysLearner: true } } })).powerOff();
  const failure = await failureOf(replace(it, 'cp3', {}, { timeouts: { etcd: '8s' } }));
  expect(failure).toMatchObject({
    type: 'EtcdUnresolved',
    message: expect.stringContaining('still an etcd learner'),
  });
  expect(received(it).map(([method]) => method)).toEqual(['EtcdRemoveMemberByID', 'ApplyConfiguration']);

  it.machine('cp3').setFaults({ staysLearner: false });
  it.sim.journal.clear();
  expect(await replace(it, 'cp3')).toMatchObject({ healthy: true });
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('a dead worker does not keep a dead control plane from being replaced', async () => {
  const it = await cluster({ controlPlanes: 3, workers: 1 });
  it.machine('w1').powerOff();
  (await declareNew(it, 'cp3')).powerOff();
  expect(await replace(it, 'cp3')).toMatchObject({
    healthy: false,
    warnings: expect.arrayContaining([expect.stringContaining('w1')]),
  });
  expect(it.machine('cp3').etcd.healthy).toBe(true);
  await declareNew(it, 'w1');
  expect(await replace(it, 'w1')).toMatchObject({ healthy: true });
  expect((await verify(it)).state).toBe('healthy');
});

test.concurrent('without discovery, the endpoint is never left to join by itself', async () => {
  const range = freshRange();
  const configs = { endpoint: range.at(11), patch: { cluster: { discovery: { enabled: false } } } };
  const it = await lab({ controlPlanes: 3, range, configs, spec: { backup: {} } });
  const stranded = (says: string) => ({
    type: 'InvalidSpec',
    message: expect.stringMatching(`cp1 .* is the Kubernetes endpoint, and discovery is off.*${says}`),
  });
  expect(await it.bootFailure({ bootstrapNode: 'cp2' })).toMatchObject(stranded('Set bootstrapNode to cp1'));
  expect(it.sim.journal.changing).toEqual([]);
  await it.boot();
  await backUp(it);

  it.sim.journal.clear();
  const elsewhere = { replaceRunning: true, spec: { bootstrapNode: 'cp2' } };
  expect(await failureOf(restore(it, elsewhere))).toMatchObject(stranded('Set bootstrapNode to cp1'));
  expect(await failureOf(replace(it, 'cp1'))).toMatchObject(stranded('Set endpoint to a control plane that stays'));
  expect(it.sim.journal.changing).toEqual([]);

  const patch = { cluster: { controlPlane: { endpoint: `https://${range.at(12)}:6443` } } };
  for (const name of THREE) await it.pin(name, it.config(name, { patch }));
  expect(await replace(it, 'cp1', {}, { acknowledge: ['endpoint-changed'] })).toMatchObject({ healthy: true });
  expect([etcdMembers(it), new Set(received(it).map(([, machine]) => machine))]).toEqual([
    THREE,
    new Set([range.at(11)]),
  ]);

  // The others still run the old endpoint, so going back to it voids no token and needs no acknowledgement.
  for (const name of THREE) await it.pin(name, it.config(name));
  await apply(it);
  expect((await verify(it)).state).toBe('healthy');
});
