import { createLogger, type Logger } from '../adapters/log.js';
import { openStore } from '../adapters/store/open.js';
import {
  connectClient,
  TemporalError,
  temporalSettings,
  TemporalUnreachable,
} from '../adapters/temporal/connection.js';
import { sleep } from '../adapters/time.js';
import { ledgerPath, requirePrepared } from '../settings.js';
import { startWorker } from '../worker.js';
import type { Call } from './session/call.js';
import { errorDocument, troublesOf } from './session/failure.js';
import { EXIT, type Outcome } from './session/outcome.js';

const LONGEST_PAUSE_MS = 5000;
/** A server that has just started may not have its namespace yet. */
const NAMESPACE_PATIENCE_MS = 30_000;

/** False if the command was stopped first. A refusal that waiting cannot mend is thrown. */
async function awaitTemporal({ env, signal }: Call, logger: Logger): Promise<boolean> {
  const settings = temporalSettings(env);
  let unreachableAt = 0;
  for (let attempt = 1; !signal.aborted; attempt += 1) {
    try {
      await (await connectClient(settings)).connection.close();
      return !signal.aborted;
    } catch (error) {
      if (!(error instanceof TemporalError)) throw error;
      if (error instanceof TemporalUnreachable) unreachableAt = Date.now();
      else if (Date.now() - unreachableAt > NAMESPACE_PATIENCE_MS) throw error;
      logger.warn('Waiting for Temporal', { reason: error.message });
      await sleep(Math.min(250 * attempt, LONGEST_PAUSE_MS), signal).catch(() => {});
    }
  }
  return false;
}

/** Runs until SIGTERM or SIGINT, then drains. All that it says is in its log. */
export async function worker(call: Call): Promise<Outcome> {
  const { env } = call;
  const logger = createLogger(env['FIRSTBOOT_LOG_LEVEL']);
  const stopped = call.untilStopped();
  try {
    // A bad setting is reported at once, not when Temporal has come up.
    ledgerPath(env);
    requirePrepared(env);
    await openStore(env).close();
    if (await awaitTemporal(call, logger)) {
      const running = await startWorker({ env, logger });
      await Promise.race([stopped, running.ended]);
      await running.stop();
    }
    logger.info('Worker stopped');
    return { json: { stopped: true } };
  } catch (error) {
    const problems = troublesOf(error);
    for (const { type, message, next } of problems)
      logger.error('The worker cannot run', { type, reason: message, next });
    return { code: EXIT.failed, json: errorDocument(problems) };
  }
}
