import { expect, jest, test } from '@jest/globals';
import { describePlan } from '../../../src/domain/plan/summary.js';
import type { VerifyReport } from '../../../src/domain/verify/report.js';
import { backUp, loseEtcd, restore } from '../../backup/support.js';
import { failureOf, harness } from '../../support/harness.js';
import type { Lab, LabOptions } from '../../support/lab.js';
import { apply } from '../apply/support.js';
import {
  changingCalls,
  eventsIn,
  factoryInstaller,
  naming,
  plainInstaller,
  planOf,
  runningAt,
  talosOf,
} from './support.js';

jest.setTimeout(600_000);
const { lab } = harness();
const [V12, V13, NEXT] = ['v1.12.6', 'v1.13.9', 'v1.13.10'].map(plainInstaller) as [string, string, string];

interface Settings {
  install?: object;
  machine?: object;
}

function configWith(installer: string, { install, machine }: Settings = {}) {
  const fields = { ...machine, install: { image: installer, ...install } };
  return { patch: naming('cp1', { installer, kubernetes: 'v1.34.3', machine: fields }) };
}

function oneNode(installer: string, settings?: Settings, machine = {}, spec: LabOptions['spec'] = {}): Promise<Lab> {
  const cp1 = { config: configWith(installer, settings), machine: { image: installer, ...machine } };
  return lab({ running: true, nodes: { cp1 }, spec: { roll: { allowDowntime: true }, backup: false, ...spec } });
}

const pin = (it: Lab, installer: string, settings?: Settings) =>
  it.pin('cp1', it.config('cp1', configWith(installer, settings)));

test.concurrent(
  'a node whose config names no disk is refused before its drain, and upgraded once its pin does',
  async () => {
    const diskless = { install: { disk: '' } };
    const it = await oneNode(V13, diskless);
    await pin(it, NEXT, diskless);
    expect(await failureOf(apply(it))).toMatchObject({
      type: 'UnsafeUpgrade',
      message: expect.stringContaining('names no install disk'),
    });
    expect(it.sim.journal.changing).toEqual([]);

    await pin(it, NEXT, { install: { disk: '/dev/preinstalled' } });
    await apply(it);
    expect([talosOf(it), eventsIn(it, ['went-down'])]).toEqual([['v1.13.10'], ['cp1 went-down']]);
  },
);

test.concurrent(
  "a GRUB node keeps its kernel arguments through an upgrade, and gets the same edit's new ones",
  async () => {
    const withArgs = (...extraKernelArgs: string[]) => ({ install: { extraKernelArgs, grubUseUKICmdline: false } });
    const it = await oneNode(V13, withArgs('intel_iommu=on'), { grub: true });
    await pin(it, NEXT, withArgs('intel_iommu=on', 'hugepages=64'));
    await apply(it);
    expect([talosOf(it), it.machine('cp1').kernelArgs]).toEqual([['v1.13.10'], ['intel_iommu=on', 'hugepages=64']]);
  },
);

test.concurrent('an installer that is named by tag and digest, and without a registry, is installed', async () => {
  const it = await oneNode(V13, {}, {}, { timeouts: { converge: '30s' } });
  await pin(it, `myorg/installer:v1.13.10@sha256:${'d'.repeat(64)}`);
  await apply(it);
  expect(talosOf(it)).toEqual(['v1.13.10']);
});

test.concurrent.each([V12, V13])("a failed upgrade from %s has the installer's error", async (from) => {
  const it = await oneNode(from, {}, { faults: { upgrade: 'install-fails' }, times: { install: 5000 } });
  await pin(it, NEXT);
  expect(await failureOf(apply(it))).toMatchObject({
    type: 'UpgradeFailed',
    message: expect.stringMatching(/did not install Talos v1.13.10.*no space left on device/),
  });
});

test.concurrent('Talos 1.12 is given the time to download its installer again', async () => {
  const it = await oneNode(V12, {}, {}, { timeouts: { call: '3s' } });
  await pin(it, V13);
  it.sim.intercept({ method: 'Upgrade', before: () => it.machine('cp1').setTimes({ imagePull: 25_000 }) });
  await apply(it, { timeouts: { call: '3s', converge: '2m' } });
  expect([talosOf(it), changingCalls(it).filter((call) => call === 'Upgrade')]).toEqual([['v1.13.9'], ['Upgrade']]);
});

test.concurrent.each([V12, V13])('a registry that denies %s its installer stops the run at once', async (from) => {
  const it = await oneNode(from, {}, { faults: { registryDown: 'denies' } });
  await pin(it, NEXT);
  expect(await failureOf(apply(it))).toMatchObject({
    type: 'UnsafeUpgrade',
    message: expect.stringMatching(/its registry refuses access. No node was upgraded/),
  });
});

