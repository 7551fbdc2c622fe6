import { expect, test } from '@jest/globals';
import { failureOf } from '../../support/harness.js';
import { until } from '../../support/until.js';
import {
  actionsOf,
  ageLastCall,
  countOf,
  lab,
  LIVE,
  namedLab,
  NEEDS_REBOOT,
  plan,
  repin,
  roll,
  runsItsPin,
  sentTo,
} from './support.js';

test.concurrent("workers are drained in batches, and only firstboot's own cordons are lifted", async () => {
  const it = await namedLab({ workers: 3, running: true, times: { reboot: 1000 }, spec: { roll: { workerBatch: 2 } } });
  const kubernetes = it.sim.kubernetes();
  for (const owner of ['ReplicaSet', 'DaemonSet', 'Node'])
    kubernetes.addPod({ name: owner.toLowerCase(), node: 'w1', owner });
  kubernetes.addPod({ name: 'done', node: 'w1', owner: 'Job', phase: 'Succeeded' });
  kubernetes.node('w2').unschedulable = true;
  await repin(it, ['w1', 'w2', 'w3'], NEEDS_REBOOT);
  const atReboot: Record<string, unknown> = {};
  for (const name of ['w1', 'w3']) {
    const state = () => ({
      cordoned: kubernetes.node(name).unschedulable,
      pods: kubernetes
        .pods(name)
        .map((pod) => pod.name)
        .toSorted(),
      back: ['w1', 'w2'].map((other) => runsItsPin(it, other)),
    });
    it.sim.intercept({
      method: 'Reboot',
      machine: it.node(name).address,
      before: () => void (atReboot[name] = state()),
    });
  }
  expect(actionsOf(await roll(it))).toEqual({ cp1: 'unchanged', w1: 'rebooted', w2: 'rebooted', w3: 'rebooted' });
  expect(atReboot).toMatchObject({
    w1: { cordoned: true, pods: ['daemonset', 'done', 'node'] },
    w3: { cordoned: true, back: [true, true] },
  });
  expect(['w1', 'w2', 'w3'].map((name) => kubernetes.node(name).unschedulable)).toEqual([false, true, false]);
  expect(kubernetes.node('w1').annotations).toEqual({});
});

test.concurrent(
  'a disruption budget stops the roll before the reboot, and a second start finishes and uncordons',
  async () => {
    const it = await lab({ workers: 2, running: true });
    const kubernetes = it.sim.kubernetes();
    const { hostname } = it.machine('w1');
    kubernetes.addPod({ name: 'db-0', node: hostname, labels: { app: 'db' } });
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
    await repin(it, ['w1', 'w2'], NEEDS_REBOOT);
    const { type, message } = await failureOf(roll(it, { roll: { drainTimeout: '1ms' } }));
    expect([type, message]).toEqual([
      'DrainTimeout',
      expect.stringContaining('default/db-0 is held by its disruption budget'),
    ]);
    expect([sentTo(it, 'w1'), sentTo(it, 'w2'), kubernetes.node(hostname).unschedulable]).toEqual([[], [], true]);

    kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
    expect(actionsOf(await roll(it))).toMatchObject({ w1: 'rebooted', w2: 'rebooted' });
    expect(kubernetes.node(hostname).unschedulable).toBe(false);
  },
);

test.concurrent(
  'a Ready from before the reboot does not count, and a second start lifts the cordon without another reboot',
  async () => {
    const it = await lab({ workers: 2, running: true, times: { nodeGrace: 600_000 } });
    const node = it.sim.kubernetes().node(it.machine('w1').hostname);
    const staleBootId = node.bootId;
    Object.defineProperty(node, 'bootId', { configurable: true, get: () => staleBootId, set: () => {} });
    await repin(it, ['w1', 'w2'], NEEDS_REBOOT);
    const first = await it.start('rollConfig');
    await it.statusWhen(({ nodes }) =>
      nodes.some(({ waitingFor }) => waitingFor === 'its Node to report the new boot'),
    );
    await first.cancel();
    await first.result().catch(() => {});
    expect([node.unschedulable, sentTo(it, 'w2')]).toEqual([true, []]);
    expect((await plan(it)).nodes[1]).toMatchObject({ action: 'update', change: { effect: 'finish', reboot: false } });

    Object.defineProperty(node, 'bootId', { value: it.machine('w1').bootId, writable: true });
    expect(actionsOf(await roll(it))).toMatchObject({ w1: 'rebooted', w2: 'rebooted' });
    expect([node.unschedulable, countOf(it, 'went-down', 'w1')]).toEqual([false, 1]);
  },
);

test.concurrent('a worker that has its config but never got its reboot gets it from a second start', async () => {
  const it = await lab({ version: '1.14', workers: 1, running: true });
  await repin(it, ['w1'], NEEDS_REBOOT);
  const stopDropping = it.sim.intercept({ method: 'Reboot', before: () => 'drop' });
  expect((await failureOf(roll(it, { timeouts: { converge: '1ms' } }))).type).toBe('ConvergenceTimeout');
  stopDropping();
  await ageLastCall(it, 'w1', '1m');
  expect(actionsOf(await roll(it))).toMatchObject({ w1: 'rebooted' });
  expect([it.sim.journal.applies.length, countOf(it, 'went-down', 'w1'), runsItsPin(it, 'w1')]).toEqual([1, 1, true]);
});

test.concurrent(
  'a worker that is not Ready after a live change stops this roll and the next, until its config is taken back',
  async () => {
    const it = await lab({ workers: 2, running: true });
    await repin(it, ['w1', 'w2'], LIVE);
    it.sim.intercept({
      method: 'ApplyConfiguration',
      times: 1,
      after: () => it.machine('w1').setFaults({ nodeNotReady: true }),
    });
    for (let start = 0; start < 2; start += 1) {
      expect(await failureOf(roll(it, { timeouts: { converge: '1ms' } }))).toMatchObject({
        type: 'ConvergenceTimeout',
        problems: [{ node: 'w1' }],
      });
    }
    expect([sentTo(it, 'w1'), sentTo(it, 'w2')]).toEqual([['no-reboot'], []]);
    await repin(it, ['w1', 'w2'], {});
    it.sim.intercept({
      method: 'ApplyConfiguration',
      after: () => it.machine('w1').setFaults({ nodeNotReady: false }),
    });
    expect(actionsOf(await roll(it))).toMatchObject({ w1: 'updated', w2: 'unchanged' });
  },
);

test.concurrent('a worker with a new hostname is found as its new Node', async () => {
  const it = await lab({ workers: 1, running: true });
  await it.pin('w1', it.config('w1', { hostname: 'renamed', patch: NEEDS_REBOOT }));
  expect(actionsOf(await roll(it))).toMatchObject({ w1: 'rebooted' });
  expect(await until(() => it.sim.kubernetes().node('renamed').ready)).toBe(true);
});
