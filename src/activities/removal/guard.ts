// What the activities of `leaveNode` share. Each goes by the machines alone, so it resumes anywhere.
import { rollRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import { nodeProblem, ProblemError, type ProblemType } from '../../domain/problems.js';
import { decideLeave, type LeaveDecision } from '../../domain/removal/quorum.js';
import type { LeaveJob, Presence } from '../../domain/removal/types.js';
import type { RollRecord } from '../../domain/roll/record.js';
import { permissionMs } from '../bootstrap/call.js';
import { confirmLock } from '../lock/renew.js';
import { nodeTarget } from '../node/calls.js';
import { countVotes } from '../roll/guard.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { stopwatch } from '../runtime/stopwatch.js';
import { readTalosconfig } from '../store/secrets.js';
import { type Asking, impatient } from './locate.js';

export interface LeaveContext extends LeaveJob, Asking {
  access: LeaveJob['access'];
  target: AuthenticatedTarget;
  /** How old this look has grown. */
  age: () => number;
}

export function pollLeave<T>(step: Step, job: LeaveJob, look: (context: LeaveContext) => Promise<Look<T>>): Promise<T> {
  const { access, member, crowd = 1 } = job;
  // Anyone can start a child workflow by itself, and nobody has then been shown what it erases.
  if (!step.lock) {
    const evidence = "was sent nothing, since only a run that holds the cluster's lock takes a node out";
    throw new ProblemError(nodeProblem('InvalidSpec', member, evidence, 'Run: firstboot remove'));
  }
  let credentials: TalosCredentials | undefined;
  return poll(step, { budget: access.timeouts.reach, leastMs: Math.max(200, 3 * crowd) }, async () => {
    credentials ??= (await readTalosconfig(step, access)).credentials;
    const target = nodeTarget(step, access, member.role, member.address, credentials);
    return look({ ...job, step, credentials, target, age: stopwatch(step) });
  });
}

/** `reason` completes "waiting for". */
export function waitFor(
  { member, again }: LeaveJob,
  type: ProblemType,
  phase: string,
  reason: string,
  advice: string,
): Wait {
  const next = `${advice}, then run: ${again}`;
  return {
    phase,
    reason,
    timeout: (waited) => nodeProblem(type, member, `is not out yet: waited ${waited} for ${reason}`, next),
  };
}

/**
 * The record that a roll keeps of this address. Open, it has `up` lift the cordon if the file is reverted. With a
 * `call` it has every other guard count this member as on its way down: in that boot, or in any if it names none.
 */
export async function writeRollRecord(
  { step, access, member }: Pick<LeaveContext, 'step' | 'member'> & Pick<Asking, 'access'>,
  state: RollRecord['state'],
  call?: { bootId?: string },
): Promise<void> {
  const sent = call && ({ what: 'reboot', at: step.now(), ...call } as const);
  await rollRecord(step.store, access, member).update((stored) =>
    state === (stored?.state ?? 'closed') && !sent
      ? undefined
      : { formatVersion: 1, state, digest: '', runId: step.runId, ailing: false, sent },
  );
}

type Judged = LeaveDecision & Pick<Wait, 'budget'>;

/** What etcd allows now. The machine's own word counts only where `presence` shows that it is the right one. */
export async function judgeVotes(context: LeaveContext, presence: Presence | undefined): Promise<Judged> {
  const { step, access, member, survivors, replacing, target } = context;
  if (!survivors || member.role !== 'controlplane') return { action: 'done' };
  const controlPlanes = [...survivors, ...(presence?.state === 'running' ? [member] : [])];
  const { evidence, budget } = await countVotes({
    step,
    access: impatient(access),
    node: member,
    target,
    controlPlanes,
  });
  return { ...decideLeave({ member, survivors, evidence, replacing }), budget };
}

export function heldBy({ problem, reason, final, budget }: Judged & { action: 'refuse' }): Wait {
  if (final) throw new ProblemError(problem);
  return { budget, phase: 'guarding', reason, timeout: () => problem };
}

/** Record, lock, deadline, call, as for every call to a configured node. Undefined where the look has grown too old. */
export async function guarded<T>(
  context: LeaveContext,
  running: boolean,
  call: () => Promise<T>,
): Promise<T | undefined> {
  const { step, access, member, survivors, target, age } = context;
  // One that is taken for gone may answer the next run. The record of an address that was handed on is not its own.
  const handedOn = !running && context.neighbours.some(({ address }) => address === member.address);
  if (survivors && member.role === 'controlplane' && !handedOn) {
    const bootId = running ? await step.talos.bootId(target) : undefined;
    if (bootId && !bootId.ok) return undefined;
    await confirmLock(step);
    await writeRollRecord(context, 'open', { ...(bootId && { bootId: bootId.value }) });
  }
  await confirmLock(step);
  return age() <= permissionMs(access.timeouts.call) ? call() : undefined;
}
