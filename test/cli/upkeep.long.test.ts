// Schedules and credentials while no service looks after them.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { validityOf } from '../../src/adapters/credentials/certificates.js';
import { type Kubeconfig, parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { appliedRecord } from '../../src/adapters/store/catalog.js';
import { openStore } from '../../src/adapters/store/open.js';
import type { Check } from '../../src/doctor/check.js';
import { toMs } from '../../src/domain/duration.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { type Cli, clis } from '../support/cli.js';
import { harness } from '../support/harness.js';
import { adopted, agedClient, agedKubeconfig } from '../workflows/verify/support.js';

const { lab, service } = harness();
const newCli = clis();
const node = { name: 'cp1', role: 'controlplane', address: '127.0.0.1', configDigest: 'a'.repeat(64) };
const has = (text: string) => expect.stringContaining(text);

function withSpec(fields: object = {}) {
  const cli = newCli();
  const spec = { cluster: `lab-${randomUUID()}`, nodes: [node], ...fields };
  cli.write('cluster.lock.json', JSON.stringify(spec));
  return { cli, spec: parseSpec(spec) };
}

async function doctor(cli: Cli, options?: Parameters<Cli['run']>[1]) {
  const run = await cli.run(['doctor', '--json'], options);
  return { code: run.code, ...run.json().checks.find(({ name }: Check) => name === 'schedules') };
}

test('schedule and doctor fail until serve runs the schedules with the same store', async () => {
  const { cli } = withSpec();
  const idle = await cli.run(['schedule', '--json']);
  expect([idle.code, idle.json()]).toMatchObject([3, { schedules: { length: 2 }, error: { message: has('serve') } }]);
  const found = await doctor(cli);
  expect(found).toMatchObject({ code: 2, state: 'fail', next: has('firstboot serve') });
  expect(existsSync(found.next.split(': ').at(-1))).toBe(true);
  expect(await doctor(cli, { cwd: cli.root })).toMatchObject({ code: 2, state: 'fail' });
  expect((await cli.run(['schedule', '--pause'])).code).toBe(0);
  expect(await doctor(cli)).toMatchObject({ code: 0, state: 'warn' });
  expect((await cli.run(['schedule', '--resume'])).code).toBe(3);

  await cli.start(['serve']).shows(/Serving Temporal/);
  expect((await cli.run(['schedule'])).code).toBe(0);
  expect(await doctor(cli)).toMatchObject({ code: 0, state: 'pass' });
  const env = { FIRSTBOOT_LEDGER_PATH: 'secret/other' };
  expect(await doctor(cli, { env })).toMatchObject({ code: 2, next: has('start it again') });
});

test('schedules that stay behind on the embedded server are named, and an outside server needs a worker', async () => {
  const { cli } = withSpec();
  await cli.run(['schedule']);
  const env = { ...service.env, FIRSTBOOT_HOME: cli.env['FIRSTBOOT_HOME'] };
  expect(await doctor(cli, { env })).toMatchObject({ state: 'fail', found: has('embedded server still has verify/') });
  const moved = await cli.run(['schedule'], { env: { ...env, FIRSTBOOT_TASK_QUEUE: `unserved-${randomUUID()}` } });
  expect(moved).toMatchObject({ code: 3, stderr: expect.stringMatching(/still has verify.*firstboot worker/s) });
  expect(await doctor(cli, { env })).toMatchObject({ state: 'fail', found: has('no worker is polling') });
  expect((await cli.run(['schedule'], { env })).code).toBe(0);
  expect(await doctor(cli, { env })).toMatchObject({ state: 'pass' });
  await cli.run(['schedule', '--delete'], { env });
});

test.each([
  [{ backup: {} }, 'fail'],
  [{ backup: false }, 'warn'],
])('doctor notices an applied spec with %j and no schedule', async (fields, state) => {
  const { cli, spec } = withSpec(fields);
  const reached = { spec, at: new Date().toISOString(), runId: 'run' };
  const record = { cluster: spec.cluster, idHash: 'a'.repeat(64), generation: 1, members: [], reached };
  await appliedRecord(openStore(cli.env), spec).update(() => ({ formatVersion: 1, ...record }));
  expect(await doctor(cli)).toMatchObject({ state, next: has('firstboot schedule') });
});

test('kubeconfig and talosconfig renew what is due, and never hand out what has expired', async () => {
  const it = await adopted(lab({ running: true }));
  const cli = newCli(service.env);
  cli.write('cluster.lock.json', JSON.stringify(it.spec));
  const daysLeft = (text: string) =>
    Math.round((validityOf((parseKubeconfig(text) as Kubeconfig).client).notAfter - Date.now()) / toMs('1d'));
  for (const age of [80, 101]) {
    await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, age) });
    expect((await cli.run(['kubeconfig', '--output', 'kubeconfig'])).code).toBe(0);
    expect(daysLeft(cli.read('kubeconfig'))).toBe(365);
    cli.write('kubeconfig', '');
  }
  const talosconfig = parse(it.configs.talosconfig);
  Object.assign(talosconfig.contexts[it.name], agedClient(it, 'os', 101));
  await it.put('talosconfig', { talosconfig: stringify(talosconfig) });
  expect(Date.parse((await cli.run(['talosconfig', '--json'])).json().notAfter)).toBeGreaterThan(Date.now());

  it.sim.intercept({ method: 'Kubeconfig', before: () => 'drop' });
  await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, 80) });
  const due = await cli.run(['kubeconfig']);
  expect([due.code, daysLeft(due.stdout), due.stderr]).toEqual([0, 20, has('could not be renewed now')]);
  cli.write('cluster.lock.json', JSON.stringify({ ...it.spec, timeouts: { ...it.spec.timeouts, reach: '2s' } }));
  await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, 101) });
  const expired = await cli.run(['kubeconfig', '--output', 'expired', '--json']);
  expect([expired.code, expired.json().error.type]).toEqual([1, 'RenewalFailed']);
  expect(existsSync(join(cli.folder, 'expired'))).toBe(false);
}, 300_000);
