// What a rotation does in Kubernetes, against a real kube-apiserver.
import { randomBytes } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  clearReplacedKeys,
  publishRootCa,
  readTokenTurnover,
  rewriteSecrets,
} from '../../../src/adapters/kubernetes/keys.js';
import { scratchFolders } from '../../support/folders.js';
import { type KubeApiserver, startKubeApiserver } from '../../support/kube-apiserver.js';
import { until } from '../../support/until.js';

const file = join(scratchFolders()(), 'encryption.json');
const [old, next] = ['key2', 'rotated1'].map((name) => ({
  secretbox: { keys: [{ name, secret: randomBytes(32).toString('base64') }] },
}));
const SYSTEM = '/api/v1/namespaces/kube-system';
let server: KubeApiserver;

function encryptWith(...providers: object[]): void {
  const resources = [{ resources: ['secrets'], providers }];
  writeFileSync(
    `${file}.new`,
    JSON.stringify({ apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration', resources }),
  );
  renameSync(`${file}.new`, file);
}

const get = async (path: string) => (await server.api.request(path)).value;
const create = async (path: string, body: object) =>
  expect(await server.api.request(path, { method: 'POST', body })).toMatchObject({ ok: true });

beforeAll(async () => {
  encryptWith(old, next);
  server = await startKubeApiserver({
    'encryption-provider-config': file,
    'encryption-provider-config-automatic-reload': 'true',
    'disable-admission-plugins': 'ServiceAccount',
  });
});
afterAll(() => server?.stop());

test('a Secret is stored again once another key encrypts, and not before', async () => {
  await create(`${SYSTEM}/secrets`, { metadata: { name: 'a' }, stringData: { a: 'b' }, immutable: true });
  const before = await get(`${SYSTEM}/secrets/a`);
  const rewritten = async () => (await rewriteSecrets(server.api), get(`${SYSTEM}/secrets/a`));
  expect(await rewritten()).toEqual(before);
  encryptWith(next, old);
  await until(async () => (await rewritten()).metadata.resourceVersion !== before.metadata.resourceVersion, 120_000);
  expect((await rewritten()).data).toEqual(before.data);
});

test('each namespace gets both CAs once, and the old token and the list of trusted CAs go', async () => {
  const published = () => publishRootCa(server.api, 'old\nnew\n');
  await create(`${SYSTEM}/configmaps`, { metadata: { name: 'kube-root-ca.crt' }, data: { 'ca.crt': 'old\n' } });
  expect([(await published()).value, (await published()).value]).toEqual([
    expect.arrayContaining(['default', 'kube-system']),
    [],
  ]);

  await create(`${SYSTEM}/secrets`, { metadata: { name: 'bootstrap-token-abcdef' } });
  const trusted = () => get(`${SYSTEM}/configmaps/extension-apiserver-authentication`);
  const { metadata, data } = await until(trusted);
  expect(await clearReplacedKeys(server.api, ['abcdef', 'absent'])).toMatchObject({ ok: true });
  const written = await until(trusted);
  expect([
    written.metadata.uid === metadata.uid,
    written.data,
    await get(`${SYSTEM}/secrets/bootstrap-token-abcdef`),
  ]).toEqual([false, data, undefined]);
});

test.each([
  [undefined, 3600],
  [7200, 7200],
  [31_536_000, 87_000],
])('a token that lives %s s has been renewed within %s s', async (expirationSeconds, seconds) => {
  const volumes = [{ name: 'a', projected: { sources: [{ serviceAccountToken: { path: 'a', expirationSeconds } }] } }];
  await create(`${SYSTEM}/pods`, {
    metadata: { name: `a${seconds}` },
    spec: { serviceAccountName: 'a', containers: [{ name: 'a', image: 'a' }], volumes },
  });
  expect(await readTokenTurnover(server.api)).toEqual({ ok: true, value: seconds * 1000 });
});
