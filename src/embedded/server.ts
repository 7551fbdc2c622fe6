import { readFile, rm, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { isListening } from '../adapters/free-port.js';
import { TemporalError } from '../adapters/temporal/connection.js';
import { type DevServer, FAST_SETTINGS, startDevServer } from '../adapters/temporal/dev-server.js';
import { sleep } from '../adapters/time.js';
import type { EmbeddedPaths } from './settings.js';

const portSchema = z.int().min(1).max(65_535);
const lastServerSchema = z.object({ pid: z.int().min(1).optional(), port: portSchema, uiPort: portSchema });
type LastServer = z.output<typeof lastServerSchema>;

const ORPHAN_PATIENCE_MS = 5000;

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Where the kernel cannot tie a server to its host, the server outlives a killed one and still has the database. */
async function awaitEnd({ pid, port }: LastServer, database: string): Promise<void> {
  const deadline = Date.now() + ORPHAN_PATIENCE_MS;
  while (pid !== undefined && isAlive(pid) && (await isListening(port))) {
    if (Date.now() > deadline) {
      throw new TemporalError(
        `An earlier Temporal server, process ${pid}, still has ${database}. End it with: kill ${pid}`,
      );
    }
    await sleep(100);
  }
}

/** Starts the server on its database, and on the ports that it had last where they are free, so that links last. */
export async function startEmbeddedServer(paths: EmbeddedPaths, path: string): Promise<DevServer> {
  const last = await readFile(paths.server, 'utf8')
    .then((text) => lastServerSchema.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (last) await awaitEnd(last, paths.database);
  const reuse = last && !(await isListening(last.port)) && !(await isListening(last.uiPort));
  const options = { path, databaseFile: paths.database, dynamicConfig: FAST_SETTINGS };
  const server = reuse
    ? await startDevServer({ ...options, port: last.port, uiPort: last.uiPort }).catch(() => startDevServer(options))
    : await startDevServer(options);
  const portOf = (address = ''): number => Number(address.split(':').at(-1));
  const ports = { port: portOf(server.address), uiPort: portOf(server.uiUrl) };
  await writeFile(paths.server, JSON.stringify({ pid: server.pid, ...ports }));
  const forgetPid = (): Promise<void> =>
    writeFile(paths.server, JSON.stringify(ports)).catch(() => rm(paths.server, { force: true }));
  return { ...server, stop: () => server.stop().then(forgetPid) };
}
