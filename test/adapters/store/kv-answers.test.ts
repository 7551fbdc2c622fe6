import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startVault, type TestVault } from '../../support/vault.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
let vault: TestVault;
let scoped: Record<string, string>;
beforeAll(async () => {
  vault = await startVault();
  await vault.putPolicy('scoped', 'path "secret/data/mine/*" { capabilities = ["read"] }');
  scoped = vault.env(await vault.createToken(['scoped']));
});
afterAll(() => vault.stop());

test('a missing key is absent, also to a login that sees little', async () => {
  expect(await open(scoped).read(at('mine/missing'))).toEqual({ state: 'absent' });
});

test.each(['delete', 'destroy'])('after a %s the key is deleted, not absent, and is still listed', async (action) => {
  const store = open(vault.env());
  await store.write(at(`gone/${action}`), { a: 'b' }, 0);
  await vault.api('POST', `secret/${action}/gone/${action}`, { versions: [1] });
  expect(await store.read(at(`gone/${action}`))).toEqual({ state: 'deleted', version: 1 });
  expect(await store.write(at(`gone/${action}`), {}, 0)).toEqual({ state: 'conflict' });
  expect(await store.list(at('gone'))).toContain(action);
});

test('a refusal names the capability that the policy lacks', async () => {
  const store = open(scoped);
  expect(await failureOf(() => store.read(at('theirs')))).toMatch(/^StoreDenied: .*"read" on secret\/data\/theirs/);
  expect(await failureOf(() => store.write(at('mine/a'), {}, 0))).toMatch(/^StoreDenied: .*"update" on secret\/data/);
  expect(await failureOf(() => store.list(at('mine')))).toMatch(/^StoreDenied: .*"list" on secret\/metadata\/mine\//);
});

test('a login with no policy is denied, and is not told that the mount is wrong', async () => {
  const store = open(vault.env(await vault.createToken(['default'])));
  expect(await failureOf(() => store.read(at('a')))).toMatch(/^StoreDenied: .*no policy for "secret"/);
});

test('a wrong token is named by its variable, never by its value', async () => {
  const failure = await failureOf(() => open(vault.env('hvs.wrong')).read(at('a')));
  expect(failure).toMatch(/^StoreDenied: .*refuses the token from VAULT_TOKEN/);
  expect(failure).not.toContain('hvs.wrong');
});

test('a wrong mount is named, with the mounts that there are', async () => {
  for (const env of [vault.env(), scoped]) {
    const failure = await failureOf(() => open(env).read(at('a', 'secrets')));
    expect(failure).toMatch(/^StoreMisconfigured: .*no mount "secrets".* It sees secret\//);
  }
  expect(await failureOf(() => open(scoped).read(at('a', 'secret/mine')))).toMatch(/inside the mount secret\//);
});

test('a mount that is not KV v2 is refused before anything is written, even if it was KV v2 a moment ago', async () => {
  const store = open(vault.env());
  await vault.mountKv('swapped');
  await store.write(at('a', 'swapped'), {}, 0);
  await vault.api('DELETE', 'sys/mounts/swapped');
  await vault.mountKv('swapped', 1);
  expect(await failureOf(() => store.write(at('a', 'swapped'), {}, 0))).toMatch(/^StoreMisconfigured: .*as KV v1/);
  expect(await failureOf(() => store.read(at('a', 'swapped')))).toMatch(/^StoreMisconfigured: .*as KV v1/);
  expect(await failureOf(() => store.read(at('a', 'cubbyhole')))).toMatch(/^StoreMisconfigured: .*cubbyhole engine/);
  await expect(vault.api('GET', 'swapped/data/a')).rejects.toThrow('404');
});

test('a value past the size limit of the server names the setting', async () => {
  const failure = await failureOf(() => open(vault.env()).write(at('big'), { config: 'x'.repeat(2 ** 21) }, 0));
  expect(failure).toMatch(/^StoreMisconfigured: .*max_json_string_value_length/);
});

test('a sealed store is unavailable, and serves the same handle once it is unsealed', async () => {
  const store = open(vault.env());
  await vault.seal();
  const failure = await failureOf(() => store.read(at('a')));
  await vault.unseal();
  expect(failure).toMatch(/^StoreUnavailable: .*is sealed.*vault operator unseal/);
  expect(await store.read(at('a'))).toEqual({ state: 'absent' });
});

test('a killed server is unavailable, and has kept every write that it answered', async () => {
  const durable = await startVault('file');
  try {
    const store = open(durable.env());
    await store.write(at('a'), { b: 'c' }, 0);
    await durable.kill();
    expect(await failureOf(() => store.read(at('a')))).toMatch(/^StoreUnavailable: .*cannot be reached/);
    await durable.restart();
    expect(await store.read(at('a'))).toMatchObject({ fields: { b: 'c' } });
  } finally {
    await durable.stop();
  }
});
