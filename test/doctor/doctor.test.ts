import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import type { Check } from '../../src/doctor/check.js';
import { checkTalosctl } from '../../src/doctor/programs.js';
import { checkStore } from '../../src/doctor/store.js';
import { checkTemporal } from '../../src/doctor/temporal.js';
import { gates } from '../cli/gate.js';
import { clis } from '../support/cli.js';
import { sharedTemporal, temporalClient } from '../support/temporal.js';
import { until } from '../support/until.js';
import { startVault, type TestVault } from '../support/vault.js';

const newCli = clis();
const newGate = gates();
const states = (checks: Check[]) => Object.fromEntries(checks.map(({ name, state }) => [name, state]));
let vault: TestVault | undefined;
afterAll(() => vault?.stop());

test('a new machine passes in embedded mode, and is left as it was', async () => {
  const cli = newCli();
  const run = await cli.run(['doctor', '--json']);
  expect([run.code, new Set(Object.values(states(run.json().checks)))]).toEqual([0, new Set(['pass'])]);
  expect(readdirSync(cli.root, { recursive: true }).map(String).sort()).toEqual(['home', 'tmp', 'work']);
});

test('a queue that nobody polls, a store that others can read and a bad file each come with their remedy', async () => {
  const cli = newCli({ TEMPORAL_ADDRESS: sharedTemporal().address, FIRSTBOOT_TASK_QUEUE: 'nobody-polls-this' });
  await openStore(cli.env).write({ mount: 'secret', key: 'talos/lab/secrets' }, { secrets: 'x' }, 0);
  chmodSync(join(cli.root, 'state', 'store'), 0o755);
  cli.write('cluster.yaml', 'clustr: lab\n');
  const { code, stdout } = await cli.run(['doctor']);
  expect(code).toBe(2);
  expect(stdout).toMatch(/fail +file +cluster.yaml:1:1/);
  expect(stdout).toMatch(/pass +temporal/);
  expect(stdout).toMatch(/fail +worker +No worker is polling the task queue nobody-polls-this.*\n.*firstboot worker/);
  expect(stdout).toMatch(/fail +file modes.*\n.*chmod -R go-rwx/);
});

test('a worker on another host is a warning while the secrets are in local files', async () => {
  const env = { TEMPORAL_ADDRESS: sharedTemporal().address, FIRSTBOOT_TASK_QUEUE: 'polled-from-afar' };
  const client = await temporalClient();
  const stop = new AbortController();
  const request = { namespace: 'default', taskQueue: { name: env.FIRSTBOOT_TASK_QUEUE }, identity: '7@afar' };
  // The server refuses a long poll that has no deadline.
  const ask = () =>
    client.withDeadline(Date.now() + 70_000, () => client.workflowService.pollActivityTaskQueue(request));
  const poll = client.withAbortSignal(stop.signal, ask).catch(() => {});
  const warning = await until(
    async () => (await checkTemporal(env)).find(({ state }) => state === 'warn'),
    60_000,
  ).finally(() => stop.abort());
  expect(warning).toMatchObject({
    name: 'worker',
    found: expect.stringContaining('7@afar'),
    next: expect.stringContaining('VAULT_ADDR'),
  });
  await poll;
  await client.connection.close();
});

test('what depends on a server that is down is unknown, and a missing program is not installed', async () => {
  const { address } = await newGate();
  const cli = newCli({ TEMPORAL_ADDRESS: address, VAULT_ADDR: `http://${address}`, VAULT_TOKEN: 'hunter2', PATH: '' });
  const run = await cli.run(['doctor', '--json']);
  expect(states(run.json().checks)).toEqual({
    temporal: 'fail',
    worker: 'unknown',
    store: 'fail',
    permissions: 'unknown',
    ledger: 'unknown',
    talosctl: 'warn',
  });
  expect(run.stdout + run.stderr).not.toContain('hunter2');
  expect(readdirSync(cli.env.HOME!)).toEqual([]);
});

test("a talosctl older than the file's Talos is warned of, since a command downloads a newer one", async () => {
  expect(await checkTalosctl(process.env, 'v1.99.0')).toMatchObject({
    state: 'warn',
    found: expect.stringMatching(/^No talosctl here can render for Talos v1\.99\.0\. .* downloads that version/),
  });
  expect(await checkTalosctl(process.env, 'v1.12.0')).toMatchObject({ state: 'pass' });
});

test('a mount that deletes versions after a time fails, and a login that cannot see that is told what to add', async () => {
  vault ??= await startVault();
  await vault.mountKv('fleeting');
  await vault.api('POST', 'fleeting/config', { delete_version_after: '720h' });
  const retention = async (env: Record<string, string>) =>
    (await checkStore(env, undefined)).find(({ name }) => name === 'retention');
  expect(await retention({ ...vault.env(), FIRSTBOOT_LEDGER_PATH: 'fleeting/ledger' })).toMatchObject({
    state: 'fail',
    found: expect.stringMatching(/fleeting has delete_version_after.* 720h/),
    next: expect.stringContaining('bao write fleeting/config delete_version_after=0s'),
  });
  await vault.putPolicy('data-only', 'path "secret/data/*" { capabilities = ["create", "read", "update"] }');
  expect(await retention(vault.env(await vault.createToken(['data-only'])))).toMatchObject({
    state: 'warn',
    next: expect.stringContaining('path "secret/config"'),
  });
});

test("on Vault, the operator's policy passes, the worker's cannot prepare, and other paths fail", async () => {
  vault ??= await startVault();
  const login = async (name: string) => {
    await vault!.putPolicy(name, readFileSync(new URL(`../../deploy/${name}.hcl`, import.meta.url), 'utf8'));
    return vault!.env(await vault!.createToken([name]));
  };
  const [operator, worker] = [await login('operator-policy'), await login('policy')];
  const nodes = [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: '0'.repeat(64) }];
  const spec = parseSpec({ cluster: 'lab', nodes });
  expect(states(await checkStore(operator, spec))).toEqual({
    store: 'pass',
    permissions: 'pass',
    ledger: 'pass',
    retention: 'pass',
  });
  expect(states(await checkStore(worker, undefined))).toEqual({
    store: 'pass',
    permissions: 'warn',
    ledger: 'pass',
    retention: 'pass',
  });
  const elsewhere = parseSpec({ cluster: 'lab', nodes, store: { prefix: 'elsewhere' } });
  expect(await checkStore({ ...operator, FIRSTBOOT_LEDGER_PATH: 'secret/other' }, elsewhere)).toMatchObject([
    { state: 'pass' },
    { state: 'fail', found: expect.stringContaining('cannot read secrets, nodes/cp1') },
    { state: 'fail', found: expect.stringContaining('secret/other') },
    { state: 'pass' },
  ]);
  expect(states(await checkStore(vault.env('wrong'), spec))).toMatchObject({ store: 'fail' });
});
