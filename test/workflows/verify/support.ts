import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { blankRecord } from '../../../src/domain/bootstrap/record.js';
import { toMs } from '../../../src/domain/duration.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import type { AlertMessage } from '../../../src/domain/verify/alert-log.js';
import type { VerifyReport } from '../../../src/domain/verify/report.js';
import { fromBase64, issue, toBase64 } from '../../../src/simulator/pki.js';
import type { Lab } from '../../support/lab.js';
import { recordPrepared } from '../../../src/adapters/store/prepared.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';

export async function booted(opening: Promise<Lab>): Promise<Lab> {
  const it = await opening;
  await it.boot();
  it.sim.journal.clear();
  return it;
}

/** A client certificate and its key in base64, from one of the cluster's CAs, some days into a life of 100. */
export function agedClient(it: Lab, authority: 'os' | 'k8s', days: number): { crt: string; key: string } {
  const ca = parse(it.configs.secrets).certs[authority];
  const { crt, key } = issue(
    { crt: fromBase64(ca.crt), key: fromBase64(ca.key) },
    {
      usage: 'client',
      commonName: 'admin',
      organizations: [authority === 'os' ? 'os:admin' : 'system:masters'],
      notBefore: Date.now() - toMs(`${days}d`),
      lifetimeMs: toMs('100d'),
    },
  );
  return { crt: toBase64(crt), key: toBase64(key) };
}

/** A kubeconfig of that age, which also holds somebody else's user. */
export function agedKubeconfig(it: Lab, days: number): string {
  const { crt, key } = agedClient(it, 'k8s', days);
  const { name } = it;
  const ca = parse(it.configs.secrets).certs.k8s.crt;
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: it.configs.endpoint, 'certificate-authority-data': ca } }],
    users: [
      { name: 'other', user: { token: 'theirs' } },
      { name, user: { 'client-certificate-data': crt, 'client-key-data': key } },
    ],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
}

/** A running lab with the ledger record and the kubeconfig that a first boot leaves, without the cost of one. */
export async function adopted(opening: Lab | Promise<Lab>): Promise<Lab> {
  const it = await opening;
  await it.put(it.ledgerPath, { ...blankRecord(it.name), kubeSystemUid: it.sim.kubernetes().uid });
  await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, 1) });
  it.sim.journal.clear();
  await recordPrepared(it.service.store, parseSpec(it.spec));
  return it;
}

/** The report of one verify, however it ends. */
export function verify(it: Lab, changes: Partial<SpecInput> = {}): Promise<VerifyReport> {
  return it.service
    .run('verifyCluster', { ...it.spec, ...changes })
    .catch((error) => error.cause?.details?.[0]?.report ?? Promise.reject(error));
}

/** The checks that did not pass. */
export function outcomes({ checks }: VerifyReport): Record<string, string> {
  return Object.fromEntries(
    checks.filter(({ outcome }) => outcome !== 'pass').map(({ check, outcome }) => [check, outcome]),
  );
}

export function messages({ checks }: VerifyReport, name: string): string {
  return checks
    .flatMap(({ check, findings }) => (check === name ? findings.map(({ message }) => message) : []))
    .join('\n');
}

export function editByHand(config: string, value = 'by-hand'): string {
  return config.replace(/^machine:\n/m, `machine:\n    env:\n        PASSWORD: ${value}\n`);
}

export interface Webhook {
  /** Its path holds `token`. */
  url: string;
  token: string;
  status: number;
  requests: { path: string | undefined; headers: IncomingHttpHeaders }[];
  /** What it answered with 200. */
  taken: AlertMessage[];
}

/** Call it at the top of a test file. What it returns starts a webhook, which ends with the file. */
export function webhooks(): () => Promise<Webhook> {
  const closers: (() => void)[] = [];
  afterAll(() => closers.forEach((close) => close()));
  return async () => {
    const hook: Webhook = { url: '', token: `T0KEN${crypto.randomUUID()}`, status: 200, requests: [], taken: [] };
    const server = createServer((request, response) => {
      void text(request).then((body) => {
        hook.requests.push({ path: request.url, headers: request.headers });
        if (hook.status === 200) hook.taken.push(JSON.parse(body));
        response.writeHead(hook.status, { location: '/moved' }).end('ok');
      });
    });
    closers.push(() => server.close().closeAllConnections());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    hook.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/services/${hook.token}`;
    return hook;
  };
}
