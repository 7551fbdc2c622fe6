import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer, get, type Server } from 'node:http';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { ingressDifferences } from '../../../src/activities/ingress/differences.js';
import { loadRoutes } from '../../../src/activities/ingress/load-routes.js';
import { freePort } from '../../../src/adapters/free-port.js';
import { run } from '../../../src/adapters/process/run.js';
import { openStore } from '../../../src/adapters/store/open.js';
import { setAt } from '../../../src/domain/ingress/entries.js';
import { parseListen, portOf } from '../../../src/domain/ingress/names.js';
import { ingressAccessOf } from '../../../src/domain/ingress/plan.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { blackHole } from '../../support/black-hole.js';
import { customCertificate, startCaddy, type TestCaddy } from '../../support/caddy.js';
import { scratchFolders } from '../../support/folders.js';
import { Lab } from '../../support/lab.js';
import { Service } from '../../support/service.js';
import { until } from '../../support/until.js';
import { directStep, problemOf } from '../direct-step.js';

const NAMES = ['cp1', 'w1', 'w2'];
const HOST = 'app.example.com';
const store = openStore({ FIRSTBOOT_HOME: scratchFolders()() });
// The activity runs in this process, so the lab needs a store and no worker.
const it = new Lab(Object.assign(new Service(), { store }), { workers: 2, running: true });
let caddy: TestCaddy;
let nodePort: number;
let servers: Server[];
let sick: string | undefined;
let held: (() => void) | undefined;

async function serve(address: string, port: number, name: string): Promise<Server> {
  const server = createServer(({ url }, response) => {
    if (url === '/held') held = () => response.end(name);
    else response.writeHead(url === '/healthz' && sick === name ? 503 : 200).end(name);
  });
  server.on('upgrade', (_, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
    socket.on('error', () => {}).pipe(socket);
  });
  await once(server.listen(port, address), 'listening');
  return server;
}

beforeAll(async () => {
  await it.open();
  const { address } = it.node('cp1');
  const login = ['--talosconfig', { secret: it.configs.talosconfig }, '-e', address, '-n', address];
  const minted = await run('talosctl', [...login, 'kubeconfig', '-', '--merge=false'], { timeoutMs: 120_000 });
  await it.put('kubeconfig', { kubeconfig: minted.ended === 'exit' && minted.stdout });
});
afterAll(() => it.sim.stop());
beforeEach(async () => {
  [caddy, nodePort] = [await startCaddy(), await freePort()];
  servers = await Promise.all(NAMES.map((name) => serve(it.node(name).address, nodePort, name)));
});
afterEach(async () => {
  for (const server of servers) server.close().closeAllConnections();
  await caddy.stop();
});

const specWith = (routes: object[], more = {}) => ({
  ...it.spec,
  ingress: {
    ...caddy.ingress,
    healthInterval: '200ms',
    routes: routes.map((route) => ({ host: HOST, nodePort, tls: 'off', ...route })),
  },
  ...more,
});
async function publish(routes: object[], more = {}) {
  const spec = parseSpec(specWith(routes, more));
  const result = await loadRoutes(directStep(store, { sleep: () => sleep(10) }), ingressAccessOf(spec, spec.ingress!));
  await caddy.settled();
  return result;
}
const differences = (routes: object[]) => ingressDifferences(directStep(store), parseSpec(specWith(routes)));

function ask(host = HOST, path = '/'): Promise<string> {
  return new Promise((resolve, reject) => {
    get(`http://${caddy.ingress.httpListen}${path}`, { headers: { host }, agent: false }, (response) => {
      const { headers, statusCode } = response;
      response.toArray().then((chunks) => resolve(headers.location ?? (chunks.join('') || String(statusCode))), reject);
    }).on('error', reject);
  });
}

async function answers(host = HOST): Promise<string> {
  const seen = [];
  for (let count = 0; count < 6; count++) seen.push(await ask(host));
  return [...new Set(seen)].sort().join();
}

function askSecurely(host: string) {
  return until(async () => {
    const socket = connect({
      host: parseListen(caddy.ingress.httpsListen)!.address,
      port: portOf(caddy.ingress.httpsListen),
      servername: host,
      rejectUnauthorized: false,
    });
    await once(socket, 'secureConnect');
    const { issuer, fingerprint256, subjectAltName } = socket.getPeerX509Certificate()!;
    socket.write(`GET / HTTP/1.0\r\nHost: ${host}\r\n\r\n`);
    const [head = '', body] = (await socket.toArray()).join('').split('\r\n\r\n');
    return { issuer, fingerprint256, subjectAltName, body: body || head.split(' ')[1] };
  });
}

