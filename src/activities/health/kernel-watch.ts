// Follows a node's kernel log beside other work. An installer's error is only there, and the reboot after it clears that.
import type { KernelLogOptions, KernelReport } from '../../adapters/talos/logs.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import type { Cluster } from '../cluster.js';

export interface KernelWatch {
  /** Begins to follow, unless it does. A log that cannot be read only leaves the report as it is. */
  follow(target: AuthenticatedTarget, options: KernelLogOptions): void;
  report: KernelReport | undefined;
}

export async function watchingKernel<T>(cluster: Cluster, work: (watch: KernelWatch) => Promise<T>): Promise<T> {
  const ended = new AbortController();
  let following: Promise<unknown> | undefined;
  const read = async (target: AuthenticatedTarget, options: KernelLogOptions): Promise<unknown> =>
    cluster.talos.kernelLog(
      { ...target, signal: ended.signal, timeoutMs: toMs(cluster.spec.timeouts.converge) },
      {
        ...options,
        follow(report) {
          watch.report = report;
          options.follow?.(report);
        },
      },
    );
  const stopped = (): void => (following = undefined);
  const watch: KernelWatch = {
    report: undefined,
    follow: (target, options) => void (following ??= read(target, options).then(stopped, stopped)),
  };
  try {
    return await work(watch);
  } finally {
    ended.abort();
  }
}
