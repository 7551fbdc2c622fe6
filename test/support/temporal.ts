import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { connectClient, temporalSettings } from '../../src/adapters/temporal/connection.js';
import {
  FAST_SETTINGS,
  startDevServer,
  type DevServer,
  type DevServerOptions,
} from '../../src/adapters/temporal/dev-server.js';

/** The server that all test files share, so each uses task queues and workflow ids of its own. */
export function sharedTemporal(): { address: string; uiUrl: string } {
  const { FIRSTBOOT_TEST_TEMPORAL_ADDRESS: address, FIRSTBOOT_TEST_TEMPORAL_UI: uiUrl } = process.env;
  if (!address || !uiUrl) throw new Error('The shared Temporal server runs only under `npm test`.');
  return { address, uiUrl };
}

/** End it with `client.connection.close()`. */
export function temporalClient(address = sharedTemporal().address, namespace = 'default'): Promise<Client> {
  return connectClient(temporalSettings({ TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: namespace }), 60_000);
}

export interface PrivateTemporal {
  address: string;
  uiUrl: string | undefined;
  /** SIGKILL. */
  kill(): Promise<void>;
  /** Kills the server if it runs, and starts it again on the same ports. */
  restart(options?: { loseDatabase?: boolean }): Promise<void>;
  stop(): Promise<void>;
}

/** A server with a database file, for a test that takes it down. */
export async function startPrivateTemporal(
  options: DevServerOptions = {},
  endedByItself = (output: string): void => console.error(`A Temporal server has ended by itself: ${output}`),
): Promise<PrivateTemporal> {
  const folder = await mkdtemp(join(tmpdir(), 'firstboot-temporal-'));
  const removeDatabase = (): Promise<void> => rm(folder, { recursive: true, force: true });
  const settings = { ui: false, dynamicConfig: FAST_SETTINGS, databaseFile: join(folder, 'temporal.db'), ...options };
  let running = true;
  const start = async (ports: DevServerOptions = {}): Promise<DevServer> => {
    const started = await startDevServer({ ...settings, ...ports });
    void started.ended.then((output) => {
      if (!running) return;
      running = false;
      endedByItself(String(output));
    });
    return started;
  };
  let server = await start();
  const { address, uiUrl } = server;
  const portOf = (text: string): number => Number(text.split(':').at(-1));

  async function kill(): Promise<void> {
    if (running) process.kill(server.pid, 'SIGKILL');
    running = false;
    await server.ended;
  }

  return {
    address,
    uiUrl,
    kill,
    async restart({ loseDatabase = false } = {}) {
      await kill();
      if (loseDatabase) await removeDatabase();
      server = await start({ port: portOf(address), uiPort: uiUrl ? portOf(uiUrl) : undefined });
      running = true;
    },
    async stop() {
      await kill();
      await removeDatabase();
    },
  };
}
