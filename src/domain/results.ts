import type { IngressResult } from './ingress/result.js';
import type { RollResult } from './roll/types.js';
import type { NodeRef } from './spec/views.js';

export type BootstrapOutcome = 'performed' | 'adopted' | 'already';

export interface KubeconfigSummary {
  key: string;
  context: string;
  endpoint: string;
  /** SHA-256 of the certificates, in hex. */
  caFingerprint: string;
  clientFingerprint: string;
  notAfter: string;
}

export interface FirstBootResult {
  cluster: string;
  nodes: (NodeRef & { action: 'applied' | 'unchanged' })[];
  bootstrap: BootstrapOutcome;
  kubeconfig: KubeconfigSummary;
  healthy: true;
  /** Present only where there is one. */
  warnings?: string[];
}

/**
 * The result of applyCluster. Where only the ingress fails, the run fails and has this as `result` in its details.
 * `warnings` holds those of the roll and the first boot too.
 */
export type ApplyResult =
  | (FirstBootResult & { state: 'healthy'; roll?: RollResult; schedules: string[]; ingress?: IngressResult })
  /** A staged node has yet to reboot, so nothing was installed and the applied spec is the earlier one. */
  | { state: 'staged'; cluster: string; roll: RollResult; notInstalled: string[]; warnings?: string[] };

export type PowerAction = 'held' | 'off' | 'released' | 'started';

/** The result of holdNode, releaseNode, shutdownCluster and startCluster. */
export interface PowerResult {
  cluster: string;
  /** The nodes that it has acted on. A node that is `off` after a hold is held too. */
  nodes: (NodeRef & { action: PowerAction })[];
  /** The backup that it took. */
  snapshot?: string | undefined;
  warnings?: string[];
}
