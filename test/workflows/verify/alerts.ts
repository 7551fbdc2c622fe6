import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from '@jest/globals';
import { freePort } from '../../../src/adapters/free-port.js';
import { freshRange } from '../../support/addresses.js';
import { until } from '../../support/until.js';
import { startVault } from '../../support/vault.js';
import { lab, service, ownService } from './shared.js';
import { adopted, editByHand, outcomes, verify, webhooks } from './support.js';

const webhook = webhooks();
const cleanups: (() => Promise<unknown>)[] = [];
afterAll(async () => {
  for (const cleanup of cleanups.toReversed()) await cleanup().catch(() => {});
});

test.concurrent(
  'a plain Temporal schedule takes the webhook through each change once, whatever the store and the workers do',
  async () => {
    const vault = await startVault();
    cleanups.push(() => vault.stop());
    await vault.putPolicy('worker', await readFile('deploy/policy.hcl', 'utf8'));
    const metrics = `${freshRange().at(1)}:${await freePort()}`;
    const own = await ownService({
      env: vault.env(),
      workerEnv: { ...vault.env(await vault.createToken(['worker'])), FIRSTBOOT_METRICS_ADDRESS: metrics },
    });
    const [it, hook] = await Promise.all([adopted(lab({ running: true }, own)), webhook()]);
    await it.put('webhook', { url: hook.url });

    const lock = join(own.home, 'cluster.lock.json');
    await writeFile(lock, JSON.stringify(it.spec));
    const schedule = own.client.schedule.getHandle(`verify/${it.name}`);
    const flags = [
      '--schedule-id',
      schedule.scheduleId,
      '--interval',
      '2s',
      '--task-queue',
      own.taskQueue,
      '--type',
      'verifyCluster',
      '--input-file',
      lock,
    ];
    await promisify(execFile)('temporal', ['schedule', 'create', '--address', own.env['TEMPORAL_ADDRESS']!, ...flags]);
    cleanups.push(() => schedule.delete());
    const scrape = async (): Promise<string> => (await fetch(`http://${metrics}/metrics`)).text();
    const runsSeen = new Set<string>();
    // The schedule rests between steps, so that no run sees half of one.
    const runsFind = async (state: string, count: number): Promise<void> => {
      const lastRun = (text: string) => /^firstboot_verify_last_timestamp.*/m.exec(text)?.[0];
      const times = new Set([lastRun(await scrape())]);
      await schedule.unpause();
      await until(async () => {
        const text = await scrape();
        if (text.includes(`cluster="${it.name}",state="${state}"} 1`)) times.add(lastRun(text));
        return times.size > count;
      });
      await schedule.pause();
      const { recentActions } = await until(async () => {
        const { info } = await schedule.describe();
        return info.runningActions.length === 0 ? info : undefined;
      });
      for (const { action } of recentActions) runsSeen.add(action.workflow.workflowId);
    };
    const changes = (): string[] => hook.taken.map(({ previous, state }) => `${previous} > ${state}`);

    await runsFind('healthy', 1);
    it.machine('cp1').editConfig(editByHand);
    await runsFind('degraded', 2);
    await vault.seal();
    await runsFind('inconclusive', 2);
    expect(changes()).toEqual(['healthy > degraded', 'degraded > inconclusive']);

    it.machine('cp1').editConfig(() => it.texts.get('cp1')!);
    await vault.unseal();
    await runsFind('healthy', 2);
    expect(changes()).toEqual(['healthy > degraded', 'degraded > inconclusive', 'inconclusive > healthy']);
    expect(hook.taken.map(({ text }) => text)).toEqual([
      expect.stringMatching(/cp1 .* machine\.env/),
      expect.stringMatching(/sealed/),
      expect.stringContaining('is healthy again'),
    ]);
    expect(await scrape()).toMatch(/^firstboot_credential_expiry_seconds\{.*credential="kubeconfig"\} 855\d{4}$/m);
    expect((await fetch(`http://${metrics}/readyz`)).status).toBe(200);

    // This worker never has the URL and the next never sees the seal, so only the schedule can carry the change over.
    await own.worker.signal('SIGTERM');
    await vault.seal();
    await own.addWorker();
    await runsFind('inconclusive', 2);
    await own.worker.signal('SIGTERM');
    await vault.unseal();
    await own.addWorker();
    await runsFind('healthy', 2);
    expect(changes().slice(3)).toEqual(['healthy > inconclusive', 'inconclusive > healthy']);

    const histories = await Promise.all([...runsSeen].map((id) => own.client.workflow.getHandle(id).fetchHistory()));
    const payloads = [...JSON.stringify(histories).matchAll(/"data":"([^"]+)"/g)].map(([, data]) =>
      Buffer.from(data!, 'base64').toString(),
    );
    expect(payloads.join()).toContain('inconclusive');
    expect([own.log(), JSON.stringify(histories), ...payloads].join()).not.toContain(hook.token);
    expect(it.sim.journal.changing).toEqual([]);
  },
);

