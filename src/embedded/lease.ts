import { mkdir } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { errorCode } from '../adapters/error-code.js';
import { startService } from '../adapters/process/run.js';
import { TemporalError } from '../adapters/temporal/connection.js';
import { sleep } from '../adapters/time.js';
import { throwIfAny } from '../domain/problems.js';
import {
  type Calls,
  dial,
  onMessage,
  type Reply,
  type Request,
  send,
  type ServerRequest,
  socketPath,
  type WorkerRequest,
} from './protocol.js';
import type { EmbeddedPaths } from './settings.js';

const HOST_PROGRAM = fileURLToPath(new URL('host-main.js', import.meta.url));
const START_LIMIT_MS = 120_000;
const STOP_LIMIT_MS = 30_000;
const MOST_LAUNCHES = 5;

/** The shell forks and ends, so the host is not tied to this process, which other commands may outlive. */
function launchHost(folder: string): Promise<unknown> {
  return startService('/bin/sh', ['-c', '"$@" &', 'sh', process.execPath, HOST_PROGRAM, folder], process.env).ended;
}

/** One command's hold on the embedded server. */
export class Lease {
  /** Rejects if the host ends while it is held. */
  lost: Promise<never> = new Promise(() => {});
  readonly #paths: EmbeddedPaths;
  #socket: Socket | undefined;
  #closed: Promise<undefined> = Promise.resolve(undefined);
  #waiting: ((reply: Reply) => void)[] = [];

  constructor(paths: EmbeddedPaths) {
    this.#paths = paths;
  }

  /** Joins the server that is running, or starts it. */
  async acquire(request: ServerRequest, signal: AbortSignal): Promise<ReturnType<Calls['server']>> {
    const { folder, log } = this.#paths;
    let launches = 0;
    let launching = false;
    try {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      const path = socketPath(folder);
      for (const deadline = Date.now() + START_LIMIT_MS; Date.now() < deadline; await sleep(25, signal)) {
        const socket = await dial(path);
        // A host that is stopping hangs up, and keeps its socket until its server has ended.
        const reply = socket && (await this.#greet(socket, request, deadline));
        if (reply) return this.#valueOf(reply);
        if (socket || launching) continue;
        if (launches === MOST_LAUNCHES) break;
        launches += 1;
        launching = true;
        void launchHost(folder).then(() => (launching = false));
      }
    } catch (error) {
      const code = errorCode(error);
      if (!code || signal.aborted) throw error;
      throw new TemporalError(
        `${folder} cannot hold the embedded Temporal server (${code}). Set FIRSTBOOT_HOME to a folder that you can write.`,
      );
    }
    throw new TemporalError(`The embedded Temporal server did not start. See ${log}`);
  }

  worker(): Promise<string | undefined> {
    return this.#call({ call: 'worker', input: null });
  }

  startWorker(input: WorkerRequest): Promise<string[]> {
    return this.#call({ call: 'startWorker', input });
  }

  /** If this was the last hold, returns once the worker and the server have stopped. */
  async release(): Promise<void> {
    this.#socket?.end();
    await Promise.race([this.#closed, sleep(STOP_LIMIT_MS)]);
  }

  async #greet(socket: Socket, input: ServerRequest, deadline: number): Promise<Reply | undefined> {
    this.#socket = socket;
    this.#waiting = [];
    this.#closed = new Promise((resolve) => socket.once('close', () => resolve(undefined)));
    this.lost = this.#closed.then(() => {
      throw new TemporalError(
        `The embedded Temporal server has ended. Run the same command again to carry on. See ${this.#paths.log}`,
      );
    });
    this.lost.catch(() => {});
    onMessage<Reply>(socket, (reply) => this.#waiting.shift()?.(reply));
    const timer = setTimeout(() => socket.destroy(), deadline - Date.now());
    return Promise.race([this.#ask({ call: 'server', input }), this.#closed]).finally(() => clearTimeout(timer));
  }

  #ask(request: Request): Promise<Reply> {
    if (this.#socket) send(this.#socket, request);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  async #call<Value>(request: Request): Promise<Value> {
    return this.#valueOf(await Promise.race([this.#ask(request), this.lost]));
  }

  #valueOf<Value>(reply: Reply): Value {
    if ('failure' in reply) throw new TemporalError(reply.failure);
    if ('problems' in reply) throwIfAny(reply.problems);
    return ('value' in reply ? reply.value : undefined) as Value;
  }
}
