// The gates between two nodes, `reboot`, and the window.
import { expect, test } from '@jest/globals';
import { Longhorn } from '../../src/simulator/kubernetes/longhorn.js';
import { cluster, lab, remove, undeclare } from '../removal/support.js';
import { clis } from '../support/cli.js';
import { failureOf } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { apply, startApply, stepNames } from './apply/support.js';
import { kubernetesName, pinVersions, plainInstaller, planOf, runningAt, talosOf } from './upgrade/support.js';

const newCli = clis();

function startReboot(it: Lab, nodes: string[], changes: object = {}) {
  return it.service.start('rebootCluster', { spec: { ...it.spec, ...changes }, nodes }, it.id);
}

const reboot = async (...args: Parameters<typeof startReboot>) => (await startReboot(...args)).result();

function rebooted(it: Lab): string[] {
  const names = new Map(it.spec.nodes.map(({ address, name }) => [address, name]));
  return it.sim.journal.changing.flatMap(({ method, machine }) => (method === 'Reboot' ? names.get(machine)! : []));
}

function withVolume(it: Lab, nodes: string[], rebuildMs: number): Longhorn {
  const longhorn = new Longhorn(it.sim.kubernetes(), rebuildMs);
  longhorn.addVolume('pvc-1', nodes);
  return longhorn;
}

function define(it: Lab, apiVersion: string, kind: string) {
  const [group, version] = apiVersion.split('/');
  const spec = {
    group,
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [{ name: version }],
  };
  const state = it.sim.kubernetes();
  state.put(
    { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata: { name: kind }, spec },
    '',
  ).createdAt = 0;
  return (status: object) => state.put({ apiVersion, kind, metadata: { name: 'main' }, status }, 'default');
}

test.concurrent.each([
  ['waits for each rebuild', [], 1],
  ['outruns it only with the gate turned off', ['longhorn'], 3],
])('a roll over a replicated volume %s', async (_, skipGates, mostShort) => {
  const it = await lab({
    workers: 3,
    running: true,
    spec: { roll: { workerBatch: skipGates.length ? 1 : 3, skipGates } },
  });
  const longhorn = withVolume(it, ['w1', 'w2', 'w3'], skipGates.length ? 600_000 : 1500);
  const { nodes } = await reboot(it, ['w1', 'w2', 'w3']);
  longhorn.reconcile();
  expect(nodes.map(({ action }) => action)).toEqual(['unchanged', 'rebooted', 'rebooted', 'rebooted']);
  expect([rebooted(it), it.sim.journal.applies, longhorn.mostShort]).toEqual([['w1', 'w2', 'w3'], [], mostShort]);
});

test.concurrent(
  'a volume that stays degraded is named while it holds the next node, and by verify, and spares its cause',
  async () => {
    const it = await cluster({ workers: 2 });
    const longhorn = withVolume(it, ['w1', 'w2'], 600_000);
    const run = await startReboot(it, ['w1', 'w2'], { timeouts: { gate: '6s' } });
    await it.statusWhen(({ nodes }) => nodes[2]?.waitingFor?.includes('the Longhorn volume pvc-1 is degraded'));
    expect(await failureOf(run.result())).toMatchObject({
      type: 'GateTimeout',
      message: expect.stringMatching(/which hold w2 .*pvc-1 is degraded.*skipGates to \[longhorn\]/),
    });
    expect([rebooted(it), it.sim.kubernetes().node('w2').unschedulable]).toEqual([['w1'], false]);
    expect(await failureOf(it.service.run('verifyCluster', it.spec))).toMatchObject({
      type: 'ClusterDegraded',
      message: expect.stringContaining('The Longhorn volume pvc-1 is degraded'),
    });

    undeclare(it, 'w2');
    expect(await failureOf(remove(it, 'w2'))).toMatchObject({
      type: 'DiskHoldsData',
      message: expect.stringContaining('holds the last copy of the Longhorn volume pvc-1'),
    });
    longhorn.rebuildMs = 0;
    await reboot(it, ['w1']);
    expect([rebooted(it), longhorn.mostShort]).toEqual([['w1', 'w1'], 1]);
  },
);

