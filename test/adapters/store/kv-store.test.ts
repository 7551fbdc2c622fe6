import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, jest, test } from '@jest/globals';
import { usesFileStore } from '../../../src/adapters/store/open.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';
import { until } from '../../support/until.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { privateCa } from '../private-ca.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
const scratch = scratchFolders();
const serve = localServers();
const ABSENT = { state: 'absent' };
let vault: TestVault;
let scoped: Record<string, string>;
beforeAll(async () => {
  vault = await startVault('file');
  await vault.putPolicy('scoped', 'path "secret/data/mine/*" { capabilities = ["read"] }');
  scoped = vault.env(await vault.createToken(['scoped']));
  await vault.putPolicy('reader', 'path "secret/data/a" { capabilities = ["read"] }');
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

test('no key is made on a mount that deletes versions after a time, until the advice is followed', async () => {
  await vault.mountKv('transient');
  await vault.api('POST', 'transient/config', { delete_version_after: '720h' });
  const [store, path] = [open(vault.env()), { mount: 'transient', key: 'lab/secrets' }];
  expect(await failureOf(() => store.write(path, {}, 0))).toMatch(/^StoreMisconfigured: .*delete_version_after.* 720h/);
  expect(await store.read(path)).toEqual(ABSENT);
  await vault.api('POST', 'transient/config', { delete_version_after: '0s' });
  expect(await store.write(path, {}, 0)).toEqual({ state: 'written', version: 1 });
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
  const config = 'x'.repeat(vault.isOpenBao ? 2 ** 25 : 2 ** 21);
  const failure = await failureOf(() => open(vault.env()).write(at('big'), { config }, 0));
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
  const store = open(vault.env());
  await store.write(at('durable'), { b: 'c' }, 0);
  await vault.kill();
  const failure = await failureOf(() => store.read(at('durable')));
  await vault.restart();
  expect(failure).toMatch(/^StoreUnavailable: .*cannot be reached/);
  expect(await store.read(at('durable'))).toMatchObject({ fields: { b: 'c' } });
});

async function leasesOf(source: string): Promise<string[]> {
  const listing = vault.api<{ data: { keys: string[] } }>('GET', `sys/leases/lookup/auth/${source}?list=true`);
  return (await listing.catch(() => undefined))?.data.keys ?? [];
}
const revokeLogins = (method: string) => vault.api('POST', `sys/leases/revoke-prefix/auth/${method}`, { sync: true });

test('an address chooses KV v2, and each BAO_ variable wins over its VAULT_ twin', async () => {
  expect([{}, { BAO_ADDR: '' }, { BAO_ADDR: '', ...vault.env() }].map(usesFileStore)).toEqual([true, true, false]);
  const env = { VAULT_ADDR: 'not this', VAULT_TOKEN: 'nor this', BAO_ADDR: `${vault.address}/` };
  expect(await open({ ...env, BAO_TOKEN: `${vault.rootToken}\r` }).read(at('a'))).toEqual(ABSENT);
});

test.each([
  [{ VAULT_ADDR: 'localhost:8200' }, /VAULT_ADDR is not an http/],
  [{ VAULT_ADDR: 'http://me:hunter2@localhost' }, /VAULT_ADDR .* holds a password/],
  [{ VAULT_TOKEN: '' }, /no login is.*VAULT_TOKEN_FILE/],
  [{ VAULT_TOKEN: 'hunter2\nhunter3' }, /VAULT_TOKEN is empty, or is more than one line/],
  [{ VAULT_TOKEN: '', VAULT_TOKEN_FILE: 'hunter2' }, /VAULT_TOKEN_FILE names cannot be read \(ENOENT\)/],
  [{ VAULT_CACERT: 'package.json' }, /VAULT_CACERT names is not PEM/],
])('the setting %j is refused by name', async (setting, message) => {
  const failure = await failureOf(() => open({ HOME: scratch(), ...vault.env(), ...setting }).read(at('a')));
  expect(failure).toMatch(message);
  expect(failure).not.toContain('hunter');
});

test('a token file is followed as it changes, however it was saved', async () => {
  const file = join(scratch(), 'token');
  const store = open({ ...vault.env(''), VAULT_TOKEN_FILE: file });
  for (const encoding of ['utf8', 'utf16le'] as const) {
    const token = await vault.createToken(['reader']);
    writeFileSync(file, `\uFEFF${token}\r\n`, encoding);
    expect(await store.read(at('a'))).toEqual(ABSENT);
    await vault.api('POST', 'auth/token/revoke', { token });
    expect(await failureOf(() => store.read(at('a')))).toMatch(/refuses the token from VAULT_TOKEN_FILE/);
  }
});

test('with no login set, the token that the CLI saved is used', async () => {
  const HOME = scratch();
  writeFileSync(join(HOME, '.vault-token'), vault.rootToken);
  expect(await open({ HOME, VAULT_ADDR: vault.address }).read(at('a'))).toEqual(ABSENT);
});

test.each([
  ['token/create', async () => vault.env(await vault.createToken(['reader'], { ttl: '1h' }))],
  ['approle/login', () => vault.createAppRole(['reader'], { token_ttl: '1h', secret_id_num_uses: 1 })],
])('a token from %s is renewed while idle, at half its life and again after that', async (source, login) => {
  const store = open(await login());
  // The first two half-hours pass at once.
  const waits: number[] = [];
  const realTimeout = setTimeout;
  const timers = jest
    .spyOn(globalThis, 'setTimeout')
    .mockImplementation(((work: () => void, ms = 0, ...rest: []) =>
      realTimeout(work, ms > 1_000_000 && waits.push(ms) <= 2 ? 0 : ms, ...rest)) as typeof setTimeout);
  try {
    await store.read(at('a'));
    await until(() => waits.length === 3);
  } finally {
    timers.mockRestore();
  }
  expect(waits.slice(1)).toEqual([1_800_000, 1_800_000]);
  const leases = await Promise.all(
    (await leasesOf(source)).map((id) =>
      vault.api<{ data: { last_renewal: unknown } }>('POST', 'sys/leases/lookup', { lease_id: `auth/${source}/${id}` }),
    ),
  );
  expect(leases.filter(({ data }) => data.last_renewal)).toHaveLength(1);
  expect(await store.read(at('a'))).toEqual(ABSENT);
});

test('many calls share one AppRole login, and one more when its token dies, but none for a refusal', async () => {
  const store = open(await vault.createAppRole(['reader'], { secret_id_num_uses: 3 }));
  for (let round = 0; round < 2; round++) {
    await revokeLogins('approle');
    const reads = await Promise.all(Array.from({ length: 100 }, () => store.read(at('a'))));
    expect(reads).toEqual(reads.map(() => ABSENT));
    expect(await failureOf(() => store.read(at('b')))).toMatch(/denies this login permission/);
    expect(await leasesOf('approle/login')).toHaveLength(1);
  }
});

test('a wrong secret id is refused without being shown', async () => {
  const env = { ...(await vault.createAppRole(['reader'])), VAULT_SECRET_ID: 'hunter2' };
  const failure = await failureOf(() => open(env).read(at('a')));
  expect(failure).toMatch(/^StoreDenied: .*AppRole login at auth\/approle/);
  expect(failure).not.toContain('hunter2');
});

function serviceAccountToken(): string {
  const claims = {
    iss: 'kubernetes/serviceaccount',
    sub: 'system:serviceaccount:ops:firstboot',
    'kubernetes.io': { namespace: 'ops', serviceaccount: { name: 'firstboot', uid: 'u-1' } },
    iat: Math.floor(Date.now() / 1000),
    exp: Math.floor(Date.now() / 1000) + 3600,
  };
  const body = [{ alg: 'ES256' }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'));
  const { privateKey: key } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signature = sign('sha256', Buffer.from(body.join('.')), { key, dsaEncoding: 'ieee-p1363' });
  return [...body, signature.toString('base64url')].join('.');
}

test('a Kubernetes login sends the service account token that is in the file at that moment', async () => {
  let valid = '';
  const reviewer = await serve(
    createServer((request, response) => {
      void json(request).then((review) => {
        const authenticated = (review as { spec: { token: string } }).spec.token === valid;
        const user = { username: 'system:serviceaccount:ops:firstboot', uid: 'u-1' };
        response.end(JSON.stringify({ kind: 'TokenReview', status: { authenticated, user } }));
      });
    }),
  );
  await vault.api('POST', 'sys/auth/k8s', { type: 'kubernetes' });
  const kubernetes = { kubernetes_host: `http://${reviewer}`, kubernetes_ca_cert: (await privateCa(scratch())).pem.ca };
  await vault.api('POST', 'auth/k8s/config', { ...kubernetes, disable_local_ca_jwt: true });
  const bound = { bound_service_account_names: 'firstboot', bound_service_account_namespaces: 'ops' };
  await vault.api('POST', 'auth/k8s/role/worker', { ...bound, token_policies: 'reader' });

  const file = join(scratch(), 'token');
  const login = { VAULT_KUBERNETES_ROLE: 'worker', VAULT_KUBERNETES_TOKEN_FILE: file, VAULT_AUTH_MOUNT: 'auth/k8s/' };
  const store = open({ ...vault.env(''), ...login });
  for (let round = 0; round < 2; round++) {
    valid = serviceAccountToken();
    writeFileSync(file, valid);
    expect(await store.read(at('a'))).toEqual(ABSENT);
    await revokeLogins('k8s');
  }
  valid = 'another';
  expect(await failureOf(() => store.read(at('a')))).toMatch(/^StoreDenied: .*Kubernetes login at auth\/k8s/);
});
