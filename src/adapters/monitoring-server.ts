import type { Metrics } from './metrics.js';

export interface Monitored {
  metrics: Metrics;
  /** Resolves with why the worker cannot take work now, or with undefined if it can. */
  whyNotReady(): Promise<string | undefined>;
}

export function serveMonitoring(_address: string | undefined, _worker: Monitored): Promise<{ close(): Promise<void> } | undefined> {
  return Promise.resolve(undefined);
}
