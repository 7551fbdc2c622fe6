// A command's side of the embedded server.
import { randomUUID } from 'node:crypto';
import { temporalSettings } from '../../adapters/temporal/connection.js';
import { Lease } from '../../embedded/lease.js';
import { embeddedEnvironment, embeddedPaths, workerIdentity } from '../../embedded/settings.js';
import { taskQueue } from '../../settings.js';
import type { Session } from '../session/call.js';
import { connect } from './connect.js';
import { useProgram } from '../session/store.js';
import type { Server, TemporalRequest } from './temporal.js';
import { paint } from '../terminal/text.js';

async function startOwnWorker(session: Session, address: string): Promise<string> {
  const queue = `read-only/${randomUUID()}`;
  const [{ startEmbeddedWorker }, talosctl] = await Promise.all([
    import('../../embedded/worker.js'),
    useProgram(session, 'talosctl'),
  ]);
  const env = { ...session.env, FIRSTBOOT_TASK_QUEUE: queue, FIRSTBOOT_METRICS_ADDRESS: undefined };
  const worker = await startEmbeddedWorker({ env, talosctl }, address);
  session.defer(() => worker.stop());
  return queue;
}

export async function embedded(
  session: Session,
  request: TemporalRequest,
): Promise<{ temporal: Server; lost: Promise<never> }> {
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
  const temporal: Server = {
    client,
    taskQueue: alone ? await startOwnWorker(session, address) : taskQueue(env),
    embedded: true,
    address,
    uiUrl,
    // The host ends with its worker, and the command with the host.
    patienceMs: Infinity,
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
