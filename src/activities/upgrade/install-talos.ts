// The calls that take a node to another Talos. Each is recorded first, since a second install loses the fallback.
import { type InstallResult, upgradeFlowOf } from '../../adapters/talos/upgrades.js';
import { toMs } from '../../domain/duration.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { judgeChange } from '../../domain/roll/change.js';
import type { TalosJob } from '../../domain/roll/job.js';
import { owedInstaller, type UpgradeRecord, upgradeToKeep } from '../../domain/roll/record.js';
import { type Installer, parseInstaller, runsInstaller } from '../../domain/upgrade/installer.js';
import { permissionMs } from '../bootstrap/call.js';
import { checkApproval } from '../roll/apply-change.js';
import { type NodeContext, pollNode, waitFor, wantedConfig, writeRecord } from '../roll/context.js';
import { checkMachine, guardedCall, callIsDue } from '../roll/guard.js';
import { parseBoth } from '../roll/node-state.js';
import { reboot, stage } from '../roll/send.js';
import type { Look, Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { expecting } from './expected.js';
import { namedBy, readRunningImage } from './software.js';

/** `owes-reboot`: the image is installed beside the running Talos, or may be. */
export type InstallOutcome = 'owes-reboot' | 'reboots';

/** In this many times `timeouts.call`, Talos 1.12 starts the pulled installer once, checks etcd and replies. */
const LEGACY_CALLS = 8;
/** Talos says that it is busy before it looks for the image, so one that no node has asks whether an install runs. */
const NO_IMAGE = 'firstboot.invalid/no-such-installer:none';

function installFailed({ node }: NodeContext, { version }: Installer, reason: string): ProblemError {
  const next = 'Mend that and run: firstboot up. To stay at the version that it runs, set talosVersion back first.';
  const evidence = `did not install Talos ${version}, and runs the one that it had: ${reason}`;
  return new ProblemError(nodeProblem('UpgradeFailed', node, evidence, next));
}

/**
 * A config that needs a reboot is saved now, to share the upgrade's. Any other follows the upgrade, as does one that
 * the old Talos cannot read, so that a node which falls back has the config that it had.
 */
async function stageForReboot(context: NodeContext): Promise<Wait | undefined> {
  const { node, state, onMesh } = context;
  const otherSaved = state.saved !== undefined && state.saved !== state.active;
  if (state.active === node.configDigest && !otherSaved) return undefined;
  const configs = parseBoth(node, state, await wantedConfig(context));
  const { effect } = judgeChange({ node, ...configs, talosVersion: state.talosVersion, onMesh });
  return effect === 'reboot' || otherSaved ? stage(context, { ifReadable: true }) : undefined;
}

async function noting(context: NodeContext, upgrade: UpgradeRecord): Promise<NodeContext | Wait> {
  const { live, pinned } = parseBoth(context.node, context.state, await wantedConfig(context));
  const noted = await expecting(context, live, pinned);
  return 'reason' in noted ? noted : { ...noted, notes: { ...noted.notes, upgrade } };
}

/** Records the node's answer. A refusal changed nothing, so it takes the record of the call back. */
function noteAnswer(context: NodeContext, upgrade: UpgradeRecord, taken: boolean): Promise<Wait | undefined> {
  const notes = { upgrade: taken ? ({ ...upgrade, state: 'taken' } as const) : undefined };
  return writeRecord({ ...context, notes }, taken ? context.stored.value?.sent : undefined);
}

/** Talos 1.12 installs and reboots by itself. Its own check of etcd refuses a downtime that the user may have allowed. */
async function sendLegacy(context: NodeContext, wanted: Installer, sent: UpgradeRecord): Promise<Look<InstallOutcome>> {
  const { step, access, node, target, settings, state } = context;
  const withinMs = LEGACY_CALLS * toMs(access.timeouts.call);
  const force = step.memo['force'] === true;
  const result = await guardedCall(context, {
    vote: 'lost',
    prepare: () => stageForReboot(context),
    record: { what: 'reboot', bootId: sent.bootId, withinMs },
    call: () => step.talos.upgrade({ ...target, timeoutMs: withinMs }, wanted.image, { force }),
  });
  if (!('sent' in result)) return result;
  const answer = result.sent;
  if (answer.outcome === 'unknown')
    return waitFor(context, 'converge', 'upgrading', `its upgrade, after a call without a reply (${answer.reason})`);
  const held = await noteAnswer(context, sent, answer.outcome === 'accepted');
  if (answer.outcome === 'accepted') return held ?? { done: 'reboots' };
  if (answer.why === 'not-reached') return waitFor(context, 'reach', 'upgrading', `its Talos API: ${answer.reason}`);
  if (answer.why !== 'etcd' && answer.why !== 'busy') throw installFailed(context, wanted, answer.reason);
  step.memo['force'] = settings.allowDowntime || !state.etcdMember;
  const next = 'Bring every member of etcd back, or set roll.allowDowntime to true. Then run: firstboot up';
  const problem = nodeProblem('QuorumAtRisk', node, `refuses its upgrade: ${answer.reason}`, next);
  return { budget: access.timeouts.reach, phase: 'guarding', reason: `etcd: ${answer.reason}`, timeout: () => problem };
}

async function sendInstall(
  context: NodeContext,
  wanted: Installer,
  sent: UpgradeRecord,
): Promise<Look<InstallOutcome>> {
  const { step, access, target } = context;
  const slow = { ...target, timeoutMs: toMs(access.timeouts.converge) };
  const call = (): Promise<InstallResult> => {
    step.waiting({ phase: 'upgrading', reason: `it to install Talos ${wanted.version}` });
    return step.talos.installUpgrade(slow, wanted.image);
  };
  // Any reboot upgrades it from here on, so it is installed only while it could also be rebooted.
  const result = await guardedCall(context, { vote: 'lost', record: undefined, call });
  if (!('sent' in result)) return result;
  const answer = result.sent;
  if (answer.outcome === 'unknown')
    return waitFor(context, 'converge', 'upgrading', `its install, after a call without a reply (${answer.reason})`);
  const held = await noteAnswer(context, sent, answer.outcome === 'accepted');
  if (answer.outcome === 'accepted') return held ?? { done: 'owes-reboot' };
  if (answer.outcome === 'refused' && answer.why === 'not-pulled') {
    const pulled = await step.talos.pullImage(slow, wanted.image, { namespace: 'system', flow: 'lifecycle' });
    if (pulled.outcome === 'refused') throw installFailed(context, wanted, pulled.reason);
  } else if (answer.why !== 'not-reached') throw installFailed(context, wanted, answer.reason);
  return waitFor(context, 'converge', 'upgrading', `it to take the install: ${answer.reason}`);
}

/** No node says what its other slot holds. So after a lost reply the install is left to end, and a reboot tells. */
async function awaitUnanswered(context: NodeContext, { at }: UpgradeRecord): Promise<Look<InstallOutcome>> {
  const { step, access, target } = context;
  const { call } = access.timeouts;
  const mayArrive = step.now() < at + permissionMs(call) + toMs(call);
  const answer = mayArrive ? undefined : await step.talos.installUpgrade(target, NO_IMAGE);
  if (answer?.outcome === 'refused' && answer.why === 'not-pulled') return { done: 'owes-reboot' };
  return { ...waitFor(context, 'converge', 'upgrading', 'an install whose reply was lost to end'), pauseMs: 1000 };
}

export async function installerOf(context: NodeContext): Promise<Installer> {
  const wanted = parseInstaller(namedBy(await wantedConfig(context), context.node.role).installer);
  if (wanted) return wanted;
  const evidence = 'has a pinned config that names no installer with a version';
  throw new ProblemError(nodeProblem('UnsafeUpgrade', context.node, evidence, 'See the plan with: firstboot plan'));
}

function awaitSentReboot(context: NodeContext): Wait | undefined {
  return callIsDue(context) ? waitFor(context, 'converge', 'rebooting', 'it to reboot') : undefined;
}

/** Gets the pinned installer onto the node's disk, in the flow that its Talos has, unless it is there. */
export function installTalos(step: Step, job: TalosJob): Promise<InstallOutcome> {
  return pollNode(step, job, async (context): Promise<Look<InstallOutcome>> => {
    const { node, target, state, stored } = context;
    const held = awaitSentReboot(context) ?? (await checkMachine(context));
    if (held) return held;
    const [wanted, running, bootId] = await Promise.all([
      installerOf(context),
      readRunningImage(step, target),
      step.talos.bootId(target),
    ]);
    if (typeof running === 'string') return waitFor(job, 'converge', 'checking', `its version: ${running}`);
    if (!bootId.ok) return waitFor(job, 'converge', 'checking', `its boot id: ${bootId.reason}`);
    if ((state.bootId ?? bootId.value) !== bootId.value) return waitFor(job, 'converge', 'checking', 'its new boot');

    const earlier = upgradeToKeep(state, true);
    const owed = owedInstaller(state);
    if (earlier && owed === wanted.image)
      return earlier.state === 'taken' ? { done: 'owes-reboot' } : awaitUnanswered(context, earlier);
    const tried = earlier?.image === wanted.image && (earlier.state === 'done' || earlier.bootId !== bootId.value);
    const fellBack = tried && earlier.state === 'taken' && stored.value?.runId === step.runId;
    if (!owed && (fellBack || (runsInstaller(running, wanted) && (tried || wanted.build)))) return { done: 'reboots' };

    checkApproval(context, true);
    if (owed || running.version !== job.call.from) {
      const evidence = `${owed ? `has ${owed} installed` : `runs Talos ${running.version}`}, which the plan did not show. It was left as it is`;
      throw new ProblemError(nodeProblem('PlanStale', node, evidence, 'See the new plan with: firstboot up'));
    }
    const flow = upgradeFlowOf(running.version);
    const sent = { image: wanted.image, flow, bootId: bootId.value, at: step.now(), state: 'sent' } as const;
    const noted = await noting(context, sent);
    return 'reason' in noted ? noted : (flow === 'legacy' ? sendLegacy : sendInstall)(noted, wanted, sent);
  });
}

/** Reboots a node that has its new Talos installed, unless something else has. */
export function rebootIntoTalos(step: Step, job: TalosJob): Promise<unknown> {
  return pollNode(step, job, async (context): Promise<Look<unknown>> => {
    if (owedInstaller(context.state) === undefined) return { done: undefined };
    return awaitSentReboot(context) ?? (await checkMachine(context)) ?? reboot(context, () => stageForReboot(context));
  });
}
