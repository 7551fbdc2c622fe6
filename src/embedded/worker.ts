import { type RunningWorker, startWorker } from '../worker.js';
import { fileLogger } from './log.js';
import type { WorkerRequest } from './protocol.js';
import { embeddedEnvironment, embeddedPaths } from './settings.js';

/** Someone is waiting at a terminal, and whatever is cut short runs again at the next start. */
const GRACE_MS = 500;

export function startEmbeddedWorker(
  { env, talosctl }: WorkerRequest,
  address: string,
  log = embeddedPaths(env).log,
): Promise<RunningWorker> {
  const logger = fileLogger(log, env['FIRSTBOOT_LOG_LEVEL']);
  return startWorker({ env: embeddedEnvironment(env, address), logger, talosctl, graceMs: GRACE_MS });
}
