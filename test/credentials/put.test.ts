import { resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { ingressSchema } from '../../src/domain/spec/ingress.js';
import { putSecret, slotFor } from '../../src/credentials/put.js';
import { at, failureOf } from '../adapters/store/support.js';
import { customCertificate } from '../support/caddy.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';

const store = openStore({ FIRSTBOOT_HOME: scratchFolders()() });
const newCli = clis();
const custom = { nodePort: 30_080, tls: 'custom' };
const routes = [
  { ...custom, host: '*.example.com' },
  { ...custom, host: 'example.org', certificateKey: 'secrets' },
];
const access = {
  store: { mount: 'secret', prefix: 'talos/lab' },
  ingress: ingressSchema.parse({ caddyAdmin: 'http://127.0.0.1:2019', routes }),
};
const put = (key: string, fields: Record<string, string>) => putSecret(store, access, slotFor(access, key), fields);

test('a certificate is stored once, and only with its own key and for its own host', async () => {
  const [good, other] = [await customCertificate('*.example.com'), await customCertificate('example.org')];
  expect(await failureOf(() => put('tls/_.example.com', other))).toMatch(/is not for \*.example.com. Nothing was/);
  expect(await failureOf(() => put('tls/_.example.com', { ...good, key: other.key }))).toMatch(/not match its key/);
  expect(await put('tls/_.example.com', good)).toEqual({ version: 1, changed: true });
  expect(await put('tls/_.example.com', good)).toEqual({ version: 1, changed: false });
  expect(await store.read(at('talos/lab/tls/_.example.com'))).toMatchObject({ fields: good });
});

test('a webhook takes one URL, and a wrong one is not quoted', async () => {
  for (const url of ['hunter2', 'https://example.com/hunter2\nhttps://example.com/']) {
    const failure = await failureOf(() => put('webhook', { url }));
    expect(failure).toMatch(/not one http or https address/);
    expect(failure).not.toContain('hunter2');
  }
  expect(await put('webhook', { url: 'https://example.com/hook' })).toEqual({ version: 1, changed: true });
});

test("no other key is written, and the cluster's own are kept even where the file names one", async () => {
  expect(await failureOf(() => put('mesh', {}))).toMatch(/no use for that key.*webhook, tls\/_.example.com/);
  await store.write(at('talos/lab/secrets'), { secrets: 'the root keys' }, 0);
  const certificate = await customCertificate('example.org');
  expect(await failureOf(() => put('secrets', certificate))).toMatch(/holds one of the cluster's own secrets/);
  expect(await store.read(at('talos/lab/secrets'))).toMatchObject({ version: 1 });
});

test('the command reads files as Windows saves them, and neither takes nor repeats a value from its arguments', async () => {
  const cli = newCli();
  const { certificate, key } = await customCertificate('*.preview.example.com');
  cli.write('chain.pem', Buffer.from(`\ufeff${certificate.replaceAll('\n', '\r\n')}`, 'utf16le'));
  cli.write('key.pem', key);
  const run = (...words: string[]) => cli.run(['put', ...words, '--file', resolve('examples/ingress/cluster.yaml')]);
  expect(await run('tls/_.preview.example.com', 'key=@key.pem', 'certificate=@chain.pem')).toMatchObject({ code: 0 });
  expect(await openStore(cli.env).read(at('talos/shop/tls/_.preview.example.com'))).toMatchObject({
    fields: { certificate: certificate.trim(), key: key.trim() },
  });
  const refused = await run('webhook', 'url=https://example.com/hunter2');
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('never from the command line') });
  expect(refused.stdout + refused.stderr).not.toContain('hunter2');
});
