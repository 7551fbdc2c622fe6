import { expect, test } from '@jest/globals';
import { ScheduleNotFoundError } from '@temporalio/client';
import { scheduleCluster } from '../../src/adapters/temporal/schedules.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { startCaddy } from '../support/caddy.js';
import { failureOf } from '../support/harness.js';
import { apply } from '../workflows/apply/support.js';
import { cluster, destroy, received, service, SOON, undeclare } from './support.js';

test.concurrent(
  'workers and then control planes return to maintenance mode, and up builds the cluster again',
  async () => {
    const it = await cluster({ workers: 2 });
    const [cp1, w1, w2] = it.spec.nodes.map(({ address }) => address);
    undeclare(it, 'w2');
    expect((await failureOf(destroy(it, { confirm: 'prod' }))).type).toBe('InvalidSpec');
    expect((await failureOf(destroy(it, { gone: ['w1'] }))).message).toContain('answers, so it is not gone');
    expect(it.sim.journal.changing).toEqual([]);

    expect(await destroy(it)).toMatchObject({ generation: 2, nodes: Array(3).fill({ outcome: 'wiped' }) });
    const reset = received(it).map(([, machine]) => machine);
    expect([reset.slice(0, 2).toSorted(), reset.slice(2)]).toEqual([[w1, w2], [cp1]]);
    expect(it.sim.machines.map(({ stage }) => stage)).toEqual(Array(3).fill('maintenance'));
    expect(await destroy(it)).toMatchObject({ generation: 2 });
    expect(await apply(it)).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect(await it.ledger()).toMatchObject({ state: 'confirmed', generation: 2 });
  },
);

test.concurrent('the ledger is retired only once every control plane is empty or gone', async () => {
  const it = await cluster({ controlPlanes: 3 });
  it.machine('cp3').powerOff();
  expect(await failureOf(destroy(it, {}, SOON))).toMatchObject({
    type: 'NodeUnreachable',
    message: expect.stringContaining(`firstboot destroy --gone ${it.node('cp3').address}`),
  });
  it.machine('cp3').loseConfig();
  expect((await failureOf(destroy(it))).type).toBe('DiskHoldsData');
  expect(it.sim.journal.changing).toEqual([]);

  it.machine('cp3').powerOff();
  it.machine('cp2').setFaults({ dropsResets: true });
  expect((await failureOf(destroy(it, { gone: ['cp3'] }, { timeouts: { reach: '3s' } }))).type).toBe('ResetFailed');
  expect(await it.ledger()).toMatchObject({ state: 'confirmed' });
  it.machine('cp2').setFaults({ dropsResets: false });
  expect(await destroy(it, { gone: ['cp3'] })).toMatchObject({
    warnings: [expect.stringContaining('was not erased'), expect.stringContaining('a last backup may lack writes')],
  });
  expect(await it.ledger()).toMatchObject({ state: 'retired' });
});

test.concurrent('schedules, routes and alerts end, and keys, backups and audit records stay', async () => {
  const caddy = await startCaddy();
  try {
    const routes = [{ host: 'app.example.com', nodePort: 30080, tls: 'off' as const }];
    const it = await cluster({ spec: { ingress: { ...caddy.ingress, routes } } });
    const config = async (): Promise<string> => JSON.stringify(await caddy.config());
    expect(await config()).toContain('app.example.com');
    await scheduleCluster(service.client, { spec: parseSpec(it.spec), applied: true }, 'unserved');
    const degraded = { id: 'a', at: new Date(0).toISOString(), state: 'degraded', delivered: false, reasons: ['x'] };
    await it.put('state/alerts', { formatVersion: 1, changes: [degraded] });

    const result = await destroy(it);
    expect(result).toMatchObject({
      snapshot: expect.any(String),
      schedules: expect.arrayContaining([`verify/${it.name}`]),
    });
    await expect(service.client.schedule.getHandle(`verify/${it.name}`).describe()).rejects.toThrow(
      ScheduleNotFoundError,
    );
    expect(await config()).not.toContain('app.example.com');
    expect((await it.get('state/alerts')).changes).toMatchObject([
      { delivered: true },
      { state: 'healthy', delivered: true },
    ]);
    for (const key of ['talosconfig', 'nodes/cp1', 'state/backup-key']) expect(await it.get(key)).toBeDefined();
    expect(await service.store.list(it.path('audit'))).toHaveLength(2);
  } finally {
    await caddy.stop();
  }
});

test.concurrent('containers are stopped, and the ledger waits until their volumes are gone', async () => {
  const it = await cluster({ nodes: { cp1: { machine: { platform: 'container' } } } });
  expect(await failureOf(destroy(it))).toMatchObject({
    type: 'ResetFailed',
    message: expect.stringContaining('firstboot destroy --gone cp1'),
  });
  expect([it.machine('cp1').stage, (await it.ledger()).state]).toEqual(['off', 'confirmed']);
  expect(await destroy(it, { gone: ['cp1'] })).toMatchObject({ generation: 2 });
});

test.concurrent('without a quorum, what a member still gives is kept as a last resort', async () => {
  const it = await cluster({ controlPlanes: 3 });
  for (const name of ['cp2', 'cp3']) it.machine(name).powerOff();
  const { snapshot } = await destroy(it, { gone: ['cp2', 'cp3'] });
  const { backups } = await service.run('listBackups', it.spec);
  expect(backups).toMatchObject([{ id: snapshot, kind: 'last-resort', node: 'cp1' }]);
});