test.concurrent(
  "Ceph's HEALTH_OK counts only once Rook has asked again, and a gate that fails already is in the plan",
  async () => {
    const gates = [{ name: 'no sync', apiVersion: 'example.com/v1', kind: 'Sync', expr: '!status.running' }];
    const it = await lab({
      workers: 1,
      running: true,
      spec: { roll: { gates, cephWarnings: ['POOL_NO_REDUNDANCY'] } },
    });
    const ceph = define(it, 'ceph.rook.io/v1', 'CephCluster');
    ceph({ ceph: { health: 'HEALTH_WARN', details: { OSD_DOWN: {}, POOL_NO_REDUNDANCY: {} }, lastChecked: '1' } });
    expect((await failureOf(reboot(it, ['w1']))).message).toMatch(
      /would hold w1 .*main is HEALTH_WARN \(OSD_DOWN\), the gate "no sync" is of Sync, which the cluster does not have/,
    );

    define(it, 'example.com/v1', 'Sync')({ running: false });
    ceph({ ceph: { health: 'HEALTH_OK', lastChecked: '2' } });
    const run = await startReboot(it, ['w1']);
    await it.statusWhen(({ nodes }) => nodes[1]?.waitingFor?.includes('has not been checked again'));
    expect(rebooted(it)).toEqual([]);
    ceph({ ceph: { health: 'HEALTH_WARN', details: { POOL_NO_REDUNDANCY: {} }, lastChecked: '3' } });
    await it.statusWhen(
      ({ phase, waitingFor }) => phase === 'gates' && waitingFor?.includes('has not been checked again'),
    );
    ceph({ ceph: { health: 'HEALTH_OK', lastChecked: '4' } });
    await run.result();
    expect(rebooted(it)).toEqual(['w1']);
  },
);

test.concurrent(
  'a release that costs a node its CSI driver reaches one worker, and the next up does not walk past it',
  async () => {
    const [old, next] = ['v1.13.7', 'v1.13.8'].map((tag) => ({
      installer: plainInstaller(tag),
      kubernetes: 'v1.35.2',
    }));
    const spec = {
      roll: { allowDowntime: true, workerBatch: 2, soak: '5s', rebootMode: 'powercycle' },
      timeouts: { cni: '4s' },
    };
    const it = await lab(runningAt(old, { workers: 2, spec }));
    const drivers = (...names: string[]) =>
      it.sim.kubernetes().put(
        {
          apiVersion: 'storage.k8s.io/v1',
          kind: 'CSINode',
          metadata: { name: kubernetesName(it, 'w1') },
          spec: { drivers: names.map((name) => ({ name })) },
        },
        '',
      );
    drivers('driver.longhorn.io');
    await pinVersions(it, next);
    const run = await startApply(it, { yes: true });
    await it.sim.until(() => it.sim.journal.eventsOf('uncordoned', it.node('w1').address).length > 0);
    drivers();
    const regressed = {
      type: 'NodeRegressed',
      node: 'w1',
      message: expect.stringContaining('lacks the CSI driver driver.longhorn.io, which it had with Talos v1.13.7'),
      next: expect.stringContaining('roll.downgradeTo to v1.13.7'),
    };
    expect((await failureOf(run.result())).problems).toMatchObject([regressed]);
    const timeOf = (type, name: string) => it.sim.journal.eventsOf(type, it.node(name).address)[0].time;
    expect(timeOf('cordoned', 'w1') - timeOf('uncordoned', 'cp1')).toBeGreaterThanOrEqual(5000);
    expect([talosOf(it), (await planOf(it)).problems]).toMatchObject([['v1.13.8', 'v1.13.8', 'v1.13.7'], [regressed]]);

    drivers('driver.longhorn.io');
    await apply(it, { timeouts: {} });
    const reboots = it.sim.journal.changing.filter(({ method }) => method === 'Reboot');
    expect([talosOf(it), reboots.map(({ powercycle }) => powercycle)]).toEqual([
      Array(3).fill('v1.13.8'),
      [true, true, true],
    ]);
  },
);

test.concurrent(
  'a volume that moves to an upgraded node and does not attach keeps that Talos from the next',
  async () => {
    const [old, next] = ['v1.13.7', 'v1.13.8'].map((tag) => ({
      installer: plainInstaller(tag),
      kubernetes: 'v1.35.2',
    }));
    const it = await lab(
      runningAt(old, { workers: 2, spec: { roll: { allowDowntime: true }, timeouts: { cni: '4s' } } }),
    );
    const state = it.sim.kubernetes();
    state.addPod({ name: 'db-0', node: kubernetesName(it, 'w2') });
    await pinVersions(it, next);
    const run = await startApply(it, { yes: true });
    await it.sim.until(() => state.node(kubernetesName(it, 'w2')).unschedulable);
    const spec = { nodeName: kubernetesName(it, 'w1'), source: { persistentVolumeName: 'pv-db' } };
    state.put(
      {
        apiVersion: 'storage.k8s.io/v1',
        kind: 'VolumeAttachment',
        metadata: { name: 'csi-1' },
        spec,
        status: { attached: false },
      },
      '',
    );
    expect([await failureOf(run.result()), talosOf(it)]).toMatchObject([
      {
        type: 'NodeRegressed',
        message: expect.stringContaining(`Talos v1.13.8 does not attach pv-db to ${spec.nodeName}`),
      },
      ['v1.13.8', 'v1.13.8', 'v1.13.7'],
    ]);
  },
);

