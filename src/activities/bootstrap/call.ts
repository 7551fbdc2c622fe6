import type { TalosCredentials } from '../../adapters/talos/port.js';
import { type Situation, undeclaredControlPlanes } from '../../domain/bootstrap/decision.js';
import {
  type Attempt,
  blankRecord,
  distinctNodes,
  type LedgerRecord,
  recordOf,
  withAttempt,
} from '../../domain/bootstrap/record.js';
import { toMs } from '../../domain/duration.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget } from '../node/calls.js';
import type { Step } from '../runtime/step.js';
import { stopwatch } from '../runtime/stopwatch.js';
import { gatherEvidence } from './evidence.js';
import { amendLedger, type LedgerKey, readLedger, replaceLedger } from './ledger.js';
import { type ClusterInput, isKubeconfigStored, ledgerKey } from './situation.js';

type Claim = LedgerRecord & Required<Pick<LedgerRecord, 'target'>>;
export type CallOutcome = Required<Pick<Attempt, 'outcome' | 'reason'>>;

const LEAST_PERMISSION_MS = 10_000;
const LEDGER_CHANGED = 'the ledger changed after the claim';

export const KUBECONFIG_STORED =
  'a kubeconfig for this cluster is stored, but the ledger has no record of that cluster';

/** How long a look at the machines permits a call. */
export function permissionMs(callTimeout: string): number {
  return Math.max(LEAST_PERMISSION_MS, 2 * toMs(callTimeout));
}

/**
 * Looks once more, now that the claim is written. The look that led to the claim may be older than a ledger that was
 * lost meanwhile, which resets the version and so passes the compare-and-set.
 */
async function objection(
  step: Step,
  input: ClusterInput,
  credentials: TalosCredentials,
  claim: Claim,
  attempt: Attempt,
): Promise<string | undefined> {
  const age = stopwatch(step);
  const evidence = await gatherEvidence(step, input.core, credentials, claim.controlPlanes);
  const unchanged = evidence.every(
    (it) => it.state === 'empty' && (it.address !== claim.target.address || it.bootId === claim.target.bootId),
  );
  if (!unchanged || undeclaredControlPlanes(evidence).length > 0) return 'the control planes changed after the claim';
  const ledger = await readLedger(step, ledgerKey(input));
  const record = recordOf(ledger);
  const last = record?.state === 'claimed' ? record.attempts.at(-1) : undefined;
  if (!record || last?.at !== attempt.at || last.runId !== attempt.runId) return LEDGER_CHANGED;
  // A kubeconfig is stored only once the record is confirmed, so before any retirement it is from a lost record.
  // It is read after the claim was seen, since a standby that has the claim has all that was written before it.
  const recordWasLost = claim.retirements.length === 0 && (await isKubeconfigStored(step, input));
  // A standby may still show the claim after another run has replaced it. Writing it back proves that it stands.
  if (!(await replaceLedger(step, ledgerKey(input), record, ledger))) return LEDGER_CHANGED;
  if (recordWasLost) return KUBECONFIG_STORED;
  // Talos takes no fencing token, so a process that was frozen must not act on what it saw before.
  return age() > permissionMs(input.core.timeouts.call) ? 'the look at the control planes grew too old' : undefined;
}

/** Records the call by compare-and-set, then makes it. Undefined if another run wrote first. */
export async function claimAndCall(
  step: Step,
  input: ClusterInput,
  credentials: TalosCredentials,
  { ledger, controlPlanes }: Situation,
  target: Claim['target'],
): Promise<CallOutcome | undefined> {
  const key = ledgerKey(input);
  const record = recordOf(ledger) ?? blankRecord(key.cluster);
  const attempt: Attempt = { at: new Date(step.now()).toISOString(), runId: step.runId, outcome: 'unknown' };
  const claim: Claim = {
    ...record,
    state: 'claimed',
    controlPlanes: distinctNodes(controlPlanes),
    target,
    attempts: withAttempt(record.attempts, attempt),
  };
  await confirmLock(step);
  if (!(await replaceLedger(step, key, claim, ledger))) return undefined;

  const reason = await objection(step, input, credentials, claim, attempt);
  const result: CallOutcome = reason
    ? { outcome: 'not-sent', reason }
    : await step.talos.bootstrap(controlTarget(step, input.core, target.address, credentials));

  await recordOutcome(step, key, attempt, result);
  return result;
}

export function recordOutcome(step: Step, key: LedgerKey, attempt: Attempt, result: CallOutcome): Promise<void> {
  return amendLedger(step, key, (latest) => {
    const index = latest.attempts.findLastIndex(({ at, runId }) => at === attempt.at && runId === attempt.runId);
    return index < 0 ? undefined : { ...latest, attempts: latest.attempts.with(index, { ...attempt, ...result }) };
  });
}
