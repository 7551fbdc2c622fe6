import { expect, test } from '@jest/globals';
import { ScheduleNotFoundError } from '@temporalio/client';
import { toMs } from '../../src/domain/duration.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import {
  deleteSchedules,
  pauseSchedules,
  scheduleCluster,
  updateSchedules,
} from '../../src/adapters/temporal/schedules.js';
import { clis } from '../support/cli.js';
import { harness } from '../support/harness.js';
import { adopted, editByHand } from '../workflows/verify/support.js';

const { lab, service } = harness();
const newCli = clis();
const node = { name: 'cp1', role: 'controlplane', address: '127.0.0.1', configDigest: 'a'.repeat(64) } as const;

test('verify exits 0, 3 or 2 by what it finds, and renew says what it did', async () => {
  const it = await adopted(lab({ running: true }));
  const cli = newCli(service.env);
  cli.write('cluster.lock.json', JSON.stringify(it.spec));
  expect(await cli.run(['verify'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/etcd +pass\n.*kubeconfig +\d{4}-.*is healthy\.\n$/s),
  });
  expect(await cli.run(['renew'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/talosconfig +unchanged/) });

  it.sim.intercept({ method: 'HealthCheck', before: () => 'drop' });
  const unknown = await cli.run(['verify', '--json']);
  expect([unknown.code, unknown.json()]).toMatchObject([
    3,
    { state: 'inconclusive', error: { type: 'VerifyInconclusive' } },
  ]);

  it.machine('cp1').editConfig(editByHand);
  expect(await cli.run(['verify'])).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/ClusterDegraded: cp1 .* machine\.env/),
  });
});

test('in embedded mode schedule offers firstboot serve, and its schedules outlast the command', async () => {
  const cli = newCli();
  cli.write('cluster.lock.json', JSON.stringify({ cluster: 'lab', nodes: [node] }));
  expect(await cli.run(['schedule', '--every', '15'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('whole seconds with a unit'),
  });
  expect(await cli.run(['schedule', '--pause', '--delete'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('do not go together'),
  });
  expect(await cli.run(['schedule'])).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/verify\/lab +15m +created\nrenew\/lab +15m +created/),
    stderr: expect.stringMatching(/Nothing runs the schedules.*Run: firstboot serve/s),
  });
  expect((await cli.run(['schedule', 'lab', '--delete', '--json'])).json()).toMatchObject({
    schedules: [{ action: 'deleted' }, { action: 'deleted' }],
  });
});

test('schedules that carry a spec come to name the cluster, keep their interval and their pause and hold no approval', async () => {
  const { client } = service;
  const cluster = `lab-${crypto.randomUUID()}`;
  const queue = `unserved-${cluster}`;
  const spec = (changes: object = {}) => parseSpec({ cluster, nodes: [node], ...changes });
  const described = (job: string) => client.schedule.getHandle(`${job}/${cluster}`).describe();
  const ingress = {
    caddyAdmin: 'http://127.0.0.1:1',
    routes: [{ host: 'app.example.com', nodePort: 30_080, tls: 'off' }],
  };
  expect(await updateSchedules(client, spec(), queue)).toEqual([]);

  try {
    await scheduleCluster(
      client,
      { spec: spec({ nodes: [{ ...node, approved: { erase: '/dev/sda' } }] }), applied: false },
      queue,
      toMs('6h'),
    );
    expect((await described('verify')).action.args).toEqual([JSON.parse(JSON.stringify(spec()))]);
    await pauseSchedules(client, { cluster });
    const repinned = { ...node, configDigest: 'b'.repeat(64) };
    expect(
      await updateSchedules(
        client,
        spec({ nodes: [{ ...repinned, approved: { erase: '/dev/sda' } }], ingress }),
        queue,
      ),
    ).toEqual([
      { id: `verify/${cluster}`, action: 'updated', everyMs: toMs('6h'), paused: true },
      { id: `renew/${cluster}`, action: 'updated', everyMs: toMs('1h'), paused: true },
      { id: `ingress/${cluster}`, action: 'created', everyMs: toMs('1m'), paused: true },
    ]);
    const { action, policies, state } = await described('verify');
    expect([action.args, policies.overlap, state.paused]).toEqual([[{ cluster }], 'SKIP', true]);
    expect((await described('ingress')).action.workflowType).toBe('publishIngress');

    expect(
      (await scheduleCluster(client, { spec: spec(), applied: true }, queue)).map((it) => [it.action, it.everyMs]),
    ).toEqual([
      ['updated', toMs('6h')],
      ['updated', toMs('1h')],
      ['deleted', toMs('1m')],
    ]);
    await scheduleCluster(client, { spec: spec(), applied: true }, queue, toMs('5m'));
    expect((await described('renew')).spec.intervals).toMatchObject([{ every: toMs('5m') }]);
  } finally {
    await deleteSchedules(client, { cluster });
  }
  await expect(described('verify')).rejects.toThrow(ScheduleNotFoundError);
});
