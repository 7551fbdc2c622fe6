// What the decision on the bootstrap tells a person: its forecast, and the way out of each refusal.
import { describeEvidence } from '../etcd.js';
import type { BootstrapPlan } from '../plan/plan.js';
import { label, type Problem, sentence } from '../problems.js';
import type { Decision, Refusal, Situation } from './decision.js';
import { type LedgerView, recordOf } from './record.js';

export const NO_BOOTSTRAP = 'No bootstrap call was sent.';

function wayOut(type: Refusal, ledger: LedgerView): string {
  const generation = recordOf(ledger)?.generation ?? 0;
  const retire = `firstboot retire (the workflow retireBootstrap, with expectedGeneration ${generation}), then start again.`;
  switch (type) {
    case 'LedgerConflict':
      return 'Give each cluster its own secrets and keep its name; or restore or undelete the record, or upgrade firstboot. Then start again.';
    case 'ForeignNode':
      return "Correct the node's address, or reset that machine if it is yours to erase, then start again.";
    case 'SplitBrain':
      return 'Choose the cluster to keep. On each control plane of the other, run: talosctl reset --graceful=false --reboot --system-labels-to-wipe STATE,EPHEMERAL. Then start again.';
    case 'OldClusterPresent':
      return 'Erase what is left of it with: talosctl reset --graceful=false --reboot --system-labels-to-wipe STATE,EPHEMERAL. Then start again.';
    case 'ClusterLost':
      return `To get the data back, run: firstboot restore --snapshot latest. To build an empty cluster with the same secrets, run: ${retire}`;
    case 'RestoreFailed':
      return `Finish it with: firstboot restore --snapshot ${recordOf(ledger)?.restore?.snapshot}. To give its data up and build an empty cluster, run: ${retire}`;
    case 'IncompleteSpec':
      return 'It may hold the cluster. Add it to the spec, or reset it, then start again.';
    case 'LedgerMissing':
      return `Check FIRSTBOOT_LEDGER_PATH, or restore the ledger. If the earlier cluster is gone for good, run: ${retire}`;
    case 'ClaimUnresolved':
      return `If you changed bootstrapNode, change it back. Otherwise check that no control plane holds etcd data, and run: ${retire}`;
  }
}

export function refusalProblem(decision: Extract<Decision, { action: 'refuse' }>, ledger: LedgerView): Problem {
  const { type, node, reason } = decision;
  return { type, ...(node && { node }), message: `${sentence(reason)} ${NO_BOOTSTRAP}`, next: wayOut(type, ledger) };
}

export const UNKNOWN_BOOTSTRAP: BootstrapPlan = {
  action: 'unknown',
  evidence: [],
  reason: 'it cannot be foreseen until the problems are mended',
};

function outlook(decision: Decision): Pick<BootstrapPlan, 'action' | 'reason' | 'target'> {
  switch (decision.action) {
    case 'call':
      return {
        action: 'bootstrap',
        target: decision.target.name,
        reason: `no control plane holds etcd data, so ${label(decision.target)} is bootstrapped once`,
      };
    case 'confirm':
      return decision.result === 'adopted'
        ? {
            action: 'adopt',
            reason: 'etcd is running and the ledger has no record of it, so it is recorded and left as it is',
          }
        : { action: 'none', reason: 'etcd is running after an earlier bootstrap call' };
    case 'done':
      return { action: 'none', reason: 'etcd is running, as the ledger says' };
    case 'wait':
      return { action: 'wait', reason: `it waits for ${decision.reason}` };
    case 'refuse':
      return { action: 'refuse', reason: decision.reason };
  }
}

export function bootstrapPlanOf({ ledger, controlPlanes }: Situation, decision: Decision): BootstrapPlan {
  const record = recordOf(ledger);
  return {
    ...outlook(decision),
    row: decision.row,
    ledger: {
      state: ledger.state === 'present' ? ledger.record.state : ledger.state,
      generation: record?.generation ?? 0,
    },
    evidence: controlPlanes.map(describeEvidence),
  };
}

export function ledgerConflict(ledger: LedgerView & { state: 'conflict' }): Problem {
  return refusalProblem(
    { row: 2, action: 'refuse', type: 'LedgerConflict', reason: `the ledger record ${ledger.reason}` },
    ledger,
  );
}
