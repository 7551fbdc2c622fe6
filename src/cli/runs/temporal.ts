import { isGrpcServiceError, ServiceError } from '@temporalio/client';
import { TemporalError, temporalSettings, type TemporalSettings } from '../../adapters/temporal/connection.js';
import { FirstbootClient } from '../../client.js';
import { pollersOf } from '../../doctor/pollers.js';
import { formatDuration, toMs } from '../../domain/duration.js';
import { taskQueue } from '../../settings.js';
import { checkOutsideQueue } from '../schedule-checks.js';
import { type Session, UsageError } from '../session/call.js';
import { RunFailure } from '../session/failure.js';
import { hintAtStore } from '../session/store.js';
import { connect } from './connect.js';
import type { Server, TemporalRequest } from './server.js';

export interface Temporal extends Server {
  firstboot: FirstbootClient;
}

function patienceOf({ env }: Session): number {
  const patienceMs = toMs(env['FIRSTBOOT_WORKER_WAIT']?.trim() || '2m');
  if (patienceMs > 0) return patienceMs;
  throw new UsageError('FIRSTBOOT_WORKER_WAIT must be a duration with a unit.', 'Set it like 2m, or unset it.');
}

async function outside(session: Session, settings: TemporalSettings): Promise<Server> {
  const { address, namespace } = settings;
  const patienceMs = patienceOf(session);
  const client = await connect(session, settings);
  const queue = taskQueue(session.env);
  const hasWorker = async (): Promise<boolean | undefined> => {
    const pollers = await pollersOf(client, queue, 'workflows');
    return pollers && pollers.length > 0;
  };
  const needWorker = async (): Promise<void> => {
    if ((await hasWorker()) !== false) return;
    const where = `the task queue ${queue} in the namespace ${namespace} at ${address}`;
    session.out.warn(
      `No worker is polling ${where}, so this waits ${formatDuration(patienceMs)} for one. Start it with: firstboot worker`,
    );
  };
  return {
    client,
    taskQueue: queue,
    sharedQueue: queue,
    embedded: false,
    address,
    uiUrl: undefined,
    patienceMs,
    hasWorker,
    checkSharedQueue: () => checkOutsideQueue(client, queue),
    needWorker,
  };
}

function isTransportError(error: unknown): boolean {
  return error instanceof ServiceError || isGrpcServiceError(error);
}

async function open(session: Session, request: TemporalRequest): Promise<{ temporal: Server; lost: Promise<never> }> {
  const settings = temporalSettings(session.env);
  if (!settings.configured) return (await import('./embedded.js')).embedded(session, request);
  return { temporal: await outside(session, settings), lost: new Promise<never>(() => {}) };
}

/** Runs `body` on the configured Temporal server, or else on the embedded one, held until the command ends. */
export async function withTemporal<Result>(
  session: Session,
  request: TemporalRequest,
  body: (temporal: Temporal) => Promise<Result>,
): Promise<Result> {
  const opening = open(session, request);
  opening.catch(() => {});
  await request.after;
  const { temporal, lost } = await opening;
  // A queue that belongs to one command has no worker once that command is killed.
  const options = {
    taskQueue: temporal.taskQueue,
    queryTimeoutMs: toMs('5s'),
    lookTimeoutMs: toMs('25h'),
    env: session.env,
  };
  const firstboot = new FirstbootClient(temporal.client, options);
  try {
    if (request.worker !== 'none') await temporal.needWorker();
    return await Promise.race([lost, body({ ...temporal, firstboot })]);
  } catch (error) {
    if (error instanceof RunFailure && error.problems[0]?.type === 'SpecNotPrepared')
      hintAtStore(session, temporal, error.problems);
    if (!isTransportError(error)) throw error;
    const cause = error instanceof ServiceError ? error.cause : error;
    const code = isGrpcServiceError(cause) ? ` (gRPC status ${cause.code})` : '';
    throw new TemporalError(`A call to Temporal at ${temporal.address} failed${code}. Check it with: firstboot doctor`);
  }
}
