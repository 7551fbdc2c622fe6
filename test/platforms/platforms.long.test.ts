import { expect, test } from '@jest/globals';
import { planSummary } from '../../src/cli/terminal/plan-view.js';
import { approvedSpec } from '../../src/domain/plan/plan.js';
import { refusalOf } from '../prepare/support.js';
import { sites } from './support.js';

const { site, lab } = sites();
const NO_INSTALL = { patch: { machine: { install: null } } };

test('a container, a cloud image and a metal disk image go from init to healthy with no disk, install or reboot', async () => {
  const { sim, place, initialized, text, file, run } = await site(() => [
    { platform: 'container' },
    { platform: 'aws', preinstalled: true },
    { preinstalled: true },
  ]);
  expect(initialized.toDo).toEqual([]);
  expect(text).not.toContain('installDisk');
  expect(file.nodes).toMatchObject([{ platform: 'container' }, { platform: 'aws' }, { preinstalled: true }]);
  const { spec, warnings } = await place.prepare(text);
  expect(warnings).toEqual([]);

  const plan = await run('planCluster', spec);
  expect(plan).toMatchObject({ problems: [], warnings: [] });
  expect(planSummary(plan)).toBe('configure 3 machines where Talos is already installed');
  const boots = sim.machines.map(({ bootId }) => bootId);
  expect(await run('firstBoot', approvedSpec(spec, plan))).toMatchObject({ healthy: true });
  expect(sim.machines.map(({ bootId }) => bootId)).toEqual(boots);

  const patches = [{ machine: { features: { hostDNS: { forwardKubeDNSToHost: false } } } }];
  const { message } = await refusalOf(place.prepare({ ...file, patches }));
  expect(message).toMatch(/config of cp1 is refused by talosctl validate: .*container mode/);
});

test('a hand-stored config with no install section suits a container, and is refused for a machine that needs a disk', async () => {
  const it = await lab({
    workers: 3,
    nodes: {
      cp1: { machine: { platform: 'container' }, config: NO_INSTALL },
      w1: { config: NO_INSTALL },
      w2: { machine: { platform: 'nocloud' }, config: NO_INSTALL },
      w3: { machine: { platform: 'container' }, config: { patch: { machine: { features: { hostDNS: null } } } } },
    },
  });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'InvalidConfig', node: 'w3', message: expect.stringContaining('container mode') },
    { type: 'InstallDiskProblem', node: 'w1' },
    { type: 'InstallDiskProblem', node: 'w2' },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
});

test('a serial that looks like a number too large for Go stays text', async () => {
  const cp1 = { machine: { serial: '1234e567', disks: [{ name: 'sda', serial: '7e7777' }] } };
  const it = await lab({ nodes: { cp1: { ...cp1, spec: { identity: { serial: '1234e567' } } } } });
  expect(await (await it.start('planCluster')).result()).toMatchObject({
    problems: [],
    nodes: [{ identity: { serial: '1234e567' }, disk: { serial: '7e7777' } }],
  });
});

test('a new certificate key within one boot is not taken for a failed install', async () => {
  const it = await lab();
  const machine = it.machine('cp1');
  const first = machine.certFingerprint;
  const renewAndDrop = () => {
    machine.renewCertificate();
    return 'drop' as const;
  };
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, before: renewAndDrop });
  it.node('cp1').identity = { certFingerprint: first };
  expect(await it.bootFailure()).toMatchObject({
    type: 'WrongMachine',
    message: expect.stringContaining('on a timer'),
  });

  it.node('cp1').identity = undefined;
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, before: renewAndDrop });
  expect(await it.boot()).toMatchObject({ healthy: true });
  expect(it.sim.journal.acceptedApplies).toHaveLength(1);
});

test('a container that the approved plan left alone is not configured', async () => {
  const cp1 = { machine: { platform: 'container' }, spec: { approved: { erase: null } } };
  const it = await lab({ nodes: { cp1 } });
  expect(await it.bootFailure()).toMatchObject({ type: 'InstallDiskProblem' });
  expect(it.sim.journal.changing).toEqual([]);
});