test.concurrent(
  'a delivery that fails is tried a few times, follows no redirect, and is made by a later run, in order',
  async () => {
    const [it, hook] = await Promise.all([adopted(lab({ running: true })), webhook()]);
    await it.put('webhook', { url: ` ${hook.url.replace('//', '//bot:p%40ss@')}\n` });
    it.machine('cp1').editConfig(editByHand);
    hook.status = 503;
    const report = await verify(it);
    expect([report.state, report.alerts?.trouble, hook.requests.length]).toEqual([
      'degraded',
      expect.stringContaining('HTTP 503'),
      3,
    ]);

    it.machine('cp1').editConfig(() => it.texts.get('cp1')!);
    hook.status = 307;
    expect((await verify(it)).state).toBe('healthy');
    hook.status = 200;
    await Promise.all([verify(it), verify(it)]);

    expect(hook.taken.map(({ state }) => state)).toEqual(['degraded', 'healthy']);
    expect(hook.requests.map(({ path, headers }) => [path, headers.authorization])).toEqual(
      Array(6).fill([`/services/${hook.token}`, `Basic ${btoa('bot:p@ss')}`]),
    );
    expect(JSON.stringify([report, await it.get('state/alerts'), service.log()])).not.toContain(hook.token);
  },
);

test.concurrent('a change waits while another run is sending, or while the stored URL is not one', async () => {
  const [it, hook] = await Promise.all([adopted(lab({ running: true })), webhook()]);
  it.machine('cp1').editConfig(editByHand);
  await it.put('webhook', { url: hook.token });
  expect((await verify(it)).alerts?.trouble).toMatch(/webhook has no http or https URL in the field "url"\.$/);

  await it.put('webhook', { url: hook.url });
  const { changes } = await it.get('state/alerts');
  await it.put('state/alerts', {
    formatVersion: 1,
    changes,
    sender: { runId: 'another', until: Date.now() + 600_000 },
  });
  await verify(it);
  expect(hook.taken).toEqual([]);

  await it.put('state/alerts', { formatVersion: 1, changes, sender: { runId: 'another', until: Date.now() - 1 } });
  await verify(it);
  expect(hook.taken.map(({ id }) => id)).toEqual([changes[0].id]);
});

test.concurrent('a run that holds the lock, or takes it during the checks, is named and raises no alert', async () => {
  const [it, hook] = await Promise.all([adopted(lab({ running: true })), webhook()]);
  await it.put('webhook', { url: hook.url });
  it.machine('cp1').editConfig(editByHand);
  // No worker serves this queue, so the run holds the lock and does nothing else.
  const takeLock = async () => {
    const { firstExecutionRunId: runId } = await service.client.workflow.start('rollConfig', {
      taskQueue: it.name,
      workflowId: it.id,
    });
    const at = new Date(0).toISOString();
    const holder = {
      workflow: 'rollConfig',
      workflowId: it.id,
      runId,
      startedBy: 'a test',
      takenAt: at,
      renewedAt: at,
      lapseMs: 1,
    };
    await it.put('state/lock', { formatVersion: 1, state: 'held', ...holder });
  };
  it.sim.intercept({ method: 'HealthCheck', times: 1, before: takeLock });

  for (const report of [await verify(it), await verify(it)]) {
    expect(report).toMatchObject({ state: 'changing', heldBy: 'rollConfig' });
    expect(Object.values(outcomes(report))).not.toContain('fail');
  }
  expect(hook.requests).toEqual([]);
});
