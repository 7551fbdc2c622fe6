import type { Logger as TemporalLogger, LogLevel, LogMetadata } from '@temporalio/worker';
import { type DestinationStream, destination, pino } from 'pino';
import { ProblemError } from '../domain/problems.js';
import { safeToShow } from './safe-error.js';

export type Logger = TemporalLogger;

const LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'silent'];

/** Only a failure that firstboot made has a message that is known to be safe. */
function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  if (error instanceof ProblemError) return { type: error.type, message: error.message };
  return 'nonRetryable' in error || error.name === 'CancelledFailure'
    ? { type: 'type' in error ? error.type : error.name, message: error.message }
    : safeToShow(error);
}

/** One JSON object a line, on stderr unless another stream is given. */
export function createLogger(
  level: string | undefined,
  stream: DestinationStream = destination({ fd: 2, sync: true }),
): Logger {
  const logger = pino(
    {
      level: LEVELS.find((known) => known === level?.trim().toLowerCase()) ?? 'info',
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { error: describeError, taskToken: () => undefined },
    },
    stream,
  );
  const at = (name: Lowercase<LogLevel>) => (message: string, meta?: LogMetadata) => logger[name](meta ?? {}, message);
  const byLevel = { TRACE: at('trace'), DEBUG: at('debug'), INFO: at('info'), WARN: at('warn'), ERROR: at('error') };
  return {
    log: (name, message, meta) => byLevel[name](message, meta),
    trace: byLevel.TRACE,
    debug: byLevel.DEBUG,
    info: byLevel.INFO,
    warn: byLevel.WARN,
    error: byLevel.ERROR,
  };
}
