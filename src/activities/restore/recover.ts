import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import type { SnapshotCalls } from '../../adapters/talos/snapshots.js';
import type { BackupSettings } from '../../domain/backup/settings.js';
import { type Attempt, atStage, type LedgerRecord, withAttempt } from '../../domain/bootstrap/record.js';
import { toMs } from '../../domain/duration.js';
import { label, nodeProblem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { decideRecovery, outsiderProblems, restoreCommand, restoreFailed } from '../../domain/restore/decision.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { openBackup, snapshotOf } from '../backup/open.js';
import { withTarget } from '../backup/listing.js';
import { type CallOutcome, permissionMs, recordOutcome } from '../bootstrap/call.js';
import { amendLedger, replaceLedger } from '../bootstrap/ledger.js';
import { ledgerKey } from '../bootstrap/situation.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget } from '../node/calls.js';
import { type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { stopwatch } from '../runtime/stopwatch.js';
import { readTalosconfig } from '../store/secrets.js';
import { type RestoreJob, readSituation, type SituationWithLedger } from './situation.js';

export type Upload = (node: NodeRef, target: AuthenticatedTarget) => ReturnType<SnapshotCalls['uploadSnapshot']>;
type Target = NonNullable<LedgerRecord['target']>;

/** Records the call by compare-and-set, looks at the machines once more, and only then makes it. */
async function claimAndRecover(
  step: Step,
  job: RestoreJob,
  credentials: TalosCredentials,
  { ledger, record }: SituationWithLedger,
  target: Target,
): Promise<CallOutcome | undefined> {
  if (!record) return undefined;
  const { core, order } = job;
  const key = ledgerKey(job);
  const attempt: Attempt = { at: new Date(step.now()).toISOString(), runId: step.runId, outcome: 'unknown' };
  const sameBoot = record.restore?.stage !== 'wiping' && record.target?.bootId === target.bootId;
  const attempts = withAttempt(sameBoot ? record.attempts : [], attempt);
  const claim = atStage({ ...record, target, attempts, kubeSystemUid: order.snapshot.kubeSystemUid }, 'recovering');
  await confirmLock(step);
  if (!(await replaceLedger(step, key, claim, ledger))) return undefined;

  const age = stopwatch(step);
  const now = await readSituation(step, job, credentials);
  const last = now.record?.restore?.stage === 'recovering' ? now.record.attempts.at(-1) : undefined;
  const permitted =
    now.declared.every(
      (it) => it.state === 'empty' && (it.address !== target.address || it.bootId === target.bootId),
    ) &&
    outsiderProblems({ ...now, record: undefined }, order.gone).length === 0 &&
    now.record &&
    last?.at === attempt.at &&
    last.runId === attempt.runId &&
    // A standby may still show a claim that has been replaced. Talos takes no fencing token, so the look must be fresh.
    (await replaceLedger(step, key, now.record, now.ledger)) &&
    age() <= permissionMs(core.timeouts.call);
  const result: CallOutcome = permitted
    ? await step.talos.recover(controlTarget(step, core, target.address, credentials))
    : { outcome: 'not-sent', reason: 'the control planes or the ledger changed after the claim' };
  await recordOutcome(step, key, attempt, result);
  return result;
}

/** Talos replies before it reads the snapshot, so only its etcd service tells that the recovery has failed. */
async function recoveryFailure(step: Step, target: AuthenticatedTarget): Promise<string | undefined> {
  const services = await step.talos.services(target);
  const etcd = services.ok ? services.value.find(({ id }) => id === 'etcd') : undefined;
  return etcd?.cause === 'recovery-failed' || etcd?.cause === 'snapshot-unreadable' ? etcd.reason : undefined;
}

function setStage(step: Step, job: RestoreJob, from: string, to: 'failed' | 'done'): Promise<void> {
  return amendLedger(step, ledgerKey(job), (record) =>
    record.restore?.token === job.order.token && record.restore.stage === from ? atStage(record, to) : undefined,
  );
}

/** After this the same command is a new restore. */
export function endRestore(step: Step, job: RestoreJob): Promise<void> {
  return setStage(step, job, 'recovered', 'done');
}

function recoverUntilRunning(step: Step, job: RestoreJob, upload: Upload): Promise<string> {
  const { core, order } = job;
  const node = core.controlPlanes.find(({ name }) => name === core.bootstrapNode) ?? { name: '', address: '' };
  const again = `Then run: ${restoreCommand(order.snapshot.id)}`;
  const logs = `See why with: talosctl service etcd -e ${node.address} -n ${node.address}. ${again}`;
  let uploadedIn: string | undefined;
  const waitFor = (reason: string, pauseMs?: number): Look<never> => ({
    reason,
    pauseMs,
    // An upload takes as long as the snapshot is large, and so does not count.
    budget: `${toMs(core.timeouts.etcd) + Number(step.memo['uploadMs'] ?? 0)}ms`,
    timeout: (waited) => restoreFailed(`Waited ${waited} for ${reason}. No other node was bootstrapped.`, logs),
  });

  return poll(step, { budget: core.timeouts.etcd, leastMs: 500 }, async (): Promise<Look<string>> => {
    const { credentials } = await readTalosconfig(step, core);
    const target = controlTarget(step, core, node.address, credentials);
    const situation = await readSituation(step, job, credentials);
    const { record, ledger } = situation;
    const timing = { target: node, now: step.now(), resendMs: toMs(core.timeouts.bootstrapResend) };
    const decision = decideRecovery(situation, order, timing);
    const recoveredOn = record?.target?.name ?? node.name;
    switch (decision.action) {
      case 'done':
        return { done: recoveredOn };
      case 'refuse':
        throwIfAny(decision.problems);
        return waitFor('the ledger');
      case 'confirm': {
        const confirmed = record && {
          ...atStage(record, 'recovered'),
          confirmedAt: new Date(step.now()).toISOString(),
        };
        const written = confirmed && (await replaceLedger(step, ledgerKey(job), confirmed, ledger));
        return written ? { done: recoveredOn } : waitFor('another run that is writing the ledger');
      }
      case 'wait': {
        const failure = record?.restore?.stage !== 'wiping' && (await recoveryFailure(step, target));
        if (!failure) return waitFor(decision.reason);
        throw new ProblemError(
          nodeProblem('RestoreFailed', node, `took the snapshot, and its etcd failed: ${failure}`, logs),
        );
      }
      case 'call':
        break;
    }

    if (uploadedIn !== decision.target.bootId) {
      await confirmLock(step);
      const began = step.now();
      const uploaded = await upload(node, target);
      if (uploaded.outcome !== 'accepted') {
        if (uploaded.outcome === 'unknown' || uploaded.why === 'not-yet' || uploaded.why === 'not-reached')
          return waitFor(`${label(node)} to take the snapshot: ${uploaded.reason}`);
        const evidence = `refused the snapshot: ${uploaded.reason}`;
        throw new ProblemError(
          nodeProblem('RestoreFailed', node, evidence, `Mend that, or set another bootstrapNode. ${again}`),
        );
      }
      step.memo['uploadMs'] = Number(step.memo['uploadMs'] ?? 0) + step.now() - began;
      uploadedIn = decision.target.bootId;
    }
    const result = await claimAndRecover(step, job, credentials, situation, decision.target);
    // Another attempt's upload may have taken this one's place, or been broken off and left none.
    if (result?.outcome !== 'not-yet') uploadedIn = undefined;
    if (result?.outcome === 'refused')
      throw new ProblemError(nodeProblem('RestoreFailed', node, `refused the recovery: ${result.reason}`, logs));
    return waitFor(
      result ? `etcd to start on ${label(node)}: ${result.reason}` : 'another run that is writing the ledger',
    );
  });
}

/** Has one control plane form etcd from the snapshot, and returns its name. It never sends a plain bootstrap. */
export async function recoverOnce(step: Step, job: RestoreJob, upload: Upload): Promise<string> {
  try {
    return await recoverUntilRunning(step, job, upload);
  } catch (error) {
    if (error instanceof ProblemError && error.type === 'RestoreFailed')
      await setStage(step, job, 'recovering', 'failed');
    throw error;
  }
}

export function recoverEtcd(
  step: Step,
  job: RestoreJob & { backup: BackupSettings | false | undefined },
): Promise<string> {
  const { core, identity, order, backup } = job;
  return recoverOnce(step, job, (node, target) =>
    withTarget(step, { ...core, backup }, async (source) => {
      const opened = await openBackup(step, core, source, { id: order.snapshot.id, idHash: identity.idHash });
      return step.talos.uploadSnapshot(target, snapshotOf(step, opened, `${label(node)} to take the snapshot`));
    }),
  );
}
