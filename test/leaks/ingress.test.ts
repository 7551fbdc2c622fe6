import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { issue } from '../../src/simulator/pki.js';
import { startCaddy } from './caddy.js';
import { watching } from './watched.js';

const watch = watching();

test("a route's TLS key reaches Caddy and nothing else, also when it is the wrong key or is quoted in a refusal", async () => {
  const it = await watch(() => ({ running: true, spec: { timeouts: { reach: '20s' } } }));
  const { lab, secrets } = it;
  const [right, other] = ['the TLS key', 'the other TLS key'].map((name) => {
    const pair = issue('ec', { usage: 'server', names: ['app.example'], organizations: [] });
    secrets.mark(name, pair.key);
    return pair;
  });
  const ingress = (caddyAdmin: string) => ({
    ...lab.spec,
    ingress: {
      caddyAdmin,
      httpListen: `${lab.range.at(200)}:8080`,
      httpsListen: `${lab.range.at(200)}:8443`,
      routes: [{ host: 'app.example', nodePort: 30_080, tls: 'custom', certificateKey: 'tls/app' }],
    },
  });
  const quoting = createServer((request, response) => {
    void text(request).then((body) => (request.method === 'GET' ? response.end('{}') : response.writeHead(400).end(JSON.stringify({ error: `loading config: ${body}` }))));
  });
  await once(quoting.listen(0, '127.0.0.1'), 'listening');
  const caddy = await startCaddy();
  try {
    await it.run('firstBoot');
    await lab.put('tls/app', { certificate: right!.crt, key: other!.key });
    expect(await it.run('publishIngress', ingress(caddy.admin))).toMatchObject({ message: expect.stringContaining('tls/app') });
    await lab.put('tls/app', { certificate: right!.crt, key: right!.key });
    expect(await it.run('publishIngress', ingress(`http://127.0.0.1:${(quoting.address() as AddressInfo).port}`))).toMatchObject({ type: 'IngressRefused' });
    expect(await it.run('publishIngress', ingress(caddy.admin))).not.toHaveProperty('type');
    expect(secrets.foundIn(await (await fetch(`${caddy.admin}/config/`)).text())).toContain('the TLS key');

    await lab.put('tls/app', { certificate: other!.crt, key: other!.key });
    expect(await it.run('verifyCluster', ingress(caddy.admin))).toMatchObject({ type: 'ClusterDegraded' });
  } finally {
    quoting.close();
    await caddy.stop();
  }
  expect(await it.leaks()).toEqual([]);
});
