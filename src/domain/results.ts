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
