import { toMs } from '../duration.js';
import { type ControlPlaneEvidence, describeEvidence, judgeEtcd, separateClusters } from '../etcd.js';
import { label, type ProblemType } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import { bootstrapNodeOf, controlPlanesOf, type NodeRef } from '../spec/views.js';
import { type LedgerRecord, type LedgerView, recordOf } from './record.js';

export interface Situation {
  ledger: LedgerView;
  /** Every control plane in the spec or in the record. */
  controlPlanes: readonly ControlPlaneEvidence[];
  /** The spec's bootstrap node. */
  target: NodeRef;
  kubeconfigStored: boolean;
  now: number;
  resendMs: number;
  /**
   * For a forecast made before any config is sent, where a machine in maintenance mode counts as empty. Otherwise it
   * counts as unknown: it may have lost only its config, with etcd's data still on its disk.
   */
  forecast?: boolean;
}

export type Refusal = Extract<
  ProblemType,
  | 'LedgerConflict'
  | 'ForeignNode'
  | 'SplitBrain'
  | 'OldClusterPresent'
  | 'ClusterLost'
  | 'IncompleteSpec'
  | 'LedgerMissing'
  | 'ClaimUnresolved'
  | 'RestoreFailed'
>;

/** `row` is the row of the table in docs/safety.md. */
export type Decision = { row: number; reason: string; node?: string | undefined } & (
  | { action: 'refuse'; type: Refusal }
  | { action: 'wait' | 'done' }
  | { action: 'confirm'; result: 'adopted' | 'performed' | 'already' }
  /** `bootId` is empty only in a forecast. */
  | { action: 'call'; target: NodeRef & { bootId: string } }
);

const MOST_NOT_YET_PAUSE_MS = 15_000;

function describe(controlPlanes: readonly ControlPlaneEvidence[]): string {
  return controlPlanes.map(describeEvidence).join('; ');
}

export function undeclaredControlPlanes(controlPlanes: readonly ControlPlaneEvidence[]): string[] {
  const declared = new Set(controlPlanes.map(({ address }) => address));
  const discovered = controlPlanes.flatMap((it) => (it.state === 'empty' ? it.discovered : []));
  return [
    ...new Set(discovered.filter((addresses) => !addresses.some((it) => declared.has(it))).map((it) => it.join('/'))),
  ];
}

function decideClaimed(record: LedgerRecord, target: NodeRef & { bootId: string }, situation: Situation): Decision {
  const node = record.target?.name;
  if (record.target?.address !== target.address) {
    const reason = `the ledger holds a bootstrap call to ${label(record.target ?? target)}, but the spec now names ${label(target)}`;
    return { row: 13, action: 'refuse', type: 'ClaimUnresolved', reason, node };
  }
  if (record.target.bootId !== target.bootId) {
    const reason = `${label(target)} has rebooted or been reset since its bootstrap call was recorded, and no control plane holds etcd data`;
    return { row: 13, action: 'refuse', type: 'ClaimUnresolved', reason, node };
  }
  return decideResend(record, target, situation);
}

/** For a target that is still in the boot in which its calls were recorded. */
export function decideResend(
  record: LedgerRecord,
  target: NodeRef & { bootId: string },
  situation: Pick<Situation, 'now' | 'resendMs'>,
): Decision {
  const node = record.target?.name;
  const last = record.attempts.at(-1);
  const age = situation.now - Date.parse(last?.at ?? '');
  const wait = (reason: string): Decision => ({ row: 12, action: 'wait', reason, node });
  // A refused call changes nothing, so the one before it may still be at work.
  if (record.attempts.some(({ outcome }) => outcome === 'accepted')) {
    return wait(`etcd to start on ${label(target)}, which accepted the bootstrap call`);
  }
  const unsure = record.attempts.findLast(({ outcome }) => outcome === 'unknown' || outcome === 'exists');
  if (unsure && situation.now - Date.parse(unsure.at) < situation.resendMs) {
    return wait(
      `etcd to start on ${label(target)}: the outcome of its bootstrap call is unknown, and it is too early to call again`,
    );
  }
  if (last?.outcome === 'not-yet' && age < Math.min(250 * record.attempts.length, MOST_NOT_YET_PAUSE_MS)) {
    return wait(`${label(target)} to take the bootstrap call: ${last.reason}`);
  }
  const why = last?.outcome === 'not-yet' ? `: ${last.reason}` : '';
  return { row: 12, action: 'call', target, reason: `${label(target)} to take the bootstrap call${why}`, node };
}