test.concurrent(
  'a workload that does not come back after the last node fails the run, and the next up checks it again',
  async () => {
    const it = await cluster({ workers: 1, spec: { timeouts: { gate: '2s' } } });
    const web = (availableReplicas: number) =>
      it.sim.kubernetes().put(
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name: 'web' },
          spec: { replicas: 3 },
          status: { availableReplicas },
        },
        'default',
      );
    web(2);
    it.sim.intercept({ method: 'Reboot', before: () => void web(1) });
    expect((await failureOf(reboot(it, ['w1']))).message).toContain(
      'Deployment default/web has 1 of the 2 pods that it had available',
    );
    expect([stepNames(await planOf(it))[0], (await failureOf(apply(it))).type]).toEqual(['settle', 'GateTimeout']);
    web(2);
    await apply(it);
    expect([stepNames(await planOf(it)).includes('settle'), rebooted(it)]).toEqual([false, ['w1']]);
  },
);

test.concurrent(
  'a run waits for its window with no lock and no events, and the command can go on at once',
  async () => {
    const day = new Date(Date.now() + 6 * 86_400_000).getUTCDay();
    const it = await cluster({ workers: 2, spec: { roll: { window: [{ start: `0 2 * * ${day}`, duration: '1h' }] } } });
    const waiting = await startReboot(it, ['w1']);
    expect((await it.statusWhen(({ phase }) => phase === 'window')).waitingFor).toMatch(/opens at .*T02:00:00.000Z/);
    const { historyLength } = await waiting.describe();
    expect([(await it.get('state/lock')).state, await it.service.run('verifyCluster', it.spec)]).toMatchObject([
      'released',
      { state: 'healthy' },
    ]);
    expect([(await waiting.describe()).historyLength, rebooted(it)]).toEqual([historyLength, []]);

    const cli = newCli(it.service.env);
    cli.write('spec.json', JSON.stringify(it.spec));
    expect(await cli.run(['reboot', 'spec.json', '--node', 'w2', '--yes', '--ignore-window'])).toMatchObject({
      code: 0,
      stdout: 'Rebooted w2.\n',
      stderr: expect.stringContaining('which waited for its window'),
    });
    expect(rebooted(it)).toEqual(['w2']);
  },
);

test.concurrent('a run wakes when its window opens, and plans again', async () => {
  const it = await cluster({ workers: 1 });
  const opens = new Date(Math.ceil((Date.now() + 12_000) / 60_000) * 60_000);
  const run = await startReboot(it, ['w1'], {
    roll: { window: [{ start: `${opens.getUTCMinutes()} * * * *`, duration: '10m' }] },
  });
  await run.result();
  const [call] = it.sim.journal.changing;
  expect([rebooted(it), call.time >= opens.getTime()]).toEqual([['w1'], true]);
});

test.concurrent('verify tells of an etcd database that nears its quota, and of an alarm', async () => {
  const it = await cluster({});
  const etcd = it.sim.etcd(it.node('cp1').address);
  etcd.dbSize = 1.75 * 2 ** 30;
  expect((await failureOf(it.service.run('verifyCluster', it.spec))).message).toContain('fills 87% of its quota');
  etcd.alarms.add('NOSPACE');
  expect((await failureOf(it.service.run('verifyCluster', it.spec))).message).toContain('raised the alarm NOSPACE');
});

test.concurrent(
  'a control plane is not rebooted past gates that cannot be read, unless downtime is allowed',
  async () => {
    const it = await cluster({ controlPlanes: 3 });
    it.sim.intercept({ method: 'GET', before: () => ({ status: 503, message: 'down' }) });
    const { problems } = await failureOf(reboot(it, ['cp2']));
    expect([problems, rebooted(it)]).toMatchObject([[{ type: 'GateTimeout', node: 'cp2' }], []]);
    await reboot(it, ['cp2'], { roll: { allowDowntime: true } });
    expect(rebooted(it)).toEqual(['cp2']);
  },
);

test.concurrent('a run starts no node that would not end in its window, going by the one before', async () => {
  const it = await cluster({ workers: 2 });
  const now = new Date();
  const window = [{ start: `${now.getUTCMinutes()} * * * *`, duration: `${now.getUTCSeconds() + 40}s` }];
  it.sim.intercept({ method: 'Reboot', times: 1, before: () => it.machine('w1').setTimes({ reboot: 20_000 }) });
  await startReboot(it, ['w1', 'w2'], { roll: { window }, timeouts: { converge: '2m' } });
  await it.statusWhen(({ phase }) => phase === 'window');
  expect([rebooted(it), it.sim.kubernetes().node('w1').unschedulable]).toEqual([['w1'], false]);
});
