// The calls that bring a node to its pin. Each returns a wait, unless the node has said that it will reboot.
import type { ApplyOptions, ApplyResult } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { FIX_CONFIG } from '../../domain/preflight/configs.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { containerRefusal, type Judgement, rebootRefusal } from '../../domain/roll/change.js';
import { sendsOnly } from '../../domain/roll/job.js';
import { sentFor } from '../../domain/roll/record.js';
import { confirmLock } from '../lock/renew.js';
import { configDigestOf } from '../node/observe.js';
import type { Look, Wait } from '../runtime/poll.js';
import { type NodeContext, waitFor, wantedConfig, writeRecord } from './context.js';
import { type GuardedCall, guardedCall } from './guard.js';

/** Set once Talos has said that a change which was planned as live needs a reboot. */
export function needsRebootMemo({ node }: NodeContext): string {
  return `${node.address} needs a reboot`;
}

function whenRefused(context: NodeContext, { why, reason }: Extract<ApplyResult, { outcome: 'refused' }>): Wait {
  const { step, node, state } = context;
  if (why === 'needs-reboot') {
    if (state.platform === 'container') throw new ProblemError(containerRefusal(node));
    if (node.mode !== 'auto' || sendsOnly(context)) throw new ProblemError(rebootRefusal(node, []));
    step.memo[needsRebootMemo(context)] = true;
  } else if (why !== 'busy' && why !== 'not-reached') {
    const evidence = `refused its config, and runs the one that it had: ${reason}`;
    throw new ProblemError(nodeProblem('InvalidConfig', node, evidence, FIX_CONFIG));
  }
  return waitFor(context, 'reach', 'applying', `it to take its config: ${reason}`);
}

/** Saves the pin for the next boot, and reads it back. Undefined once it is saved, or with `ifReadable` is refused as invalid. */
export async function stage(context: NodeContext, { ifReadable = false } = {}): Promise<Wait | undefined> {
  const { step, node, target, state } = context;
  if (state.saved === node.configDigest) return undefined;
  const config = await wantedConfig(context);
  await confirmLock(step);
  const result = await step.talos.apply(target, config, { mode: 'staged' });
  if (result.outcome === 'refused')
    return ifReadable && result.why === 'invalid' ? undefined : whenRefused(context, result);
  const saved = await step.talos.read(target, ['persistentConfig']);
  if (saved.ok && configDigestOf(saved.value.resources.persistentConfig) === node.configDigest) return undefined;
  const reason = `it to report its config as saved${saved.ok ? '' : `: ${saved.reason}`}`;
  return waitFor(context, 'converge', 'applying', reason);
}

/**
 * Stages the config and then reboots, on every Talos: 1.14 has no mode that reboots, and this way the node runs its pin
 * only once it has rebooted.
 */
export async function reboot(
  context: NodeContext,
  prepare = (): Promise<Wait | undefined> => stage(context),
): Promise<Look<'rebooted'>> {
  const { step, target } = context;
  const bootId = await step.talos.bootId(target);
  if (!bootId.ok) return waitFor(context, 'reach', 'checking', `its boot id: ${bootId.reason}`);
  const result = await guardedCall(context, {
    vote: 'lost',
    prepare,
    record: { what: 'reboot', bootId: bootId.value },
    call: () => step.talos.reboot(target),
  });
  if (!('sent' in result)) return result;
  if (result.sent.ok) return { done: 'rebooted' };
  return waitFor(
    context,
    'converge',
    'rebooting',
    `it to reboot, after a call without a reply (${result.sent.reason})`,
  );
}

/** Sends the pin in a mode that cannot reboot the node. Undefined where it may have been taken. */
async function applyNow(
  context: NodeContext,
  what: 'live' | 'try' | 'commit',
  vote: GuardedCall<unknown>['vote'],
): Promise<Wait | undefined> {
  const { step, target, settings, stored } = context;
  const config = await wantedConfig(context);
  const options: ApplyOptions =
    what === 'try' ? { mode: 'try', tryTimeoutMs: toMs(settings.tryTimeout) } : { mode: 'no-reboot' };
  const call = (): Promise<ApplyResult> => step.talos.apply(target, config, options);
  const result = await guardedCall(context, { vote, record: { what }, call });
  if (!('sent' in result)) return result;
  if (result.sent.outcome !== 'refused') return undefined;
  if (what !== 'commit') await writeRecord(context, undefined, stored.value?.state ?? 'closed');
  return whenRefused(context, result.sent);
}

export async function applyLive(context: NodeContext, { effect, rekey }: Judgement): Promise<Wait> {
  // A peer's new key touches only the link to that peer, which is down already.
  const vote = rekey === 'peer' ? 'kept' : rekey === 'own' && context.controlPlanes.length > 1 ? 'lost' : 'at-risk';
  const held = await applyNow(context, effect === 'try' ? 'try' : 'live', vote);
  return held ?? { ...waitFor(context, 'converge', 'applying', 'it to report its pinned config'), pauseMs: 0 };
}

/** A change to the network takes a moment to bite, so a tried config is left alone for this share of its time. */
const TRIAL_SHARE = 1 / 6;

/** Saves the pin on a node that runs it: it commits a tried config, or overwrites another that was staged. */
export async function save(context: NodeContext): Promise<Wait> {
  const { step, node, stored, settings } = context;
  const sent = sentFor(stored.value, node.configDigest);
  if (sent?.what === 'try' && step.now() < sent.at + toMs(settings.tryTimeout) * TRIAL_SHARE)
    return waitFor(context, 'converge', 'trying', 'it to keep answering with the tried config');
  const held = await applyNow(context, 'commit', 'kept');
  return held ?? waitFor(context, 'converge', 'committing', 'it to report its config as saved');
}
