import type { MachineIdentity } from './identity.js';
import type { DiskIdentity } from './preflight/install-disk.js';
import { nodeProblem, type Problem } from './problems.js';
import type { SpecNode } from './spec/schema.js';
import type { NodeRef, ClusterAccess } from './spec/views.js';
import type { ReportTo } from './status.js';

/** The input of `provisionNode`. */
export interface NodeJob {
  access: ClusterAccess;
  node: SpecNode;
  /** Set where preflight found the machine in maintenance mode. Without it, the node is only waited for. */
  install?:
    { at: string; identity: MachineIdentity; disk?: string | undefined; shown?: DiskIdentity | undefined } | undefined;
  /** How many nodes are provisioned beside it, which sets how often it polls and heartbeats. */
  peers: number;
  /** One activity applies the config and waits, which spares Temporal a third of its work for the node. */
  inOneStep?: boolean;
  /** The run whose status shows this node. */
  reportTo: ReportTo;
}

export type NodeOutcome = { name: string } & ({ action: 'applied' | 'unchanged' } | { problems: Problem[] });

export function installFailedProblem(node: NodeRef): Problem {
  return nodeProblem(
    'InstallFailed',
    node,
    'is in maintenance mode again: its install failed, or it booted the install medium again. It was not sent its config a second time',
    'Look at its console. Check the install disk, that it can pull the installer image, and that the disk comes first in its boot order. Then start again.',
  );
}

export function convergenceTimeoutProblem(node: NodeRef, waited: string, reason: string): Problem {
  return nodeProblem(
    'ConvergenceTimeout',
    node,
    `has not converged after ${waited}; it was waiting for ${reason}`,
    'Look at its console. It may have booted the install medium again, taken another address (see maintenanceAddress), be unable to pull ' +
      'an image, or, as a worker, be unable to reach a control plane on port 50001. Then start again.',
  );
}
