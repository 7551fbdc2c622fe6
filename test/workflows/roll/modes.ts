import { expect, test } from '@jest/globals';
import { failureOf } from '../../support/harness.js';
import { until } from '../../support/until.js';
import {
  actionsOf,
  ageLastCall,
  CANARY,
  countOf,
  lab,
  LIVE,
  NEEDS_REBOOT,
  plan,
  repin,
  roll,
  runsItsPin,
  sentTo,
} from './support.js';

for (const version of ['1.12', '1.14'] as const) {
  test.concurrent(`on Talos ${version} each mode does what the plan said, and a second run sends nothing`, async () => {
    const it = await lab({ version, workers: 5, running: true, spec: { roll: { workerBatch: 5, tryTimeout: '1h' } } });
    await repin(it, ['cp1'], LIVE, 'auto');
    await repin(it, ['w1'], NEEDS_REBOOT, 'auto');
    await repin(it, ['w2'], LIVE, 'no-reboot');
    await repin(it, ['w3'], LIVE, 'reboot');
    await repin(it, ['w4'], NEEDS_REBOOT, 'staged');
    await repin(it, ['w5'], LIVE, 'try');
    const oldConfig = it.machine('w4').config;
    it.sim.intercept({
      method: 'ApplyConfiguration',
      when: ({ mode }) => mode === 'try',
      after: () => ageLastCall(it, 'w5', '10m'),
    });

    const foreseen = await plan(it);
    expect(foreseen.problems).toEqual([]);
    expect(foreseen.nodes.map(({ action, change }) => [action, change?.effect, change?.reboot, change?.paths])).toEqual(
      [
        ['update', 'live', false, ['machine.sysctls']],
        ['update', 'reboot', true, ['machine.env']],
        ['update', 'live', false, ['machine.sysctls']],
        ['update', 'reboot', true, ['machine.sysctls']],
        ['update', 'stage', false, ['machine.env']],
        ['update', 'try', false, ['machine.sysctls']],
      ],
    );
    expect(it.sim.journal.calls.filter(({ method, changing }) => changing || method === 'ApplyConfiguration')).toEqual(
      [],
    );

    const result = await roll(it);
    expect(actionsOf(result)).toEqual({
      cp1: 'updated',
      w1: 'rebooted',
      w2: 'updated',
      w3: 'rebooted',
      w4: 'staged',
      w5: 'updated',
    });
    expect(result.converged).toBe(false);
    expect(['cp1', 'w1', 'w2', 'w3', 'w4', 'w5'].map((name) => sentTo(it, name))).toEqual([
      ['no-reboot'],
      ['staged', 'Reboot'],
      ['no-reboot'],
      ['staged', 'Reboot'],
      ['staged'],
      ['try', 'no-reboot'],
    ]);
    expect(['cp1', 'w1', 'w2', 'w3', 'w5'].filter((name) => !runsItsPin(it, name))).toEqual([]);
    expect([it.machine('w4').config, it.machine('w4').savedConfig]).toEqual([oldConfig, it.texts.get('w4')]);
    expect(it.sim.journal.applies.filter(({ insecure }) => insecure)).toEqual([]);
    const history = await it.service.client.workflow.getHandle(it.id).fetchHistory();
    const payloads = JSON.stringify(history, (_, value) =>
      typeof value === 'string' ? value + Buffer.from(value, 'base64').toString() : value,
    );
    expect(payloads).toContain('machine.env');
    expect(payloads + it.service.log()).not.toContain(CANARY.slice(-8));

    it.sim.journal.clear();
    expect((await plan(it)).nodes.flatMap(({ name, change }) => (change ? [[name, change.effect]] : []))).toEqual([
      ['w4', 'staged'],
    ]);
    expect(actionsOf(await roll(it))).toMatchObject({
      w1: 'unchanged',
      w3: 'unchanged',
      w4: 'staged',
      w5: 'unchanged',
    });
    expect(it.sim.journal.changing).toEqual([]);

    await it.pin('w4', oldConfig ?? '');
    expect(await roll(it)).toMatchObject({ converged: true });
    expect(runsItsPin(it, 'w4')).toBe(true);
  });

  test.concurrent(
    `on Talos ${version} a change that needs a reboot is refused in the modes no-reboot and try, before any change`,
    async () => {
      const it = await lab({ version, workers: 2, running: true });
      await repin(it, ['cp1'], LIVE);
      await repin(it, ['w1'], NEEDS_REBOOT, 'no-reboot');
      await repin(it, ['w2'], NEEDS_REBOOT, 'try');
      const { problems } = await failureOf(roll(it));
      expect(problems.map(({ type, node }) => [type, node])).toEqual([
        ['InvalidConfig', 'w1'],
        ['InvalidConfig', 'w2'],
      ]);
      expect(problems[0]?.message).toContain('needs a reboot (machine.env). Nothing was applied');
      expect(it.sim.journal.changing).toEqual([]);
    },
  );

  test.concurrent(
    `on Talos ${version} a node that stops answering after a try is not committed, and rolls back`,
    async () => {
      const it = await lab({ version, workers: 2, running: true, spec: { roll: { tryTimeout: '2s' } } });
      const oldConfig = it.machine('w1').config;
      await repin(it, ['w1', 'w2'], LIVE, 'try');
      const machine = it.node('w1').address;
      it.sim.intercept({
        machine,
        when: () => countOf(it, 'config-changed', 'w1') > countOf(it, 'rolled-back', 'w1'),
        before: () => 'drop',
      });
      expect(await failureOf(roll(it))).toMatchObject({ type: 'ConvergenceTimeout', problems: [{ node: 'w1' }] });
      await until(() => countOf(it, 'rolled-back', 'w1'));
      expect([sentTo(it, 'w1'), sentTo(it, 'w2')]).toEqual([['try'], []]);
      expect([it.machine('w1').config, it.machine('w1').savedConfig]).toEqual([oldConfig, oldConfig]);
    },
  );
}

