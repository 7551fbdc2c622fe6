import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { clis } from '../support/cli.js';
import { sharedTemporal } from '../support/temporal.js';
import { gates } from './gate.js';

const newCli = clis();
const newGate = gates();

test.concurrent.each([
  ['FIRSTBOOT_LEDGER_PATH', 'nomount', 'FIRSTBOOT_LEDGER_PATH'],
  ['TEMPORAL_ADDRESS', 'http://127.0.0.1:1', 'host:port'],
  ['TEMPORAL_NAMESPACE', 'no-such', 'has no namespace'],
])('a worker with a bad %s logs the reason and exits 1', async (name, value, reason) => {
  const { code, stderr } = await newCli({ TEMPORAL_ADDRESS: sharedTemporal().address, [name]: value }).run(['worker']);
  expect(code).toBe(1);
  const log = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(log.at(-1)).toMatchObject({ level: 'error', reason: expect.stringContaining(reason) });
});

test.concurrent('a worker waits for a Temporal that is not up yet, and exits 0 on SIGTERM', async () => {
  const gate = await newGate();
  const worker = newCli({ TEMPORAL_ADDRESS: gate.address, FIRSTBOOT_TASK_QUEUE: randomUUID() }).start(['worker']);
  await worker.shows(/Waiting for Temporal/);
  gate.openTo(sharedTemporal().address);
  await worker.shows(/Worker ready/);
  expect((await worker.signal('SIGTERM')).code).toBe(0);
});
