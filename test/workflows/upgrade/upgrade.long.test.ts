import { expect, jest, test } from '@jest/globals';
import { describePlan } from '../../../src/domain/plan/summary.js';
import type { VerifyReport } from '../../../src/domain/verify/report.js';
import { failureOf, harness } from '../../support/harness.js';
import { until } from '../../support/until.js';
import { apply, startApply, stepNames } from '../apply/support.js';
import {
  changingCalls,
  eventsIn,
  factoryInstaller,
  imageOf,
  kubernetesName,
  pinVersions,
  plainInstaller,
  planOf,
  runningAt,
  SCHEMATIC,
  talosOf,
} from './support.js';

jest.setTimeout(600_000);
const { lab } = harness();
const OLD = { installer: plainInstaller('v1.12.6'), kubernetes: 'v1.34.3' };
const ON_13 = { installer: plainInstaller('v1.13.9'), kubernetes: 'v1.35.2' };
const NEXT_13 = { ...ON_13, installer: plainInstaller('v1.13.10') };

test.concurrent(
  'one edit upgrades Talos 1.12 node by node, then Kubernetes in stages, then the manifests',
  async () => {
    const it = await lab(
      runningAt(OLD, {
        controlPlanes: 3,
        workers: 2,
        spec: { roll: { workerBatch: 2, rebootMode: 'powercycle' }, backup: {} },
      }),
    );
    const { journal } = it.sim;
    await pinVersions(it, { ...OLD, kubernetes: 'v1.35.2', installer: factoryInstaller('v1.13.9') });
    await pinVersions(
      it,
      { kubernetes: 'v1.35.2', installer: factoryInstaller('v1.13.9'), machine: { env: { A: 'b' } } },
      ['w1'],
    );
    const plan = await planOf(it);
    expect([plan.problems, stepNames(plan).slice(0, 13).join()]).toEqual([
      [],
      'snapshot,gates,pull,pull,update cp1,update cp2,update cp3,update w1,update w2,kubernetes,kubernetes,kubernetes,manifests',
    ]);
    const lines = describePlan(plan);
    expect([lines[2], lines.at(-1), journal.changing]).toEqual([
      expect.stringMatching(`Talos v1.12.6 to v1.13.9.*schematic: none to ${SCHEMATIC}`),
      'Plan: 0 disks erased, 5 reboots, 5 drains.',
      [],
    ]);

    const { roll, warnings } = await apply(it);
    expect([roll.nodes.map(({ action }: { action: string }) => action), warnings]).toEqual([
      Array(5).fill('upgraded'),
      undefined,
    ]);
    expect(talosOf(it)).toEqual(Array(5).fill('v1.13.9'));
    expect(journal.changing.flatMap((call) => (call.method === 'Upgrade' ? call.powercycle : []))).toEqual(
      Array(5).fill(true),
    );
    const downs = eventsIn(it, ['went-down']).map((event) => event.split(' ')[0]);
    expect([downs.slice(0, 3), downs.slice(3).toSorted()]).toEqual([
      ['cp1', 'cp2', 'cp3'],
      ['w1', 'w2'],
    ]);
    expect(journal.mostDownAtOnce(it.spec.nodes.slice(0, 3).map(({ address }) => address))).toBe(1);
    const methods = journal.calls.map(({ method }) => method);
    expect(methods.indexOf('EtcdSnapshot')).toBeGreaterThan(-1);
    expect(methods.indexOf('EtcdSnapshot')).toBeLessThan(methods.indexOf('ImagePull'));
    expect(methods.lastIndexOf('ImagePull')).toBeLessThan(methods.indexOf('PATCH'));

    const started = eventsIn(it, ['static-pod-stopped', 'static-pod-ready', 'kubelet-restarted'], true);
    const pods = (...names: string[]) =>
      ['cp1', 'cp2', 'cp3'].flatMap((node) => [...names, ...names].map((name) => `${node} ${name}`));
    expect(started.slice(0, -2)).toEqual([
      ...pods('kube-apiserver'),
      ...pods('kube-apiserver', 'kube-controller-manager', 'kube-scheduler'),
      ...['cp1', 'cp2', 'cp3'].map((node) => `${node} v1.35.2`),
    ]);
    expect(started.slice(-2).toSorted()).toEqual(['w1 v1.35.2', 'w2 v1.35.2']);
    expect([imageOf(it, 'DaemonSet', 'kube-proxy'), imageOf(it, 'Deployment', 'coredns')]).toEqual([
      expect.stringContaining('kube-proxy:v1.35.2'),
      expect.stringContaining('coredns:v1.14.6'),
    ]);
    expect(await it.service.run('verifyCluster', it.spec)).toMatchObject({ state: 'healthy' });

    await pinVersions(it, { installer: factoryInstaller('v1.12.6'), kubernetes: 'v1.34.3' });
    expect((await planOf(it)).problems[0]?.message).toContain('would downgrade Kubernetes');
  },
);

