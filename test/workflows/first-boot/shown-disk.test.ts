import { expect, test } from '@jest/globals';
import { harness } from '../../support/harness.js';

const { lab } = harness();

test.concurrent('a disk that is swapped after preflight is not erased, and its machine is sent nothing', async () => {
  const it = await lab();
  const swap = (): void => it.machine('cp1').setDisks([{ name: 'sda', serial: 'OTHER' }]);
  it.sim.intercept({ when: ({ subject }) => subject?.startsWith('Disks.') === true, times: 1, after: swap });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'InstallDiskProblem', node: 'cp1', message: expect.stringContaining('another disk at /dev/sda') },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('a machine that has Talos on a USB stick is refused, with both disks named', async () => {
  const disks = [{ name: 'sda' }, { name: 'sdb', transport: 'usb', size: 16e9, holds: { talos: 'image' } }];
  const it = await lab({ nodes: { cp1: { machine: { disks } } } });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'InstallDiskProblem', message: expect.stringMatching(/\/dev\/sdb \(16 GB, usb\).*\/dev\/sda/) },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
});
