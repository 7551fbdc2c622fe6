import { describe, expect, test } from '@jest/globals';
import { deleteNode, readWorkloads } from '../../src/adapters/kubernetes/removal.js';
import { failsWith, type Lab, startLab } from './lab.js';
import { expectSameRequest, talos, to, valueOf, withKubernetes } from './port.js';

const BY_LABEL = { graceful: false, reboot: true, system: ['STATE', 'EPHEMERAL'] } as const;
const on = (lab: Lab, n: number) => lab.sim.machine(lab.at(n));
const idOf = async (lab: Lab, n: number) => valueOf(await talos.etcdStatus(to(lab, n))).memberId;
const happened = (lab: Lab, type: Parameters<Lab['sim']['journal']['eventsOf']>[0]) =>
  lab.sim.until(() => lab.sim.journal.eventsOf(type).length > 0);

describe('etcd', () => {
  test('has another leader after a forfeit, and a member that leaves joins again at its next boot', async () => {
    const lab = await startLab({ controlPlanes: 3, running: true });
    const first = await idOf(lab, 1);
    expect(valueOf(await talos.etcdStatus(to(lab, 2))).leaderId).toBe(first);
    expect((await lab.on(2, 'etcd forfeit-leadership')).code).toBe(0);
    expect(valueOf(await talos.etcdStatus(to(lab, 2))).leaderId).toBe(first);
    expect(await talos.forfeitLeadership(to(lab, 1))).toEqual({ outcome: 'accepted' });
    expect(valueOf(await talos.etcdStatus(to(lab, 2))).leaderId).not.toBe(first);

    expect((await lab.on(3, 'etcd leave')).code).toBe(0);
    expect(await talos.leaveEtcd(to(lab, 2))).toEqual({ outcome: 'accepted' });
    expect((await talos.etcdDirectory(to(lab, 2))).ok).toBe(false);
    expect(await talos.leaveEtcd(to(lab, 1))).toMatchObject({ outcome: 'refused', why: 'only-member' });
    expect(await talos.forfeitLeadership(to(lab, 1))).toMatchObject({ outcome: 'refused', why: 'only-member' });
    on(lab, 3).reboot();
    await lab.sim.until(() => on(lab, 3).etcd.healthy);
    expect(on(lab, 1).etcd.members).toEqual(['cp1', 'cp3']);
    for (const method of ['EtcdForfeitLeadership', 'EtcdLeaveCluster']) expectSameRequest(lab, method);
  });

  test('adds no member while a voter is down, and a removed one that returns restarts in a loop', async () => {
    const lab = await startLab({ controlPlanes: 3, running: true });
    const [live, dead] = [await idOf(lab, 2), await idOf(lab, 3)];
    on(lab, 3).powerOff();
    const added = await lab.sim.addMachine({
      address: lab.at(4),
      config: lab.config(4, { role: 'controlplane', hostname: 'cp4' }),
    });
    await happened(lab, 'join-refused');
    expect(await talos.removeMember(to(lab, 1), live)).toMatchObject({ outcome: 'refused', why: 'no-quorum' });
    lab.sim.journal.clear();
    expect((await lab.on(1, `etcd remove-member ${dead}`)).code).toBe(0);
    expect(await talos.removeMember(to(lab, 1), dead)).toMatchObject({ outcome: 'refused', why: 'not-found' });
    expectSameRequest(lab, 'EtcdRemoveMemberByID');
    await lab.sim.until(() => added.etcd.healthy);

    on(lab, 3).powerOn();
    await lab.sim.until(() => on(lab, 3).converged);
    expect(valueOf(await talos.services(to(lab, 3)))).toContainEqual(
      expect.objectContaining({ id: 'etcd', cause: 'restarting' }),
    );
    expect(on(lab, 3).etcd).toMatchObject({ hasData: true, healthy: false, members: ['cp1', 'cp2', 'cp4'] });
  });

  test('takes one learner at a time', async () => {
    const lab = await startLab({ controlPlanes: 3, running: true, machine: { faults: { staysLearner: true } } });
    expect(on(lab, 1).etcd.members).toEqual(['cp1', 'cp2']);
    on(lab, 2).setFaults({ staysLearner: false });
    await lab.sim.until(() => on(lab, 3).etcd.learner);
  });

  test('of two members cannot lose a dead one, and a call whose reply is lost is unknown', async () => {
    const lab = await startLab({ controlPlanes: 2, running: true });
    const other = await idOf(lab, 2);
    on(lab, 2).powerOff();
    expect(await talos.removeMember(to(lab, 1), other)).toMatchObject({ outcome: 'refused', why: 'no-quorum' });
    expect(await talos.leaveEtcd(to(lab, 1))).toMatchObject({ outcome: 'refused', why: 'not-healthy' });
    on(lab, 2).powerOn();
    await lab.sim.until(() => on(lab, 2).etcd.healthy);
    lab.sim.intercept({ method: 'EtcdRemoveMemberByID', after: () => 'drop' });
    expect(await talos.removeMember(to(lab, 1), other)).toMatchObject({ outcome: 'unknown' });
    expect(on(lab, 1).etcd.members).toEqual(['cp1']);
  });
});