test.concurrent(
  'a node that falls back stops the roll, and the way back to the earlier version is asked for by name',
  async () => {
    const it = await lab(runningAt(ON_13, { workers: 2, spec: { roll: { allowDowntime: true } } }));
    await pinVersions(it, NEXT_13);
    it.machine('w1').setFaults({ upgrade: 'reverts' });
    expect(await failureOf(apply(it))).toMatchObject({
      type: 'UpgradeFailed',
      message: expect.stringMatching(
        /w1 .* came back with Talos v1.13.9 in place of Talos v1.13.10.*left w2 untouched/,
      ),
    });
    expect(talosOf(it)).toEqual(['v1.13.10', 'v1.13.9', 'v1.13.9']);

    it.machine('w1').setFaults({ upgrade: undefined });
    await pinVersions(it, ON_13);
    expect((await planOf(it)).warnings).toEqual([expect.stringMatching(/^cp1 .*v1.13.10 is newer.*roll.downgradeTo/)]);
    await apply(it);
    expect([talosOf(it)[0], it.sim.kubernetes().node(kubernetesName(it, 'w1')).unschedulable]).toEqual([
      'v1.13.10',
      false,
    ]);
    const { checks } = (await failureOf(it.service.run('verifyCluster', it.spec))).details['report'] as VerifyReport;
    expect(checks.filter(({ outcome }) => outcome !== 'pass')).toMatchObject([
      { check: 'versions', findings: [{ node: 'cp1' }] },
    ]);

    await apply(it, { roll: { allowDowntime: true, downgradeTo: 'v1.13.9', soak: '1ms' } });
    expect(talosOf(it)).toEqual(Array(3).fill('v1.13.9'));
  },
);

test.concurrent(
  'a roll pauses after the first node of each role and when it is asked to, and holds no lock meanwhile',
  async () => {
    const it = await lab(
      runningAt(OLD, { workers: 3, spec: { roll: { allowDowntime: true, pauseAfterFirst: true } } }),
    );
    await pinVersions(it, { ...OLD, installer: plainInstaller('v1.12.9') });
    const run = await startApply(it, { yes: true });
    const pausedBefore = async (name: string) => {
      await it.statusWhen(({ phase, waitingFor }) => phase === 'paused' && waitingFor?.includes(`with ${name},`));
      return [talosOf(it).filter((version) => version === 'v1.12.9').length, (await it.get('state/lock')).state];
    };
    expect(await pausedBefore('w1')).toEqual([1, 'released']);
    await run.signal('continue');
    expect(await pausedBefore('w2')).toEqual([2, 'released']);
    it.sim.intercept({ method: 'Upgrade', times: 1, before: () => run.signal('pause') });
    await run.signal('continue');
    expect(await pausedBefore('w3')).toEqual([3, 'released']);
    await run.signal('continue');
    expect([(await run.result()).state, talosOf(it)]).toEqual(['healthy', Array(4).fill('v1.12.9')]);
  },
);

test.concurrent('a harmful live change stops at the first control plane, and taking it back mends that', async () => {
  const it = await lab(runningAt(OLD, { controlPlanes: 3, times: { staticPodLag: 1500 } }));
  const before = new Map(it.texts);
  for (const [name, text] of before)
    await it.pin(name, text.replace('    scheduler:\n', '    scheduler:\n        extraArgs: { insecure-port: "0" }\n'));
  const failure = await failureOf((await it.start('rollConfig', { timeouts: { converge: '40s' } })).result());
  expect(failure).toMatchObject({ type: 'ConvergenceTimeout', message: expect.stringContaining('CrashLoopBackOff') });
  expect(changingCalls(it)).toEqual(['ApplyConfiguration']);
  for (const [name, text] of before) await it.pin(name, text);
  await (await it.start('rollConfig')).result();
  expect(eventsIn(it, ['static-pod-ready'], true)).toEqual([
    'cp1 kube-apiserver',
    'cp1 kube-apiserver',
    'cp1 kube-scheduler',
  ]);
});