async function addSite(host: string): Promise<Record<string, unknown>> {
  const config = await caddy.config();
  const routes = [
    { match: [{ host: [host] }], handle: [{ handler: 'static_response', body: 'theirs' }] },
    { handle: [{ handler: 'static_response', body: 'rest' }], terminal: true },
  ];
  setAt(config, ['apps', 'http', 'servers', 'theirs'], {
    listen: [caddy.ingress.httpListen],
    automatic_https: { skip: [host] },
    routes,
  });
  await caddy.load(config);
  return config;
}

test('requests are spread over the Ready nodes, which a node leaves and rejoins under a request and a WebSocket', async () => {
  const routes = [{ host: 'App.Example.com' }];
  expect(await publish(routes)).toMatchObject({
    action: 'loaded',
    routes: [{ host: HOST, upstreamCount: 3 }],
    warnings: [],
  });
  expect(await answers('APP.example.com')).toBe('cp1,w1,w2');
  expect(await publish(routes)).toMatchObject({ action: 'unchanged', changes: [] });

  const inFlight = ask(HOST, '/held');
  const release = await until(() => held);
  const headers = { host: HOST, connection: 'Upgrade', upgrade: 'websocket' };
  const upgrade = get(`http://${caddy.ingress.httpListen}`, { headers, agent: false });
  const [, stream] = (await once(upgrade, 'upgrade')) as [unknown, Duplex];
  const echo = async (text: string) => String(stream.write(text) && (await once(stream, 'data'))[0]);
  expect(await echo('before')).toBe('before');
  it.sim.kubernetes().node('w1').forcedReady = false;
  expect(await differences(routes)).toEqual({
    known: true,
    differences: [`Caddy sends ${HOST} to ${it.node('w1').address}:${nodePort}, which the plan does not`],
  });
  const both = [...routes, { host: 'one.example.com', nodes: ['w1'] }];
  const withdrawn = await publish(both);
  it.sim.kubernetes().node('w1').forcedReady = undefined;
  release();
  expect(NAMES).toContain(await inFlight);
  expect(withdrawn.warnings).toEqual(['one.example.com is withheld: none of its nodes is Ready (w1).']);
  expect([await answers(), await ask('one.example.com')]).toEqual(['cp1,w2', '503']);
  expect((await publish(both)).changes).toContain('Caddy still withholds one.example.com');
  expect([await answers(), await ask('one.example.com')]).toEqual(['cp1,w1,w2', 'w1']);
  expect(await echo('after')).toBe('after');
  stream.destroy();

  await caddy.restartEmpty();
  expect(await publish(routes)).toMatchObject({ action: 'loaded', changes: [`Caddy has no route for ${HOST}`] });
  expect(await answers()).toBe('cp1,w1,w2');
  await publish([]);
  expect(await caddy.config()).toEqual({});
});

test('between runs Caddy itself passes over a node that is sick or down', async () => {
  await publish([{ healthPath: '/healthz' }, { host: 'passive.example.com' }]);
  sick = 'w2';
  await until(async () => (await answers()) === 'cp1,w1');
  sick = undefined;
  servers[0]?.close().closeAllConnections();
  expect(await answers('passive.example.com')).toBe('w1,w2');
});

test('a request that is dialling a dead node when a load withdraws it goes to another node', async () => {
  const { address } = it.node('w2');
  await once(servers[2]!.close(), 'close');
  const hole = await blackHole(address, nodePort);
  try {
    await publish([{ nodes: ['w1', 'w2'] }]);
    // Round robin gives one of the two to the dead node. The load waits until Caddy has read both.
    const seen: string[] = [];
    const asked = [ask(), ask()].map(async (answer) => seen.push(await answer));
    await until(async () => seen.length + (await caddy.requestsTo(`${address}:${nodePort}`)) >= 2);
    await publish([{ nodes: ['w1'] }]);
    await Promise.all(asked);
    expect(seen).toEqual(['w1', 'w1']);
  } finally {
    await hole.close();
  }
});

test("the operator's sites and another cluster's routes share the port, and stay as they are", async () => {
  const before = await addSite('shop.example.com');
  const ours = [{ host: '*.example.com', nodes: ['w1'] }, { role: 'controlplane' }, { host: 'shop.example.com' }];
  const other = { cluster: 'other', store: { prefix: `talos/${it.name}` } };
  const theirs = [{ host: 'other.example.com', nodes: ['w2'] }];
  expect((await publish(ours)).warnings).toEqual([
    'shop.example.com is withheld: Caddy already serves that host for a site of its own.',
  ]);
  await publish(theirs, other);
  const hosts = ['any.example.com', HOST, 'shop.example.com', 'other.example.com', 'example.org'];
  expect(await Promise.all(hosts.map((host) => ask(host)))).toEqual(['w1', 'cp1', 'theirs', 'w2', 'rest']);
  expect([(await publish(ours)).action, (await publish(theirs, other)).action]).toEqual(['unchanged', 'unchanged']);
  await publish([]);
  expect(await ask('other.example.com')).toBe('w2');
  await publish([], other);
  expect(await caddy.config()).toEqual(before);
});

