import { afterAll, expect, jest, test } from '@jest/globals';
import { failureOf, harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import type { Service } from '../../support/service.js';
import { type PrivateTemporal, startPrivateTemporal } from '../../support/temporal.js';
import { until } from '../../support/until.js';
import { apply, commandsOf, startApply } from './support.js';

jest.setTimeout(600_000);

const { lab, service, ownService } = harness();
const NEEDS_REBOOT = { machine: { env: { A: '1' } } };
const CONTROL_PLANES = ['cp1', 'cp2', 'cp3'];
/** The lock lapses after three of these. */
const timeouts = { call: '5s' };
let temporal: PrivateTemporal | undefined;
let opening: Promise<Service> | undefined;

afterAll(() => temporal?.stop());

/** A second engineer, with a Temporal server of their own and the same store. */
function colleague(): Promise<Service> {
  return (opening ??= startPrivateTemporal().then((started) => {
    temporal = started;
    return ownService({ env: { TEMPORAL_ADDRESS: started.address, FIRSTBOOT_HOME: service.home } });
  }));
}

const change = (it: Lab, name: string) => it.pin(name, it.config(name, { patch: NEEDS_REBOOT }));
const reboots = (it: Lab) => it.sim.journal.changing.filter(({ method }) => method === 'Reboot');

test('of two engineers who share only the store, one runs and the other is told who holds the lock', async () => {
  const [it, other] = await Promise.all([lab({ controlPlanes: 3, running: true, spec: { timeouts } }), colleague()]);
  await apply(it);
  await change(it, 'cp1');
  it.machine('cp1').setFaults({ staysDown: true });
  const first = await startApply(it, { yes: true });
  await until(() => it.machine('cp1').stage === 'off');

  await change(it, 'cp2');
  const refused = await failureOf((await startApply(it, { yes: true }, {}, other)).result());
  expect([refused.type, refused.message]).toEqual([
    'ClusterBusy',
    expect.stringContaining(service.client.options.identity),
  ]);
  const { details } = await failureOf(other.run('verifyCluster', { cluster: it.name }));
  expect(details['report']).toMatchObject({ state: 'changing', heldBy: 'applyCluster' });

  it.machine('cp1').setFaults({ staysDown: false });
  it.machine('cp1').powerOn();
  await first.result();
  expect(reboots(it).map(({ machine }) => machine)).toEqual([it.node('cp1').address]);
});

test('the lock of a paused run lapses, and that run sends nothing once it wakes', async () => {
  const [it, other] = await Promise.all([lab({ controlPlanes: 3, running: true, spec: { timeouts } }), colleague()]);
  const original = it.texts.get('cp1')!;
  await change(it, 'cp1');
  let paused = false;
  it.sim.intercept({
    method: 'ApplyConfiguration',
    times: 1,
    after: () => void (paused = process.kill(service.worker.pid, 'SIGSTOP')),
  });
  const first = await startApply(it, { yes: true });
  await until(() => paused);
  try {
    await it.pin('cp1', original);
    await change(it, 'cp2');
    await (await startApply(it, { yes: true }, {}, other)).result();
  } finally {
    await change(it, 'cp1');
    process.kill(service.worker.pid, 'SIGCONT');
  }
  expect(await failureOf(first.result())).toMatchObject({
    type: 'ClusterBusy',
    message: expect.stringContaining('no longer holds'),
  });
  expect(reboots(it).map(({ machine }) => machine)).toEqual([it.node('cp2').address]);
  expect(it.sim.journal.mostDownAtOnce(CONTROL_PLANES.map((name) => it.node(name).address))).toBe(1);
});

test('a schedule that holds an earlier spec goes by the applied one', async () => {
  const it = await lab({ running: true });
  const earlier = structuredClone(it.spec);
  await it.pin('cp1', it.config('cp1', { patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } }));
  await apply(it);
  const schedule = await service.client.schedule.create({
    scheduleId: `earlier/${it.name}`,
    spec: {},
    action: { type: 'startWorkflow', workflowType: 'verifyCluster', taskQueue: service.taskQueue, args: [earlier] },
    state: { triggerImmediately: true },
  });
  const { action } = await until(async () => (await schedule.describe()).info.recentActions[0]);
  await schedule.delete();
  expect(await service.client.workflow.getHandle(action.workflow.workflowId).result()).toMatchObject({
    state: 'healthy',
  });
  expect(await service.run('verifyCluster', earlier)).toMatchObject({ state: 'healthy' });
});

test('a roll of many workers goes in groups, so that no history grows with the cluster', async () => {
  const names = Array.from({ length: 32 }, (_, index) => `w${index + 1}`);
  const nodes = Object.fromEntries(names.map((name) => [name, { config: { hostname: undefined } }]));
  const it = await lab({ workers: names.length, running: true, nodes });
  for (const name of names) await it.pin(name, it.config(name, { hostname: undefined, patch: NEEDS_REBOOT }));
  const run = await it.start('rollConfig');
  expect(await run.result()).toMatchObject({ converged: true });
  expect([await commandsOf(run, 'children'), reboots(it).length]).toEqual([['changeGroup', 'changeGroup'], 32]);
  const group = await service.client.workflow.getHandle(`${it.id}/roll/${it.node('w1').address}`).describe();
  const perGroup = (await run.describe()).historyLength / 2;
  expect(Math.max(group.historyLength, perGroup * Math.ceil(1000 / 30))).toBeLessThan(10_000);
});
