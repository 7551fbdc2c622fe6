import { createServer } from 'node:http';
import { expect, test } from '@jest/globals';
import { freePort } from '../../src/adapters/free-port.js';
import { Metrics } from '../../src/adapters/metrics.js';
import { serveMonitoring } from '../../src/adapters/monitoring-server.js';
import { failed, reportOf, resultOf } from '../../src/domain/verify/report.js';
import { freshRange } from '../support/addresses.js';
import { localServers } from '../support/local-server.js';

const serve = localServers();
const idle = { metrics: new Metrics(), whyNotReady: () => Promise.resolve(undefined) };

test('it serves the newest report, is live, and is ready only while the worker is', async () => {
  const address = `${freshRange().at(1)}:${await freePort()}`;
  const metrics = new Metrics();
  let why: string | undefined = 'Temporal does not answer';
  const server = await serveMonitoring(` ${address} `, { metrics, whyNotReady: () => Promise.resolve(why) });
  const get = async (path: string) => {
    const response = await fetch(`http://${address}${path}`);
    return [response.status, await response.text()];
  };
  try {
    metrics.recordReport(reportOf('lab', 2000, [resultOf('etcd', [failed('No leader.', '')])]));
    metrics.recordReport(reportOf('lab', 1000, [resultOf('etcd', [])]));
    const [, text] = await get('/metrics');
    expect(text).toContain('firstboot_cluster_state{cluster="lab",state="degraded"} 1');
    expect(text).toContain('firstboot_check_state{cluster="lab",check="etcd",state="fail"} 1');
    expect(text).toContain('firstboot_verify_last_timestamp_seconds{cluster="lab"} 2\n');
    expect([await get('/healthz'), await get('/readyz')]).toEqual([
      [200, 'ok\n'],
      [503, 'Temporal does not answer\n'],
    ]);
    why = undefined;
    expect([(await get('/readyz?full'))[0], (await get('/'))[0]]).toEqual([200, 404]);
  } finally {
    await server?.close();
  }
});

test('it is off without an address', async () => {
  expect([await serveMonitoring(undefined, idle), await serveMonitoring(' ', idle)]).toEqual([undefined, undefined]);
});

test('a busy port is named', async () => {
  const address = await serve(createServer());
  await expect(serveMonitoring(address, idle)).rejects.toThrow(
    `FIRSTBOOT_METRICS_ADDRESS is ${address}, but another program listens there`,
  );
});

test.each(['9464', 'localhost', 'http://127.0.0.1:9464', '127.0.0.1:0', '127.0.0.1:70000'])(
  '%s is refused as an address',
  async (address) => {
    await expect(serveMonitoring(address, idle)).rejects.toThrow('must be host:port');
  },
);
