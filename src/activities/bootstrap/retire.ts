import { distinctNodes, recordOf } from '../../domain/bootstrap/record.js';
import { refusalProblem } from '../../domain/bootstrap/refusals.js';
import { decideRetirement, type RetireRequest, type RetireResult } from '../../domain/bootstrap/retirement.js';
import type { ControlPlaneEvidence } from '../../domain/etcd.js';
import { isIdentified } from '../../domain/identity.js';
import { type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import type { Core } from '../../domain/spec/views.js';
import { readClusterFacts } from '../preflight/inputs.js';
import { insecureTarget } from '../node/calls.js';
import { observeInsecurely } from '../node/observe.js';
import { type Look, poll } from '../runtime/poll.js';
import { readTalosconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { gatherEvidence } from './evidence.js';
import { readLedger, replaceLedger } from './ledger.js';

/** A wiped control plane has lost its static address, and waits at its lease. */
async function atItsLease(step: Step, core: Core, evidence: ControlPlaneEvidence): Promise<ControlPlaneEvidence> {
  const node = core.controlPlanes.find(({ address }) => address === evidence.address);
  if (evidence.state !== 'unknown' || !node?.maintenanceAddress) return evidence;
  const observed = await observeInsecurely(step, insecureTarget(step, core, node.maintenanceAddress));
  // Any machine may hold a lease, so only a declared identity shows that the control plane itself was wiped.
  const identified = observed.state === 'maintenance' && isIdentified(node.identity, observed.machine.identity);
  return identified ? { name: node.name, address: node.address, state: 'maintenance' } : evidence;
}

/** Permits one rebuild with the same secrets, once no control plane can still hold the old cluster. */
export function retire(step: Step, { core, request }: { core: Core; request: RetireRequest }): Promise<RetireResult> {
  return poll(step, { budget: core.timeouts.reach }, async (): Promise<Look<RetireResult>> => {
    const key = { cluster: core.cluster, idHash: (await readClusterFacts(step, core)).identity.idHash };
    const { credentials } = await readTalosconfig(step, core);
    const ledger = await readLedger(step, key);
    if (ledger.state === 'conflict') {
      throw new ProblemError(
        refusalProblem(
          { row: 2, action: 'refuse', type: 'LedgerConflict', reason: `the ledger record ${ledger.reason}` },
          ledger,
        ),
      );
    }
    const record = recordOf(ledger);
    const evidence = await gatherEvidence(
      step,
      core,
      credentials,
      distinctNodes(core.controlPlanes, record?.controlPlanes ?? []),
    );
    const controlPlanes = await Promise.all(evidence.map((it) => atItsLease(step, core, it)));
    const decision = decideRetirement({
      cluster: core.cluster,
      record,
      controlPlanes,
      request,
      runId: step.runId,
      now: step.now(),
    });
    if (decision.action === 'refuse') throwIfAny(decision.problems);
    else if (decision.action === 'keep' || (await replaceLedger(step, key, decision.record, ledger))) {
      return { done: { cluster: core.cluster, state: 'retired', generation: decision.record.generation } };
    }
    const contended: Problem = {
      type: 'LedgerConflict',
      message: 'Another run keeps writing the ledger.',
      next: 'Let it end, then run: firstboot plan',
    };
    return { reason: 'another run that is writing the ledger', timeout: () => contended };
  });
}
