import type { Client } from '@temporalio/client';
import { DefaultLogger, type History, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import type { LocalActivities } from '../activities/index.js';
import type { Environment } from '../adapters/home.js';
import { WORKFLOW_BUNDLE } from '../adapters/package-file.js';
import { registerSearchAttributes } from '../adapters/temporal/search-attributes.js';
import { fileLogger } from './log.js';
import { embeddedPaths } from './settings.js';

/**
 * A worker that runs workflow code and takes no activity. An interrupted run can so answer a query, or take in its
 * cancellation, while nothing reaches a machine. Returns the way to stop it.
 */
export async function startObserver(
  env: Environment,
  client: Client,
  address: string,
  taskQueue: string,
): Promise<() => Promise<void>> {
  const logger = fileLogger(embeddedPaths(env).log, env['FIRSTBOOT_LOG_LEVEL']);
  Runtime.install({ logger, shutdownSignals: [], telemetryOptions: { logging: { filter: 'ERROR', forward: {} } } });
  const connection = await NativeConnection.connect({ address });
  const activities: LocalActivities = { canSetSearchAttributes: () => registerSearchAttributes(client) };
  const worker = await Worker.create({
    connection,
    taskQueue,
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    activities,
    enableNonLocalActivities: false,
    workflowFailureErrorTypes: { '*': ['NondeterminismError'] },
    // A cached run would be offered to this worker first, after it has gone.
    maxCachedWorkflows: 0,
  });
  const ended = worker.run().finally(() => connection.close());
  return () => {
    worker.shutdown();
    return ended;
  };
}

/** Whether this firstboot's workflows are sure not to make this history. A server whose run has stalled does not say why. */
export async function failsToReplay(history: History, workflowId: string): Promise<boolean> {
  try {
    Runtime.install({
      logger: new DefaultLogger('ERROR', () => {}),
      shutdownSignals: [],
      telemetryOptions: { logging: { filter: 'ERROR', forward: {} } },
    });
    await Worker.runReplayHistory({ workflowBundle: { codePath: WORKFLOW_BUNDLE } }, history, workflowId);
    return false;
  } catch (error) {
    return error instanceof Error && error.name === 'DeterminismViolationError';
  }
}
