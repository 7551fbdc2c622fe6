// The one way to a call that takes a configured node down, changes it or erases it.
import type { KubernetesAnswer, KubernetesApi } from '../adapters/kubernetes/api.js';
import { evictPods, type NodeObject, setCordon } from '../adapters/kubernetes/drain.js';
import { rollRecord } from '../adapters/store/catalog.js';
import type { AuthenticatedTarget, Fault } from '../adapters/talos/port.js';
import { toMs } from '../domain/duration.js';
import type { ControlPlaneEvidence } from '../domain/etcd.js';
import { UNMANAGED_PODS, unmanagedPodsProblem } from '../domain/gates/drain.js';
import { holdOf, IS_HELD } from '../domain/hold.js';
import { isUp } from '../domain/machine.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { quorumRisk } from '../domain/roll/quorum.js';
import type { RollRecord } from '../domain/roll/record.js';
import type { NodeRef } from '../domain/spec/views.js';
import { type Cluster, dial } from './cluster.js';
import { gatherEvidence } from './evidence.js';
import { permissionMs } from './ledger.js';
import { confirmLock } from './lock.js';
import { stageOf } from './resources.js';
import type { Look, Wait } from './runtime/poll.js';

/** Whether a recorded reboot, of whichever run, may still reach the node in the boot that it was meant for. */
export function rebootMayArrive(cluster: Cluster, record: RollRecord | undefined): boolean {
  const { call } = cluster.spec.timeouts;
  const sent = record?.state === 'open' ? record.sent : undefined;
  return sent?.what === 'reboot' && cluster.now() < sent.at + permissionMs(call) + (sent.withinMs ?? toMs(call));
}

/**
 * A standby may not have the record of a reboot yet, so each version is written back once, which fails for an older
 * one. Only a holder of the lock writes these records, so that version then stays the latest.
 */
async function latestRecord(cluster: Cluster, address: string): Promise<RollRecord | undefined> {
  const stored = rollRecord(cluster.store, cluster.spec, { address });
  const read = await stored.read();
  if (!cluster.lock || cluster.memo[stored.name] === read.version) return read.value;
  const none = { formatVersion: 1, state: 'closed', digest: '', runId: cluster.runId, ailing: false } as const;
  const { value, version } = await stored.update((record) => record ?? none);
  cluster.memo[stored.name] = version;
  return value;
}

/** Why a member's vote cannot be counted on. */
interface UncertainVote {
  reason: string;
  /** It has already taken a call's whole time limit. */
  silent?: true;
  /** Only a recorded call speaks against it, and that lapses by itself. */
  lapses?: true;
}

async function checkVote(cluster: Cluster, target: AuthenticatedTarget): Promise<UncertainVote | undefined> {
  const goingDown = { reason: 'it is on its way down' };
  const failed = ({ kind, reason }: Fault): UncertainVote => (kind === 'silent' ? { reason, silent: true } : goingDown);
  const record = await latestRecord(cluster, target.address);
  if (rebootMayArrive(cluster, record)) {
    const bootId = await cluster.talos.bootId(target);
    if (!bootId.ok) return failed(bootId);
    if ([undefined, bootId.value].includes(record?.sent?.bootId))
      return { reason: 'a call that takes it down may still reach it', lapses: true };
  }
  const status = await cluster.talos.read(target, ['machineStatus']);
  if (!status.ok) return failed(status);
  return isUp(stageOf(status.value.resources.machineStatus)) ? undefined : goingDown;
}

/**
 * A member that is on its way down still answers for a while, and its vote cannot be counted on. `budget` is how long to
 * wait for a better count: the call of an interrupted upgrade can take longer to lapse than a silent machine is given.
 */
