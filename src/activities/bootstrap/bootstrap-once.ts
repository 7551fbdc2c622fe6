import type { TalosCredentials } from '../../adapters/talos/port.js';
import type { Decision, Situation } from '../../domain/bootstrap/decision.js';
import { atStage, blankRecord, distinctNodes, mayHaveLanded, recordOf } from '../../domain/bootstrap/record.js';
import { refusalProblem } from '../../domain/bootstrap/refusals.js';
import { nodeProblem, type Problem, ProblemError } from '../../domain/problems.js';
import type { BootstrapOutcome } from '../../domain/results.js';
import { type Look, poll } from '../runtime/poll.js';
import { readTalosconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { claimAndCall, KUBECONFIG_STORED } from './call.js';
import { pauseForMembers } from './evidence.js';
import { readLedger, replaceLedger } from './ledger.js';
import { assess, type ClusterInput, ledgerKey } from './situation.js';

function unresolved({ node, row }: Decision, reason: string, waited: string): Problem {
  const next = /time sync/.test(reason)
    ? 'Give the node a time server that it can reach (machine.time.servers), then start again.'
    : row === 7
      ? 'Bring back the control planes that are named, or restore their quorum; see: talosctl service etcd. Then start again.'
      : 'See why with: talosctl service etcd, and: talosctl logs etcd. Then start again.';
  return {
    type: 'EtcdUnresolved',
    ...(node && { node }),
    message: `Waited ${waited} for ${reason}. No other node was bootstrapped, and no data was touched.`,
    next,
  };
}

function waitFor(decision: Decision, reason = decision.reason): Look<never> {
  const nodes: [string, string][] = decision.node ? [[decision.node, reason]] : [];
  return { reason, nodes, timeout: (waited) => unresolved(decision, reason, waited) };
}

/** Brings the record up to a running cluster. False if another run wrote first. */
async function confirm(step: Step, input: ClusterInput, { ledger, controlPlanes }: Situation): Promise<boolean> {
  const record = recordOf(ledger);
  const nodes = distinctNodes(controlPlanes);
  const addresses = (list: typeof nodes): string =>
    list
      .map(({ address }) => address)
      .toSorted()
      .join();
  if (record?.state === 'confirmed' && addresses(record.controlPlanes) === addresses(nodes)) return true;
  const confirmedAt = record?.confirmedAt ?? new Date(step.now()).toISOString();
  const confirmed = {
    ...(record?.state === 'restoring' ? atStage(record, 'abandoned') : (record ?? blankRecord(input.core.cluster))),
    state: 'confirmed' as const,
    controlPlanes: nodes,
    confirmedAt,
  };
  return replaceLedger(step, ledgerKey(input), confirmed, ledger);
}

/** A retry that finds the record confirmed still owes the answer that its own run earned. */
function outcomeOf(step: Step, decision: Decision, { ledger }: Situation): BootstrapOutcome {
  if (decision.action === 'confirm') return decision.result;
  return recordOf(ledger)?.attempts.some((attempt) => attempt.runId === step.runId && mayHaveLanded(attempt))
    ? 'performed'
    : 'already';
}

/**
 * Makes sure that exactly one etcd cluster exists. Observing, deciding, claiming and calling are all in this one
 * activity, so that no reset of the workflow can replay an old permission.
 */
export function bootstrapOnce(step: Step, input: ClusterInput): Promise<BootstrapOutcome> {
  const { core } = input;
  let credentials: TalosCredentials | undefined;
  /** Set while there is nothing to do but wait for etcd, which a glance can tell. */
  let idle = false;
  const pause = (ms: number): Promise<void> =>
    idle && credentials
      ? pauseForMembers(step, core, credentials, {
          controlPlanes: core.controlPlanes,
          wanted: 1,
          ms,
        })
      : step.sleep(ms);

  return poll(step, { budget: core.timeouts.etcd, leastMs: 500, pause }, async (): Promise<Look<BootstrapOutcome>> => {
    idle = false;
    credentials = (await readTalosconfig(step, core)).credentials;
    const { situation, decision } = await assess(step, input, { credentials });
    switch (decision.action) {
      case 'refuse':
        throw new ProblemError(refusalProblem(decision, situation.ledger));
      case 'wait':
        idle = recordOf(situation.ledger)?.attempts.some(({ outcome }) => outcome === 'accepted') ?? false;
        return waitFor(decision);
      case 'done':
      case 'confirm':
        if (await confirm(step, input, situation)) return { done: outcomeOf(step, decision, situation) };
        return waitFor(decision, 'another run that is writing the ledger');
      case 'call': {
        const result = await claimAndCall(step, input, credentials, situation, decision.target);
        if (!result) return waitFor(decision, 'another run that is writing the ledger');
        if (result.reason === KUBECONFIG_STORED) {
          const refusal = { row: 10, action: 'refuse', type: 'LedgerMissing', reason: result.reason } as const;
          throw new ProblemError(refusalProblem(refusal, await readLedger(step, ledgerKey(input))));
        }
        if (result.outcome === 'refused') {
          const next = 'Correct its config or the talosconfig, then start again.';
          throw new ProblemError(
            nodeProblem(
              'InvalidConfig',
              decision.target,
              `refused the bootstrap call: ${result.reason}. Nothing changed on it`,
              next,
            ),
          );
        }
        idle = result.outcome === 'accepted';
        return waitFor(
          decision,
          `etcd to start on ${decision.target.name} (${decision.target.address}): ${result.reason}`,
        );
      }
    }
  });
}
