import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import type { KubernetesApi, KubernetesCall } from '../../adapters/kubernetes/api.js';
import type { Metrics } from '../../adapters/metrics.js';
import type { SecretPath, SecretStore } from '../../adapters/store/secret-store.js';
import type { Talos } from '../../adapters/talos/port.js';
import type { Runs } from '../../adapters/temporal/runs.js';
import type { Waiting } from '../../domain/status.js';

/** The adapters, which the worker makes once. */
export interface Ports {
  store: SecretStore;
  ledger: SecretPath;
  talos: Talos;
  kubernetes: (kubeconfig: Kubeconfig, call: KubernetesCall) => KubernetesApi;
  runs: Runs;
  metrics: Metrics;
}

/** One attempt of one activity. An activity is a function of a Step and its input, and knows nothing else of Temporal. */
export interface Step extends Ports {
  readonly signal: AbortSignal;
  readonly runId: string;
  readonly attempt: number;
  /** When the first attempt began. Budgets count from here, so a retry does not renew them. */
  readonly startedAt: number;
  /** Goes out with each heartbeat and comes back to the next attempt, perhaps a few seconds stale. No secrets. */
  readonly memo: Record<string, string | number | boolean | undefined>;
  now(): number;
  /** Throws when the activity is cancelled. */
  sleep(ms: number): Promise<void>;
  /** Shows what the activity waits for. Repeating a reason costs nothing. */
  waiting(waiting: Waiting): void;
}