test.concurrent('an image that is missing or is for other firmware is refused before any change', async () => {
  const it = await lab(runningAt(ON_13, { workers: 1, spec: { roll: { allowDowntime: true } } }));
  it.sim.registry.remove(/installer:v1.13.99|kubelet:v1.35.99/);
  const refusal = async (versions: typeof OLD) => {
    await pinVersions(it, versions);
    const { type, message } = await failureOf((await it.start('rollConfig')).result());
    expect([type, changingCalls(it)]).toEqual(['UnsafeUpgrade', []]);
    return message;
  };
  expect(await refusal({ ...ON_13, installer: plainInstaller('v1.13.99') })).toContain('no such image');
  expect(await refusal({ ...NEXT_13, kubernetes: 'v1.35.99' })).toContain(
    'cannot pull ghcr.io/siderolabs/kubelet:v1.35.99',
  );
  expect(await refusal({ ...ON_13, kubernetes: 'v1.37.0' })).toContain('v1.36, then v1.37.0');
  expect(await refusal({ ...ON_13, installer: factoryInstaller('v1.13.10', 'metal-installer-secureboot') })).toContain(
    'SecureBoot',
  );
  const old = {
    group: 'storage.k8s.io',
    version: 'v1beta1',
    resource: 'volumeattributesclasses',
    removedRelease: '1.36',
  };
  it.sim.kubernetes().deprecatedApis.push(old);
  expect(await refusal({ ...ON_13, kubernetes: 'v1.36.1' })).toContain(
    'volumeattributesclasses of storage.k8s.io/v1beta1',
  );
  it.machine('w1').setFaults({ nodeNotReady: true });
  expect(await refusal(NEXT_13)).toMatch(/degraded.*w1 .* is not Ready/);
});

test.concurrent.each([
  ['Upgrade', 'after', OLD, 'v1.12.9'],
  ['Upgrade', 'before', OLD, 'v1.12.9'],
  ['lifecycle.Upgrade', 'after', ON_13, 'v1.13.10'],
  ['lifecycle.Upgrade', 'before', ON_13, 'v1.13.10'],
] as const)(
  'an upgrade whose %s call fails %s the node acts is judged by its version, and installed once',
  async (method, side, from, to) => {
    const it = await lab(runningAt(from, { workers: 1 }));
    await pinVersions(it, { ...from, installer: plainInstaller(to) }, ['w1']);
    it.sim.intercept({
      method,
      times: 1,
      [side]: () => (side === 'before' ? 'drop' : { code: 'Unavailable', message: 'EOF' }),
    });
    await apply(it, { timeouts: { call: '3s' } });
    expect([it.machine('w1').talos, eventsIn(it, ['upgrade-installed'])]).toMatchObject([
      { running: to, fallback: from.installer.split(':')[1] },
      ['w1 upgrade-installed'],
    ]);
  },
);

test.concurrent(
  'a node that is installed and cannot be drained is said to owe its reboot, and is not installed again',
  async () => {
    const it = await lab(runningAt(ON_13, { workers: 1 }));
    const kubernetes = it.sim.kubernetes();
    await pinVersions(it, NEXT_13, ['w1']);
    const release = it.sim.intercept({ method: 'Reboot', before: () => ({ code: 'Unavailable', message: 'EOF' }) });
    const first = await startApply(it, { yes: true }, { timeouts: { call: '3s' } });
    await until(() => it.sim.journal.calls.some(({ method }) => method === 'Reboot'));
    await first.cancel();
    await first.result().catch(() => {});
    release();

    kubernetes.addPod({ name: 'db', node: kubernetesName(it, 'w1'), labels: { app: 'db' } });
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
    expect(await failureOf(apply(it, { roll: { drainTimeout: '3s' } }))).toMatchObject({
      type: 'DrainTimeout',
      message: expect.stringMatching(/disruption budget.*v1.13.10 installed and owes its reboot/),
    });
    await pinVersions(it, { ...ON_13, installer: plainInstaller('v1.13.11') }, ['w1']);
    expect((await planOf(it)).problems).toMatchObject([
      { type: 'UnsafeUpgrade', message: expect.stringContaining('owes its reboot') },
    ]);

    await pinVersions(it, NEXT_13, ['w1']);
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
    await apply(it, { timeouts: { call: '3s' } });
    expect([it.machine('w1').talos, eventsIn(it, ['upgrade-installed', 'went-down'])]).toMatchObject([
      { running: 'v1.13.10', fallback: 'v1.13.9' },
      ['w1 upgrade-installed', 'w1 went-down'],
    ]);
  },
);

