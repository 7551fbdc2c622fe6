// hold, release, shutdown and start.
import { expect, test } from '@jest/globals';
import { Longhorn } from '../../src/simulator/kubernetes/longhorn.js';
import { cluster, verify } from '../removal/support.js';
import { freshRange } from '../support/addresses.js';
import { clis } from '../support/cli.js';
import { failureOf } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { until } from '../support/until.js';
import { apply } from './apply/support.js';

const newCli = clis();

const hold = (it: Lab, node: string, more = {}) => it.service.run('holdNode', { spec: it.spec, node, ...more }, it.id);
const release = (it: Lab, node: string) => it.service.run('releaseNode', { spec: it.spec, node }, it.id);
const reboot = (it: Lab, nodes?: string[]) => it.service.run('rebootCluster', { spec: it.spec, nodes }, it.id);

function calls(it: Lab, wanted: string): string[] {
  const names = new Map(it.spec.nodes.map(({ address, name }) => [address, name]));
  return it.sim.journal.changing.flatMap(({ method, machine }) => (method === wanted ? names.get(machine)! : []));
}

test.concurrent(
  'up and verify go on beside a held worker that is off, and up brings it up to date afterwards',
  async () => {
    const it = await cluster({ workers: 2 });
    const [state, w1] = [it.sim.kubernetes(), it.sim.machine(it.node('w1').address)];
    state.addPod({ name: 'web', node: 'w1' });
    const cli = newCli(it.service.env);
    cli.write('spec.json', JSON.stringify(it.spec));
    expect(await cli.run(['hold', 'w1', 'spec.json', '--shutdown', '--yes'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('w1 is held, and is off.'),
    });
    expect([w1.stage, state.node('w1').unschedulable, state.pods('w1')]).toEqual(['off', true, []]);

    for (const name of ['cp1', 'w1', 'w2'])
      await it.pin(
        name,
        it.config(name, { hostname: name, patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } }),
      );
    const { warnings } = await apply(it);
    expect(warnings).toEqual([expect.stringContaining('firstboot release w1')]);
    expect(calls(it, 'ApplyConfiguration').slice(-2)).toEqual(['cp1', 'w2']);
    const report = await verify(it);
    expect(report).toMatchObject({ state: 'healthy', held: [{ name: 'w1' }] });
    expect(report.checks.map(({ check }) => check)).not.toContain('health');

    const releasing = release(it, 'w1');
    await it.statusWhen(({ nodes }) => nodes[1]?.waitingFor?.includes('its Talos API'));
    w1.powerOn();
    expect(await releasing).toMatchObject({ nodes: [{ name: 'w1', action: 'released' }] });
    expect([state.node('w1').unschedulable, (await verify(it)).state]).toEqual([false, 'healthy']);
    expect((await apply(it)).roll.nodes.map(({ action }) => action)).toEqual(['unchanged', 'updated', 'unchanged']);
  },
);

test.concurrent('a worker that is down or cordoned blocks up only until it is held', async () => {
  const it = await cluster({ workers: 2, spec: { timeouts: { reach: '2s' } } });
  it.sim.machine(it.node('w1').address).powerOff();
  it.sim.kubernetes().node('w2').unschedulable = true;
  expect((await failureOf(apply(it))).problems).toMatchObject([
    { type: 'NodeUnreachable', next: expect.stringContaining('firstboot hold w1') },
    { type: 'ClusterUnhealthy', next: expect.stringContaining('firstboot hold w2') },
  ]);
  await hold(it, 'w1');
  await hold(it, 'w2');
  expect([(await apply(it)).state, it.sim.kubernetes().node('w1').unschedulable]).toEqual(['healthy', true]);
  await release(it, 'w2');
  expect(it.sim.kubernetes().node('w2').unschedulable).toBe(false);
});

test.concurrent('a held node that still runs counts as absent, for the quorum and for a volume', async () => {
  const it = await cluster({ controlPlanes: 3, workers: 3, spec: { timeouts: { reach: '3s' } } });
  const longhorn = new Longhorn(it.sim.kubernetes(), 0);
  longhorn.addVolume('pvc-1', ['w1', 'w2']);
  await hold(it, 'cp3');
  await hold(it, 'w1');
  for (const refused of [() => hold(it, 'cp2'), () => reboot(it, ['cp2'])])
    expect((await failureOf(refused())).problems).toMatchObject([{ type: 'QuorumAtRisk', node: 'cp2' }]);
  const short = { type: 'GateTimeout', message: expect.stringContaining('pvc-1 has a copy on w1, which is held') };
  expect(await failureOf(reboot(it, ['w3', 'w2']))).toMatchObject(short);

  await hold(it, 'w1', { shutdown: true });
  await reboot(it, ['w3']);
  expect([calls(it, 'Reboot'), longhorn.mostShort, (await verify(it)).state]).toEqual([['w3'], 1, 'healthy']);
});

