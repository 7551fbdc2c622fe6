import { expect, test } from '@jest/globals';
import { clusterConfigs } from '../support/configs.js';
import { failsWith, startLab } from './lab.js';

test('bootstrap is refused too early, on a worker and with an unsynced clock', async () => {
  const lab = await startLab({
    workers: 1,
    configured: true,
    machine: { faults: { criHeld: true, clockUnsynced: true } },
  });
  expect(await lab.on(1, 'bootstrap')).toMatchObject(
    failsWith('FailedPrecondition desc = bootstrap is not available yet'),
  );
  for (const machine of lab.sim.machines) machine.setFaults({ criHeld: false });
  expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('FailedPrecondition desc = time is not in sync yet'));
  lab.sim.machine(lab.at(1)).setFaults({ clockUnsynced: false });
  expect(await lab.on(2, 'bootstrap')).toMatchObject(
    failsWith('bootstrap can only be performed on a control plane node'),
  );
  expect(await lab.on(1, 'get etcdmembers local')).toMatchObject(
    failsWith("EtcdMembers.etcd.talos.dev(etcd/local@undefined) doesn't exist"),
  );
  expect([lab.sim.journal.bootstraps.length, lab.sim.journal.acceptedBootstraps.length]).toEqual([3, 0]);
});

test('an empty control plane forms a second cluster, whatever its peers hold', async () => {
  const lab = await startLab({ controlPlanes: 2, running: true, machine: { faults: { cannotJoin: true } } });
  expect((await lab.on(2, 'bootstrap')).code).toBe(0);
  await lab.sim.until(() => lab.sim.machine(lab.at(2)).etcd.healthy);
  expect(lab.sim.clustersFormed).toBe(2);
  expect(await lab.stuckHealth()).toMatchObject(
    failsWith(`consistent across nodes: ${lab.at(2)}: expected to have ["cp1"] members, got ["cp2"]`),
  );
});

test('a reply can be lost after the call was carried out', async () => {
  const lab = await startLab({ configured: true });
  lab.sim.intercept({ method: 'Bootstrap', times: 1, before: () => ({ code: 'Internal', message: 'first try' }) });
  lab.sim.intercept({ method: 'Bootstrap', times: 1, after: () => 'drop' });
  expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('code = Internal desc = first try'));
  expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('code = Unavailable desc = error reading from server'));
  await lab.sim.until(() => lab.sim.clustersFormed === 1);
  expect(lab.sim.journal.bootstraps).toMatchObject([{ accepted: false }, { accepted: true, outcome: 'dropped' }]);
});

test('a second call is accepted while the directory is empty, and a reboot forgets both', async () => {
  const { sim, at } = await startLab({ configured: true, machine: { faults: { etcdHeld: true } } });
  const machine = sim.machine(at(1));
  machine.bootstrap();
  machine.bootstrap();
  machine.reboot();
  machine.setFaults({ etcdHeld: false });
  await sim.until(() => machine.converged);
  expect([machine.etcd.state, sim.clustersFormed]).toEqual(['preparing', 0]);
});

test('without quorum a node has data but no member resource, and it recovers when its peers return', async () => {
  const lab = await startLab({ controlPlanes: 3, running: true });
  const { sim, at } = lab;
  const kubernetes = await lab.kubernetes();
  for (const n of [2, 3]) sim.machine(at(n)).powerOff();
  expect(await lab.get(1, 'etcdmembers')).toEqual([]);
  expect(await lab.on(1, 'etcd members')).toMatchObject(failsWith('code = Unknown desc = etcdserver: no leader'));
  expect((await lab.on(1, 'etcd status')).stdout).toMatch(/0{16} .*etcdserver: no leader/);
  expect((await lab.on(1, 'service etcd')).stdout).toMatch(/HEALTH +Fail/);
  expect((await kubernetes('/readyz')).status).toBe(500);
  sim.machine(at(2)).powerOn();
  await sim.until(() => sim.machine(at(1)).etcd.healthy);
  expect(sim.journal.mostDownAtOnce([at(1), at(2), at(3)])).toBe(2);
});

test('a wiped control plane evicts its old self and rejoins with no bootstrap', async () => {
  const { sim, at, config } = await startLab({ controlPlanes: 3, running: true });
  const machine = sim.machine(at(1));
  machine.wipe();
  machine.configure(config(1));
  await sim.until(() => machine.etcd.healthy);
  expect([machine.etcd.members, sim.journal.eventsOf('evicted').length, sim.clustersFormed]).toEqual([
    ['cp2', 'cp3', 'cp1'],
    1,
    1,
  ]);
});

test('a control plane can stay a learner, or give up joining', async () => {
  const lab = await startLab({ controlPlanes: 3, configured: true });
  const { sim, at } = lab;
  sim.machine(at(2)).setFaults({ staysLearner: true });
  sim.machine(at(3)).giveUpJoining();
  sim.machine(at(1)).bootstrap();
  await sim.until(() => sim.machine(at(2)).etcd.learner);
  expect((await lab.on(1, 'etcd members')).stdout).toMatch(/cp2 .* true/);
  expect((await lab.on(3, 'service etcd')).stdout).toMatch(/STATE +Failed[^]*failed to build initial etcd cluster/);
});

test('etcd calls wait for as long as etcd is not running', async () => {
  const lab = await startLab({ configured: true });
  const members = lab.on(1, 'etcd members');
  await lab.sim.until(() => lab.sim.journal.calls.some((call) => call.method === 'EtcdMemberList'));
  expect(lab.sim.journal.calls.at(-1)?.outcome).toBe('pending');
  lab.sim.machine(lab.at(1)).bootstrap();
  expect((await members).stdout).toContain('cp1');
});

test('a rebuild has the same member id and another kube-system UID', async () => {
  const lab = await startLab({ workers: 1, running: true });
  const machine = lab.sim.machine(lab.at(1));
  const [member, uid] = [await lab.get(1, 'etcdmembers'), lab.sim.kubernetes().uid];
  machine.wipeEtcd();
  await lab.sim.until(() => machine.converged);
  machine.bootstrap();
  await lab.sim.until(() => lab.sim.clustersFormed === 2 && lab.sim.kubernetes().nodes.size === 2);
  expect(await lab.get(1, 'etcdmembers')).toEqual(member);
  expect(lab.sim.kubernetes().uid).not.toBe(uid);
});

test('a machine of another cluster does not join, and one of type init bootstraps itself', async () => {
  const { sim, at } = await startLab({ running: true });
  const patch = { machine: { type: 'init' } };
  const config = clusterConfigs({ endpoint: at(101) }).config({ role: 'controlplane', hostname: 'other', patch });
  const other = await sim.addMachine({ address: at(9), config });
  await sim.until(() => other.etcd.healthy);
  expect([other.etcd.members, sim.machine(at(1)).etcd.members]).toEqual([['other'], ['cp1']]);
});
