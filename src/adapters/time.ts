import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(ms, undefined, { signal });
}

/** A controller whose signal a call to each of a thousand nodes may listen to, without a warning. */
export function sharedAbort(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
