import { expect, test } from '@jest/globals';
import { observeInsecurely } from '../../src/activities/observe.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { type Lab, startLab } from './lab.js';

async function holds(lab: Lab): Promise<Record<string, string | undefined>> {
  const target = { address: lab.at(1), timeoutMs: 60_000, lane: 'test' };
  const observed = await observeInsecurely({ talos: createTalos(), now: Date.now }, target);
  if (observed.state !== 'maintenance') throw new Error(observed.state);
  return Object.fromEntries(observed.machine.disks.map((disk) => [disk.dev_path, disk.contents?.holds]));
}

test('talosctl and firstboot see what is on each disk', async () => {
  const disks = [
    { name: 'nvme0n1', holds: { partitions: [{ label: 'root', filesystem: 'extfs' }] } },
    { name: 'sda' },
    { name: 'sdb', holds: { filesystem: 'zfs', label: 'tank' } },
    { name: 'sdc', holds: { talos: 'image' } },
    { name: 'sdd', holds: { unprobed: true } },
  ];
  const lab = await startLab({ machine: { disks } });
  expect(await lab.get(1, 'discoveredvolumes nvme0n1p1 -i')).toMatchObject([
    { type: 'partition', parent: 'nvme0n1', name: 'extfs', partition_label: 'root', partition_index: 1 },
  ]);
  expect(lab.sim.machine(lab.at(1)).systemDisk).toBe('/dev/sdc');
  expect(Object.values(await holds(lab))).toEqual(['data', 'nothing', 'data', 'talos', 'unknown']);
});

test('a machine that boots the ISO keeps its data, and one that is wiped does not', async () => {
  const lab = await startLab({ running: true });
  const machine = lab.sim.machine(lab.at(1));
  const seen = async (act: () => void) => {
    act();
    await lab.sim.until(() => machine.stage === 'maintenance');
    return [(await holds(lab))['/dev/sda'], machine.etcd.hasData];
  };
  expect(await seen(() => machine.loseConfig())).toEqual(['talos-data', true]);
  expect(await seen(() => machine.wipe({ keepInstall: true }))).toEqual(['talos', false]);
  expect(await seen(() => machine.wipe())).toEqual(['nothing', false]);
});
