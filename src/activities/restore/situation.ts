import type { TalosCredentials } from '../../adapters/talos/port.js';
import { distinctNodes, type LedgerView, recordOf } from '../../domain/bootstrap/record.js';
import { refusalProblem } from '../../domain/bootstrap/refusals.js';
import { ProblemError } from '../../domain/problems.js';
import type { RestoreSituation } from '../../domain/restore/decision.js';
import type { RestoreOrder } from '../../domain/restore/types.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { readLedger } from '../bootstrap/ledger.js';
import { type ClusterInput, ledgerKey } from '../bootstrap/situation.js';
import type { Step } from '../runtime/step.js';

export interface RestoreJob extends ClusterInput {
  order: RestoreOrder;
}

export type SituationWithLedger = RestoreSituation & { ledger: LedgerView };

/**
 * Reads the ledger, then the machines, so that a write which rests on both fails if another run has moved on.
 * `blank` holds the addresses of control planes that have yet to be installed.
 */
export async function readSituation(
  step: Step,
  input: ClusterInput,
  credentials: TalosCredentials,
  blank: readonly string[] = [],
): Promise<SituationWithLedger> {
  const { core } = input;
  const ledger = await readLedger(step, ledgerKey(input));
  if (ledger.state === 'conflict') {
    const reason = `the ledger record ${ledger.reason}`;
    throw new ProblemError(refusalProblem({ row: 2, action: 'refuse', type: 'LedgerConflict', reason }, ledger));
  }
  const record = recordOf(ledger);
  const all = distinctNodes(core.controlPlanes, record?.controlPlanes ?? []);
  const asked = all.filter(({ address }) => !blank.includes(address));
  const answers = await gatherEvidence(step, core, credentials, asked);
  const evidence = all.map(
    (node) => answers.find(({ address }) => address === node.address) ?? { ...node, state: 'maintenance' as const },
  );
  const count = core.controlPlanes.length;
  return { ledger, record, declared: evidence.slice(0, count), former: evidence.slice(count) };
}
