// Follows a node's kernel log beside other work. An installer's error is only there, and the reboot after it clears that.
import type { KernelLogOptions, KernelReport } from '../../adapters/talos/logs.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import type { Cluster } from '../cluster.js';

export interface KernelWatch {
  /** Resolves once the node has been asked, unless it is followed already. A log that cannot be read is no failure. */
  follow(target: AuthenticatedTarget, options: KernelLogOptions): Promise<void>;
  report: KernelReport | undefined;
}

export async function watchingKernel<T>(cluster: Cluster, work: (watch: KernelWatch) => Promise<T>): Promise<T> {
  const ended = new AbortController();
  let following: Promise<void> | undefined;
  const read = async (target: AuthenticatedTarget, options: KernelLogOptions, asked: () => void): Promise<unknown> => {
    const follow = (report: KernelReport): void => {
      watch.report = report;
      asked();
      options.follow?.(report);
    };
    const signal = AbortSignal.any([cluster.signal, ended.signal]);
    return cluster.talos.kernelLog(
      { ...target, signal, timeoutMs: toMs(cluster.spec.timeouts.converge) },
      { ...options, follow },
    );
  };
  const watch: KernelWatch = {
    report: undefined,
    follow: (target, options) =>
      (following ??= new Promise((resolve) => {
        const stop = (): void => resolve((following = undefined));
        read(target, options, resolve).then(stop, stop);
      })),
  };
  try {
    return await work(watch);
  } finally {
    ended.abort();
  }
}
