import { expect, test } from '@jest/globals';
import { freePort } from '../../src/adapters/free-port.js';
import { startDevServer } from '../../src/adapters/temporal/dev-server.js';
import { clis } from '../support/cli.js';
import { sharedTemporal } from '../support/temporal.js';

const newCli = clis();

test.concurrent.each([
  ['FIRSTBOOT_LEDGER_PATH', 'nomount', 'FIRSTBOOT_LEDGER_PATH'],
  ['TEMPORAL_ADDRESS', 'http://127.0.0.1:1', 'host:port'],
  ['TEMPORAL_NAMESPACE', 'no-such', 'has no namespace'],
])('a worker with a bad %s logs the reason and exits 1', async (name, value, reason) => {
  const { code, stderr } = await newCli({ TEMPORAL_ADDRESS: sharedTemporal().address, [name]: value }).run(['worker']);
  expect(code).toBe(1);
  expect(JSON.parse(stderr)).toMatchObject({ level: 'error', reason: expect.stringContaining(reason) });
});

test.concurrent('a worker waits for a Temporal that is not up yet, and exits 0 on SIGTERM', async () => {
  const port = await freePort();
  const worker = newCli({ TEMPORAL_ADDRESS: `127.0.0.1:${port}` }).start(['worker']);
  await worker.shows(/Waiting for Temporal/);
  const server = await startDevServer({ port, ui: false });
  try {
    await worker.shows(/Worker ready/);
    expect((await worker.signal('SIGTERM')).code).toBe(0);
  } finally {
    await server.stop();
  }
});
