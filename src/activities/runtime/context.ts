import type { OpenTarget } from '../../adapters/backup/target.js';
import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import type { ExtensionsOf } from '../../adapters/image-factory.js';
import type { KubernetesApi, KubernetesCall } from '../../adapters/kubernetes/api.js';
import { Metrics } from '../../adapters/metrics.js';
import type { SecretPath, SecretStore } from '../../adapters/store/secret-store.js';
import type { Talos } from '../../adapters/talos/talos.js';
import type { Runs } from '../../adapters/temporal/runs.js';
import type { HeldLock } from '../../domain/lock.js';
import type { Waiting } from '../../domain/status.js';

/** The adapters, which the worker makes once. */
export interface Ports {
  store: SecretStore;
  ledger: SecretPath;
  talos: Talos;
  kubernetes: (kubeconfig: Kubeconfig, call: KubernetesCall) => KubernetesApi;
  backups: OpenTarget;
  /** Missing where FIRSTBOOT_IMAGE_FACTORY is `none`. */
  extensionsOf?: ExtensionsOf | undefined;
  runs: Runs;
  metrics: Metrics;
  /** FIRSTBOOT_REQUIRE_PREPARED. */
  requirePrepared?: boolean;
}

/** One attempt of one activity. An activity is a function of this and its input, and knows nothing else of Temporal. */
export interface ActivityContext extends Ports {
  readonly signal: AbortSignal;
  readonly runId: string;
  readonly attempt: number;
  /** The lock that the run holds. Missing in a run that changes nothing. */
  readonly lock?: HeldLock | undefined;
  /** Now, less the time that all attempts have taken. Budgets count from here, so a retry does not renew them. */
  readonly startedAt: number;
  /** Goes out with each heartbeat and comes back to the next attempt, perhaps a few seconds stale. No secrets. */
  readonly memo: Record<string, string | number | boolean | undefined>;
  /** The time of day as the attempt began, plus what has passed since. A clock that is set meanwhile does not move it. */
  now(): number;
  /** Throws when the activity is cancelled. */
  sleep(ms: number): Promise<void>;
  /** Shows what the activity waits for. Repeating a reason costs nothing. */
  waiting(waiting: Waiting): void;
}

/** Tells how old a look at the machines has grown. Only the time of day shows that the service's host has been asleep. */
export function stopwatch(step: Pick<ActivityContext, 'now'>): () => number {
  const [steady, timeOfDay] = [step.now(), Date.now()];
  return () => Math.max(step.now() - steady, Date.now() - timeOfDay);
}
