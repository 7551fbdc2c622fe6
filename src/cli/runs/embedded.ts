// A command's side of the embedded server. A command starts its runs on a task queue of its own, so a run that is
// interrupted stays so until some command asks for a worker on that very queue.
import { randomUUID } from 'node:crypto';
import { temporalSettings } from '../../adapters/temporal/connection.js';
import { sleep } from '../../adapters/time.js';
import { erases } from '../../domain/catalog.js';
import { Lease } from '../../embedded/lease.js';
import { notResumed, type OpenRun, openRuns, sharesQueue, wouldGoOn } from '../../embedded/open-runs.js';
import { embeddedEnvironment, embeddedPaths, workerIdentity } from '../../embedded/settings.js';
import { embeddedWorkerOptions } from '../../embedded/worker.js';
import { taskQueue } from '../../settings.js';
import { checkEmbeddedQueue } from '../schedule-checks.js';
import type { Session } from '../session/call.js';
import { useProgram } from '../session/store.js';
import { paint } from '../terminal/text.js';
import { connect } from './connect.js';
import type { Server, TemporalRequest } from './server.js';

const WATCH_MS = 1000;

/** In this process, so that its settings need not be those of the host's workers. */
async function startOwnWorker(session: Session, address: string, queue: string): Promise<void> {
  const [{ startWorker }, talosctl] = await Promise.all([import('../../worker.js'), useProgram(session, 'talosctl')]);
  const env = { ...session.env, FIRSTBOOT_METRICS_ADDRESS: undefined };
  const worker = await startWorker(embeddedWorkerOptions({ env, talosctl }, address), queue);
  session.defer(() => worker.stop());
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
  const looksOnly = request.worker === 'read-only';
  // Loading holds this process up, so it begins once the server is on its way.
  if (looksOnly) lease.asked.then(() => import('../../worker.js')).catch(() => {});
  const { address, uiUrl } = await lease.acquire({ temporal: program, scratch: request.scratch }, signal);
  await request.after;
  out.note(paint('dim', `Temporal web UI: ${uiUrl}`));
  // The gRPC library would send even a loopback call to the user's proxy.
  process.env['no_grpc_proxy'] = '127.0.0.1';
  const client = await connect(session, temporalSettings(embeddedEnvironment(env, address)));
  const sharedQueue = taskQueue(env);
  const ownQueue = `${sharedQueue}/${randomUUID()}`;
  const shares = request.worker === 'shared' || (looksOnly && (await lease.worker(sharedQueue)) === identity);
  if (looksOnly && !shares) await startOwnWorker(session, address, ownQueue);

  let lose: (error: unknown) => void = () => {};
  const lost = Promise.race([lease.lost, new Promise<never>((_, reject) => (lose = reject))]);
  lost.catch(() => {});
  let ended = false;
  session.defer(() => void (ended = true));
  /** Repeats `look` until the command ends, which a failure of it brings about. */
  const watch = (look: () => Promise<void>): void => {
    const loop = async (): Promise<void> => {
      for (await sleep(WATCH_MS); !ended; await sleep(WATCH_MS)) await look();
    };
    loop().catch(lose);
  };

  const isPolled = async (queue: string): Promise<boolean> => (await lease.worker(queue)) !== undefined;
  const describe = (workflowId: string): Promise<OpenRun> => client.workflow.getHandle(workflowId).describe();
  let needed: string[] = [];
  const poll = async (queues: string[]): Promise<void> => {
    if (queues.join() === needed.join()) return;
    needed = queues;
    await lease.poll({ env: { ...env }, talosctl: await useProgram(session, 'talosctl') }, queues);
  };
  const guardSharedQueue = async (mayResume: (run: OpenRun) => boolean): Promise<void> => {
    if (await isPolled(sharedQueue)) return;
    for (const run of await openRuns(client))
      if (run.taskQueue === sharedQueue && !mayResume(run) && (await wouldGoOn(client, run))) throw sharesQueue(run);
  };

  /** Polls the shared task queue, and that of every open run that erases nothing. */
  const serveAll = async (): Promise<void> => {
    const adopt = async (): Promise<void> => {
      const runs = (await openRuns(client)).filter((run) => !erases(run));
      for (const { workflowId, taskQueue: queue } of runs)
        if (!(await isPolled(queue)) && (queue === sharedQueue || queue.startsWith(`${sharedQueue}/`)))
          out.note(`The interrupted run ${workflowId} goes on now that the service is running.`);
      const queues = runs.map((run) => run.taskQueue).filter((queue) => queue.startsWith(`${sharedQueue}/`));
      await poll([sharedQueue, ...queues.sort()]);
    };
    await guardSharedQueue((run) => !erases(run));
    await adopt();
    // A call that the server is too busy to answer is made again, and must not end the service.
    watch(() => adopt().catch(() => {}));
  };

  const temporal: Server = {
    client,
    taskQueue: shares ? sharedQueue : ownQueue,
    sharedQueue,
    embedded: true,
    address,
    uiUrl,
    // The host ends with a worker that fails, and the command with the host.
    patienceMs: Infinity,
    hasWorker: async (known) => isPolled(known === undefined ? sharedQueue : (await describe(known)).taskQueue),
    checkSharedQueue: () => checkEmbeddedQueue(env, (queue) => lease.worker(queue), sharedQueue),
    async needWorker(known, { mayErase = false } = {}) {
      if (request.worker === 'shared') return serveAll();
      if (looksOnly) return shares ? poll([sharedQueue]) : undefined;
      const run = known === undefined ? undefined : await describe(known);
      if (run && erases(run) && !mayErase) {
        const requireAttended = async (): Promise<void> => {
          if (!(await isPolled(run.taskQueue)) && (await wouldGoOn(client, run))) throw notResumed(run);
        };
        if (!(await isPolled(run.taskQueue))) throw notResumed(run);
        return watch(requireAttended);
      }
      if (run?.taskQueue === sharedQueue) await guardSharedQueue(({ workflowId }) => workflowId === known);
      await poll([...new Set([...needed, run?.taskQueue ?? ownQueue])]);
    },
  };
  return { temporal, lost };
}
