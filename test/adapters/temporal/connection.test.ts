import { mkdirSync, writeFileSync } from 'node:fs';
import { connect, createSecureServer, type IncomingHttpHeaders } from 'node:http2';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from '@jest/globals';
import { NativeConnection } from '@temporalio/worker';
import { freePort } from '../../../src/adapters/free-port.js';
import type { Environment } from '../../../src/adapters/home.js';
import { connectClient, temporalSettings } from '../../../src/adapters/temporal/connection.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';
import { sharedTemporal, startPrivateTemporal, temporalClient } from '../../support/temporal.js';
import { privateCa, type PrivateCa } from '../private-ca.js';
import { failureOf } from '../store/support.js';

const scratch = scratchFolders();
const serve = localServers();
let ca: PrivateCa;
beforeAll(async () => {
  ca = await privateCa(scratch());
});

/** Ends TLS in front of the real server, and answers UNAUTHENTICATED to a call that it does not admit. */
function gateway(requestCert: boolean, admits = (_headers: IncomingHttpHeaders): boolean => true): Promise<string> {
  const server = createSecureServer({ ...ca.pem, requestCert, rejectUnauthorized: requestCert });
  server.on('session', (session) => {
    const upstream = connect(`http://${sharedTemporal().address}`);
    session.on('close', () => upstream.destroy());
    session.on('stream', (stream, headers) => {
      stream.on('error', () => {});
      if (!admits(headers)) {
        return stream.respond({ 'content-type': 'application/grpc', 'grpc-status': '16' }, { endStream: true });
      }
      let trailers = {};
      const call = stream.pipe(upstream.request({ ...headers, ':scheme': 'http' })).on('error', () => stream.destroy());
      call.on('trailers', (received) => (trailers = received));
      stream.on('wantTrailers', () => stream.sendTrailers(trailers));
      call.on('response', (answer) => {
        stream.respond(answer, { waitForTrailers: !('grpc-status' in answer) });
        call.pipe(stream);
      });
    });
  });
  return serve(server);
}

/** Whether the client and the worker's own connection each get an answer. */
async function reach(env: Environment): Promise<boolean[]> {
  const settings = temporalSettings(env);
  const client = async (): Promise<void> => (await connectClient(settings)).connection.close();
  const worker = async (): Promise<void> => {
    const connection = await NativeConnection.connect(settings.connectionOptions);
    await connection.workflowService.describeNamespace({ namespace: 'default' }).finally(() => connection.close());
  };
  return (await Promise.allSettled([client(), worker()])).map(({ status }) => status === 'fulfilled');
}

function configFile(text: string): string {
  const file = join(scratch(), 'temporal.toml');
  writeFileSync(file, text);
  return file;
}

test('nothing is configured until the user sets something', () => {
  const unset = { HOME: scratch(), TEMPORAL_ADDRESS: '', TEMPORAL_API_KEY: '' };
  expect(temporalSettings(unset)).toMatchObject({ configured: false, address: 'localhost:7233', namespace: 'default' });
  expect(temporalSettings({ TEMPORAL_CONFIG_FILE: configFile('') }).configured).toBe(false);
  expect(temporalSettings({ TEMPORAL_NAMESPACE: 'ops' }).configured).toBe(true);
});

test('the default profile is found in the config folder, as Windows saves it too, and variables win over it', () => {
  const XDG_CONFIG_HOME = scratch();
  mkdirSync(join(XDG_CONFIG_HOME, 'temporalio'));
  const text = '\uFEFF[profile.default]\r\naddress = "a.test:1"\r\nnamespace = "filed"\r\n';
  writeFileSync(join(XDG_CONFIG_HOME, 'temporalio/temporal.toml'), text);
  const settings = temporalSettings({ XDG_CONFIG_HOME, TEMPORAL_NAMESPACE: 'ops' });
  expect(settings).toMatchObject({ configured: true, address: 'a.test:1', namespace: 'ops' });
});

