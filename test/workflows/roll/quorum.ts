import { expect, test } from '@jest/globals';
import { toMs } from '../../../src/domain/duration.js';
import { approvedSpec } from '../../../src/domain/plan/plan.js';
import { rollRecordKey } from '../../../src/domain/roll/record.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { QUICK_TIMES } from '../../../src/simulator/options.js';
import { failureOf } from '../../support/harness.js';
import { until } from '../../support/until.js';
import {
  actionsOf,
  ageLastCall,
  auditRecords,
  countOf,
  everyNode,
  lab,
  LIVE,
  NEEDS_REBOOT,
  plan,
  repin,
  roll,
  runsItsPin,
  sentTo,
  service,
} from './support.js';

const CONTROL_PLANES = ['cp1', 'cp2', 'cp3'];

test.concurrent(
  'when cp1 does not return cp2 is untouched, and a second start carries on without rebooting cp1 again',
  async () => {
    const it = await lab({ controlPlanes: 3, running: true });
    const before = it.node('cp2').configDigest;
    await repin(it, CONTROL_PLANES, NEEDS_REBOOT);
    it.machine('cp1').setFaults({ staysDown: true });
    const failure = await failureOf(roll(it, { timeouts: { converge: '1ms' } }));
    expect(failure).toMatchObject({
      type: 'ConvergenceTimeout',
      problems: [{ node: 'cp1', message: expect.stringContaining('left cp2, cp3 untouched') }],
    });
    expect([sentTo(it, 'cp2'), sentTo(it, 'cp3')]).toEqual([[], []]);
    expect(await auditRecords(it)).toMatchObject([
      {
        outcome: 'failed',
        failure: { type: 'ConvergenceTimeout' },
        nodes: [
          { action: 'failed', after: null },
          { action: 'untouched', before, after: before },
          { action: 'untouched' },
        ],
      },
    ]);

    await until(() => it.machine('cp1').stage === 'off');
    it.machine('cp1').setFaults({ staysDown: false });
    it.machine('cp1').powerOn();
    expect(actionsOf(await roll(it))).toEqual({ cp1: 'rebooted', cp2: 'rebooted', cp3: 'rebooted' });
    expect(CONTROL_PLANES.map((name) => sentTo(it, name))).toEqual(Array(3).fill(['staged', 'Reboot']));
  },
);

