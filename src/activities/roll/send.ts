// The calls that bring a node to its pin. Each returns a wait, unless the node has said that it will reboot.
import type { ApplyOptions, ApplyResult } from '../../adapters/talos/port.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { toMs } from '../../domain/duration.js';
import { FIX_CONFIG, nodeProblem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { containerRefusal, type Judgement, rebootRefusal } from '../../domain/roll/change.js';
import { owedInstaller, pendingAction, sentFor } from '../../domain/roll/record.js';
import type { RollAction } from '../../domain/roll/types.js';
import { imagesOf, versionsOf } from '../../domain/upgrade/components.js';
import { judgeNode, parseBoth } from '../compare.js';
import { confirmLock } from '../lock.js';
import { configDigestOf } from '../resources.js';
import type { Look, Wait } from '../runtime/poll.js';
import { expecting } from '../upgrade/expected.js';
import { callNode, type RollCall } from './call.js';
import {
  callIsDue,
  checkApproval,
  checkMachine,
  type NodeContext,
  notBack,
  pollNode,
  trialIsOver,
  waitFor,
  wantedConfig,
  writeRecord,
} from './context.js';
import type { ChangeJob } from './job.js';

function whenRefused(context: NodeContext, { why, reason }: Extract<ApplyResult, { outcome: 'refused' }>): Wait {
  const { node, state } = context;
  if (why === 'needs-reboot') {
    if (state.platform === 'container') throw new ProblemError(containerRefusal(node));
    const evidence = 'needs a reboot for its change, which the plan did not show. It was left as it is';
    const next = 'Set its mode to reboot or staged, then run: firstboot up';
    throw new ProblemError(
      node.mode === 'auto' ? nodeProblem('ConfigDrift', node, evidence, next) : rebootRefusal(node, []),
    );
  }
  if (why !== 'busy' && why !== 'not-reached') {
    const evidence = `refused its config, and runs the one that it had: ${reason}`;
    throw new ProblemError(nodeProblem('InvalidConfig', node, evidence, FIX_CONFIG));
  }
  return waitFor(context, 'reach', 'applying', `it to take its config: ${reason}`);
}

/** Saves the pin for the next boot, and reads it back. Undefined once it is saved, or with `ifReadable` is refused as invalid. */
export async function stage(context: NodeContext, { ifReadable = false } = {}): Promise<Wait | undefined> {
  const { cluster, target, state } = context;
  if (state.saved === context.to) return undefined;
  const config = await wantedConfig(context);
  await confirmLock(cluster);
  const result = await cluster.talos.apply(target, config, { mode: 'staged' });
  if (result.outcome === 'refused')
    return ifReadable && result.why === 'invalid' ? undefined : whenRefused(context, result);
  const saved = await cluster.talos.read(target, ['persistentConfig']);
  if (saved.ok && configDigestOf(saved.value.resources.persistentConfig) === context.to) return undefined;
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
  const { cluster, target } = context;
  const bootId = await cluster.talos.bootId(target);
  if (!bootId.ok) return waitFor(context, 'reach', 'checking', `its boot id: ${bootId.reason}`);
  const result = await callNode(context, {
    vote: 'lost',
    prepare,
    record: { what: 'reboot', bootId: bootId.value },
    call: () => cluster.talos.reboot(target, context.spec.roll.rebootMode),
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
  vote: RollCall<unknown>['vote'],
): Promise<Wait | undefined> {
  const { cluster, target, spec, stored } = context;
  const config = await wantedConfig(context);
  const options: ApplyOptions =
    what === 'try' ? { mode: 'try', tryTimeoutMs: toMs(spec.roll.tryTimeout) } : { mode: 'no-reboot' };
  const call = (): Promise<ApplyResult> => cluster.talos.apply(target, config, options);
  const result = await callNode(context, { vote, record: { what }, call });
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
  const { cluster, stored, spec } = context;
  const sent = sentFor(stored.value, context.to);
  if (sent?.what === 'try' && cluster.now() < sent.at + toMs(spec.roll.tryTimeout) * TRIAL_SHARE)
    return waitFor(context, 'converge', 'trying', 'it to keep answering with the tried config');
  const held = await applyNow(context, 'commit', 'kept');
  return held ?? waitFor(context, 'converge', 'committing', 'it to report its config as saved');
}

/** Sending a live config twice does no harm, so a lost one is made up for soon. */
const RESEND_LIVE_MS = 2000;

export function wrongConfigAfterReboot({ node, state }: NodeContext): ProblemError {
  return notBack(node, `rebooted, but runs a config that is not its pin (its digest is ${state.active})`);
}

/** A call whose effect does not show yet may still be on its way, and is not repeated until it has had its time. */
function awaitEarlierCall(context: NodeContext): Wait | undefined {
  const { cluster, spec, node, state, stored } = context;
  const sent = sentFor(stored.value, context.to);
  if (!sent || state.active === context.to) return undefined;
  const ours = stored.value?.runId === cluster.runId;
  if (sent.what === 'reboot') {
    if (ours && state.bootId !== sent.bootId) throw wrongConfigAfterReboot(context);
    return undefined;
  }
  if (ours && trialIsOver(context, sent)) {
    const evidence =
      'did not keep answering with the tried config until it could be committed, and runs its earlier one';
    throw notBack(node, evidence);
  }
  // A second try would make the tried config the one to roll back to, so a run sends only one.
  const patience = sent.what !== 'try' ? RESEND_LIVE_MS : ours ? Infinity : toMs(spec.timeouts.call);
  if (cluster.now() >= sent.at + patience) return undefined;
  return waitFor(context, 'converge', 'applying', 'it to report its pinned config');
}

function rebootAsPlanned(context: NodeContext): Promise<Look<RollAction>> {
  checkApproval(context, true);
  return reboot(context);
}

async function sendConfig(context: NodeContext): Promise<Look<RollAction>> {
  const { node, state } = context;
  checkApproval(context, false);
  const configs = parseBoth(node, state, await wantedConfig(context));
  const judged = judgeNode(
    context,
    node,
    state,
    configs,
    context.goesBack && versionsOf(imagesOf(configs.pinned, node.role)),
  );
  throwIfAny(judged.problems);
  if (judged.effect === 'stage') return (await stage(context)) ?? { done: 'staged' };
  const noted = await expecting(context, configs.live, configs.pinned);
  if ('reason' in noted) return noted;
  return judged.effect === 'reboot' ? rebootAsPlanned(noted) : applyLive(noted, judged);
}

/** Guards and makes the calls that a node still needs for its pin. It ends once the last of them is taken. */
export function applyChange(job: ChangeJob): Promise<RollAction> {
  return pollNode(job, async (context): Promise<Look<RollAction>> => {
    const { state, stored } = context;
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');

    const pending = pendingAction(state, context.to);
    if (pending === 'return' || pending === 'none') {
      const sent = sentFor(stored.value, context.to);
      return { done: !sent ? 'unchanged' : sent.what === 'reboot' ? 'rebooted' : 'updated' };
    }
    const held = awaitEarlierCall(context) ?? (await checkMachine(context));
    return held ?? { config: sendConfig, reboot: rebootAsPlanned, save }[pending](context);
  });
}

/** Throws where a reboot would start another Talos or another config than the plan showed. */
export function checkOnlyReboots({ node, state, to }: NodeContext): void {
  const owed = owedInstaller(state);
  if (!owed && (state.saved ?? state.active) === to) return;
  const evidence = `would boot into ${owed ?? 'a config that is saved on it'}, which the plan did not show. It was left as it is`;
  throw new ProblemError(nodeProblem('ConfigDrift', node, evidence, 'Bring it to its pin with: firstboot up'));
}

/** Reboots a node once in this run, and sends it no config. */
export function rebootNode(job: ChangeJob): Promise<RollAction> {
  return pollNode(job, async (context): Promise<Look<RollAction>> => {
    const { cluster, state, stored } = context;
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
    const sent = stored.value?.runId === cluster.runId ? stored.value.sent : undefined;
    if (sent?.what === 'reboot' && sent.bootId !== state.bootId) return { done: 'rebooted' };
    checkOnlyReboots(context);
    const live = documentsIn(state.activeText);
    const noted = (await checkMachine(context)) ?? (await expecting(context, live, live));
    return 'reason' in noted ? noted : reboot(noted, () => Promise.resolve(undefined));
  });
}
