import { expect, test } from '@jest/globals';
import { SharedConnection } from '../../../src/adapters/talos/shared-connection.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { until } from '../../support/until.js';
import { simulators, targetAt } from './support.js';

const start = simulators();
const talos = createTalos();
const WIPE = { graceful: false, reboot: true, system: ['STATE', 'EPHEMERAL'] } as const;

async function running() {
  const range = freshRange();
  const [address, configs] = [range.at(11), clusterConfigs({ endpoint: range.at(250) })];
  const config = configs.config({ role: 'controlplane' });
  const sim = await start({ running: true, machines: [{ address, config }] });
  return { sim, machine: sim.machine(address), own: targetAt(address, configs.talosconfig) };
}

test('reads and a reset share one connection, and the reset is the request that it is by itself', async () => {
  const { sim, machine, own } = await running();
  machine.setFaults({ dropsResets: true });
  await SharedConnection.during(async (connection) => {
    const target = { ...own, connection };
    const answers = await Promise.all([talos.bootId(target), talos.read(target, ['version'])]);
    expect(answers).toMatchObject([{ value: machine.bootId }, { ok: true }]);
    expect(await talos.reset(target, WIPE)).toEqual({ outcome: 'accepted' });
    expect(await talos.reset(target, { ...WIPE, system: ['ETCD'] })).toMatchObject({ why: 'label' });
  });
  expect(machine.connections).toBe(1);
  await talos.reset(own, WIPE);
  const [shared, , alone] = sim.journal.calls.filter(({ method }) => method === 'Reset');
  expect(shared?.request).toBe(alone?.request);
});

test('whatever answers at the address after the connection has ended is neither read nor reset', async () => {
  const { sim, machine, own } = await running();
  await SharedConnection.during(async (connection) => {
    const target = { ...own, connection };
    expect(await talos.reset(target, WIPE)).toMatchObject({ outcome: 'refused', why: 'not-reached' });
    expect((await talos.bootId(target)).ok).toBe(true);
    machine.powerOff();
    machine.powerOn();
    await until(async () => (await talos.bootId(own)).ok);
    expect(await talos.bootId(target)).toMatchObject({ kind: 'dropped' });
    expect(await talos.reset(target, WIPE)).toMatchObject({ outcome: 'refused', why: 'not-reached' });
  });
  expect(sim.journal.changing).toEqual([]);
});

test.each(['hang', 'drop'] as const)(
  'a reset whose reply meets a %s is unknown, and ends the connection',
  async (verdict) => {
    const { sim, machine, own } = await running();
    machine.setFaults({ dropsResets: true });
    sim.intercept({ method: 'Reset', after: () => verdict });
    await SharedConnection.during(async (connection) => {
      await talos.bootId({ ...own, connection });
      expect(await talos.reset({ ...own, connection, timeoutMs: 500 }, WIPE)).toMatchObject({ outcome: 'unknown' });
      await until(() => !connection.isOpen);
    });
  },
);

test('a connection that could not be made is tried again', async () => {
  const { machine, own } = await running();
  machine.powerOff();
  await SharedConnection.during(async (connection) => {
    expect((await talos.bootId({ ...own, connection })).ok).toBe(false);
    machine.powerOn();
    await until(() => machine.converged);
    expect(await talos.bootId({ ...own, connection })).toMatchObject({ value: machine.bootId });
  });
});