describe('a reset', () => {
  const disks = ['sda', 'sdb', 'sdc'].map((name) => ({
    name,
    ...(name !== 'sda' && { holds: { filesystem: 'xfs' } }),
  }));

  test('by label returns to maintenance mode, wipes only the disks that it names, and talosctl follows it', async () => {
    const lab = await startLab({ workers: 2, running: true, machine: { disks, faults: { noBootMedium: true } } });
    const flags = '--graceful=false --reboot --system-labels-to-wipe STATE,EPHEMERAL --user-disks-to-wipe /dev/sdb';
    expect(await lab.on(2, `reset ${flags}`)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('post check passed'),
    });
    expect(await talos.reset(to(lab, 3), { ...BY_LABEL, userDisks: ['/dev/sdb'] })).toEqual({ outcome: 'accepted' });
    expectSameRequest(lab, 'Reset');
    await lab.sim.until(() => on(lab, 3).stage === 'maintenance');
    expect(disks.map(({ name }) => on(lab, 3).labelsOn(`/dev/${name}`))).toEqual([['EFI', 'META'], [], ['xfs']]);

    await talos.reset(to(lab, 1), { graceful: false, reboot: true, system: 'whole' });
    await happened(lab, 'hung');
    expect([on(lab, 1).stage, on(lab, 1).labelsOn('/dev/sda')]).toEqual(['off', []]);
  });

  test('of user disks alone keeps the node, and one that names what the node lacks is refused', async () => {
    const lab = await startLab({ running: true, machine: { disks } });
    for (const [options, why] of [
      [{ system: ['EPHEMERAL', 'ETCD'] }, 'label'],
      [{ userDisks: ['/dev/sdz'] }, 'disk'],
      [{ userDisks: ['/dev/sda'] }, 'disk'],
    ] as const)
      expect(await talos.reset(to(lab, 1), { ...BY_LABEL, ...options })).toMatchObject({ outcome: 'refused', why });
    await expect(talos.reset(to(lab, 1), { ...BY_LABEL, system: [] })).rejects.toThrow('needs a label');
    await talos.reset(to(lab, 1), { ...BY_LABEL, system: 'nothing', userDisks: ['/dev/sdc'] });
    await happened(lab, 'came-back');
    await lab.sim.until(() => on(lab, 1).labelsOn('/dev/sdc').length === 0 && on(lab, 1).etcd.healthy);
    expect(lab.sim.clustersFormed).toBe(1);
  });

  test('that cannot leave etcd reboots with nothing erased', async () => {
    const lab = await startLab({ running: true });
    expect(await lab.on(1, 'reset --reboot --system-labels-to-wipe STATE,EPHEMERAL')).toMatchObject(
      failsWith('failed to leave cluster'),
    );
    await lab.sim.until(() => on(lab, 1).etcd.healthy);
    expect(lab.sim.journal.eventsOf('wiped')).toEqual([]);
  });

  test('is acknowledged and dropped during a reboot, and a reboot aborts one that hangs', async () => {
    const lab = await startLab({ workers: 1, running: true });
    on(lab, 1).setTimes({ shutdown: 600_000 });
    await talos.reboot(to(lab, 1));
    expect(await talos.reset(to(lab, 1), BY_LABEL)).toEqual({ outcome: 'accepted' });
    expect([on(lab, 1).stage, lab.sim.journal.eventsOf('dropped').length]).toEqual(['rebooting', 1]);

    const { bootId } = on(lab, 2);
    on(lab, 2).setFaults({ hangsUnmounting: true });
    await talos.reset(to(lab, 2), BY_LABEL);
    await happened(lab, 'hung');
    expect(on(lab, 2).stage).toBe('resetting');
    await talos.reboot(to(lab, 2));
    await lab.sim.until(() => on(lab, 2).bootId !== bootId);
    expect(on(lab, 2).config).toBeDefined();
  });

  test('of EPHEMERAL on Talos 1.14 spares an ETCD partition, unless that is named too', async () => {
    const lab = await startLab({ version: '1.14', configured: true });
    const machine = on(lab, 1);
    machine.editConfig(
      (config) =>
        `${config}\n---\napiVersion: v1alpha1\nkind: VolumeConfig\nname: ETCD\nprovisioning: {maxSize: 8GiB}\n`,
    );
    machine.reboot();
    await lab.sim.until(() => machine.converged);
    machine.bootstrap();
    await lab.sim.until(() => machine.etcd.healthy);
    const survives = async (system: ['EPHEMERAL', ...'ETCD'[]]) => {
      const { bootId } = machine;
      expect(await talos.reset(to(lab, 1), { ...BY_LABEL, system })).toEqual({ outcome: 'accepted' });
      await lab.sim.until(() => machine.bootId !== bootId && machine.converged);
      return machine.etcd.hasData;
    };
    expect([await survives(['EPHEMERAL']), await survives(['EPHEMERAL', 'ETCD'])]).toEqual([true, false]);
  });
});

test("a node's local volumes are listed, and its Node is deleted only if it is still the same one", async () => {
  const lab = await startLab({ workers: 2, running: true });
  const kubernetes = lab.sim.kubernetes();
  kubernetes.addPod({ name: 'db', node: 'w2', volumes: ['local', 'network', 'emptyDir', 'hostPath'] });
  kubernetes.addPod({ name: 'agent', node: 'w2', owner: 'DaemonSet', volumes: ['hostPath'] });
  kubernetes.addPod({ name: 'elsewhere', node: 'w3', volumes: ['local', 'hostPath'] });
  await withKubernetes(lab, async (api) => {
    expect(valueOf(await readWorkloads(api)).get('w2')?.volumes).toEqual([
      { kind: 'persistentVolume', name: 'pv-db-0', claim: 'default/db-0' },
      { kind: 'hostPath', name: 'db-3', pod: 'default/db' },
    ]);
    const { uid } = kubernetes.node('w2');
    const answers = [];
    for (const which of ['another', uid, uid]) answers.push(valueOf(await deleteNode(api, 'w2', which)));
    expect(answers).toEqual(['absent', 'deleted', 'absent']);
  });
  on(lab, 2).editConfig((config) => `${config}# edited\n`);
  expect([kubernetes.nodes.has('w2'), kubernetes.pods('w2')]).toEqual([false, []]);
});
