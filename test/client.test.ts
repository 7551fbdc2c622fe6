import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { Client, WorkflowFailedError } from '@temporalio/client';
import { expect, test } from '@jest/globals';
import { approvedSpec, FirstbootClient, parseSpec, RunFailedError } from '../src/index.js';
import { checkTemporal } from '../src/doctor/temporal.js';
import { harness } from './support/harness.js';
import { until } from './support/until.js';
import { CLI } from './support/worker.js';

const { lab, service } = harness();
const client = (temporal = service.client) =>
  new FirstbootClient(temporal, { env: service.env, taskQueue: service.taskQueue, queryTimeoutMs: 60_000 });
const rejectionOf = (attempt: Promise<unknown>) =>
  attempt.then(
    () => undefined,
    (error: unknown) => error,
  );

test.concurrent(
  'the client plans and boots a cluster, runs each other workflow, and gives failures as problems',
  async () => {
    const it = await lab();
    const firstboot = client();
    expect([await firstboot.status(it.name), await firstboot.cancel(it.name)]).toEqual([undefined, false]);
    const plan = await firstboot.plan(it.spec);
    expect(plan).toMatchObject({ problems: [], nodes: [{ name: 'cp1', action: 'apply' }] });

    const run = await firstboot.start(approvedSpec(parseSpec(it.spec), plan));
    expect(run.workflowId).toBe(it.id);
    expect(await run.result()).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect(await firstboot.cancel(it.name)).toBe(false);

    const [report, renewal] = await Promise.all([firstboot.verify(it.spec), firstboot.renew(it.spec)]);
    expect([report.state, renewal.cluster]).toEqual(['healthy', it.name]);
    expect((await (await firstboot.roll(it.spec)).result()).nodes).toMatchObject([{ action: 'unchanged' }]);
    const noRoutes = { type: 'InvalidSpec', problems: [{ message: expect.stringContaining('ingress is required') }] };
    expect(await rejectionOf(firstboot.publishIngress(it.spec))).toMatchObject(noRoutes);
    const refusal = await rejectionOf(firstboot.retire({ spec: it.spec, expectedGeneration: 1, reason: 'A test' }));
    expect(refusal).toBeInstanceOf(RunFailedError);
    expect(refusal).toMatchObject({ type: 'OldClusterPresent', problems: [{ node: 'cp1' }] });
    expect([(await run.status()).workflow, (await firstboot.status(it.name))?.workflow]).toEqual([
      'firstBoot',
      'retireBootstrap',
    ]);

    it.machine('cp1').editConfig((text) => `${text}# by hand\n`);
    expect(await rejectionOf(firstboot.verify(it.spec))).toMatchObject({
      type: 'ClusterDegraded',
      details: { report: { state: 'degraded' } },
    });
  },
);

test.concurrent(
  'a bad spec is never sent, a second start is ClusterBusy, and a run can be watched and cancelled',
  async () => {
    const it = await lab({ nodes: { cp1: { machine: { faults: { criHeld: true } } } } });
    const firstboot = client();
    expect(await rejectionOf(firstboot.start({ ...it.spec, nodes: [] }))).toMatchObject({ type: 'InvalidSpec' });
    expect(await firstboot.status(it.name)).toBeUndefined();

    const run = await firstboot.start(it.spec);
    expect(await rejectionOf(firstboot.roll(it.spec))).toMatchObject({ type: 'ClusterBusy' });
    await until(async () => (await firstboot.status(it.name))?.nodes[0]?.waitingFor?.includes('container runtime'));
    expect(await checkTemporal(service.env)).toMatchObject([
      { name: 'temporal', state: 'pass' },
      { name: 'worker', state: 'pass' },
    ]);
    expect(await firstboot.cancel(it.name)).toBe(true);
    expect(await rejectionOf(run.result())).toBeInstanceOf(WorkflowFailedError);
    expect((await run.status()).phase).toBe('cancelled');
  },
);

test('importing the package does not load the worker', () => {
  const index = new URL('../index.js', pathToFileURL(CLI)).href;
  const script = `await import(process.argv[1]);
    const { createRequire } = await import('node:module');
    console.log(Object.keys(createRequire(process.argv[1]).cache).join('\\n'));`;
  const loaded = execFileSync(process.execPath, ['--input-type=module', '--eval', script, index], { encoding: 'utf8' });
  expect(loaded).toContain('@temporalio/client');
  expect(loaded).not.toMatch(/@temporalio\/(worker|core-bridge)/);
});

test.concurrent('a run that somebody else approves first is not cancelled', async () => {
  const it = await lab({ running: true });
  await it.boot();
  const { connection, options } = it.service.stranger;
  const startUpdate = async (input, next) => {
    await service.stranger.workflow.getHandle(it.id).executeUpdate('approve');
    return next(input);
  };
  const overtaken = new Client({
    connection,
    namespace: options.namespace,
    interceptors: { workflow: [{ startUpdate }] },
  });
  const retiring = client(overtaken).retire({ spec: it.spec, expectedGeneration: 1, reason: 'A test' });
  expect(await rejectionOf(retiring)).toMatchObject({ type: 'OldClusterPresent' });
});
