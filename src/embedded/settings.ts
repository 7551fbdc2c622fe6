import { devNull } from 'node:os';
import { join } from 'node:path';
import { type Environment, temporalFolder } from '../adapters/home.js';
import { openStore } from '../adapters/store/open.js';
import { ledgerPath, taskQueue } from '../settings.js';

export interface EmbeddedPaths {
  folder: string;
  database: string;
  /** The process id and ports of the last server. */
  server: string;
  log: string;
}

export function pathsIn(folder: string): EmbeddedPaths {
  return {
    folder,
    database: join(folder, 'temporal.db'),
    server: join(folder, 'server.json'),
    log: join(folder, 'worker.log'),
  };
}

export function embeddedPaths(env: Environment): EmbeddedPaths {
  return pathsIn(temporalFolder(env));
}

/** The same settings, but with no Temporal other than the embedded one. */
export function embeddedEnvironment(env: Environment, address: string): Environment {
  const others = Object.entries(env).filter(([name]) => !name.startsWith('TEMPORAL_'));
  return { ...Object.fromEntries(others), TEMPORAL_ADDRESS: address, TEMPORAL_CONFIG_FILE: devNull };
}

/** What two commands must agree on to share a worker, in words that are safe to show. */
export function workerIdentity(env: Environment): string {
  const { mount, key } = ledgerPath(env);
  return `${openStore(env).location}, the ledger ${mount}/${key} and the task queue ${taskQueue(env)}`;
}
