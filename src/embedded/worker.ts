import type { WorkerOptions } from '../worker.js';
import { fileLogger } from './log.js';
import type { WorkerRequest } from './protocol.js';
import { embeddedEnvironment, embeddedPaths } from './settings.js';

/** Someone is waiting at a terminal, and whatever is cut short runs again at the next start. */
const GRACE_MS = 500;

export function embeddedWorkerOptions(
  { env, talosctl }: WorkerRequest,
  address: string,
  log = embeddedPaths(env).log,
): WorkerOptions {
  const logger = fileLogger(log, env['FIRSTBOOT_LOG_LEVEL']);
  return { env: embeddedEnvironment(env, address), logger, talosctl, graceMs: GRACE_MS };
}
