import { createServer, type IncomingHttpHeaders, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { KvStore } from '../../../src/adapters/store/kv/kv-store.js';
import { kvSettings } from '../../../src/adapters/store/kv/settings.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';
import { relay } from '../../support/relay.js';
import { until } from '../../support/until.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { privateCa } from '../private-ca.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
const scratch = scratchFolders();
const serve = localServers();
const serveHttp = async (listener: RequestListener): Promise<string> => `http://${await serve(createServer(listener))}`;
let vault: TestVault;
beforeAll(async () => {
  vault = await startVault('raft');
});
afterAll(() => vault.stop());

test('a login, a write and a read follow the redirect of a standby', async () => {
  const standby = await vault.addStandby();
  try {
    await vault.putPolicy('all', 'path "secret/*" { capabilities = ["create", "read", "update"] }');
    const seen: [IncomingHttpHeaders, number?][] = [];
    // Without this header a standby forwards the call itself, for as long as it reaches the active server.
    const VAULT_ADDR = await serveHttp(relay(standby.address, seen, { 'x-vault-no-request-forwarding': 'true' }));
    const store = open({ ...(await vault.createAppRole(['all'])), VAULT_ADDR });
    await store.write(at('moved'), { a: 'b' }, 0);
    expect(await store.read(at('moved'))).toMatchObject({ fields: { a: 'b' } });
    // OpenBao's standby answers reads itself, and may not have the key yet.
    const passedOn = seen.map(([, status]) => status).filter((it) => !vault.isOpenBao || (it !== 200 && it !== 404));
    expect(new Set(passedOn)).toEqual(new Set([307]));
  } finally {
    await standby.stop();
  }
});

test('a client certificate, a server name and the namespace go with every call', async () => {
  // Vault's community build has no namespaces, and ignores the header.
  if (vault.isOpenBao) {
    await vault.api('POST', 'sys/namespaces/team');
    await vault.api('POST', 'team/sys/namespaces/a');
    await vault.api('POST', 'team/a/sys/mounts/secret', { type: 'kv', options: { version: '2' } });
    await until(() => vault.api('GET', 'team/a/secret/config').catch(() => undefined));
  }
  const { pem, files } = await privateCa(scratch());
  const seen: [IncomingHttpHeaders, number?][] = [];
  const names = new Set<unknown>();
  const server = createTlsServer({ ...pem, requestCert: true }, relay(vault.address, seen));
  server.on('secureConnection', (socket) => names.add(Reflect.get(socket, 'servername')));
  const store = open({
    ...vault.env(),
    BAO_ADDR: `https://${await serve(server)}`,
    BAO_CACERT: files.ca,
    BAO_CLIENT_CERT: files.cert,
    BAO_CLIENT_KEY: files.key,
    BAO_TLS_SERVER_NAME: 'internal.test',
    BAO_NAMESPACE: 'team/a',
  });
  expect(await store.write(at('spaced'), {}, 0)).toMatchObject({ state: 'written' });
  expect(new Set(seen.map(([headers]) => headers['x-vault-namespace']))).toEqual(new Set(['team/a']));
  expect(names).toEqual(new Set(['internal.test']));
});

test('a read waits for a standby that trails what this process wrote, and believes a key that stays gone', async () => {
  let behindFor = 0;
  const pass = relay(vault.address);
  const VAULT_ADDR = await serveHttp((request, response) => {
    const trails = request.method === 'GET' && request.url?.includes('/data/') && behindFor-- > 0;
    if (trails) response.writeHead(404).end('{"errors":[]}');
    else pass(request, response);
  });
  const store = open({ ...vault.env(), VAULT_ADDR });
  await store.write(at('trailing'), { a: 'b' }, 0);
  for (const version of [undefined, 1]) {
    behindFor = 2;
    expect(await store.read(at('trailing'), version)).toMatchObject({ state: 'present', version: 1 });
  }
  await vault.api('DELETE', 'secret/metadata/trailing');
  expect(await store.read(at('trailing'))).toEqual({ state: 'absent' });
});

test("a value past Raft's limit on an entry names the setting", async () => {
  const failure = await failureOf(() => open(vault.env()).write(at('big'), { config: 'x'.repeat(2 ** 21) }, 0));
  expect(failure).toMatch(/^StoreMisconfigured: .*max_entry_size/);
});

test('the token never follows a redirect from https to http', async () => {
  const { pem, files } = await privateCa(scratch());
  const seen: [IncomingHttpHeaders, number?][] = [];
  const location = await serveHttp(relay(vault.address, seen));
  const secure = await serve(createTlsServer(pem, (_, response) => response.writeHead(307, { location }).end()));
  const store = open({ ...vault.env(), VAULT_ADDR: `https://${secure}`, VAULT_CACERT: files.ca });
  expect(await failureOf(() => store.read(at('a')))).toMatch(/^StoreMisconfigured: .*which has no TLS/);
  expect(seen).toEqual([]);
});

test.each<[number, string, RegExp]>([
  [307, '', /^StoreUnavailable: .*in a circle/],
  [302, '', /^StoreMisconfigured: .*HTTP 302/],
  [404, '<h1>hunter2 not found</h1>', /^StoreMisconfigured: .*not in JSON/],
  [404, '{"errors":[]}', /^StoreDenied: .*no KV mount/],
  [200, '{"data":{"data":{"cut":"hunter2', /^StoreMisconfigured: .*not in JSON/],
  [400, '{"errors":["error parsing JSON"]}', /^StoreMisconfigured: .*max_request_json_strings/],
  [429, '{"errors":["hunter2"]}', /^StoreUnavailable: .*HTTP 429/],
  [502, 'hunter2', /^StoreUnavailable: .*HTTP 502/],
])('a proxy that answers %d %s to everything is not an empty store, and is not quoted', async (status, body, text) => {
  const VAULT_ADDR = await serveHttp((_, response) => response.writeHead(status, { location: '/' }).end(body));
  const failure = await failureOf(() => open({ VAULT_ADDR, VAULT_TOKEN: 'hunter2' }).read(at('a')));
  expect(failure).toMatch(text);
  expect(failure).not.toContain('hunter2');
});

test('a thousand calls to a server that never answers all end at the time limit', async () => {
  const settings = kvSettings({ VAULT_ADDR: await serveHttp(() => {}), VAULT_TOKEN: 'any' });
  const store = new KvStore({ ...settings, callLimitMs: 500 });
  const failures = await Promise.all(Array.from({ length: 1000 }, () => failureOf(() => store.read(at('a')))));
  await store.close();
  expect([...new Set(failures)]).toEqual([expect.stringMatching(/^StoreUnavailable: .*no answer in 0.5s/)]);
});
