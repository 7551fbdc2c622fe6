import { once } from 'node:events';
import { mkdir } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { errorCode } from '../adapters/error-code.js';
import { packageFile } from '../adapters/package-file.js';
import { startService } from '../adapters/process/run.js';
import { TemporalError } from '../adapters/temporal/connection.js';
import { folderFault, lackOfRoom, ROOM_TO_RUN, ROOM_TO_START } from '../adapters/temporal/database-folder.js';
import { sleep } from '../adapters/time.js';
import { throwIfAny } from '../domain/problems.js';
import {
  type Calls,
  dial,
  onMessage,
  PROTOCOL,
  type Reply,
  type Request,
  send,
  type ServerRequest,
  socketPath,
  type WorkerRequest,
} from './protocol.js';
import type { EmbeddedPaths } from './settings.js';

const HOST_PROGRAM = packageFile('dist/embedded/host-main.js');
const START_LIMIT_MS = 120_000;
const STOP_LIMIT_MS = 30_000;
const DISK_WATCH_MS = 1000;
const MOST_LAUNCHES = 5;

/** The shell forks and ends, so the host is not tied to this process, which other commands may outlive. */
function launchHost(folder: string): Promise<unknown> {
  return startService('/bin/sh', ['-c', '"$@" &', 'sh', process.execPath, HOST_PROGRAM, folder], process.env).ended;
}

/** One command's hold on the embedded server. */
export class Lease {
  /** Rejects if the host ends while it is held, or if its disk fills up. */
  readonly lost: Promise<never>;
  /** Resolves once a host has been asked for its server. */
  readonly asked: Promise<void>;
  readonly #paths: EmbeddedPaths;
  #hasAsked: () => void = () => {};
  #lose: (error: unknown) => void = () => {};
  #diskWatch: NodeJS.Timeout | undefined;
  #released = false;
  #socket: Socket | undefined;
  #closed: Promise<undefined> = Promise.resolve(undefined);
  #waiting: ((reply: Reply) => void)[] = [];

  constructor(paths: EmbeddedPaths) {
    this.#paths = paths;
    this.lost = new Promise((_, reject) => (this.#lose = reject));
    this.lost.catch(() => {});
    this.asked = new Promise((resolve) => (this.#hasAsked = resolve));
  }

  /** Joins the server that is running, or starts it. */
  async acquire(request: ServerRequest, signal: AbortSignal): Promise<ReturnType<Calls['server']>> {
    const { folder, log } = this.#paths;
    const fault = await folderFault(folder);
    if (fault) throw new TemporalError(fault);
    // A server that cannot write stays up, and answers no call.
    const watchDisk = async (): Promise<void> => {
      const full = await lackOfRoom(folder, ROOM_TO_RUN);
      if (full) this.#lose(new TemporalError(full));
    };
    this.#diskWatch = setInterval(() => void watchDisk(), DISK_WATCH_MS).unref();
    const joining = this.#join(request, signal).catch(async (error: unknown) => {
      throw await this.#orFullDisk(error);
    });
    const server = await Promise.race([joining, this.lost]);
    if (server.protocol !== PROTOCOL) {
      throw new TemporalError(
        'Another version of firstboot runs the embedded server. Stop its commands, firstboot serve among them, and start them again.',
      );
    }
    const ended = `The embedded Temporal server has ended. Run the same command again to carry on. See ${log}`;
    void this.#closed.then(async () => this.#lose(await this.#orFullDisk(new TemporalError(ended))));
    return server;
  }

  /** Whatever a full disk breaks first, the disk is the cause. */
  async #orFullDisk(error: unknown): Promise<unknown> {
    const full = error instanceof TemporalError && (await lackOfRoom(this.#paths.folder, ROOM_TO_START));
    return full ? new TemporalError(full) : error;
  }

  async #join(request: ServerRequest, signal: AbortSignal): Promise<ReturnType<Calls['server']>> {
    const { folder, log } = this.#paths;
    let launches = 0;
    let launching = false;
    try {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      const path = socketPath(folder);
      for (const deadline = Date.now() + START_LIMIT_MS; Date.now() < deadline; await sleep(10, signal)) {
        if (this.#released) break;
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

  worker(queue: string): Promise<string | undefined> {
    return this.#call({ call: 'worker', input: queue });
  }

  poll(request: WorkerRequest, queues: string[]): Promise<void> {
    return this.#call({ call: 'poll', input: { ...request, queues } });
  }

  /** Returns once the workers that only this command needed have stopped, and after the last hold the server too. */
  async release(): Promise<void> {
    this.#released = true;
    clearInterval(this.#diskWatch);
    this.#socket?.end();
    await Promise.race([this.#closed, once(AbortSignal.timeout(STOP_LIMIT_MS), 'abort')]);
  }

  async #greet(socket: Socket, input: ServerRequest, deadline: number): Promise<Reply | undefined> {
    this.#socket = socket;
    this.#waiting = [];
    this.#closed = new Promise((resolve) => socket.once('close', () => resolve(undefined)));
    onMessage<Reply>(socket, (reply) => this.#waiting.shift()?.(reply));
    const timer = setTimeout(() => socket.destroy(), deadline - Date.now());
    return Promise.race([this.#ask({ call: 'server', input }), this.#closed]).finally(() => clearTimeout(timer));
  }

  #ask(request: Request): Promise<Reply> {
    if (this.#socket) send(this.#socket, request);
    this.#hasAsked();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  async #call<Value>(request: Request): Promise<Value> {
    const reply = await Promise.race([this.#ask(request), this.lost]);
    if ('failure' in reply) throw await this.#orFullDisk(new TemporalError(reply.failure));
    return this.#valueOf(reply);
  }

  #valueOf<Value>(reply: Reply): Value {
    if ('failure' in reply) throw new TemporalError(reply.failure);
    if ('problems' in reply) throwIfAny(reply.problems);
    return ('value' in reply ? reply.value : undefined) as Value;
  }
}
