import type { Decision, Situation } from '../bootstrap/decision.js';
import { recordOf } from '../bootstrap/record.js';
import { describeEvidence } from '../etcd.js';
import type { BootstrapPlan } from '../plan.js';
import { label } from '../problems.js';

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
