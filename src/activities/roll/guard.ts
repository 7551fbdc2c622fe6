// The one way to a call that changes a configured node.
import { rollRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget, Fault } from '../../adapters/talos/port.js';
import { describeHardware } from '../../domain/apply/members.js';
import { toMs } from '../../domain/duration.js';
import type { ControlPlaneEvidence } from '../../domain/etcd.js';
import { sameHardware } from '../../domain/identity.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { pinnedNode } from '../../domain/roll/job.js';
import { quorumRisk } from '../../domain/roll/quorum.js';
import { type RollRecord, type Sent, upgradeToKeep } from '../../domain/roll/record.js';
import type { ClusterAccess, NodeRef } from '../../domain/spec/views.js';
import { checkPreparedNode } from '../apply/prepared.js';
import { permissionMs } from '../bootstrap/call.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget } from '../node/calls.js';
import { hardwareOf, IDENTITY } from '../node/hardware.js';
import { stageOf } from '../node/observe.js';
import type { Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { stopwatch } from '../runtime/stopwatch.js';
import { type NodeContext, waitFor, writeRecord } from './context.js';
import { isUp } from './node-state.js';

/** Throws unless the machine at the node's address is the one that the plan showed. */
export async function checkMachine(context: NodeContext): Promise<Wait | undefined> {
  const { step, node, target, hardware } = context;
  await checkPreparedNode(step, context.access, pinnedNode(context));
  if (!hardware) return undefined;
  const answer = await step.talos.read(target, IDENTITY);
  if (!answer.ok) return waitFor(context, 'reach', 'checking', `its hardware identity: ${answer.reason}`);
  const found = hardwareOf(answer.value.resources);
  if (sameHardware(found, hardware)) return undefined;
  const evidence = `is no longer the machine that the plan showed: expected ${describeHardware(hardware)}, found ${describeHardware(found)}. The one there now was sent nothing`;
  throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the DHCP leases, then start again.'));
}

/** Whether a recorded reboot, of whichever run, may still reach the node in the boot that it was meant for. */
function rebootMayArrive(step: Step, access: ClusterAccess, record: RollRecord | undefined): boolean {
  const { call } = access.timeouts;
  const sent = record?.state === 'open' ? record.sent : undefined;
  return sent?.what === 'reboot' && step.now() < sent.at + permissionMs(call) + (sent.withinMs ?? toMs(call));
}

/** Whether a recorded call may still take down the node in its present boot. A removal by id names no boot. */
export function callIsDue({ step, access, stored, state }: NodeContext): boolean {
  return rebootMayArrive(step, access, stored.value) && [undefined, state.bootId].includes(stored.value?.sent?.bootId);
}

/**
 * A standby may not have the record of a reboot yet, so each version is written back once, which fails for an older
 * one. Only a holder of the lock writes these records, so that version then stays the latest.
 */
async function latestRecord(step: Step, access: ClusterAccess, address: string): Promise<RollRecord | undefined> {
  const stored = rollRecord(step.store, access, { address });
  const read = await stored.read();
  if (!step.lock || step.memo[stored.name] === read.version) return read.value;
  const none = { formatVersion: 1, state: 'closed', digest: '', runId: step.runId, ailing: false } as const;
  const { value, version } = await stored.update((record) => record ?? none);
  step.memo[stored.name] = version;
  return value;
}

/** Why a member's vote cannot be counted on. */
interface Doubt {
  reason: string;
  /** It has already taken a call's whole time limit. */
  silent?: true;
  /** Only a recorded call speaks against it, and that lapses by itself. */
  lapses?: true;
}

async function doubtOf(step: Step, access: ClusterAccess, target: AuthenticatedTarget): Promise<Doubt | undefined> {
  const goingDown = { reason: 'it is on its way down' };
  const failed = ({ kind, reason }: Fault): Doubt => (kind === 'silent' ? { reason, silent: true } : goingDown);
  const record = await latestRecord(step, access, target.address);
  if (rebootMayArrive(step, access, record)) {
    const bootId = await step.talos.bootId(target);
    if (!bootId.ok) return failed(bootId);
    if ([undefined, bootId.value].includes(record?.sent?.bootId))
      return { reason: 'a call that takes it down may still reach it', lapses: true };
  }
  const status = await step.talos.read(target, ['machineStatus']);
  if (!status.ok) return failed(status);
  return isUp(stageOf(status.value.resources.machineStatus)) ? undefined : goingDown;
}

/**
 * A member that is on its way down still answers for a while, and its vote cannot be counted on. `budget` is how long to
 * wait for a better count: the call of an interrupted upgrade can take longer to lapse than a silent machine is given.
 */
export async function countVotes({
  step,
  access,
  node,
  target,
  controlPlanes,
}: Pick<NodeContext, 'step' | 'target'> & {
  access: ClusterAccess;
  node: NodeRef;
  controlPlanes: readonly NodeRef[];
}): Promise<{ evidence: ControlPlaneEvidence[]; budget: string }> {
  // Asked first, so that one which has rebooted by the time of its evidence is not taken for one that never left.
  const doubts = await Promise.all(
    controlPlanes.map(async ({ address }) =>
      address === node.address
        ? undefined
        : doubtOf(step, access, controlTarget(step, access, address, target.credentials)),
    ),
  );
  // A second wait for a silent one would leave every look too old to act on.
  const answering = controlPlanes.filter((_, index) => !doubts[index]?.silent);
  const gathered = await gatherEvidence(step, access, target.credentials, answering);
  const evidence = controlPlanes.map(({ name, address }, index): ControlPlaneEvidence => {
    const [found, doubt] = [gathered.find((it) => it.address === address), doubts[index]];
    return found && !(doubt && found.state === 'member')
      ? found
      : { name, address, state: 'unknown', reason: doubt?.reason ?? 'no answer' };
  });
  return { evidence, budget: access.timeouts[doubts.some((doubt) => doubt?.lapses) ? 'converge' : 'reach'] };
}

async function guardQuorum(context: NodeContext, down: boolean): Promise<Wait | undefined> {
  const { node, state, settings } = context;
  if (node.role !== 'controlplane' || (!down && !state.etcdMember)) return undefined;
  const { evidence, budget } = await countVotes(context);
  const risk = quorumRisk(node, evidence, { down, allowDowntime: settings.allowDowntime });
  if (risk?.final) throw new ProblemError(risk.problem);
  return risk && { budget, phase: 'guarding', reason: risk.reason, timeout: () => risk.problem };
}

export interface GuardedCall<T> {
  /** What the call does to the node's vote in etcd: `lost` for a while, only `at-risk`, or `kept`. */
  vote: 'lost' | 'at-risk' | 'kept';
  /** Runs once the guard has passed, such as staging a config. A wait holds the call back. */
  prepare?: () => Promise<Wait | undefined>;
  /** Undefined for a call that changes nothing that runs, which the context's notes tell of. */
  record: Omit<Sent, 'at'> | undefined;
  call: () => Promise<T>;
}

/**
 * Guard, record, lock, deadline, call. A run that takes the lock over does so before its own guard, so either that
 * guard sees this record or this call sees the lock lost. Talos takes no fencing token, hence the deadline.
 */
export async function guardedCall<T>(context: NodeContext, guarded: GuardedCall<T>): Promise<{ sent: T } | Wait> {
  const { step, access } = context;
  const { vote, prepare, record, call } = guarded;
  const age = stopwatch(step);
  const upgrade = upgradeToKeep(context.state, true);
  const held =
    (vote === 'kept' ? undefined : await guardQuorum(context, vote === 'lost')) ??
    (await prepare?.()) ??
    (await confirmLock(step).then(() => writeRecord(context, record)));
  if (held) return held;
  await confirmLock(step);
  if (vote === 'kept' || age() <= permissionMs(access.timeouts.call)) return { sent: await call() };
  await writeRecord({ ...context, notes: { upgrade } }, undefined);
  return waitFor(context, 'reach', 'guarding', 'a look at the control planes that is recent enough to act on');
}