test.concurrent(
  'a cluster is shut down in order, raises no alert, and starts with its machines in any order',
  async () => {
    const it = await cluster({ controlPlanes: 3, workers: 3, spec: { timeouts: { converge: '8s' } } });
    const state = it.sim.kubernetes();
    const volumes = ['network'];
    state.addPod({ name: 'db-0', node: 'w1', volumes });
    state.addPod({ name: 'osd', node: 'w1', volumes, labels: { app: 'rook-ceph-osd' } });
    state.node('w2').unschedulable = true;
    const machines = it.spec.nodes.map(({ address }) => it.sim.machine(address));

    const { snapshot } = await it.service.run('shutdownCluster', { spec: it.spec, confirm: it.spec.cluster }, it.id);
    expect(calls(it, 'Shutdown').map((name) => name.slice(0, -1))).toEqual(['w', 'w', 'w', 'cp', 'cp', 'cp']);
    expect([
      typeof snapshot,
      new Set(machines.map(({ stage }) => stage)),
      state.pods('w1').map(({ name }) => name),
    ]).toEqual(['string', new Set(['off']), ['osd']]);
    expect((await failureOf(verify(it))).details.report.state).toBe('shutdown');
    expect(await failureOf(apply(it))).toMatchObject({
      type: 'ClusterBusy',
      message: expect.stringContaining('firstboot start'),
    });

    // w3 never comes back.
    for (const machine of machines.slice(0, -1).toReversed()) machine.powerOn();
    const start = () => it.service.run('startCluster', it.spec, it.id);
    expect((await failureOf(start())).problems).toMatchObject([
      { node: 'w3', next: expect.stringContaining('firstboot hold w3') },
    ]);
    await hold(it, 'w3');
    await start();
    const cordoned = it.spec.nodes.flatMap(({ name }) => (state.node(name).unschedulable ? name : []));
    expect([cordoned, (await it.get('state/applied')).shutdown]).toEqual([['w2', 'w3'], undefined]);
  },
);

test.concurrent('a machine that goes silent before it is told to is not taken for off', async () => {
  const it = await cluster({ workers: 1, spec: { timeouts: { converge: '3s', call: '5s' } } });
  it.sim.intercept({ method: 'PATCH', times: 1, before: () => it.machine('w1').setFaults({ silent: true }) });
  const run = it.service.run('shutdownCluster', { spec: it.spec, confirm: it.spec.cluster }, it.id);
  expect([(await failureOf(run)).problems, calls(it, 'Shutdown')]).toMatchObject([[{ node: 'w1' }], []]);
});

test.concurrent(
  'a held control plane is released beside a dead endpoint, and in a cluster that is shut down',
  async () => {
    const range = freshRange();
    const it = await cluster({ controlPlanes: 3, range, configs: { endpoint: range.at(11) } });
    const [state, endpoint] = [it.sim.kubernetes(), it.machine('cp1')];
    const stands = async () => [state.node('cp3').unschedulable, (await it.get('state/applied')).held?.length];
    await hold(it, 'cp3');
    endpoint.powerOff();
    await release(it, 'cp3');
    expect(await stands()).toEqual([false, undefined]);

    endpoint.powerOn();
    await apply(it);
    await hold(it, 'cp3', { shutdown: true });
    await it.service.run('shutdownCluster', { spec: it.spec, confirm: it.spec.cluster }, it.id);
    for (const machine of it.sim.machines) machine.powerOn();
    expect((await release(it, 'cp3')).warnings).toEqual([expect.stringContaining('Run: firstboot start')]);
    expect(await stands()).toEqual([true, undefined]);
    await it.service.run('startCluster', it.spec, it.id);
    expect(await stands()).toEqual([false, undefined]);
  },
);

test.concurrent('a scheduler that keeps crashing is not healthy while a node is held', async () => {
  const patch = { cluster: { scheduler: { extraArgs: { 'no-such': 'x' } } } };
  const it = await cluster({ workers: 1, nodes: { cp1: { config: { patch } } } });
  await hold(it, 'w1');
  it.sim.rejectedFlags.add('no-such');
  const cp1 = it.machine('cp1');
  const { bootId } = cp1;
  cp1.reboot();
  await it.sim.until(() => cp1.bootId !== bootId && cp1.nodeReady && cp1.etcd.apiServerUp);
  const crashing = expect.stringContaining('kube-scheduler to be ready: it is in CrashLoopBackOff');
  await until(async () => (await failureOf(verify(it))).message.includes('CrashLoopBackOff'), 30_000);
  it.spec.timeouts = { health: '3s' };
  expect(await failureOf(apply(it))).toMatchObject({ type: 'ClusterUnhealthy', message: crashing });
});

test.concurrent('a reboot touches no other control plane until the pods of the last are back', async () => {
  const it = await cluster({ controlPlanes: 3, spec: { timeouts: { converge: '15s' } } });
  for (const machine of it.sim.machines) machine.setFaults({ unpullable: 'kube-controller-manager' });
  const { message } = await failureOf(reboot(it));
  expect(message).toContain('its kube-controller-manager to be ready: it is in ImagePullBackOff');
  expect(calls(it, 'Reboot')).toHaveLength(1);
});
