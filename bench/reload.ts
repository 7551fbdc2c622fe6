// npx tsx bench/reload.ts [--loads N]. It counts the requests that fail while a real Caddy takes firstboot's configs.
// No setting of Caddy's prevents any of the three causes:
// - Each config opens its own SO_REUSEPORT socket, and Linux resets the connections that are queued on the old one,
//   unless net.ipv4.tcp_migrate_req is 1. To set that for this alone, run it under `unshare -rn` with lo up.
// - Once its server shuts down, net/http of Go 1.26 drops an HTTP/1 request unanswered, even a connection's first.
// - The old server closes an idle HTTP/1 connection just as the client uses it again.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { execa } from 'execa';
import { askKeepsStreams } from '../src/adapters/caddy/admin.js';
import { certificateFor } from '../src/adapters/caddy/certificate.js';
import { errorCode } from '../src/adapters/error-code.js';
import { freePort } from '../src/adapters/free-port.js';
import { ensureProgram } from '../src/adapters/programs/ensure.js';
import { mergeConfig } from '../src/domain/ingress/merge.js';
import { ingressSchema } from '../src/domain/spec/ingress.js';
import { freshAddresses } from '../test/support/addresses.js';
import { blackHole } from '../test/support/black-hole.js';
import { customCertificate, startCaddy } from '../test/support/caddy.js';
import { type Client, http1, http2, PLAIN_HOST, SECURE_HOST, slowToSend } from './reload-clients.js';

const CLIENTS = 4;
const BETWEEN_LOADS_MS = 100;
const BETWEEN_REQUESTS_MS = 2;
const REQUEST_LIMIT_MS = 10_000;

const loads = Number(parseArgs({ options: { loads: { type: 'string', default: '30' } } }).values.loads);
if (!Number.isInteger(loads) || loads < 1) throw new Error('--loads takes a whole number above zero.');
const nodePort = await freePort();
const [dead = '', ...addresses] = freshAddresses(4);
const nodes = addresses.map((address) => createServer((_, response) => response.end('node')).listen(nodePort, address));
await Promise.all(nodes.map((node) => once(node, 'listening')));
const hole = await blackHole(dead, nodePort);
const caddy = await startCaddy();
const { caddyAdmin, httpListen, httpsListen } = caddy.ingress;
const ingress = ingressSchema.parse({
  ...caddy.ingress,
  routes: [
    { host: PLAIN_HOST, nodePort, tls: 'off' },
    { host: SECURE_HOST, nodePort, tls: 'custom' },
  ],
});
const certificate = certificateFor(SECURE_HOST, await customCertificate(SECURE_HOST), Date.now());
const asked = await askKeepsStreams(caddyAdmin, { timeoutMs: 60_000 });
const keepsStreams = asked.ok && asked.keepsStreams;

async function publish(ready: readonly string[]): Promise<void> {
  if (typeof certificate === 'string') throw new Error(`The certificate ${certificate}.`);
  const upstreams = ready.map((address) => `${address}:${nodePort}`);
  const plan = ingress.routes.map((route) => ({ route, upstreams, ...(route.tls === 'custom' && { certificate }) }));
  await caddy.load(mergeConfig(await caddy.config(), { cluster: 'bench', ingress, keepsStreams }, plan).config);
}

function outcomeOf(answer: Promise<string>): Promise<string> {
  const late = sleep(REQUEST_LIMIT_MS, 'no answer', { ref: false });
  return Promise.race([answer.catch((error: unknown) => errorCode(error) ?? 'an error'), late]);
}

/** Clients keep asking, while one node leaves and returns. */
async function measure(name: string, newClient: () => Client): Promise<void> {
  await publish(addresses);
  const outcomes: string[] = [];
  const over = new AbortController();
  const asking = Array.from({ length: CLIENTS }, async () => {
    const client = newClient();
    while (!over.signal.aborted) {
      outcomes.push(await outcomeOf(client.ask()));
      await sleep(BETWEEN_REQUESTS_MS);
    }
    client.close();
  });
  for (let load = 1; load <= loads; load++) {
    await sleep(BETWEEN_LOADS_MS);
    await publish(addresses.slice(load % 2));
  }
  over.abort();
  await Promise.all(asking);
  report(name, outcomes);
}

function report(name: string, outcomes: readonly string[]): void {
  const failed = outcomes.filter((outcome) => outcome !== '200');
  console.log(`${name.padEnd(44)}${failed.length} of ${outcomes.length} failed  ${[...new Set(failed)].join(', ')}`);
}

/** One request each on forty connections, with one load at the moment that matters. */
async function acrossOneLoad(name: string, before: readonly string[], ask: (loaded: Promise<void>) => Promise<string>) {
  await publish(before);
  const loaded = sleep(1000).then(() => publish(addresses.slice(1)));
  const outcomes = await Promise.all(Array.from({ length: 40 }, () => outcomeOf(ask(loaded))));
  await loaded;
  report(name, outcomes);
}

try {
  const { stdout } = await execa(await ensureProgram('caddy'), ['version']);
  const migrates = readFileSync('/proc/sys/net/ipv4/tcp_migrate_req', 'utf8').trim();
  console.log(`Caddy ${stdout.split(' ')[0]}, net.ipv4.tcp_migrate_req=${migrates}, ${loads} loads`);
  await measure('HTTP/2, kept alive', () => http2(httpsListen, true));
  await measure('HTTP/2, a connection for each request', () => http2(httpsListen, false));
  await measure('HTTP/1.1, a connection for each request', () => http1(httpListen, false));
  await measure('HTTP/1.1, kept alive', () => http1(httpListen, true));
  await acrossOneLoad('Dialling a dead node as it is withdrawn', [dead, ...addresses], () =>
    http1(httpListen, false).ask(),
  );
  await acrossOneLoad('HTTP/1.1, connected before and sent after', addresses, (loaded) =>
    slowToSend(httpListen, loaded),
  );
} finally {
  await Promise.all([caddy.stop(), hole.close()]);
  for (const node of nodes) node.close().closeAllConnections();
}
