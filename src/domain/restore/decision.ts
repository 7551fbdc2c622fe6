// When a restore may wipe, and when it may call. docs/safety.md has the reasons.
import { canonicalAddress } from '../address.js';
import { decideResend, undeclaredControlPlanes } from '../bootstrap/decision.js';
import { type LedgerRecord, mayHaveLanded } from '../bootstrap/record.js';
import { type ControlPlaneEvidence, describeEvidence, judgeEtcd } from '../etcd.js';
import { label, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';
import type { RestoreOrder } from './types.js';

export interface RestoreSituation {
  record: LedgerRecord | undefined;
  /** The spec's control planes. */
  declared: readonly ControlPlaneEvidence[];
  /** Those that only the ledger lists. */
  former: readonly ControlPlaneEvidence[];
}

const holdsData = ({ state }: ControlPlaneEvidence): boolean => state === 'member' || state === 'data';

export function restoreFailed(message: string, next: string, node?: string): Problem {
  return { type: 'RestoreFailed', ...(node && { node }), message, next };
}

export function restoreCommand(snapshot: string): string {
  return `firstboot restore --snapshot ${snapshot}`;
}

/** Changes whenever a cluster may have been formed, given up or restored. */
export function ledgerState(record: LedgerRecord | undefined): string {
  const { generation = 0, state = 'absent', restore } = record ?? {};
  return [generation, state, restore?.token, restore?.stage].join('/');
}

/** The addresses that `gone` stands for. A name means the control plane that had it, and never one that is declared. */
export function goneAddresses(gone: readonly string[], { declared, former }: RestoreSituation): string[] {
  const addresses = gone.flatMap((it) => former.find(({ name }) => name === it)?.address ?? canonicalAddress(it) ?? []);
  return [...new Set(addresses)].filter((address) => !declared.some((it) => it.address === address));
}

/** A node with an empty directory can still start etcd, if it took a bootstrap call in this boot. */
export function needsWipe(evidence: ControlPlaneEvidence, record: LedgerRecord | undefined): boolean {
  if (evidence.state === 'unknown') return evidence.unmountable === true;
  if (evidence.state !== 'empty') return holdsData(evidence);
  if (record?.state !== 'claimed' && record?.state !== 'restoring') return false;
  const { target, attempts } = record;
  return target?.address === evidence.address && target.bootId === evidence.bootId && attempts.some(mayHaveLanded);
}

/** Control planes outside the spec that may hold etcd. Left so, they would be a second cluster. */
export function outsiderProblems({ record, declared, former }: RestoreSituation, gone: readonly string[]): Problem[] {
  const problems = former.flatMap((it): Problem[] => {
    const message = `${describeEvidence(it)}. It has been a control plane of this cluster, and the spec does not declare it.`;
    if (needsWipe(it, record)) {
      const next = 'Declare it, so that it is wiped with the others; or reset it. Then start again.';
      return [{ type: 'OldClusterPresent', node: it.name, message, next }];
    }
    const next = `Bring it back and declare it. Only if its disk is gone for good, add: --gone ${it.address}`;
    return it.state === 'empty' || gone.includes(it.address) ? [] : [{ type: 'EtcdUnresolved', message, next }];
  });
  const unlisted = undeclaredControlPlanes([...declared, ...former]).filter(
    (addresses) => !addresses.split('/').some((it) => gone.includes(it)),
  );
  return [
    ...problems,
    ...unlisted.map((addresses): Problem => ({
      type: 'IncompleteSpec',
      message: `Discovery lists a control plane that the spec does not declare: ${addresses}.`,
      next: `It may hold the cluster. Declare it, or reset it. Only if its disk is gone for good, add: --gone ${addresses.split('/')[0]}`,
    })),
  ];
}

/** Why a restore may not begin. A control plane in maintenance mode is no reason: it is installed, and looked at then. */
export function objectionsToWipe(
  situation: RestoreSituation,
  { gone, replaceRunning, snapshot }: Pick<RestoreOrder, 'gone' | 'replaceRunning' | 'snapshot'>,
): Problem[] {
  const unread = situation.declared
    .filter((it) => (it.state === 'unknown' && !it.unmountable) || it.state === 'foreign')
    .map((it): Problem => ({
      type: it.state === 'foreign' ? 'ForeignNode' : 'EtcdUnresolved',
      node: it.name,
      message: `${describeEvidence(it)}. It may hold etcd, and would be a second cluster.`,
      next: `Bring it back. If it is gone for good, take it out of the file or declare a new machine, run: firstboot prepare, and add: --gone ${it.address}`,
    }));
  // A node shows as a member only while its etcd passes a health check, which takes a quorum.
  const members = situation.declared.filter(({ state }) => state === 'member');
  const kept = restoreFailed(
    `etcd still has its quorum: ${members.map(describeEvidence).join('; ')}. A restore would discard all that was written since the snapshot.`,
    `To mend single nodes, run: firstboot up. To go back to the snapshot, run: ${restoreCommand(snapshot.id)} --replace-running`,
  );
  return [...unread, ...outsiderProblems(situation, gone), ...(members.length > 0 && !replaceRunning ? [kept] : [])];
}

/** Whether the ledger's restore of this snapshot is past its wipe, and can go on from where it is. */
export function continues(
  { record, declared }: RestoreSituation,
  { hash, replaceRunning }: { hash: string; replaceRunning: boolean },
  target: NodeRef,
): boolean {
  const restore = record?.restore;
  if (restore?.hash !== hash || judgeEtcd(declared).split) return false;
  if (declared.some(({ state }) => state === 'member'))
    // A cluster that was recovered may have been in use since, and whoever asks to replace it means that.
    return restore.stage === 'recovered'
      ? !replaceRunning
      : restore.stage === 'recovering' || restore.stage === 'failed';
  return restore.stage === 'recovering' && record?.target?.address === target.address;
}

export type RecoveryDecision =
  | { action: 'done' | 'confirm' }
  | { action: 'refuse'; problems: Problem[] }
  /** `reason` completes "waiting for". */
  | { action: 'wait'; reason: string }
  | { action: 'call'; target: NodeRef & { bootId: string } };

export function overtakenProblem({ snapshot }: RestoreOrder): Problem {
  return restoreFailed(
    `The ledger no longer holds this restore of ${snapshot.id}: another run has written it. This one sends nothing more.`,
    `See where the cluster stands with: firstboot verify. To restore it, run: ${restoreCommand(snapshot.id)}`,
  );
}

/** Whether to send the snapshot. Unlike a plain bootstrap it is sent again after a reboot, but only to the same node. */
export function decideRecovery(
  situation: RestoreSituation,
  order: RestoreOrder,
  { target, now, resendMs }: { target: NodeRef; now: number; resendMs: number },
): RecoveryDecision {
  const { record, declared, former } = situation;
  const stage = record?.restore?.token === order.token ? record.restore.stage : 'abandoned';
  if (!record || stage === 'abandoned') return { action: 'refuse', problems: [overtakenProblem(order)] };
  if (stage === 'recovered' || stage === 'done') return { action: 'done' };

  const called = stage !== 'wiping';
  const again = `Run: ${restoreCommand(order.snapshot.id)}`;
  const all = [...declared, ...former];
  const { split } = judgeEtcd(all);
  const left = called ? [] : declared.filter((it) => needsWipe(it, record));
  if (split || left[0]) {
    const message = split
      ? `The control planes form separate etcd clusters: ${split}.`
      : `${left.map(label).join(', ')} must be wiped first.`;
    return { action: 'refuse', problems: [restoreFailed(message, `${again}${split ? ' --replace-running' : ''}`)] };
  }
  if (called && all.some(({ state }) => state === 'member')) return { action: 'confirm' };

  const unsettled = declared.filter(({ state }) => state !== 'empty');
  if (unsettled[0]) return { action: 'wait', reason: `etcd to settle: ${unsettled.map(describeEvidence).join('; ')}` };
  const problems = outsiderProblems(situation, order.gone);
  if (problems.length > 0) return { action: 'refuse', problems };
  const evidence = declared.find(({ address }) => address === target.address);
  if (evidence?.state !== 'empty' || (called && record.target?.address !== target.address))
    return { action: 'refuse', problems: [overtakenProblem(order)] };

  const inThisBoot = { name: target.name, address: target.address, bootId: evidence.bootId };
  if (!called || record.target?.bootId !== evidence.bootId) return { action: 'call', target: inThisBoot };
  const { action, reason } = decideResend(record, inThisBoot, { now, resendMs });
  return action === 'call' ? { action, target: inThisBoot } : { action: 'wait', reason };
}
