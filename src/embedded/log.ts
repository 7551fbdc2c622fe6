import { openSync, renameSync, statSync } from 'node:fs';
import { destination } from 'pino';
import { createLogger, type Logger } from '../adapters/log.js';

const MOST_LOG_BYTES = 16 * 1024 * 1024;

/** A log that only its owner can read. One that has grown large is set aside first, in place of the one before. */
export function fileLogger(path: string, level: string | undefined): Logger {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > MOST_LOG_BYTES) renameSync(path, `${path}.1`);
  return createLogger(level, destination({ fd: openSync(path, 'a', 0o600), sync: true }));
}
