import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { lock } from 'proper-lockfile';
import type { Logger } from '../adapters/log.js';
import { safeToShow } from '../adapters/safe-error.js';
import { TemporalError } from '../adapters/temporal/connection.js';
import type { DevServer } from '../adapters/temporal/dev-server.js';
import { sleep } from '../adapters/time.js';
import { ProblemError } from '../domain/problems.js';
import type { RunningWorker, Service } from '../worker.js';
import {
  dial,
  onMessage,
  PROTOCOL,
  type Reply,
  type Request,
  send,
  socketPath,
  type WorkerRequest,
} from './protocol.js';
import { startEmbeddedServer } from './server.js';
import { type EmbeddedPaths, workerIdentity } from './settings.js';
import { embeddedWorkerOptions } from './worker.js';

/** The command that launched a host may be killed before it connects. */
const UNCLAIMED_MS = 5000;
const DRAIN_LIMIT_MS = 10_000;

/** Keeps one server for as long as any command holds it, and a worker on each task queue that one of them needs. */
export class Host {
  readonly #paths: EmbeddedPaths;
  readonly #logger: Logger;
  /** The task queues that each command needs. */
  readonly #holders = new Map<Socket, string[]>();
  readonly #workers = new Map<string, RunningWorker>();
  #adjusted: Promise<unknown> = Promise.resolve();
  #server: Promise<DevServer> | undefined;
  #service: { identity: string; opened: Promise<Service> } | undefined;
  #scratch: string | undefined;
  #stopping = false;

  constructor(paths: EmbeddedPaths, logger: Logger) {
    this.#paths = paths;
    this.#logger = logger;
  }

  /**
   * False if another host has the database. To listen is to own it, and the lock covers only the replacing of a dead
   * host's socket, which two could otherwise do at once.
   */
  async listen(): Promise<boolean> {
    const path = socketPath(this.#paths.folder);
    const retries = { retries: 300, factor: 1, minTimeout: 50 };
    const unlock = await lock(this.#paths.server, { realpath: false, retries });
    try {
      const other = await dial(path);
      if (other) return !other.destroy();
      await rm(path, { force: true });
      await once(createServer({ allowHalfOpen: true }, (socket) => this.#accept(socket)).listen(path), 'listening');
      setTimeout(() => void (this.#server ?? this.stop().catch(() => {})), UNCLAIMED_MS);
      return true;
    } finally {
      await unlock();
    }
  }

  /** Ends the process, which closes the socket: only then may another host start. */
  async stop(): Promise<void> {
    if (this.#stopping) return;
    this.#stopping = true;
    this.#holders.clear();
    const closed = this.#adjustWorkers().then(async () => (await this.#service?.opened)?.close());
    await Promise.race([closed.catch(() => {}), sleep(DRAIN_LIMIT_MS)]);
    await this.#server?.then((server) => server.stop()).catch(() => {});
    if (this.#scratch) await rm(this.#scratch, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
    process.exit(0);
  }

  #accept(socket: Socket): void {
    const leave = (): void => {
      const queues = this.#holders.get(socket);
      const hangUp = (): void => void socket.destroy();
      if (this.#holders.delete(socket) && this.#holders.size === 0) void this.stop();
      else if (queues?.length) this.#adjustWorkers().then(hangUp, hangUp);
      else hangUp();
    };
    socket.on('error', leave).on('end', leave);
    let replied = Promise.resolve();
    onMessage<Request>(socket, (request) => {
      if (this.#stopping) return void socket.destroy();
      this.#holders.set(socket, this.#holders.get(socket) ?? []);
      replied = replied.then(async () => send(socket, await this.#reply(socket, request)));
    });
  }

  async #reply(socket: Socket, request: Request): Promise<Reply> {
    try {
      return { value: await this.#serve(socket, request) };
    } catch (error) {
      if (error instanceof ProblemError) return { problems: [...error.problems] };
      if (error instanceof TemporalError) return { failure: error.message };
      this.#logger.error('The embedded service did not start', { error });
      return { failure: `The embedded service did not start: ${safeToShow(error).summary}. See ${this.#paths.log}` };
    }
  }

  async #serve(socket: Socket, request: Request): Promise<unknown> {
    if (request.call === 'worker') return this.#workers.has(request.input) ? this.#service?.identity : undefined;
    if (request.call === 'poll') return this.#poll(socket, request.input, request.input.queues);
    this.#scratch ??= request.input.scratch;
    this.#server ??= startEmbeddedServer(this.#paths, request.input.temporal).then((server) =>
      this.#watch('server', server, () => true),
    );
    const { address, uiUrl } = await this.#server;
    return { address, uiUrl, protocol: PROTOCOL };
  }

  async #poll(socket: Socket, request: WorkerRequest, queues: string[]): Promise<void> {
    const identity = workerIdentity(request.env);
    const address = (await this.#server)?.address ?? '';
    if (!this.#holders.has(socket)) return;
    this.#service ??= {
      identity,
      opened: import('../worker.js').then((it) =>
        it.openService(embeddedWorkerOptions(request, address, this.#paths.log)),
      ),
    };
    if (this.#service.identity !== identity) {
      throw new ProblemError({
        type: 'StoreMisconfigured',
        message: `Another command runs the embedded service with ${this.#service.identity}. This one has ${identity}.`,
        next: 'Use the same settings, wait for that command to end, or give this one a FIRSTBOOT_HOME of its own.',
      });
    }
    this.#holders.set(socket, queues);
    await this.#adjustWorkers();
  }

  /** One adjustment at a time, because a process cannot have two workers on a task queue. */
  #adjustWorkers(): Promise<void> {
    const adjusting = this.#adjusted.then(async () => {
      const service = await this.#service?.opened;
      if (!service) return;
      const needed = new Set([...this.#holders.values()].flat());
      const spare = [...this.#workers].filter(([queue]) => !needed.has(queue));
      for (const [queue] of spare) this.#workers.delete(queue);
      await Promise.race([Promise.allSettled(spare.map(([, worker]) => worker.stop())), sleep(DRAIN_LIMIT_MS)]);
      for (const queue of needed) {
        if (this.#workers.has(queue)) continue;
        const worker = await service.poll(queue);
        this.#workers.set(queue, worker);
        this.#watch('worker', worker, () => this.#workers.get(queue) === worker);
      }
    });
    this.#adjusted = adjusting.catch(() => {});
    return adjusting;
  }

  #watch<Part extends { ended: Promise<unknown> }>(name: string, part: Part, isNeeded: () => boolean): Part {
    const ended = (error?: unknown): void => {
      if (!isNeeded()) return;
      if (!this.#stopping) this.#logger.error(`The embedded ${name} has ended`, { error });
      void this.stop();
    };
    part.ended.then(() => ended(), ended);
    return part;
  }
}