export async function countVotes(
  cluster: Cluster,
  node: NodeRef,
  controlPlanes: readonly NodeRef[],
): Promise<{ evidence: ControlPlaneEvidence[]; budget: string }> {
  // Asked first, so that one which has rebooted by the time of its evidence is not taken for one that never left.
  const doubts = await Promise.all(
    controlPlanes.map(async (it): Promise<UncertainVote | undefined> => {
      if (holdOf(cluster.held, it)) return { reason: IS_HELD, silent: true };
      return it.address === node.address ? undefined : checkVote(cluster, await dial(cluster, it.address));
    }),
  );
  // A second wait for a silent one would leave every look too old to act on.
  const answering = controlPlanes.filter((_, index) => !doubts[index]?.silent);
  const gathered = await gatherEvidence(cluster, answering);
  const evidence = controlPlanes.map(({ name, address }, index): ControlPlaneEvidence => {
    const [found, doubt] = [gathered.find((it) => it.address === address), doubts[index]];
    return found && !(doubt && found.state === 'member')
      ? found
      : { name, address, state: 'unknown', reason: doubt?.reason ?? 'no answer' };
  });
  return { evidence, budget: cluster.spec.timeouts[doubts.some((doubt) => doubt?.lapses) ? 'converge' : 'reach'] };
}

/** The wait for the other control planes to hold quorum without this one, if they do not. */
export async function guardQuorum(
  cluster: Cluster,
  node: NodeRef,
  controlPlanes: readonly NodeRef[],
  down: boolean,
): Promise<Wait | undefined> {
  const { evidence, budget } = await countVotes(cluster, node, controlPlanes);
  const risk = quorumRisk(node, evidence, { down, allowDowntime: cluster.spec.roll.allowDowntime });
  if (risk?.final) throw new ProblemError(risk.problem);
  return risk && { budget, phase: 'guarding', reason: risk.reason, timeout: () => risk.problem };
}

export interface GuardedCall<T> {
  /** How old the look has grown that permits the call. Missing for a call that costs no vote. */
  age: (() => number) | undefined;
  /** Puts the call on record, where other runs' guards see it. False if that has failed. */
  record: () => Promise<boolean>;
  call: () => Promise<T>;
}

/**
 * Record, lock, deadline, call. A run that takes the lock over does so before its own guard, so either that guard sees
 * this record or this call sees the lock lost. Talos takes no fencing token, hence the deadline.
 */
export async function guardedCall<T>(
  cluster: Cluster,
  { age, record, call }: GuardedCall<T>,
): Promise<{ sent: T } | { unsent: 'unrecorded' | 'too-old' }> {
  await confirmLock(cluster);
  if (!(await record())) return { unsent: 'unrecorded' };
  await confirmLock(cluster);
  return age && age() > permissionMs(cluster.spec.timeouts.call) ? { unsent: 'too-old' } : { sent: await call() };
}

/** Each look evicts again, so a drain looks less often than other waits, and takes a proof of the lock this old. */
const EVICT_EVERY_MS = 1000;
const RECENT_LOCK_MS = 5000;

/**
 * One look of a drain: cordons a Node, and evicts its pods within their disruption budgets. `wait` gets the reason, which
 * completes "waiting for", and what to do if that lasts.
 */
export async function drain(
  cluster: Cluster,
  api: KubernetesApi,
  { node, found, evicts = true }: { node: NodeRef; found: KubernetesAnswer<NodeObject | undefined>; evicts?: boolean },
  wait: (reason: string, advice: string) => Wait,
): Promise<Look<void>> {
  const { spec, memo } = cluster;
  const waiting = (
    reason: string,
    advice = 'It stays cordoned until a run finishes it. Let its pods move, or raise roll.drainTimeout',
  ): Wait => ({
    ...wait(reason, advice),
    budget: spec.roll.drainTimeout,
    pauseMs: EVICT_EVERY_MS,
  });
  if (!found.ok) return waiting(`the Kubernetes API: ${found.reason}`, 'Check that the service reaches the API');
  if (!found.value) return { done: undefined };
  await confirmLock(cluster, found.value.cordoned ? RECENT_LOCK_MS : 0);
  const cordon = found.value.cordoned ? undefined : await setCordon(api, found.value, true);
  if (cordon && !cordon.ok) return waiting(`Kubernetes to cordon it: ${cordon.reason}`);
  // Pods never finish leaving a Node that is not Ready, and serve nobody there.
  if (!found.value.ready || !evicts) return { done: undefined };
  const left = await evictPods(api, found.value.name, memo, spec.acknowledge?.includes(UNMANAGED_PODS) ?? false);
  if (!left.ok) return waiting(`the list of its pods: ${left.reason}`);
  if ('unmanaged' in left.value) throw new ProblemError(unmanagedPodsProblem(node, left.value.unmanaged));
  return left.value.length > 0 ? waiting(`its pods to leave: ${listOf(left.value, 5)}`) : { done: undefined };
}
