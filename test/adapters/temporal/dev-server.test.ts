import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { isListening } from '../../../src/adapters/free-port.js';
import { startDevServer } from '../../../src/adapters/temporal/dev-server.js';
import { scratchFolders } from '../../support/folders.js';
import { sharedTemporal, startPrivateTemporal, temporalClient } from '../../support/temporal.js';
import { until } from '../../support/until.js';

const scratch = scratchFolders();
const portOf = (address = ''): number => Number(address.split(':').at(-1));

async function statusOfRun(address: string, start: boolean): Promise<string> {
  const client = await temporalClient(address);
  try {
    if (start) await client.workflow.start('anything', { workflowId: 'kept', taskQueue: 'nobody' });
    return (await client.workflow.getHandle('kept').describe()).status.name;
  } finally {
    await client.connection.close();
  }
}

test('a server takes a run as soon as it has started, serves its UI, and frees its ports when stopped', async () => {
  const server = await startDevServer({ databaseFile: join(scratch(), 'new folder', 'temporal.db') });
  try {
    expect(await statusOfRun(server.address, true)).toBe('RUNNING');
    const page = async () => (await fetch(`${server.uiUrl}/api/v1/namespaces`)).text();
    expect(await until(async () => (await page()).includes('"default"'), 30_000)).toBe(true);
  } finally {
    await server.stop();
  }
  expect(await Promise.all([server.address, server.uiUrl].map(portOf).map(isListening))).toEqual([false, false]);
});

test('a run survives SIGKILL of a server with a database file', async () => {
  const server = await startPrivateTemporal();
  try {
    await statusOfRun(server.address, true);
    await server.restart();
    expect(await statusOfRun(server.address, false)).toBe('RUNNING');
  } finally {
    await server.stop();
  }
});

test('another Temporal server on the wanted port is not taken for the new one', async () => {
  const { address } = sharedTemporal();
  await expect(startDevServer({ port: portOf(address) })).rejects.toThrow(`${address}: address already in use`);
});

test('a database file that is not one is named', async () => {
  const databaseFile = join(scratch(), 'temporal.db');
  writeFileSync(databaseFile, 'not a database'.repeat(100));
  await expect(startDevServer({ databaseFile, ui: false })).rejects.toThrow(`did not start on ${databaseFile}`);
});
