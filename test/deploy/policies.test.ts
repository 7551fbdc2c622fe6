import { symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { at, failureOf, storeOpener } from '../adapters/store/support.js';
import { scratchFolders } from '../support/folders.js';
import { startVault, type TestVault } from '../support/vault.js';

const open = storeOpener();
const bin = scratchFolders()();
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

const PREPARED = ['lab/nodes/cp1', 'lab/secrets', 'lab/cni', 'lab/webhook'];
const RECORDED = ['lab/kubeconfig', 'lab/talosconfig', 'lab/audit/1', 'lab/state/verify', '_ledger/abc'];

describe.each([
  { policy: 'firstboot-worker', writes: RECORDED, reads: [...PREPARED, 'lab/tls/www'], neither: ['lab/mesh', 'x'] },
  {
    policy: 'firstboot-operator',
    writes: [...RECORDED, ...PREPARED, 'lab/mesh', 'lab/tls/www'],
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
    expect(await allowed(() => store.list(at('talos/lab')))).toBe(policy === 'firstboot-operator');
    expect(await allowed(() => store.read(at('payroll/lab/secrets')))).toBe(false);
  });

  test.each(['DELETE data', 'DELETE metadata', 'POST delete', 'POST destroy'])('%s is refused', async (call) => {
    const [method, kind] = call.split(' ');
    const response = await fetch(`${vault.address}/v1/secret/${kind}/talos/_ledger/abc`, {
      method,
      headers: { 'x-vault-token': await token() },
      body: '{"versions":[1]}',
    });
    expect(response.status).toBe(403);
  });
});
