import { setFlagsFromString } from 'node:v8';

/** A process that has used this much is doing real work, which optimised code repays. */
const BUSY_CPU_MICROSECONDS = 10_000_000;
/** V8 complains on stderr of a flag that it does not know, and its flags change between releases. */
const NEWEST_KNOWN_NODE = 24;

/**
 * Call it before loading libraries. Left alone, V8 spends a third of a short process's time on optimising code that
 * runs once, and on collecting a young generation that it grows in small steps.
 */
export function favourStartUp(): void {
  if (Number.parseInt(process.versions.node) > NEWEST_KNOWN_NODE) return;
  setFlagsFromString('--no-opt');
  setFlagsFromString('--semi-space-growth-factor=16');
  const timer = setInterval(() => {
    if (process.cpuUsage().user < BUSY_CPU_MICROSECONDS) return;
    setFlagsFromString('--opt');
    clearInterval(timer);
  }, 1000).unref();
}
