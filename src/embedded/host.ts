import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { lock } from 'proper-lockfile';
import type { Logger } from '../adapters/log.js';
import { safeToShow } from '../adapters/safe-error.js';
import { connectClient, TemporalError, temporalSettings } from '../adapters/temporal/connection.js';
import type { DevServer } from '../adapters/temporal/dev-server.js';
import { sleep } from '../adapters/time.js';
import { ProblemError } from '../domain/problems.js';
import { lockId } from '../domain/status.js';
import type { RunningWorker } from '../worker.js';
import { dial, onMessage, type Reply, type Request, send, socketPath, type WorkerRequest } from './protocol.js';
import { startEmbeddedServer } from './server.js';
import { embeddedEnvironment, type EmbeddedPaths, workerIdentity } from './settings.js';

/** The command that launched a host may be killed before it connects. */
const UNCLAIMED_MS = 5000;
const DRAIN_LIMIT_MS = 10_000;

async function openRuns(address: string): Promise<string[]> {
  const client = await connectClient(temporalSettings(embeddedEnvironment({}, address)));
  const ids: string[] = [];
  for await (const { workflowId } of client.workflow.list({ query: "ExecutionStatus = 'Running'" })) {
    if (workflowId.startsWith(lockId('')) && workflowId.split('/').length === 2) ids.push(workflowId);
  }
  await client.connection.close();
  return ids;
}

/** Keeps one server, and one worker once it is asked for, for as long as any command holds them. */
export class Host {
  readonly #paths: EmbeddedPaths;
  readonly #logger: Logger;
  readonly #holders = new Set<Socket>();
  #server: Promise<DevServer> | undefined;
  #worker: { identity: string; running: Promise<RunningWorker> } | undefined;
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
    await Promise.race([this.#worker?.running.then((worker) => worker.stop()).catch(() => {}), sleep(DRAIN_LIMIT_MS)]);
    await this.#server?.then((server) => server.stop()).catch(() => {});
    if (this.#scratch) await rm(this.#scratch, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
    process.exit(0);
  }

  #accept(socket: Socket): void {
    const leave = (): void => {
      if (this.#holders.delete(socket) && this.#holders.size === 0) void this.stop();
      else socket.destroy();
    };
    socket.on('error', leave).on('end', leave);
    let replied = Promise.resolve();
    onMessage<Request>(socket, (request) => {
      if (this.#stopping) return void socket.destroy();
      this.#holders.add(socket);
      replied = replied.then(async () => send(socket, await this.#reply(request)));
    });
  }

  async #reply(request: Request): Promise<Reply> {
    try {
      return { value: await this.#serve(request) };
    } catch (error) {
      if (error instanceof ProblemError) return { problems: [...error.problems] };
      if (error instanceof TemporalError) return { failure: error.message };
      this.#logger.error('The embedded service did not start', { error });
      return { failure: `The embedded service did not start: ${safeToShow(error).summary}. See ${this.#paths.log}` };
    }
  }

  async #serve(request: Request): Promise<unknown> {
    if (request.call === 'worker') return this.#worker?.identity;
    if (request.call === 'startWorker') return this.#startWorker(request.input);
    this.#scratch ??= request.input.scratch;
    this.#server ??= startEmbeddedServer(this.#paths, request.input.temporal).then((server) =>
      this.#watch('server', server),
    );
    const { address, uiUrl } = await this.#server;
    return { address, uiUrl };
  }

  async #startWorker(request: WorkerRequest): Promise<string[]> {
    const identity = workerIdentity(request.env);
    const address = (await this.#server)?.address ?? '';
    const resumed = this.#worker ? [] : await openRuns(address);
    if (this.#stopping) return [];
    this.#worker ??= {
      identity,
      running: import('./worker.js').then(async (it) =>
        this.#watch('worker', await it.startEmbeddedWorker(request, address, this.#paths.log)),
      ),
    };
    if (this.#worker.identity !== identity) {
      throw new ProblemError({
        type: 'StoreMisconfigured',
        message: `Another command runs the embedded worker with ${this.#worker.identity}. This one has ${identity}.`,
        next: 'Use the same settings, wait for that command to end, or give this one a FIRSTBOOT_HOME of its own.',
      });
    }
    await this.#worker.running;
    return resumed;
  }

  #watch<Part extends { ended: Promise<unknown> }>(name: string, part: Part): Part {
    const ended = (error?: unknown): void => {
      if (!this.#stopping) this.#logger.error(`The embedded ${name} has ended`, { error });
      void this.stop();
    };
    part.ended.then(() => ended(), ended);
    return part;
  }
}
