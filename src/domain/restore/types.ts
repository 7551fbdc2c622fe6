import type { BackupSummary } from '../backup/manifest.js';
import type { Hardware } from '../identity.js';
import type { Plan } from '../plan.js';
import type { NodeRef } from '../spec/views.js';

/** One restore, as its activities know it. It permits nothing unless the ledger agrees. */
export interface RestoreOrder {
  /** Tells this restore from any other of the same snapshot. */
  token: string;
  /** The ledger as the plan saw it, from `markOf`. The restore begins over nothing else. */
  after: string;
  snapshot: Pick<BackupSummary, 'id' | 'hash' | 'kubeSystemUid'>;
  replaceRunning: boolean;
  /** The addresses of former control planes that are not waited for. */
  gone: string[];
  /** By address, what each control plane was found to be. No other machine is reset. */
  hardware: Record<string, Hardware | undefined>;
}

/** The result of planRestore. With a problem, restoreCluster changes nothing. */
export interface RestorePlan extends Plan {
  location: string;
  snapshot: BackupSummary;
  /** `restore` begins one. `continue` takes up one whose call is on record, and wipes nothing. */
  mode: 'restore' | 'continue';
  /** The control planes whose EPHEMERAL partition is erased. A container cannot do that by itself. */
  wipes: (NodeRef & { container: boolean })[];
  /** The Kubernetes version of the pins. */
  kubernetesVersion: string | undefined;
  order: RestoreOrder;
}

export interface RestoreResult {
  cluster: string;
  snapshot: BackupSummary;
  /** The control plane that took the snapshot. The others joined it. */
  recoveredOn: string;
  wiped: string[];
  installed: string[];
  /** The backups of what was replaced. */
  saved: string[];
  kubeSystemUid: string;
  kubeletsRestarted: string[];
  healthy: true;
  warnings?: string[];
}
