import { symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { digestOf } from '../../src/adapters/digest.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { requirePrepared } from '../../src/adapters/store/prepared.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { listClusters } from '../../src/fleet/list.js';
import { at, failureOf, storeOpener } from '../adapters/store/support.js';
import { putCluster } from '../fleet/records.js';
import { cluster, node, sharedBundle, Workplace } from '../prepare/support.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';
import { startVault, type TestVault } from '../support/vault.js';

const open = storeOpener();
const scratch = scratchFolders();
const bin = scratch();
const newCli = clis();
const WORKER_SECRET_ID = 'the-secret-id-from-the-env-file';
let vault: TestVault;

const setUp = () =>
  execa('sh', ['deploy/compose/openbao-setup.sh'], {
    env: { ...vault.env(), WORKER_SECRET_ID, PATH: bin + delimiter + process.env['PATH'] },
  });

beforeAll(async () => {
  vault = await startVault();
  await vault.api('DELETE', 'sys/mounts/secret');
  // The two programs share these commands.
  symlinkSync(await ensureProgram('vault'), join(bin, 'bao'));
  await setUp();
});
afterAll(() => vault.stop());

test('the setup script can be run again, and lets the worker log in as the compose file has it', async () => {
  const { stdout, stderr } = await setUp();
  expect(stdout + stderr).not.toContain(WORKER_SECRET_ID);
  const store = open({ BAO_ADDR: vault.address, BAO_ROLE_ID: 'firstboot-worker', BAO_SECRET_ID: WORKER_SECRET_ID });
  expect(await store.write(at('talos/_ledger/login'), {}, 0)).toMatchObject({ state: 'written' });
});

const PREPARED = ['nodes/cp1', 'nodes/.approval', 'nodes/.last-prepared', 'cni', 'webhook', 'tls/www'].map(
  (key) => `lab/${key}`,
);
const CREDENTIALS = ['lab/kubeconfig', 'lab/talosconfig'];
const RECORDS = ['lab/audit/1', 'lab/state/applied', 'lab/state/run', 'lab/state/verify', '_ledger/abc'];
const RECORDED = [...CREDENTIALS, ...RECORDS, 'lab/state/backup-pins'];

describe.each([
  { policy: 'firstboot-worker', writes: RECORDED, reads: [...PREPARED, 'lab/secrets'], neither: ['lab/mesh', 'x'] },
  {
    policy: 'firstboot-reader',
    writes: [] as string[],
    reads: RECORDS,
    neither: [...PREPARED, ...CREDENTIALS, 'lab/secrets', 'lab/state/backup-key', 'lab/mesh', 'x'],
  },
  {
    policy: 'firstboot-operator',
    writes: [...RECORDED, ...PREPARED, 'lab/mesh'],
    reads: [],
    neither: ['x'],
  },
])('$policy', ({ policy, writes, reads, neither }) => {
  const token = (): Promise<string> => vault.createToken([policy], { no_default_policy: true });

  test('it may read and write exactly what its job needs', async () => {
    const store = open(vault.env(await token()));
    const allowed = async (call: () => Promise<unknown>): Promise<boolean> => {
      const failure = await failureOf(call);
      expect(failure).toMatch(/^no failure|^StoreDenied: .* denies this login permission/);
      return failure === 'no failure';
    };
    for (const key of [...writes, ...reads, ...neither]) {
      const path = at(`talos/${key}`);
      const expected = { key, read: !neither.includes(key), write: writes.includes(key) };
      const read = await allowed(() => store.read(path));
      const write = await allowed(() => store.write(path, {}, 0).then(() => store.write(path, {}, 1)));
      expect({ key, read, write }).toEqual(expected);
      expect({ key, ...(await store.permissions(path)) }).toEqual(expected);
    }
    expect(await allowed(() => store.list(at('talos/lab')))).toBe(policy !== 'firstboot-worker');
    expect(await allowed(() => store.read(at('payroll/lab/secrets')))).toBe(false);
  });

  test.each(['DELETE data', 'DELETE metadata', 'POST delete', 'POST destroy'])('%s is refused', async (call) => {
    const [method, kind] = call.split(' ');
    const headers = { 'x-vault-token': await token() };
    for (const key of ['_ledger/abc', 'lab/secrets', 'lab/state/backup-key', 'lab/mesh']) {
      const url = `${vault.address}/v1/secret/${kind}/talos/${key}`;
      const { status } = await fetch(url, { method, headers, body: '{"versions":[1]}' });
      expect([key, status]).toEqual([key, 403]);
    }
  });
});

test.each([
  ['firstboot-operator', 'secrets'],
  ['firstboot-operator', 'state/backup-key'],
  ['firstboot-worker', 'state/backup-key'],
])('%s writes %s once, and the loser of a race is told of a conflict', async (policy, key) => {
  const store = open(vault.env(await vault.createToken([policy])));
  const path = at(`talos/${policy}/${key}`);
  expect(await store.permissions(path)).toEqual({ read: true, write: true });
  expect(await store.write(path, { in: 'use' }, 0)).toMatchObject({ state: 'written' });
  expect(await store.write(path, {}, 0)).toEqual({ state: 'conflict' });
  expect(await failureOf(() => store.write(path, {}, 1))).toMatch(/^StoreDenied/);
  expect(await store.read(path)).toMatchObject({ version: 1, fields: { in: 'use' } });
});

test("the mesh keys that prepare stores outlive an operator's overwrites, who cannot lower that limit", async () => {
  const token = await vault.createToken(['firstboot-operator']);
  const place = new Workplace(scratch(), open(vault.env(token)), 'talos/meshed');
  await place.put('secrets', { secrets: await sharedBundle() });
  const { warnings } = await place.prepare(cluster({ cluster: 'meshed', mesh: { type: 'wireguard' } }));
  expect(warnings.join()).not.toContain('policy');
  const keys = await place.fields('mesh');
  const lowered = await fetch(`${vault.address}/v1/secret/metadata/talos/meshed/mesh`, {
    method: 'POST',
    headers: { 'x-vault-token': token },
    body: '{"max_versions":1}',
  });
  for (let n = 0; n < 12; n += 1) await place.put('mesh', {});
  expect([lowered.status, await place.fields('mesh', 1)]).toEqual([403, keys]);
}, 120_000);

test("the policies of one cluster serve its commands at its own place, and reach no other's keys", async () => {
  await vault.mountKv('kv');
  const root = open(vault.env());
  for (const name of ['lab', 'other']) await putCluster(root, name, {}, { mount: 'kv', prefix: `teams/${name}` });
  const cli = newCli();
  const store = { mount: 'kv', prefix: 'teams/lab' };
  const nodes = [node('cp2', { configDigest: digestOf('text') })];
  cli.write('spec.json', JSON.stringify({ cluster: 'lab', store, nodes }));
  const envs: Record<string, Record<string, string>> = {};
  for (const role of ['operator', 'worker', 'reader']) {
    await vault.putPolicy(`lab-${role}`, (await cli.run(['store', 'policy', role, 'spec.json'])).stdout);
    envs[role] = vault.env(await vault.createToken([`lab-${role}`]));
    const may = (key: string) => open(envs[role]!).permissions(at(`teams/${key}`, 'kv'));
    expect([
      role,
      await may('lab/state/applied'),
      await may('other/state/applied'),
      await may('other/secrets'),
    ]).toEqual([
      role,
      { read: true, write: role !== 'reader' },
      { read: false, write: false },
      { read: false, write: false },
    ]);
  }
  const run = (role: string, ...args: string[]) => cli.run(args, { env: envs[role] });

  expect(await run('operator', 'prepare', 'spec.json')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('SecretMissing'),
  });
  await root.write(at('teams/lab/nodes/cp2', 'kv'), { config: 'text' }, 0);
  expect(await run('operator', 'prepare', 'spec.json')).toMatchObject({ code: 0, stderr: '' });
  await requirePrepared(open(envs['worker']!), parseSpec(JSON.parse(cli.read('spec.json'))));

  expect(await run('reader', 'history', 'spec.json')).toMatchObject({ code: 0, stderr: '' });
  const { clusters } = await listClusters({ env: envs['reader'], under: ['kv/teams'] });
  expect(clusters.find((it) => it.cluster === 'lab')).toMatchObject({ state: 'healthy', store });
}, 120_000);