test.concurrent.each([
  ['shares the reboot', V13, NEXT, false, 1],
  ['follows the upgrade', V12, V13, true, 2],
  ['comes before a downgrade', NEXT, V13, false, 2],
] as const)('a plan counts every reboot where the config %s', async (_, from, to, unreadable, reboots) => {
  const it = await oneNode(from, {}, {}, { roll: { allowDowntime: true, downgradeTo: 'v1.13.9' } });
  await pin(it, to, { machine: { env: { A: 'b' } } });
  const unknownField = {
    code: 'InvalidArgument',
    message: 'unknown keys found during decoding:\nmachine: {}',
  } as const;
  const isOld = () => unreadable && talosOf(it)[0] === 'v1.12.6';
  it.sim.intercept({ method: 'ApplyConfiguration', before: () => (isOld() ? unknownField : undefined) });
  const counts = describePlan(await planOf(it)).at(-1);
  await apply(it);
  expect([counts, eventsIn(it, ['went-down']).length]).toEqual([expect.stringContaining(`${reboots} reboot`), reboots]);
});

test.concurrent("a plan's dry run is a try, since any other mode would cancel a pending rollback", async () => {
  const it = await oneNode(V13);
  await pin(it, NEXT, { machine: { env: { A: 'b' } } });
  expect(describePlan(await planOf(it)).at(-1)).toContain('1 reboot');
  expect(it.sim.journal.calls.filter(({ method }) => method === 'ApplyConfiguration')).toMatchObject([
    { mode: 'try', dryRun: true },
  ]);
});

test.concurrent(
  'a blank machine of a newer minor version is installed, and changed once that is acknowledged',
  async () => {
    const newer = factoryInstaller('v1.15.0');
    const it = await lab({ nodes: { cp1: { config: configWith(newer), machine: { image: newer } } } });
    expect((await planOf(it)).warnings).toEqual([expect.stringContaining('it runs Talos v1.15.0')]);
    expect(await it.boot()).toMatchObject({ healthy: true });
    await pin(it, newer, { machine: { sysctls: { 'vm.swappiness': '1' } } });
    expect((await planOf(it)).problems).toMatchObject([{ next: expect.stringContaining('newer-talos') }]);
    await apply(it, { acknowledge: ['newer-talos'] });
    expect(it.machine('cp1').config).toBe(it.texts.get('cp1'));
  },
);

test.concurrent('a newer minor version is rebooted, replaced and restored with nothing acknowledged', async () => {
  const newer = factoryInstaller('v1.15.0');
  const options = runningAt({ installer: newer, kubernetes: 'v1.34.3' }, { workers: 1, spec: { backup: {} } });
  const it = await lab(options);
  await apply(it);
  const { uid } = it.sim.kubernetes();
  await it.service.run('rebootCluster', { spec: it.spec, nodes: ['w1'] }, it.id);
  expect(eventsIn(it, ['went-down'])).toEqual(['w1 went-down']);
  expect(await it.service.run('replaceNode', { spec: it.spec, node: 'w1' }, it.id)).toMatchObject({ healthy: true });
  await backUp(it);
  await loseEtcd(it);
  expect(await restore(it)).toMatchObject({ kubeSystemUid: uid });
  expect(talosOf(it)).toEqual(['v1.15.0', 'v1.15.0']);
});

test.concurrent('verify finds a kube-proxy that has stayed at an earlier minor version', async () => {
  const it = await oneNode(V13);
  await apply(it);
  const kubernetes = it.sim.kubernetes();
  const proxy = JSON.stringify(kubernetes.objects.get('DaemonSet', 'kube-system', 'kube-proxy')?.body);
  kubernetes.put(JSON.parse(proxy.replace('v1.34.3', 'v1.33.1')), 'kube-system');
  const { checks } = (await failureOf(it.service.run('verifyCluster', it.spec))).details['report'] as VerifyReport;
  expect(checks.find(({ check }) => check === 'versions')?.findings).toMatchObject([
    { message: 'kube-proxy runs v1.33.1, and the config names v1.34.3.' },
  ]);
});

test.concurrent('a flag that the next Kubernetes has removed is refused before any change', async () => {
  const it = await oneNode(V13);
  const kubelet = { image: 'ghcr.io/siderolabs/kubelet:v1.35.2', extraArgs: { 'pod-infra-container-image': 'pause' } };
  const patch = naming('cp1', { installer: V13, kubernetes: 'v1.35.2', machine: { kubelet } });
  await it.pin('cp1', it.config('cp1', { patch }));
  expect((await failureOf(apply(it))).message).toContain('pod-infra-container-image');
  expect(it.sim.journal.changing).toEqual([]);
});
