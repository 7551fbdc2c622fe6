// The call that forms etcd from a snapshot.
import { cniRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import type { SnapshotCalls } from '../../adapters/talos/snapshots.js';
import { atStage, type LedgerRecord, withAttempt } from '../../domain/bootstrap/record.js';
import { toMs } from '../../domain/duration.js';
import { label, nodeProblem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { decideRecovery, outsiderProblems, restoreCommand, restoreFailed } from '../../domain/restore/decision.js';
import { bootstrapNodeOf, coreOf, type NodeRef } from '../../domain/spec/views.js';
import { withTarget } from '../backup/listing.js';
import { openBackup, snapshotOf } from '../backup/open.js';
import { type Cluster, dial } from '../cluster.js';
import { amendLedger, type CallOutcome, claimAndCall, ledgerKey, replaceLedger } from '../ledger.js';
import { confirmLock } from '../lock.js';
import { despiteOutages, type Look, poll } from '../runtime/poll.js';
import { noteManifestsDue } from '../upgrade/images.js';
import { readSituation, type Restoring, type SituationWithLedger } from './wipe.js';

export type Upload = (node: NodeRef, target: AuthenticatedTarget) => ReturnType<SnapshotCalls['uploadSnapshot']>;
type Target = NonNullable<LedgerRecord['target']>;

async function callRecover(
  cluster: Restoring,
  { ledger, record }: SituationWithLedger,
  target: Target,
): Promise<CallOutcome | undefined> {
  if (!record) return undefined;
  const { order } = cluster;
  const earlier = record.restore?.stage !== 'wiping' && record.target?.bootId === target.bootId ? record.attempts : [];
  const to = await dial(cluster, target.address);
  return claimAndCall(cluster, {
    over: ledger,
    record: (attempt) =>
      atStage(
        { ...record, target, attempts: withAttempt(earlier, attempt), kubeSystemUid: order.snapshot.kubeSystemUid },
        'recovering',
      ),
    async objection(attempt) {
      const now = await readSituation(cluster);
      const last = now.record?.restore?.stage === 'recovering' ? now.record.attempts.at(-1) : undefined;
      const permitted =
        now.declared.every(
          (it) => it.state === 'empty' && (it.address !== target.address || it.bootId === target.bootId),
        ) &&
        outsiderProblems({ ...now, record: undefined }, order.gone).length === 0 &&
        now.record &&
        last?.at === attempt.at &&
        last.runId === attempt.runId &&
        // A standby may still show a claim that has been replaced.
        (await replaceLedger(cluster, ledgerKey(cluster), now.record, now.ledger));
      return permitted ? undefined : 'the control planes or the ledger changed after the claim';
    },
    call: () => cluster.talos.recover(to),
  });
}

/** Talos replies before it reads the snapshot, so only its etcd service tells that the recovery has failed. */
async function recoveryFailure(cluster: Cluster, target: AuthenticatedTarget): Promise<string | undefined> {
  const services = await cluster.talos.services(target);
  const etcd = services.ok ? services.value.find(({ id }) => id === 'etcd') : undefined;
  return etcd?.cause === 'recovery-failed' || etcd?.cause === 'snapshot-unreadable' ? etcd.reason : undefined;
}

function setStage(cluster: Restoring, from: string, to: 'failed' | 'done'): Promise<void> {
  return amendLedger(cluster, ledgerKey(cluster), (record) =>
    record.restore?.token === cluster.order.token && record.restore.stage === from ? atStage(record, to) : undefined,
  );
}

/** After this the same command is a new restore. */
export function endRestore(cluster: Restoring): Promise<void> {
  return setStage(cluster, 'recovered', 'done');
}

function recoverUntilRunning(cluster: Restoring, upload: Upload): Promise<string> {
  const { spec, order } = cluster;
  const node = bootstrapNodeOf(spec);
  const again = `Then run: ${restoreCommand(order.snapshot.id)}`;
  const logs = `See why with: talosctl service etcd -e ${node.address} -n ${node.address}. ${again}`;
  let uploadedIn: string | undefined;
  const waitFor = (reason: string, pauseMs?: number): Look<never> => ({
    reason,
    pauseMs,
    // An upload takes as long as the snapshot is large, and so does not count.
    budget: `${toMs(spec.timeouts.etcd) + Number(cluster.memo['uploadMs'] ?? 0)}ms`,
    timeout: (waited) => restoreFailed(`Waited ${waited} for ${reason}. No other node was bootstrapped.`, logs),
  });

  return poll(cluster, { budget: spec.timeouts.etcd, leastMs: 500 }, async (): Promise<Look<string>> => {
    const target = await dial(cluster, node.address);
    const situation = await readSituation(cluster);
    const { record, ledger } = situation;
    const timing = { target: node, now: cluster.now(), resendMs: toMs(spec.timeouts.bootstrapResend) };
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
          confirmedAt: new Date(cluster.now()).toISOString(),
        };
        const written = confirmed && (await replaceLedger(cluster, ledgerKey(cluster), confirmed, ledger));
        return written ? { done: recoveredOn } : waitFor('another run that is writing the ledger');
      }
      case 'wait': {
        const failure = record?.restore?.stage !== 'wiping' && (await recoveryFailure(cluster, target));
        if (!failure) return waitFor(decision.reason);
        throw new ProblemError(
          nodeProblem('RestoreFailed', node, `took the snapshot, and its etcd failed: ${failure}`, logs),
        );
      }
      case 'call':
        break;
    }

    if (uploadedIn !== decision.target.bootId) {
      await confirmLock(cluster);
      const began = cluster.now();
      const uploaded = await upload(node, target);
      if (uploaded.outcome !== 'accepted') {
        if (uploaded.outcome === 'unknown' || uploaded.why === 'not-yet' || uploaded.why === 'not-reached')
          return waitFor(`${label(node)} to take the snapshot: ${uploaded.reason}`);
        const evidence = `refused the snapshot: ${uploaded.reason}`;
        throw new ProblemError(
          nodeProblem('RestoreFailed', node, evidence, `Mend that, or set another bootstrapNode. ${again}`),
        );
      }
      cluster.memo['uploadMs'] = Number(cluster.memo['uploadMs'] ?? 0) + cluster.now() - began;
      uploadedIn = decision.target.bootId;
    }
    const result = await callRecover(cluster, situation, decision.target);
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
export async function recoverOnce(cluster: Restoring, upload: Upload): Promise<string> {
  try {
    return await recoverUntilRunning(cluster, upload);
  } catch (error) {
    if (error instanceof ProblemError && error.type === 'RestoreFailed')
      await setStage(cluster, 'recovering', 'failed');
    throw error;
  }
}

export async function recoverEtcd(cluster: Restoring): Promise<string> {
  const { spec, identity, order } = cluster;
  // What the snapshot brings back is older than the records of what was applied.
  await despiteOutages(cluster, spec.timeouts.reach, async () => {
    await noteManifestsDue(cluster);
    if (spec.cni.install !== 'once')
      await cniRecord(cluster.store, spec).update((last) => last && { ...last, state: 'applying' });
  });
  return recoverOnce(cluster, (node, target) =>
    withTarget(cluster, spec, async (source) => {
      const opened = await openBackup(cluster, coreOf(spec), source, {
        id: order.snapshot.id,
        idHash: identity.idHash,
      });
      return cluster.talos.uploadSnapshot(target, snapshotOf(cluster, opened, `${label(node)} to take the snapshot`));
    }),
  );
}