test('each kind of TLS serves its own certificate, and a host without one gets no node', async () => {
  const before = await caddy.config();
  const routes = [
    { host: '*.example.com', tls: 'custom', nodes: ['w1'] },
    { tls: 'internal', nodes: ['w2'] },
    { host: 'auto.example.org', tls: 'auto' },
    { host: 'missing.example.com', tls: 'custom' },
  ];
  for (const pair of [await customCertificate('*.example.com'), await customCertificate('*.example.com', 80)]) {
    await it.put('tls/_.example.com', pair);
    expect((await publish(routes)).warnings).toEqual([
      expect.stringMatching(/^missing.example.com is withheld: .* does not exist/),
    ]);
    expect(await askSecurely('any.example.com')).toMatchObject({
      fingerprint256: new X509Certificate(pair.certificate).fingerprint256,
      body: 'w1',
    });
  }
  await until(async () => (await askSecurely(HOST)).issuer.includes('Caddy Local Authority'));
  expect(await askSecurely(HOST)).toMatchObject({ subjectAltName: `DNS:${HOST}`, body: 'w2' });
  expect((await askSecurely('auto.example.org')).subjectAltName).toBe('DNS:auto.example.org');
  expect([(await askSecurely('missing.example.com')).body, await ask('missing.example.com')]).toEqual(['503', '503']);
  expect(await ask(HOST, '/a?b')).toBe(`https://${HOST}:${portOf(caddy.ingress.httpsListen)}/a?b`);
  expect(await differences(routes)).toEqual({ known: true, differences: [] });
  await publish([]);
  expect(await caddy.config()).toEqual(before);
});

test('a refused load, or a Kubernetes or Caddy that cannot be read, leaves the old routes serving', async () => {
  await publish([{}]);
  const before = await caddy.config();
  const { address, port } = parseListen(caddy.ingress.httpsListen)!;
  servers.push(await serve(address, port, 'squatter'));
  expect(await problemOf(publish([{ tls: 'internal' }]))).toMatchObject({
    type: 'IngressRefused',
    message: expect.stringContaining('address already in use'),
  });

  const hurry = { timeouts: { reach: '1ms' } };
  await it.sim.setKubernetesApi('off');
  const [failure, unknown] = [await problemOf(publish([{ nodes: ['w1'] }], hurry)), await differences([{}])];
  await it.sim.setKubernetesApi('on');
  expect(failure).toMatchObject({ type: 'IngressUnavailable', message: expect.stringContaining('the Kubernetes API') });
  expect(unknown.known).toBe(false);
  expect(await caddy.config()).toEqual(before);
  await caddy.settled();
  expect(await answers()).toBe('cp1,w1,w2');

  await caddy.stop();
  expect(await problemOf(publish([{}], hurry))).toMatchObject({
    type: 'IngressUnavailable',
    message: expect.stringContaining('connection refused'),
  });
});

test('an admin API that does not take the address it is called by ends the run at once, with what to set', async () => {
  const listen = new URL(caddy.ingress.caddyAdmin).host;
  await caddy.load({ ...(await caddy.config()), admin: { listen, origins: ['caddy.example.com'] } });
  expect((await problemOf(publish([{}]))).message).toMatch(/^IngressUnavailable: .*host not allowed[^]*admin.origins/);
});

test.each([
  ['before 2.6, which gives no Etag', {}, ['/config/']],
  ['2.6, which cannot keep a stream', { etag: '"/config/ 1a"' }, ['/config/', '/adapt']],
])('a Caddy %s, is refused by its version at once, and is sent no config', async (_, headers, asked) => {
  const paths: unknown[] = [];
  const port = await freePort();
  const old = createServer(({ url }, response) => {
    paths.push(url);
    if (url === '/adapt') response.writeHead(400).end('{"error":"unrecognized subdirective stream_close_delay"}');
    else response.writeHead(200, headers).end('{}');
  });
  servers.push(old);
  await once(old.listen(port, '127.0.0.1'), 'listening');
  caddy.ingress.caddyAdmin = `http://127.0.0.1:${port}`;
  expect((await problemOf(publish([{}]))).message).toMatch(/^IngressUnavailable: .*Upgrade Caddy to 2.7 or newer/);
  expect(paths).toEqual(asked);
});

test('an edit between the read and the load is kept, and endless edits end the run', async () => {
  let edits = 0;
  const edit = async (): Promise<void> => {
    await addSite(`site${++edits}.example.org`);
  };
  it.sim.intercept({ method: 'GET', times: 1, before: edit });
  await publish([{}]);
  expect([await ask('site1.example.org'), await answers()]).toEqual(['theirs', 'cp1,w1,w2']);

  const stop = it.sim.intercept({ method: 'GET', before: edit });
  const { message } = await problemOf(publish([{ nodes: ['w1'] }])).finally(stop);
  expect(message).toMatch(/^IngressUnavailable: .* each of 8 tries/);
});
