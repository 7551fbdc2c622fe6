// With default settings, no command costs a volume or a pod that its plan has not named.
import { expect, test } from '@jest/globals';
import { describePlan } from '../../src/domain/plan/summary.js';
import { backUp, planRestore, restore } from '../backup/support.js';
import { cluster, lab, received, remove, replace, service, undeclare } from '../removal/support.js';
import { failureOf } from '../support/harness.js';
import { until } from '../support/until.js';
import { apply } from './apply/support.js';

const NEEDS_REBOOT = { machine: { env: { A: 'b' } } };

test.concurrent(
  "a stranger in maintenance mode at a member's address gets nothing from up, and replace takes it on",
  async () => {
    const it = await cluster({ workers: 1 });
    const { address } = it.node('w1');
    it.machine('w1').powerOff();
    await it.sim.addMachine({
      address,
      uuid: '11111111-2222-3333-4444-555555555555',
      mac: '02:11:22:33:44:55',
      serial: 'OTHER',
    });
    expect(await failureOf(apply(it))).toMatchObject({
      type: 'WrongMachine',
      message: expect.stringContaining('firstboot replace w1'),
    });
    expect(received(it)).toEqual([]);
    expect(await replace(it, 'w1')).toMatchObject({ healthy: true });
  },
);

test.concurrent('a volume whose keys are locked to STATE must be named before its node is reset', async () => {
  const volume = {
    kind: 'UserVolumeConfig',
    name: 'data',
    provisioning: { diskSelector: { match: '!system_disk' }, maxSize: '10GiB' },
    encryption: { provider: 'luks2', keys: [{ slot: 0, nodeID: {}, lockToState: true }] },
  };
  const w1 = { config: { documents: [volume] }, machine: { disks: [{ name: 'sda' }, { name: 'sdb' }] } };
  const it = await cluster({ workers: 1, nodes: { w1 } });
  const machine = it.machine('w1');
  const named = expect.stringMatching(/unreadable for ever: u-data.*--wipe-disk/s);
  const destroying = await service.run('planRemoval', { command: 'destroy', spec: it.spec, confirm: it.name });
  expect(destroying.problems).toMatchObject([{ type: 'DiskHoldsData', next: expect.stringContaining('w1:u-data') }]);
  expect(await failureOf(replace(it, 'w1'))).toMatchObject({ type: 'DiskHoldsData', message: named });
  undeclare(it, 'w1');
  expect(await failureOf(remove(it, 'w1'))).toMatchObject({ type: 'DiskHoldsData', message: named });
  expect([received(it), machine.userVolumes]).toMatchObject([[], [{ readable: true }]]);

  const plan = await service.run('planRemoval', {
    command: 'remove',
    spec: it.spec,
    node: 'w1',
    wipeDisks: ['u-data'],
  });
  expect(describePlan(plan).join('\n')).toMatch(/Erases on w1 .*: the volume u-data.*but nothing will open u-data/s);
  await remove(it, 'w1', { wipeDisks: ['u-data'] });
  expect(machine.userVolumes).toMatchObject([{ readable: false }]);
});

test.concurrent('restore and destroy list the local volumes that they erase', async () => {
  const it = await cluster({});
  it.sim.kubernetes().addPod({ name: 'db', node: 'cp1', volumes: ['local'] });
  await backUp(it);
  const plans = [
    await planRestore(it, { replaceRunning: true }),
    await service.run('planRemoval', { command: 'destroy', spec: it.spec, confirm: it.name }),
  ];
  for (const plan of plans)
    expect(describePlan(plan).join('\n')).toContain('the local volume pv-db-0 of the claim default/db-0');
});

test.concurrent('a restore leaves /var where etcd has a partition of its own', async () => {
  const documents = [{ kind: 'VolumeConfig', name: 'ETCD', provisioning: { maxSize: '8GiB' } }];
  const it = await cluster({ version: '1.14' });
  // An older talosctl does not validate this document, so it is in no pin.
  it.machine('cp1').editConfig(() => it.config('cp1', { documents }));
  it.machine('cp1').reboot();
  await it.sim.until(() => it.machine('cp1').stage === 'running');
  await backUp(it);
  await restore(it, { replaceRunning: true });
  expect(it.sim.journal.calls.flatMap(({ method, subject }) => (method === 'Reset' ? subject : []))).toEqual(['ETCD']);
});

test.concurrent('a control plane that runs workloads is drained, and its budget holds its reboot', async () => {
  const it = await cluster({ controlPlanes: 3, spec: { backup: false } });
  const kubernetes = it.sim.kubernetes();
  kubernetes.addPod({ name: 'db', node: 'cp1', labels: { app: 'db' } });
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
  await it.pin('cp1', it.config('cp1', { patch: NEEDS_REBOOT }));
  expect([(await failureOf(apply(it, { roll: { drainTimeout: '1s' } }))).type, received(it)]).toEqual([
    'DrainTimeout',
    [],
  ]);
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
  expect(await apply(it)).toMatchObject({ state: 'healthy' });
  expect(it.sim.journal.eventsOf('pod-evicted')).toHaveLength(1);
});

test.concurrent('a pod without a controller holds a drain until that is acknowledged', async () => {
  const it = await cluster({ workers: 1 });
  const kubernetes = it.sim.kubernetes();
  kubernetes.addPod({ name: 'by-hand', node: 'w1', owner: 'none' });
  await it.pin('w1', it.config('w1', { patch: NEEDS_REBOOT }));
  const held = { type: 'DrainBlocked', message: expect.stringContaining('default/by-hand') };
  expect([await failureOf(apply(it)), await failureOf(replace(it, 'w1'))]).toMatchObject([held, held]);
  expect(it.sim.journal.changing).toEqual([]);
  expect(await apply(it, { acknowledge: ['unmanaged-pods'] })).toMatchObject({ state: 'healthy' });
});

test.concurrent('a worker whose kubelet is down is rebooted without waiting for its pods', async () => {
  const it = await lab({ workers: 1, running: true });
  await apply(it);
  it.sim.kubernetes().addPod({ name: 'db', node: 'w1', labels: { app: 'db' } });
  it.sim.kubernetes().setDisruptionBudget('db', { app: 'db' }, 0);
  it.machine('w1').setFaults({ nodeNotReady: true });
  await until(async () => (await service.run('verifyCluster', it.spec).catch(() => 'degraded')) === 'degraded');
  it.sim.intercept({ method: 'Reboot', after: () => it.machine('w1').setFaults({ nodeNotReady: false }) });
  await it.pin('w1', it.config('w1', { patch: NEEDS_REBOOT }));
  expect(await apply(it, { roll: { drainTimeout: '5s' } })).toMatchObject({
    roll: { nodes: [{}, { action: 'rebooted' }] },
  });
});
