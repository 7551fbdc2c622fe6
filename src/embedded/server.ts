import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { isListening } from '../adapters/free-port.js';
import { TemporalError } from '../adapters/temporal/connection.js';
import { type DevServer, FAST_SETTINGS, startDevServer } from '../adapters/temporal/dev-server.js';
import {
  howToGetTemporal,
  isOlderServer,
  serverVersionOf,
  versionFault,
} from '../adapters/temporal/program-version.js';
import { sleep } from '../adapters/time.js';
import type { EmbeddedPaths } from './settings.js';

const portSchema = z.int().min(1).max(65_535);
const lastServerSchema = z.object({
  pid: z.int().min(1).optional(),
  port: portSchema,
  uiPort: portSchema,
  /** Of the server that last had the database. */
  version: z.string().optional(),
});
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

function startAfresh({ folder }: EmbeddedPaths): string {
  return `move ${folder} aside. That loses its runs and schedules, and nothing of the store.`;
}

/** Starts the server on its database, and on the ports that it had last where they are free, so that links last. */
export async function startEmbeddedServer(paths: EmbeddedPaths, path: string): Promise<DevServer> {
  const last = await readFile(paths.server, 'utf8')
    .then((text) => lastServerSchema.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (last) await awaitEnd(last, paths.database);
  const version = await serverVersionOf(path);
  const hadDatabase = existsSync(paths.database);
  if (hadDatabase && version && last?.version && isOlderServer(version, last.version)) {
    throw new TemporalError(
      `${paths.database} was written by Temporal Server ${last.version}, and ${path} holds the older ${version}. ` +
        `It was left as it is. Put the newer Temporal CLI on PATH, or ${startAfresh(paths)}`,
    );
  }
  const reuse = last && !(await isListening(last.port)) && !(await isListening(last.uiPort));
  const options = { path, databaseFile: paths.database, dynamicConfig: FAST_SETTINGS };
  const starting = reuse
    ? startDevServer({ ...options, port: last.port, uiPort: last.uiPort }).catch(() => startDevServer(options))
    : startDevServer(options);
  const server = await starting.catch((error: unknown) => {
    if (!(error instanceof TemporalError)) throw error;
    const fault = versionFault(path, version);
    if (fault) throw new TemporalError(`${fault} ${howToGetTemporal()}\n${error.message}`);
    const advice = `If a newer Temporal wrote that database, or it is damaged, ${startAfresh(paths)}`;
    throw hadDatabase ? new TemporalError(`${error.message}\n${advice}`) : error;
  });
  const portOf = (address = ''): number => Number(address.split(':').at(-1));
  const kept = { port: portOf(server.address), uiPort: portOf(server.uiUrl), version };
  await writeFile(paths.server, JSON.stringify({ pid: server.pid, ...kept }));
  const forgetPid = (): Promise<void> =>
    writeFile(paths.server, JSON.stringify(kept)).catch(() => rm(paths.server, { force: true }));
  return { ...server, stop: () => server.stop().then(forgetPid) };
}
