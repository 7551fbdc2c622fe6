import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { customCertificate, startCaddy } from '../support/caddy.js';
import { watching } from './watched.js';

const watch = watching();

test("a route's TLS key reaches Caddy and nothing else, also when it is the wrong key or is quoted in a refusal", async () => {
  const it = await watch(() => ({ running: true, spec: { timeouts: { reach: '20s' } } }));
  const { lab, secrets } = it;
  const [right, other] = [await customCertificate('app.example'), await customCertificate('app.example')];
  secrets.mark('the TLS key', right.key);
  secrets.mark('the other TLS key', other.key);
  const routes = [{ host: 'app.example', nodePort: 30_080, tls: 'custom', certificateKey: 'tls/app' }];
  const ingress = (more?: object) => ({ ...lab.spec, ingress: { ...caddy.ingress, routes, ...more } });
  const quoting = createServer((request, response) => {
    void text(request).then(() =>
      request.method === 'GET'
        ? response.writeHead(200, { etag: '"/config/ 0"' }).end('{}')
        : response
            .writeHead(400)
            .end(JSON.stringify({ error: `loading config: bad key ${JSON.stringify(right.key)}` })),
    );
  });
  await once(quoting.listen(0, '127.0.0.1'), 'listening');
  const caddy = await startCaddy();
  try {
    await it.run('firstBoot');
    await lab.put('tls/app', { ...right, key: other.key });
    expect(await it.run('publishIngress', ingress())).toMatchObject({ routes: [{ state: 'withheld' }] });
    await lab.put('tls/app', right);
    expect(
      await it.run(
        'publishIngress',
        ingress({ caddyAdmin: `http://127.0.0.1:${(quoting.address() as AddressInfo).port}` }),
      ),
    ).toMatchObject({ type: 'IngressRefused' });
    expect(await it.run('publishIngress', ingress())).toMatchObject({ routes: [{ state: 'published' }] });
    expect(secrets.foundIn(JSON.stringify(await caddy.config()))).toContain('the TLS key');

    await lab.put('tls/app', other);
    expect(await it.run('verifyCluster', ingress())).toMatchObject({ type: 'ClusterDegraded' });
  } finally {
    quoting.close();
    await caddy.stop();
  }
  expect(await it.leaks()).toEqual([]);
});
