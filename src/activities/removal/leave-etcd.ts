import type { ChangeResult } from '../../adapters/talos/change.js';
import type { LeaveDecision } from '../../domain/removal/quorum.js';
import type { LeaveJob, Presence } from '../../domain/removal/types.js';
import { controlTarget } from '../node/calls.js';
import type { Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { guarded, heldBy, judgeVotes, type LeaveContext, pollLeave, waitFor } from './guard.js';
import { impatient, locate } from './locate.js';

/** The next call that takes the member out, and what it is called. One that has been tried gives way to the next. */
async function nextCall(
  { step, access, credentials, target }: LeaveContext,
  { entry, through, healthy, othersHealthy }: LeaveDecision & { action: 'remove' },
): Promise<[name: string, call: () => Promise<ChangeResult<string>>]> {
  const { talos, memo } = step;
  // Talos hands over to the first other member that it lists, healthy or not.
  if (healthy && othersHealthy && !memo['forfeit']) {
    const status = await talos.etcdStatus(target);
    if (status.ok && status.value.leaderId === entry.id) return ['forfeit', () => talos.forfeitLeadership(target)];
  }
  if (healthy && !memo['leave']) return ['leave', () => talos.leaveEtcd(target)];
  return ['remove', () => talos.removeMember(controlTarget(step, access, through.address, credentials), entry.id)];
}

/** Undefined once etcd has a quorum and does not list the member. Until then, each look may make one call. */
export async function keepOutOfEtcd(context: LeaveContext, presence: Presence | undefined): Promise<Wait | undefined> {
  const decision = await judgeVotes(context, presence);
  if (decision.action === 'done') return undefined;
  if (decision.action === 'refuse') return heldBy(decision);
  const [name, call] = await nextCall(context, decision);
  const result = await guarded(context, presence?.state === 'running', call);
  if (result) context.step.memo[name] = true;
  const why = !result
    ? ' (the look at the control planes grew too old)'
    : 'reason' in result
      ? ` (${result.reason})`
      : '';
  const reason = `etcd to let the member ${decision.entry.id} go${why}`;
  const wait = waitFor(
    context,
    'EtcdUnresolved',
    'leaving etcd',
    reason,
    'See the state of etcd with firstboot verify',
  );
  return result?.outcome === 'accepted' ? { ...wait, pauseMs: 0 } : { ...wait, pauseMs: 1000 };
}

/** Takes a control plane out of etcd: a healthy one hands over and leaves, and any other is removed by its id. */
export function leaveEtcd(step: Step, job: LeaveJob): Promise<void> {
  return pollLeave(step, job, async (context) => {
    const expected = job.fate === 'reset' || job.fate === 'stop';
    const presence = expected ? await locate({ ...context, access: impatient(job.access) }, job.member) : undefined;
    return (await keepOutOfEtcd(context, presence)) ?? { done: undefined };
  });
}
