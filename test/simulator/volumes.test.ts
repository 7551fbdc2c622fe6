import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { startLab } from './lab.js';
import { talos, to, valueOf } from './port.js';

const RESET = { graceful: false, reboot: true } as const;
const withDocuments = (config: string, ...documents: object[]): string =>
  [config, ...documents.map((it) => stringify({ apiVersion: 'v1alpha1', ...it }))].join('\n---\n');

function volume(kind: string, name: string, match: string, locks: boolean[]): object {
  const keys = locks.map((lockToState, slot) => ({ slot, nodeID: {}, lockToState }));
  const encryption = keys.length > 0 ? { provider: 'luks2', keys } : undefined;
  return { kind, name, provisioning: { diskSelector: { match }, maxSize: '1GiB' }, encryption };
}

test('a wipe of STATE leaves user volumes, and those whose keys are all locked to it never open again', async () => {
  const lab = await startLab({ configured: true, machine: { disks: [{ name: 'sda' }, { name: 'sdb' }] } });
  const machine = lab.sim.machine(lab.at(1));
  const config = withDocuments(
    machine.config!,
    volume('UserVolumeConfig', 'plain', 'system_disk', []),
    volume('UserVolumeConfig', 'locked', '!system_disk', [true]),
    volume('UserVolumeConfig', 'spare-key', '!system_disk', [true, false]),
    volume('RawVolumeConfig', 'osd', '!system_disk', [true, true]),
  );
  machine.editConfig(() => config);
  expect(machine.userVolumes.map(({ readable }) => readable)).toEqual([true, true, true, true]);

  await talos.reset(to(lab, 1), { ...RESET, system: ['STATE', 'EPHEMERAL'] });
  await lab.sim.until(() => machine.stage === 'maintenance');
  machine.configure(config);
  await lab.sim.until(() => machine.converged);
  expect(machine.userVolumes).toEqual([
    { label: 'u-plain', disk: '/dev/sda', readable: true },
    { label: 'u-locked', disk: '/dev/sdb', readable: false },
    { label: 'u-spare-key', disk: '/dev/sdb', readable: true },
    { label: 'r-osd', disk: '/dev/sdb', readable: false },
  ]);
});

test('on Talos 1.14 an ETCD partition is discovered, and a reset of it alone empties etcd', async () => {
  const lab = await startLab({ version: '1.14' });
  const machine = lab.sim.machine(lab.at(1));
  const etcd = { kind: 'VolumeConfig', name: 'ETCD', provisioning: { maxSize: '8GiB' } };
  machine.configure(withDocuments(lab.config(1, { role: 'controlplane', hostname: 'cp1' }), etcd));
  await lab.sim.until(() => machine.converged);
  machine.bootstrap();
  await lab.sim.until(() => machine.etcd.healthy);
  const { volumes } = valueOf(await talos.read(to(lab, 1), ['volumes'])).resources;
  expect(volumes).toContainEqual(
    expect.objectContaining({ spec: expect.objectContaining({ partition_label: 'ETCD' }) }),
  );

  machine.setFaults({ staysDown: true });
  expect(await talos.reset(to(lab, 1), { ...RESET, system: ['ETCD'] })).toEqual({ outcome: 'accepted' });
  await lab.sim.until(() => machine.stage === 'off');
  expect(machine.etcd.hasData).toBe(false);
  expect(machine.labelsOn('/dev/sda')).toEqual(['EFI', 'META', 'STATE', 'EPHEMERAL']);
});
