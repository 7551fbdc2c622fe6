import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { usesFileStore } from '../../../src/adapters/store/open.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
const scratch = scratchFolders();
const serve = localServers();
const ABSENT = { state: 'absent' };
let vault: TestVault;
beforeAll(async () => {
  vault = await startVault();
  await vault.putPolicy('reader', 'path "secret/data/a" { capabilities = ["read"] }');
});
afterAll(() => vault.stop());

async function tokensOfLogins(method: string): Promise<string[]> {
  const listing = vault.api<{ data: { keys: string[] } }>('GET', `sys/leases/lookup/auth/${method}/login?list=true`);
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

test('a token and a login that cannot be repeated both outlive their first lease while idle', async () => {
  const stores = [
    open(vault.env(await vault.createToken(['reader'], { ttl: '5s' }))),
    open(await vault.createAppRole(['reader'], { token_ttl: '5s', secret_id_num_uses: 1 })),
  ];
  for (const store of stores) await store.read(at('a'));
  await sleep(6000);
  for (const store of stores) expect(await store.read(at('a'))).toEqual(ABSENT);
});

test('many calls share one AppRole login, and one more when its token dies, but none for a refusal', async () => {
  const store = open(await vault.createAppRole(['reader'], { secret_id_num_uses: 3 }));
  for (let round = 0; round < 2; round++) {
    await revokeLogins('approle');
    const reads = await Promise.all(Array.from({ length: 100 }, () => store.read(at('a'))));
    expect(reads).toEqual(reads.map(() => ABSENT));
    expect(await failureOf(() => store.read(at('b')))).toMatch(/denies this login permission/);
    expect(await tokensOfLogins('approle')).toHaveLength(1);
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
  await vault.api('POST', 'auth/k8s/config', { kubernetes_host: `http://${reviewer}`, disable_local_ca_jwt: true });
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