test.concurrent('a wiped control plane is skipped and gives no vote, so no other is touched', async () => {
  const it = await lab({ controlPlanes: 3, running: true, spec: { roll: { allowDowntime: true } } });
  it.machine('cp3').wipe();
  await until(() => it.machine('cp3').stage === 'maintenance');
  await repin(it, CONTROL_PLANES, NEEDS_REBOOT);
  expect((await failureOf(roll(it))).problems).toMatchObject([
    {
      type: 'QuorumAtRisk',
      node: 'cp1',
      message: expect.stringContaining('needs 2 of its 3 votes, and the others hold 1'),
    },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent(
  'the guard looks again before each control plane, and stops the roll when another has gone down since the plan',
  async () => {
    const it = await lab({ controlPlanes: 3, running: true });
    await repin(it, ['cp1'], LIVE);
    await repin(it, ['cp2'], NEEDS_REBOOT);
    it.sim.intercept({ method: 'ApplyConfiguration', times: 1, after: () => it.machine('cp3').powerOff() });
    expect(await failureOf(roll(it, { timeouts: { reach: '1ms' } }))).toMatchObject({
      type: 'QuorumAtRisk',
      problems: [{ node: 'cp2' }],
    });
    expect(sentTo(it, 'cp2')).toEqual([]);
  },
);

test.concurrent('the guard outwaits the upgrade call of an interrupted run, however short reach is', async () => {
  const it = await lab({ controlPlanes: 3, running: true });
  await repin(it, ['cp1'], LIVE);
  await repin(it, ['cp2'], NEEDS_REBOOT);
  const sent = { what: 'reboot', at: Date.now(), bootId: it.machine('cp3').bootId, withinMs: toMs('10m') };
  const record = { formatVersion: 1, state: 'open', digest: '', runId: 'interrupted', ailing: false, sent };
  // After the plan, so that cp3 has no turn of its own.
  const after = () => it.put(rollRecordKey(it.node('cp3')), record);
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, after });
  const run = await it.start('rollConfig', { timeouts: { reach: '1ms' } });
  await it.statusWhen(({ nodes }) => nodes[1]?.waitingFor?.includes('a call that takes it down may still reach it'));
  expect(sentTo(it, 'cp2')).toEqual([]);

  await ageLastCall(it, 'cp3', '1h');
  expect(actionsOf(await run.result())).toMatchObject({ cp2: 'rebooted' });
});

test.concurrent(
  'a lone control plane reboots only with allowDowntime, and only once though both replies are lost',
  async () => {
    const it = await lab({ running: true, version: '1.13', times: { shutdown: 1500 } });
    await repin(it, ['cp1'], NEEDS_REBOOT);
    expect(await failureOf(roll(it))).toMatchObject({
      type: 'QuorumAtRisk',
      problems: [{ next: expect.stringContaining('roll.allowDowntime') }],
    });
    expect(it.sim.journal.changing).toEqual([]);
    for (const method of ['ApplyConfiguration', 'Reboot']) it.sim.intercept({ method, after: () => 'drop' });
    expect(actionsOf(await roll(it, { roll: { allowDowntime: true } }))).toEqual({ cp1: 'rebooted' });
    expect([sentTo(it, 'cp1'), countOf(it, 'went-down', 'cp1')]).toEqual([['staged', 'Reboot'], 1]);
  },
);

test.concurrent(
  'a change that was wrongly foreseen as live meets the approval and the guard before any reboot',
  async () => {
    const it = await lab({ running: true });
    await repin(it, ['cp1'], LIVE);
    const refusal = {
      code: 'InvalidArgument',
      message: "this config change can't be applied in immediate mode",
    } as const;
    it.sim.intercept({ method: 'ApplyConfiguration', when: ({ mode }) => mode === 'no-reboot', before: () => refusal });
    const approved = approvedSpec(parseSpec({ ...it.spec, roll: { allowDowntime: true } }), await plan(it));
    expect((await failureOf(roll(it, approved))).problems).toMatchObject([
      { type: 'ConfigDrift', next: expect.stringContaining('Set its mode to reboot') },
    ]);
    expect((await failureOf(roll(it, { roll: { allowDowntime: true } }))).type).toBe('ConfigDrift');
    it.node('cp1').mode = 'reboot';
    expect((await failureOf(roll(it))).type).toBe('QuorumAtRisk');
    expect(countOf(it, 'went-down', 'cp1')).toBe(0);
    expect(actionsOf(await roll(it, { roll: { allowDowntime: true } }))).toEqual({ cp1: 'rebooted' });
  },
);

test.concurrent(
  'a control plane whose etcd is down goes first, so a change that mends it can be rolled to all',
  async () => {
    const it = await lab({ controlPlanes: 3, running: true });
    const ailing = it.machine('cp3');
    ailing.setFaults({ cannotJoin: true });
    ailing.wipeEtcd();
    await until(() => ailing.etcd.state === 'preparing');
    await repin(it, CONTROL_PLANES, LIVE);
    it.sim.intercept({
      method: 'ApplyConfiguration',
      machine: it.node('cp3').address,
      after: () => ailing.setFaults({ cannotJoin: false }),
    });
    await roll(it);
    expect(it.sim.journal.applies.map(({ machine }) => machine)).toEqual(
      ['cp3', 'cp1', 'cp2'].map((name) => it.node(name).address),
    );
  },
);

test.concurrent(
  'a lone control plane whose etcd is broken gets the reboot that mends it, with allowDowntime',
  async () => {
    const it = await lab({ running: true });
    const cp1 = it.machine('cp1');
    const { etcdHealthy } = QUICK_TIMES;
    cp1.setTimes({ etcdHealthy: toMs('1h') });
    cp1.reboot();
    await until(() => cp1.etcd.state === 'running');
    cp1.setTimes({ etcdHealthy });
    await repin(it, ['cp1'], NEEDS_REBOOT);
    expect(await failureOf(roll(it))).toMatchObject({
      type: 'QuorumAtRisk',
      problems: [{ next: expect.stringContaining('roll.allowDowntime') }],
    });
    expect(actionsOf(await roll(it, { roll: { allowDowntime: true } }))).toEqual({ cp1: 'rebooted' });
  },
);

// It kills the shared worker, so it runs by itself.
test('a roll of five nodes never has two control planes down, even with the worker killed in the middle', async () => {
  const it = await lab({ controlPlanes: 3, workers: 2, running: true, times: { reboot: 1000, etcdHealthy: 1500 } });
  await repin(it, everyNode(it), NEEDS_REBOOT);
  const healthyAtEachReboot: number[] = [];
  it.sim.intercept({
    method: 'Reboot',
    before: () => void healthyAtEachReboot.push(CONTROL_PLANES.filter((name) => it.machine(name).etcd.healthy).length),
  });
  it.sim.intercept({
    method: 'Reboot',
    machine: it.node('cp2').address,
    times: 1,
    after: () => service.worker.signal('SIGKILL').then(() => {}),
  });

  const result = roll(it);
  await until(() => countOf(it, 'went-down', 'cp2'));
  await service.addWorker();
  expect(Object.values(actionsOf(await result))).toEqual(Array(5).fill('rebooted'));
  expect(it.sim.journal.mostDownAtOnce(CONTROL_PLANES.map((name) => it.node(name).address))).toBe(1);
  expect(healthyAtEachReboot).toEqual([3, 3, 3, 3, 3]);
  expect(everyNode(it).map((name) => [sentTo(it, name), runsItsPin(it, name)])).toEqual(
    Array(5).fill([['staged', 'Reboot'], true]),
  );
  expect(await auditRecords(it)).toMatchObject([{ outcome: 'succeeded', version: 2 }]);
});
