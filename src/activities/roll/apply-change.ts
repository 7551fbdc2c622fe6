import { toMs } from '../../domain/duration.js';
import { ProblemError, throwIfAny } from '../../domain/problems.js';
import { unapprovedChange } from '../../domain/roll/approval.js';
import { judgeChange } from '../../domain/roll/change.js';
import type { ChangeJob } from '../../domain/roll/job.js';
import { openPart, pendingAction, sentFor } from '../../domain/roll/record.js';
import type { RollAction } from '../../domain/roll/types.js';
import type { Look, Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { expecting } from '../upgrade/expected.js';
import { type NodeContext, notBack, pollNode, trialIsOver, waitFor, wantedConfig } from './context.js';
import { checkMachine, callIsDue } from './guard.js';
import { parseBoth } from './node-state.js';
import { applyLive, needsRebootMemo, reboot, save, stage } from './send.js';

/** `needs-drain`: the node needs a reboot that the plan did not foresee, and still has its pods. */
export type CallResult = RollAction | 'needs-drain';

/** Sending a live config twice does no harm, so a lost one is made up for soon. */
const RESEND_LIVE_MS = 2000;

/** A roll may reach a node hours after its plan, so the approval is checked again before each call. */
export function checkApproval({ node, state }: NodeContext, reboots: boolean): void {
  const problem = unapprovedChange(node, state.active, reboots);
  if (problem) throw new ProblemError(problem);
}

export function wrongConfigAfterReboot({ node, state }: NodeContext): ProblemError {
  return notBack(node, `rebooted, but runs a config that is not its pin (its digest is ${state.active})`);
}

/** A call whose effect does not show yet may still be on its way, and is not repeated until it has had its time. */
function awaitEarlierCall(context: NodeContext): Wait | undefined {
  const { step, access, node, state, stored } = context;
  const sent = sentFor(stored.value, node.configDigest);
  if (!sent || state.active === node.configDigest) return undefined;
  const ours = stored.value?.runId === step.runId;
  if (sent.what === 'reboot') {
    if (ours && state.bootId !== sent.bootId) throw wrongConfigAfterReboot(context);
    return undefined;
  }
  if (ours && trialIsOver(step, context, sent)) {
    const evidence =
      'did not keep answering with the tried config until it could be committed, and runs its earlier one';
    throw notBack(node, evidence);
  }
  // A second try would make the tried config the one to roll back to, so a run sends only one.
  const patience = sent.what !== 'try' ? RESEND_LIVE_MS : ours ? Infinity : toMs(access.timeouts.call);
  if (step.now() >= sent.at + patience) return undefined;
  return waitFor(context, 'converge', 'applying', 'it to report its pinned config');
}

async function rebootDrained(context: NodeContext): Promise<Look<CallResult>> {
  checkApproval(context, true);
  return context.node.role === 'worker' && context.gates.etcd && !context.drain
    ? { done: 'needs-drain' }
    : reboot(context);
}

async function sendConfig(context: NodeContext): Promise<Look<CallResult>> {
  const { step, node, state, onMesh } = context;
  const { talosVersion, platform, record } = state;
  checkApproval(context, false);
  const configs = parseBoth(node, state, await wantedConfig(context));
  const { versionsBefore } = openPart(record) ?? {};
  const judged = judgeChange({ node, ...configs, talosVersion, platform, onMesh, versionsBefore });
  throwIfAny(judged.problems);
  if (judged.effect === 'stage') return (await stage(context)) ?? { done: 'staged' };
  const noted = await expecting(context, configs.live, configs.pinned);
  if ('reason' in noted) return noted;
  const reboots = judged.effect === 'reboot' || step.memo[needsRebootMemo(context)];
  return reboots ? rebootDrained(noted) : applyLive(noted, judged);
}

/** Guards and makes the calls that a node still needs for its pin. It ends once the last of them is taken. */
export function applyChange(step: Step, job: ChangeJob): Promise<CallResult> {
  return pollNode(step, job, async (context): Promise<Look<CallResult>> => {
    const { node, state, stored } = context;
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');

    const pending = pendingAction(state, node.configDigest);
    if (pending === 'return' || pending === 'none') {
      const sent = sentFor(stored.value, node.configDigest);
      return { done: !sent ? 'unchanged' : sent.what === 'reboot' ? 'rebooted' : 'updated' };
    }
    const held = awaitEarlierCall(context) ?? (await checkMachine(context));
    return held ?? { config: sendConfig, reboot: rebootDrained, save }[pending](context);
  });
}
