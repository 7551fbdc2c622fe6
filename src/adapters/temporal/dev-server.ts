import { mkdir } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, isListening } from '../free-port.js';
import { startService } from '../process/run.js';
import { ensureProgram } from '../programs/ensure.js';
import { TemporalError } from './connection.js';

export interface DevServerOptions {
  /** The temporal program. Without it, ensureProgram finds or installs one. */
  path?: string;
  /** Without it, nothing outlives the server. */
  databaseFile?: string;
  port?: number;
  uiPort?: number;
  /** On, unless it is false. */
  ui?: boolean;
  dynamicConfig?: Readonly<Record<string, string | number | boolean>>;
}

export interface DevServer {
  address: string;
  uiUrl: string | undefined;
  pid: number;
  /** Resolves once the process has ended, for whatever reason. */
  ended: Promise<unknown>;
  stop(): Promise<void>;
}

/** With the server's defaults, a timer or a retry takes a second however short it is. */
export const FAST_SETTINGS = {
  'history.transferProcessorMaxPollRPS': 1000,
  'history.timerProcessorMaxPollRPS': 1000,
  'history.timerProcessorMaxTimeShift': '10ms',
} as const;

const ATTEMPTS = 4;
const START_LIMIT_MS = 90_000;
const PROBE_LIMIT_MS = 2_000;
const POLL_MS = 20;
/** A server that is asked to stop idles for a second. Its database has each write by then, and is as whole without that. */
const STOP_LIMIT_MS = 100;
const NO_ANSWER = `no answer in ${START_LIMIT_MS / 1000}s`;

/** The server puts the name in a URI as it is, where ?, # and % have a meaning. It runs in the database's folder. */
function databaseName(file: string): string {
  return /[?#%]/.test(resolve(file)) ? basename(file) : resolve(file);
}

function serverArguments(options: DevServerOptions, port: number, httpPort: number, uiPort?: number): string[] {
  const dynamicConfig = { 'frontend.enableServerVersionCheck': false, ...options.dynamicConfig };
  const pragmas = ['--sqlite-pragma=journal_mode=WAL', '--sqlite-pragma=synchronous=NORMAL'];
  return [
    'server',
    'start-dev',
    '--disable-config-file',
    '--ip=127.0.0.1',
    `--port=${port}`,
    `--http-port=${httpPort}`,
    uiPort === undefined ? '--headless' : `--ui-port=${uiPort}`,
    ...(options.databaseFile ? [`--db-filename=${databaseName(options.databaseFile)}`, ...pragmas] : []),
    ...Object.entries(dynamicConfig).map(([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`),
  ];
}

/** A namespace is described before it is served, so the probe is a call that needs it. The gRPC client is slow to load. */
async function servesDefaultNamespace(httpPort: number): Promise<boolean> {
  try {
    const url = `http://127.0.0.1:${httpPort}/api/v1/namespaces/default/workflow-count`;
    const response = await fetch(url, { signal: AbortSignal.timeout(PROBE_LIMIT_MS) });
    await response.arrayBuffer();
    return response.ok;
  } catch {
    return false;
  }
}

async function attempt(path: string, options: DevServerOptions): Promise<DevServer | { failure: string }> {
  const port = options.port ?? (await freePort());
  const uiPort = options.ui === false ? undefined : (options.uiPort ?? (await freePort()));
  const httpPort = await freePort();
  const ports = uiPort === undefined ? [port] : [port, uiPort];
  // Another Temporal server on the port would pass for this one.
  for (const one of ports) if (await isListening(one)) return { failure: `127.0.0.1:${one}: address already in use` };

  // The server inherits no variable and has no home folder, so none of the user's settings reaches it.
  const env = { TEMPORAL_VERSION_CHECK_DISABLED: '1' };
  const folder = options.databaseFile && dirname(options.databaseFile);
  const service = startService(resolve(path), serverArguments(options, port, httpPort, uiPort), env, folder);
  let failure: string | undefined;
  void service.ended.then((output) => (failure = output.trim() || `${path} ended and said nothing`));
  const address = `127.0.0.1:${port}`;
  const uiUrl = uiPort === undefined ? undefined : `http://127.0.0.1:${uiPort}`;
  for (const deadline = Date.now() + START_LIMIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const serving = await servesDefaultNamespace(httpPort);
    // The UI reaches the server up to a second later, which no command need wait for.
    const up = serving && (uiPort === undefined || (await isListening(uiPort)));
    if (failure !== undefined) return { failure };
    if (up && service.pid !== undefined) {
      return { address, uiUrl, pid: service.pid, ended: service.ended, stop: () => service.stop(STOP_LIMIT_MS) };
    }
  }
  await service.stop();
  return { failure: NO_ANSWER };
}

/** Starts `temporal server start-dev` on loopback, and returns once its default namespace serves. */
export async function startDevServer(options: DevServerOptions = {}): Promise<DevServer> {
  const path = options.path ?? (await ensureProgram('temporal'));
  if (options.databaseFile) await mkdir(dirname(options.databaseFile), { recursive: true, mode: 0o700 });
  for (let tried = 1; ; tried++) {
    const outcome = await attempt(path, options);
    if (!('failure' in outcome)) return outcome;
    // The server gives up on a port that another process took first, and on a busy machine on its own short deadlines.
    if (tried === ATTEMPTS || outcome.failure === NO_ANSWER) {
      const database = options.databaseFile ? ` on ${options.databaseFile}` : '';
      throw new TemporalError(`The embedded Temporal server did not start${database}: ${outcome.failure}`);
    }
    await sleep(tried * 100);
  }
}