test.concurrent(
  "a budget stops a control plane's upgrade before Talos can override it, and a hang is told of",
  async () => {
    const it = await lab(runningAt(OLD, { controlPlanes: 3 }));
    const kubernetes = it.sim.kubernetes();
    await pinVersions(it, { ...OLD, installer: plainInstaller('v1.12.9') });
    kubernetes.addPod({ name: 'db', node: kubernetesName(it, 'cp1'), labels: { app: 'db' } });
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
    expect((await failureOf(apply(it, { roll: { drainTimeout: '3s' } }))).type).toBe('DrainTimeout');
    expect([changingCalls(it).includes('Upgrade'), eventsIn(it, ['budget-overridden'])]).toEqual([false, []]);

    kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
    it.machine('cp1').setFaults({ hangsUnmounting: true });
    expect(await failureOf(apply(it, { timeouts: { converge: '8s' } }))).toMatchObject({
      type: 'UpgradeFailed',
      message: expect.stringMatching(/cp1 .*leave the stage "upgrading".*cycle its power/),
    });
    it.machine('cp1').setFaults({ hangsUnmounting: false });
    it.machine('cp1').powerOff();
    it.machine('cp1').powerOn();
    await it.sim.until(() => it.machine('cp1').converged);
    await apply(it, { timeouts: { call: '3s' } });
    expect(talosOf(it)).toEqual(Array(3).fill('v1.12.9'));
  },
);

test.concurrent('an API server that does not start stops the stage, and its node may go back', async () => {
  const it = await lab(runningAt(OLD, { controlPlanes: 3 }));
  await pinVersions(it, { ...OLD, kubernetes: 'v1.35.2' });
  it.machine('cp1').setFaults({ unpullable: 'kube-apiserver' });
  expect(await failureOf(apply(it, { timeouts: { converge: '6s' } }))).toMatchObject({
    type: 'UpgradeFailed',
    message: expect.stringMatching(/cp1 .*kube-apiserver/),
  });
  expect(changingCalls(it)).toEqual(['ApplyConfiguration']);
  it.machine('cp1').setFaults({ unpullable: undefined });
  await pinVersions(it, OLD);
  await apply(it);
  expect(await it.service.run('verifyCluster', it.spec)).toMatchObject({ state: 'healthy' });
});

test.concurrent('a version that the configs name already is upgraded by a plan, and never by rollConfig', async () => {
  const named = { ...OLD, installer: plainInstaller('v1.12.9') };
  const options = runningAt(named, { workers: 1, spec: { roll: { allowDowntime: true } } });
  for (const node of Object.values(options.nodes ?? {})) node.machine = { image: OLD.installer };
  const it = await lab(options);
  const { warnings } = await (await it.start('rollConfig')).result();
  expect([warnings, it.sim.journal.changing]).toEqual([[expect.stringContaining('is not upgraded')], []]);
  expect(stepNames(await planOf(it)).slice(0, 5)).toEqual(['snapshot', 'gates', 'pull', 'update cp1', 'update w1']);
  await apply(it);
  expect([talosOf(it), it.sim.journal.applies]).toEqual([['v1.12.9', 'v1.12.9'], []]);
});

test.concurrent('a config that only the new Talos reads follows the upgrade', async () => {
  const it = await lab(runningAt(OLD, { workers: 1 }));
  await pinVersions(it, { ...OLD, installer: plainInstaller('v1.13.9'), machine: { env: { A: 'b' } } }, ['w1']);
  it.sim.intercept({
    method: 'ApplyConfiguration',
    when: () => it.machine('w1').talos.running === 'v1.12.6',
    before: () => ({ code: 'InvalidArgument', message: 'unknown keys found during decoding' }),
  });
  await apply(it);
  const [installed] = it.sim.journal.eventsOf('upgrade-installed');
  expect(it.sim.journal.acceptedApplies.map(({ time }) => time > installed!.time)).toEqual([true]);
  expect([it.machine('w1').talos.running, it.machine('w1').config]).toEqual(['v1.13.9', it.texts.get('w1')]);
});

test.concurrent('a pause reaches a group of workers, which ends after its batch', async () => {
  const it = await lab(runningAt(OLD, { workers: 32, spec: { roll: { workerBatch: 8 } } }));
  await pinVersions(it, { ...OLD, kubernetes: 'v1.34.4' });
  const run = await startApply(it, { yes: true });
  const paused = async () => {
    await run.signal('pause');
    const group = it.service.client.workflow.getHandle(`${it.id}/roll/${it.node('w1').address}`);
    await until(async () => (await group.query('pauseState')) === 'requested');
  };
  it.sim.intercept({ method: 'ApplyConfiguration', machine: it.node('w1').address, times: 1, before: paused });
  await it.statusWhen(({ phase }) => phase === 'paused');
  expect(eventsIn(it, ['kubelet-restarted'])).toHaveLength(9);
  await run.signal('continue');
  await run.result();
  expect(eventsIn(it, ['kubelet-restarted'])).toHaveLength(33);
});