test.concurrent(
  'a try that a stopped roll left uncommitted is committed by the next, and a plan in between cancels nothing',
  async () => {
    const it = await lab({ running: true, spec: { roll: { tryTimeout: '1h' } } });
    await repin(it, ['cp1'], LIVE, 'try');
    const first = await it.start('rollConfig');
    await it.statusWhen(({ nodes }) => nodes[0]?.phase === 'trying');
    await first.cancel();
    await first.result().catch(() => {});
    expect((await plan(it)).nodes[0]).toMatchObject({ action: 'update', change: { effect: 'finish', resumed: true } });
    expect(sentTo(it, 'cp1')).toEqual(['try']);
    await ageLastCall(it, 'cp1', '10m');
    expect(actionsOf(await roll(it))).toEqual({ cp1: 'updated' });
    expect([sentTo(it, 'cp1'), runsItsPin(it, 'cp1')]).toEqual([['try', 'no-reboot'], true]);
  },
);

test.concurrent(
  'other secrets and an older Kubernetes are problems in the plan, and stop the roll before any change',
  async () => {
    const it = await lab({ workers: 2, running: true });
    await repin(it, ['cp1'], LIVE);
    await repin(it, ['w1'], { cluster: { token: 'abcdef.0123456789abcdef' } });
    await repin(it, ['w2'], { machine: { kubelet: { image: 'ghcr.io/siderolabs/kubelet:v1.32.0' } } });
    const { problems, nodes } = await plan(it);
    expect(nodes.map(({ action }) => action)).toEqual(['update', 'refuse', 'refuse']);
    expect(problems.map(({ message }) => message)).toEqual(
      expect.arrayContaining([
        expect.stringContaining('secrets (cluster.token)'),
        expect.stringContaining('downgrade Kubernetes'),
      ]),
    );
    expect((await failureOf(roll(it))).type).toBe('InvalidConfig');
    expect(it.sim.journal.changing).toEqual([]);
  },
);

test.concurrent('a config that is replaced in the store during the roll is sent to no node', async () => {
  const it = await lab({ workers: 1, running: true });
  await repin(it, ['cp1', 'w1'], LIVE);
  it.sim.intercept({
    method: 'ApplyConfiguration',
    times: 1,
    before: () => it.put('nodes/w1', { config: it.config('w1', { patch: NEEDS_REBOOT }) }),
  });
  expect((await failureOf(roll(it))).type).toBe('ConfigDigestMismatch');
  expect(sentTo(it, 'w1')).toEqual([]);
});

test.concurrent('a control plane that has never been bootstrapped is rebooted without a guard', async () => {
  const it = await lab({ configured: true });
  await until(() => it.machine('cp1').etcd.state === 'preparing');
  await repin(it, ['cp1'], NEEDS_REBOOT);
  expect(await roll(it)).toMatchObject({
    nodes: [{ action: 'rebooted' }],
    warnings: [expect.stringContaining('etcd has not been seen running')],
  });
  expect(it.sim.journal.bootstraps).toEqual([]);
});