test('TLS works with the right CA and with no other', async () => {
  const TEMPORAL_ADDRESS = await gateway(false);
  expect(await reach({ TEMPORAL_ADDRESS, TEMPORAL_TLS_SERVER_CA_CERT_DATA: ca.pem.ca })).toEqual([true, true]);
  const other = await privateCa(scratch());
  expect(await reach({ TEMPORAL_ADDRESS, TEMPORAL_TLS_SERVER_CA_CERT_DATA: other.pem.ca })).toEqual([false, false]);
});

test('mutual TLS works, under the older variable names as well', async () => {
  const env = { TEMPORAL_ADDRESS: await gateway(true), TEMPORAL_TLS_CA: ca.files.ca };
  const pair = { TEMPORAL_TLS_CLIENT_CERT_PATH: ca.files.cert, TEMPORAL_TLS_KEY: ca.files.key };
  expect(await reach({ ...env, ...pair })).toEqual([true, true]);
  expect(await reach(env)).toEqual([false, false]);
});

test('a named profile gives the address, the CA and the API key, and variables add headers', async () => {
  const address = await gateway(false, (sent) => sent.authorization === 'Bearer key-1' && sent['x-on-call'] === 'ops');
  const TEMPORAL_CONFIG_FILE = configFile(
    `[profile.prod]\naddress = "${address}"\napi_key = "key-1"\n` +
      `[profile.prod.tls]\nserver_ca_cert_path = "${ca.files.ca}"\nserver_name = "internal.test"\n`,
  );
  const env = { TEMPORAL_CONFIG_FILE, TEMPORAL_PROFILE: 'prod', TEMPORAL_GRPC_META_X_ON_CALL: 'ops' };
  expect(await reach(env)).toEqual([true, true]);
  const failure = await failureOf(() => connectClient(temporalSettings({ ...env, TEMPORAL_API_KEY: 'hunter2' })));
  expect(failure).toMatch(/refuses these credentials/);
  expect(failure).not.toContain('hunter2');
});

test('a server that is down and a namespace that is missing each have their own message', async () => {
  const down = temporalSettings({ TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` });
  await expect(connectClient(down)).rejects.toThrow(`Temporal at ${down.address} cannot be reached`);
  const missing = temporalSettings({ TEMPORAL_ADDRESS: sharedTemporal().address, TEMPORAL_NAMESPACE: 'nope' });
  await expect(connectClient(missing)).rejects.toThrow('has no namespace "nope"');
});

test.each<[() => Environment, RegExp]>([
  [() => ({ TEMPORAL_ADDRESS: 'https://me:hunter2@a.test' }), /must be host:port/],
  [() => ({ TEMPORAL_TLS: 'yes' }), /TEMPORAL_TLS must be true or false/],
  [() => ({ TEMPORAL_TLS_CERT: 'cert.pem' }), /certificate without its key/],
  [() => ({ TEMPORAL_TLS_CA: 'hunter2' }), /cannot be read \(ENOENT\)/],
  [() => ({ TEMPORAL_PROFILE: 'prod' }), /no profile "prod"/],
  [() => ({ TEMPORAL_CONFIG_FILE: 'missing.toml' }), /missing.toml, which does not exist/],
  [() => ({ TEMPORAL_CONFIG_FILE: configFile('[profile.default]\napi_key = hunter2\n') }), /not valid TOML, at line 2/],
])('bad setting %# is refused by name, and no secret is quoted', async (env, message) => {
  const failure = await failureOf(() => temporalSettings(env()));
  expect(failure).toMatch(message);
  expect(failure).not.toContain('hunter2');
});

test('a call that waits to be tried again when the connection is closed fails, and does not crash the process', async () => {
  const server = await startPrivateTemporal();
  const client = await temporalClient(server.address).finally(() => server.stop());
  const call = client.workflowService.getSystemInfo({});
  await sleep(300);
  await client.connection.close();
  await expect(call).rejects.toThrow('The connection to Temporal was closed');
});
