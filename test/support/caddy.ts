import { KeyObject, webcrypto } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as x509 from '@peculiar/x509';
import { loadCaddy, readCaddy } from '../../src/adapters/caddy/admin.js';
import { freePort } from '../../src/adapters/free-port.js';
import { type Service, startService } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { freshRange } from './addresses.js';
import { until } from './until.js';

const CALL = { timeoutMs: 60_000 };

/** Caddy's admin API takes no other loopback address. The sites get one that nobody else takes ports on. */
async function listenAddresses(): Promise<[admin: string, http: string, https: string]> {
  const ports = new Set<number>();
  while (ports.size < 3) ports.add(await freePort());
  const [admin, http, https] = ports;
  const own = freshRange().at(249);
  return [`127.0.0.1:${admin}`, `${own}:${http}`, `${own}:${https}`];
}

/** Caddy answers a load before it has closed its previous listeners, which reset whoever connects to them then. */
async function hasOldListeners(listens: readonly string[]): Promise<boolean> {
  let sockets = '';
  for await (const chunk of createReadStream('/proc/net/tcp', 'utf8')) {
    sockets += chunk.toLowerCase();
    // Listeners come first, and thousands of connections may follow.
    if (/:\w{4} 0[^a] /.test(chunk.toLowerCase())) break;
  }
  return listens.some((listen) => {
    const [address = '', port] = listen.split(':');
    const hex = Buffer.from(address.split('.').map(Number).reverse()).toString('hex');
    return sockets.split(`${hex}:${Number(port).toString(16).padStart(4, '0')} 00000000:0000 0a`).length > 2;
  });
}

/**
 * A real Caddy on loopback, with its files in a scratch folder. Its first config keeps its root certificate out of the
 * system's trust store and has its own CA issue for `tls: auto`, so that it contacts no ACME service.
 */
export async function startCaddy() {
  const folder = await mkdtemp(join(tmpdir(), 'firstboot-caddy-'));
  const [admin, httpListen, httpsListen] = await listenAddresses();
  const caddyAdmin = `http://${admin}`;
  const env = { HOME: folder, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder, CADDY_ADMIN: admin };
  const pki = { certificate_authorities: { local: { install_trust: false } } };
  const tls = { automation: { policies: [{ issuers: [{ module: 'internal' }] }] } };
  await writeFile(join(folder, 'first.json'), JSON.stringify({ admin: { listen: admin }, apps: { pki, tls } }));

  const read = () =>
    until(async () => {
      const answer = await readCaddy(caddyAdmin, CALL);
      return answer.ok ? answer : undefined;
    });
  const settled = () => until(async () => !(await hasOldListeners([admin, httpListen, httpsListen])));
  let service: Service;
  const run = async (...args: string[]): Promise<void> => {
    service = startService(await ensureProgram('caddy'), ['run', ...args], env);
    await read();
  };
  await run('--config', join(folder, 'first.json'));

  return {
    /** The fields of a spec's `ingress` that lead to this Caddy. */
    ingress: { caddyAdmin, httpListen, httpsListen },
    config: async () => (await read()).config,
    /** How many requests Caddy is passing to an upstream now. */
    async requestsTo(upstream: string): Promise<number> {
      const answer = await fetch(`${caddyAdmin}/reverse_proxy/upstreams`, { headers: { origin: caddyAdmin } });
      const upstreams = (await answer.json()) as { address: string; num_requests: number }[];
      return upstreams.find((it) => it.address === upstream)?.num_requests ?? 0;
    },
    /** Await it between a load and a request that must not fail. */
    settled,
    /** Loads a config, as its operator would. */
    async load(config: object): Promise<void> {
      await settled();
      const load = await loadCaddy(caddyAdmin, config, (await read()).etag, CALL);
      if (load.state !== 'loaded') throw new Error(JSON.stringify(load));
      await settled();
    },
    /** It comes back without the safeguards of its first config, so publish only `tls: off` to it. */
    async restartEmpty(): Promise<void> {
      await service.stop();
      await run();
    },
    async stop(): Promise<void> {
      await service.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

export type TestCaddy = Awaited<ReturnType<typeof startCaddy>>;

/** The store fields of a self-signed certificate for `tls: custom`. With negative `days` it has expired. */
export async function customCertificate(host: string, days = 90): Promise<{ certificate: string; key: string }> {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const [notBefore, notAfter] = [-400, days].map((count) => new Date(Date.now() + count * 86_400_000));
  const extensions = [new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: host }])];
  const request = { name: 'CN=custom', keys, signingAlgorithm, notBefore, notAfter, extensions };
  const certificate = await x509.X509CertificateGenerator.createSelfSigned(request, webcrypto as Crypto);
  return {
    certificate: certificate.toString(),
    key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
