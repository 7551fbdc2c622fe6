import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';
import { CLI } from '../support/worker.js';
import { type Site, sites } from './site.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness();

/** A running cluster whose file asks for a reboot of w1, which a disruption budget holds in its drain. */
async function heldInDrain() {
  const site = await newSite({ workers: 1, env: service.env });
  await site.up();
  const kubernetes = site.sim.kubernetes();
  kubernetes.addPod({ name: 'db-0', node: 'w1', labels: { app: 'db' } });
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
  site.fields.patches = { worker: [{ machine: { env: { EDITION: '2' } } }] };
  site.save();
  return {
    site,
    isCordoned: () => kubernetes.node('w1').unschedulable,
    letGo: () => kubernetes.setDisruptionBudget('db', { app: 'db' }, 1),
  };
}

const runOf = ({ name }: Site) => service.client.workflow.getHandle(`cluster/${name}`);

test('a terminal that is closed in mid-roll ends the command cleanly, and the workflow finishes the whole job', async () => {
  const { site, isCordoned, letGo } = await heldInDrain();
  const { cli } = site;
  await cli.run(['schedule', '--every', '1d']);
  await site.addWorker('w2');
  // As a login shell does, this passes the hang-up on to its job.
  const shell = `"$NODE" "$CLI" up --yes </dev/tty & job=$!; trap 'kill -HUP $job' HUP; wait $job; wait $job; echo $? >code.new; mv code.new code`;
  const env = { NODE: process.execPath, CLI, TERM: 'xterm', SHELL: '/bin/sh' };
  const terminal = cli.spawn('script', ['-qefc', shell, '/dev/null'], { env });
  await until(isCordoned, 300_000);
  await terminal.signal('SIGKILL');
  await until(() => existsSync(join(cli.folder, 'code')));
  expect(cli.read('code')).toBe('130\n');

  letGo();
  expect(await runOf(site).result()).toMatchObject({
    nodes: [{ name: 'cp1' }, { name: 'w1' }, { name: 'w2', action: 'applied' }],
    schedules: [],
  });
  const { action } = await service.client.schedule.getHandle(`verify/${site.name}`).describe();
  expect(await service.run('verifyCluster', action.args?.[0])).toMatchObject({ state: 'healthy' });
  expect((await cli.run(['verify'])).code).toBe(0);
  await cli.run(['schedule', '--delete']);
});

test('a cancelled or terminated run names the node that stays cordoned, and one that is reset is followed to its end', async () => {
  const { site, isCordoned, letGo } = await heldInDrain();
  const { cli } = site;
  const named = expect.stringContaining(`w1 (${site.address('w1')}) stays cordoned`);
  const draining = async () => {
    const up = cli.start(['up', '--yes']);
    await up.shows(/w1: draining.*db-0/);
    return up;
  };
  const cancelled = await draining();
  expect(await cli.run(['cancel'])).toMatchObject({ code: 0, stdout: named });
  expect(await cancelled.ended).toMatchObject({ code: 1, stderr: named });

  const terminated = await draining();
  await runOf(site).terminate();
  expect(await terminated.ended).toMatchObject({ code: 1, stderr: named });
  expect([isCordoned(), await cli.run(['status'])]).toMatchObject([true, { code: 1, stdout: named }]);

  const reset = await draining();
  const { workflowId, runId } = await runOf(site).describe();
  const { events } = await runOf(site).fetchHistory();
  await service.client.workflowService.resetWorkflowExecution({
    namespace: service.client.options.namespace,
    workflowExecution: { workflowId, runId },
    workflowTaskFinishEventId: events?.find((event) => event.workflowTaskCompletedEventAttributes)?.eventId,
    requestId: crypto.randomUUID(),
  });
  const [, successor] = await reset.shows(/was reset, so its work goes on as the run ([\w-]+)\./);
  letGo();
  const { code, stderr } = await reset.ended;
  expect(stderr).not.toContain('terminated');
  const status = await cli.run(['status', '--json']);
  expect([status.json().runId, status.code, code, isCordoned()]).toEqual([successor, 0, 0, false]);
});

test('up and status say so when the audit record cannot be written', async () => {
  const site = await newSite({ env: service.env });
  await site.up();
  const audit = join(service.home, 'store/secret/talos', site.name, 'audit');
  renameSync(audit, `${audit}-moved`);
  writeFileSync(audit, '');
  const warned = { code: 0, stdout: expect.stringMatching(/Warning: .*audit record/) };
  expect(await site.cli.run(['up', '--yes'])).toMatchObject(warned);
  expect(await site.cli.run(['status'])).toMatchObject(warned);
});