function decideAllEmpty(situation: Situation): Decision {
  const { controlPlanes } = situation;
  const record = recordOf(situation.ledger);
  const refuse = (row: number, type: Refusal, reason: string): Decision => ({ row, action: 'refuse', type, reason });
  if (record?.state === 'confirmed') {
    return refuse(
      8,
      'ClusterLost',
      `the ledger says that this cluster was bootstrapped, but ${describe(controlPlanes)}`,
    );
  }
  const undeclared = undeclaredControlPlanes(controlPlanes);
  if (undeclared.length > 0) {
    return refuse(
      9,
      'IncompleteSpec',
      `discovery lists a control plane that the spec does not declare: ${undeclared.join(', ')}`,
    );
  }
  if (!record && situation.kubeconfigStored) {
    return refuse(
      10,
      'LedgerMissing',
      `a kubeconfig for this cluster is stored, but the ledger has no record of it, and ${describe(controlPlanes)}`,
    );
  }
  const { name, address } = situation.target;
  const evidence = controlPlanes.find((it) => it.address === address);
  const target = { name, address, bootId: evidence?.state === 'empty' ? evidence.bootId : '' };
  if (record?.state === 'claimed') return decideClaimed(record, target, situation);
  return { row: 11, action: 'call', target, reason: `${label(target)} to take the bootstrap call`, node: name };
}

/** Whether to bootstrap. The first row that matches wins. A `wait` or a `call` has a reason that completes "waiting for". */
export function decideBootstrap(situation: Situation): Decision {
  const { ledger, controlPlanes } = situation;
  if (ledger.state === 'unreadable') return { row: 1, action: 'wait', reason: `the ledger: ${ledger.reason}` };
  if (ledger.state === 'conflict') {
    return { row: 2, action: 'refuse', type: 'LedgerConflict', reason: `the ledger record ${ledger.reason}` };
  }
  const those = (...states: ControlPlaneEvidence['state'][]): ControlPlaneEvidence[] =>
    controlPlanes.filter(({ state }) => states.includes(state));
  const state = recordOf(ledger)?.state;

  const foreign = those('foreign');
  if (foreign[0])
    return { row: 3, action: 'refuse', type: 'ForeignNode', reason: describe(foreign), node: foreign[0].name };
  const split = separateClusters(controlPlanes);
  if (split)
    return {
      row: 3,
      action: 'refuse',
      type: 'SplitBrain',
      reason: `the control planes form separate etcd clusters: ${split}`,
    };

  const { restore } = recordOf(ledger) ?? {};
  if (state === 'restoring' && restore) {
    // A restore that has made no call and has left etcd its quorum has replaced nothing.
    if (restore.stage === 'wiping' && judgeEtcd(controlPlanes).hasQuorum)
      return { row: 14, action: 'confirm', result: 'already', reason: describe(those('member')) };
    const reason = `the ledger holds an unfinished restore of the backup ${restore.snapshot}`;
    return { row: 14, action: 'refuse', type: 'RestoreFailed', reason };
  }

  const holders = those('member', 'data');
  if (state === 'retired' && holders[0]) {
    const reason = `the cluster was retired, but ${describe(holders)}`;
    return { row: 4, action: 'refuse', type: 'OldClusterPresent', reason, node: holders[0].name };
  }

  const members = those('member');
  if (members.length > 0) {
    if (state === 'confirmed') return { row: 5, action: 'done', reason: describe(members) };
    return {
      row: 6,
      action: 'confirm',
      result: state === 'claimed' ? 'performed' : 'adopted',
      reason: describe(members),
    };
  }

  const unsettled = situation.forecast ? those('data', 'unknown') : those('data', 'unknown', 'maintenance');
  if (unsettled[0])
    return { row: 7, action: 'wait', reason: `etcd to settle: ${describe(unsettled)}`, node: unsettled[0].name };
  if (!controlPlanes.some(({ address }) => address === situation.target.address)) {
    return { row: 7, action: 'wait', reason: `${label(situation.target)} to be read`, node: situation.target.name };
  }
  return decideAllEmpty(situation);
}

export function isListed(address: string, evidence: readonly ControlPlaneEvidence[]): boolean {
  return evidence.some(
    (it) => it.state === 'member' && (it.members?.some(({ peerAddresses }) => peerAddresses.includes(address)) ?? true),
  );
}

/** A control plane that has left both the spec and a running etcd is no longer ours, whoever has its address now. */
export function situationFor(
  spec: Spec,
  evidence: readonly ControlPlaneEvidence[],
): Pick<Situation, 'controlPlanes' | 'target' | 'resendMs'> {
  const declared = controlPlanesOf(spec);
  const stays = ({ address, state }: ControlPlaneEvidence): boolean =>
    declared.some((it) => it.address === address) ||
    state === 'member' ||
    state === 'data' ||
    isListed(address, evidence);
  return {
    controlPlanes: evidence.some(({ state }) => state === 'member') ? evidence.filter(stays) : evidence,
    target: bootstrapNodeOf(spec),
    resendMs: toMs(spec.timeouts.bootstrapResend),
  };
}
