import { makeTelemetryFilterString, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { createActivities } from './activities/index.js';
import { backupTargets } from './adapters/backup/target.js';
import { imageFactory } from './adapters/image-factory.js';
import { connectKubernetes } from './adapters/kubernetes/api.js';
import { createLogger, type Logger } from './adapters/log.js';
import { Metrics } from './adapters/metrics.js';
import { serveMonitoring } from './adapters/monitoring-server.js';
import { WORKFLOW_BUNDLE } from './adapters/package-file.js';
import { openStore } from './adapters/store/open.js';
import { withNewerValidator } from './adapters/talos/newer-validator.js';
import { createTalos } from './adapters/talos/talos.js';
import { connectClient, temporalSettings } from './adapters/temporal/connection.js';
import { TemporalRuns } from './adapters/temporal/runs.js';
import { ledgerPath, requirePrepared, taskQueue } from './settings.js';

export interface WorkerOptions {
  /** All settings come from here, so a caller can keep the user's own out. */
  env: Record<string, string | undefined>;
  logger?: Logger;
  /** A path, in place of the talosctl on PATH. */
  talosctl?: string;
  /** How long `stop` lets running activities finish, before they are handed to another worker. */
  graceMs?: number;
}

export interface RunningWorker {
  /** Settles when the worker has stopped, for whatever reason. */
  ended: Promise<void>;
  /** Takes no more work, and waits for `ended`. */
  stop(): Promise<void>;
}

/** Every node of every running first boot holds a slot while it is waited for, and uses next to nothing in it. */
const ACTIVITY_SLOTS = 5000;

/** The store, the metrics and the connections that the workers of one process share. */
export interface Service {
  /** Starts a worker on a task queue. */
  poll(queue: string): Promise<RunningWorker>;
  /** For when every worker has ended. */
  close(): Promise<void>;
}

/** The Temporal runtime allows one of these in a process. */
export async function openService({
  env,
  logger = createLogger(env['FIRSTBOOT_LOG_LEVEL']),
  talosctl,
  graceMs = 3000,
}: WorkerOptions): Promise<Service> {
  const settings = temporalSettings(env);
  const ledger = ledgerPath(env);
  const onlyPrepared = requirePrepared(env);
  const talos = withNewerValidator(createTalos({ talosctl }), env);
  const store = openStore(env);
  const metrics = new Metrics();
  const filter = makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' });
  Runtime.install({ logger, shutdownSignals: [], telemetryOptions: { logging: { filter, forward: {} } } });

  const client = await connectClient(settings);
  const runs = new TemporalRuns(client, taskQueue(env));
  const searchAttributes = await runs.canSetSearchAttributes();
  const connection = await NativeConnection.connect(settings.connectionOptions);
  const activities = createActivities({
    store,
    ledger,
    talos,
    kubernetes: connectKubernetes,
    backups: backupTargets(env),
    extensionsOf: imageFactory(env),
    runs,
    metrics,
    requirePrepared: onlyPrepared,
  });
  const options = {
    connection,
    namespace: settings.namespace,
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    activities,
    maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS,
    maxCachedWorkflows: 1500,
    // A run of another version would otherwise hold its id for ever. Starting again finishes its work.
    workflowFailureErrorTypes: { '*': ['NondeterminismError'] },
    // Activities pace their own heartbeats, and a cancellation reaches them only in the reply to one.
    maxHeartbeatThrottleInterval: 1000,
    // The default leaves a dead worker's runs in its own queue for ten seconds.
    stickyQueueScheduleToStartTimeout: 2000,
    shutdownGraceTime: graceMs,
  };
  const workers = new Map<string, Worker>();

  const whyNotReady = async (): Promise<string | undefined> => {
    if (workers.get(taskQueue(env))?.getState() !== 'RUNNING') return 'the worker is not polling';
    const reached = client.withDeadline(Date.now() + 2000, () => client.workflowService.getSystemInfo({}));
    return reached.then(
      () => undefined,
      () => 'Temporal does not answer',
    );
  };
  // A store renews its login only once it has been used, and a token may expire before the first run.
  store.permissions(ledger).catch((error: unknown) => logger.warn('The store cannot be used yet', { error }));
  const monitoring = await serveMonitoring(env['FIRSTBOOT_METRICS_ADDRESS'], { metrics, whyNotReady });
  return {
    async poll(queue) {
      const worker = await Worker.create({ ...options, taskQueue: queue });
      workers.set(queue, worker);
      const ended = worker.run().finally(() => workers.delete(queue));
      logger.info('Worker ready', {
        temporal: settings.address,
        namespace: settings.namespace,
        taskQueue: queue,
        store: store.location,
        searchAttributes,
      });
      return {
        ended,
        stop() {
          if (worker.getState() === 'RUNNING') worker.shutdown();
          return ended;
        },
      };
    },
    async close() {
      await Promise.all([monitoring?.close(), connection.close(), client.connection.close(), store.close()]);
    },
  };
}

/** Starts a worker. The Temporal runtime allows one such start in a process. */
export async function startWorker(options: WorkerOptions, queue = taskQueue(options.env)): Promise<RunningWorker> {
  const service = await openService(options);
  const worker = await service.poll(queue);
  const ended = worker.ended.finally(() => service.close());
  return { ended, stop: () => Promise.all([worker.stop(), ended]).then(() => {}) };
}
