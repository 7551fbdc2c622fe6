import { randomUUID } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import { Client, isGrpcServiceError, ServiceError } from '@temporalio/client';
import {
  connectClient,
  TemporalError,
  temporalSettings,
  type TemporalSettings,
} from '../../adapters/temporal/connection.js';
import { Lease } from '../../operations/embedded/lease.js';
import { embeddedEnvironment, embeddedPaths, workerIdentity } from '../../operations/embedded/settings.js';
import { taskQueue } from '../../settings.js';
import type { Session } from './call.js';
import { useProgram } from './store.js';
import { paint } from './text.js';

/**
 * The worker that a command needs of the embedded server. `shared` serves the task queue, and so resumes whatever was
 * interrupted. `read-only` resumes nothing: unless the shared worker runs already, it is on a queue of its own.
 */
export type WorkerNeed = 'shared' | 'read-only' | 'none';

export interface Temporal {
  client: Client;
  /** Where to start workflows. */
  taskQueue: string;
  embedded: boolean;
  address: string;
  /** Known only for the embedded server. */
  uiUrl: string | undefined;
  /** Whether a worker serves the shared task queue. Undefined where the server does not say. */
  hasWorker(): Promise<boolean | undefined>;
  /** Starts the shared embedded worker, or says so if an outside server has none. It names the runs that it resumes, but for `known`. */
  needWorker(known?: string): Promise<void>;
}

export interface TemporalRequest {
  worker: WorkerNeed;
  /** A folder to remove when the embedded server stops, even if this process is killed. */
  scratch?: string;
}

const CALL_LIMIT_MS = 10_000;
/** A server lists a poller for minutes after its last poll, and a live one polls at least once a minute. */
const POLLER_SILENCE_S = 90;

async function isPolled(client: Client, name: string): Promise<boolean | undefined> {
  const request = { namespace: client.options.namespace, taskQueue: { name }, taskQueueType: 1 };
  const asked = client.withDeadline(Date.now() + CALL_LIMIT_MS, () =>
    client.workflowService.describeTaskQueue(request),
  );
  const pollers = (await asked.catch(() => undefined))?.pollers;
  return pollers?.some(({ lastAccessTime }) => Date.now() / 1000 - Number(lastAccessTime?.seconds) < POLLER_SILENCE_S);
}

/** A container's user may have no name. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid ${process.getuid?.()}`;
  }
}

/** The client's identity is who the audit record says started a run. By default it is a process id. */
async function connect(session: Session, settings: TemporalSettings): Promise<Client> {
  const { connection } = await connectClient(settings);
  session.defer(() => connection.close());
  return new Client({ connection, namespace: settings.namespace, identity: `${userName()}@${hostname()}` });
}

async function outside(session: Session, settings: TemporalSettings): Promise<Temporal> {
  const { address, namespace } = settings;
  const client = await connect(session, settings);
  const queue = taskQueue(session.env);
  const hasWorker = (): Promise<boolean | undefined> => isPolled(client, queue);
  const needWorker = async (): Promise<void> => {
    if ((await hasWorker()) !== false) return;
    const where = `the task queue ${queue} in the namespace ${namespace} at ${address}`;
    session.out.warn(`No worker is polling ${where}, so this waits for one. Start it with: firstboot worker`);
  };
  return { client, taskQueue: queue, embedded: false, address, uiUrl: undefined, hasWorker, needWorker };
}

async function startOwnWorker(session: Session, address: string): Promise<string> {
  const queue = `read-only/${randomUUID()}`;
  const [{ startEmbeddedWorker }, talosctl] = await Promise.all([
    import('../../operations/embedded/worker.js'),
    useProgram(session, 'talosctl'),
  ]);
  const env = { ...session.env, FIRSTBOOT_TASK_QUEUE: queue, FIRSTBOOT_METRICS_ADDRESS: undefined };
  const worker = await startEmbeddedWorker({ env, talosctl }, address);
  session.defer(() => worker.stop());
  return queue;
}

async function embedded(
  session: Session,
  request: TemporalRequest,
): Promise<{ temporal: Temporal; lost: Promise<never> }> {
  const { env, out, signal } = session;
  const identity = request.worker === 'none' ? undefined : workerIdentity(env);
  const lease = new Lease(embeddedPaths(env));
  const program = await useProgram(session, 'temporal');
  session.defer(() => lease.release());
  const { address, uiUrl } = await lease.acquire({ temporal: program, scratch: request.scratch }, signal);
  out.note(paint('dim', `Temporal web UI: ${uiUrl}`));
  // The gRPC library would send even a loopback call to the user's proxy.
  process.env['no_grpc_proxy'] = '127.0.0.1';
  const client = await connect(session, temporalSettings(embeddedEnvironment(env, address)));
  const alone = request.worker === 'read-only' && (await lease.worker()) !== identity;
  const temporal: Temporal = {
    client,
    taskQueue: alone ? await startOwnWorker(session, address) : taskQueue(env),
    embedded: true,
    address,
    uiUrl,
    hasWorker: async () => (await lease.worker()) !== undefined,
    async needWorker(known) {
      if (alone) return;
      const resumed = await lease.startWorker({ env: { ...env }, talosctl: await useProgram(session, 'talosctl') });
      for (const id of resumed.filter((it) => it !== known))
        out.note(`The interrupted run ${id} goes on now that a worker is running.`);
    },
  };
  return { temporal, lost: lease.lost };
}

function isTransportError(error: unknown): boolean {
  return error instanceof ServiceError || isGrpcServiceError(error);
}

/** Runs `body` on the configured Temporal server or, with none, the embedded one, which is held until the command ends. */
export async function withTemporal<Result>(
  session: Session,
  request: TemporalRequest,
  body: (temporal: Temporal) => Promise<Result>,
): Promise<Result> {
  const settings = temporalSettings(session.env);
  const { temporal, lost } = settings.configured
    ? { temporal: await outside(session, settings), lost: new Promise<never>(() => {}) }
    : await embedded(session, request);
  try {
    if (request.worker !== 'none') await temporal.needWorker();
    return await Promise.race([lost, body(temporal)]);
  } catch (error) {
    if (!isTransportError(error)) throw error;
    const cause = error instanceof ServiceError ? error.cause : error;
    const code = isGrpcServiceError(cause) ? ` (gRPC status ${cause.code})` : '';
    throw new TemporalError(`A call to Temporal at ${temporal.address} failed${code}. Check it with: firstboot doctor`);
  }
}
