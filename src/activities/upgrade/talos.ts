// The calls that take a node to another Talos. Each is recorded first, since a second install loses the fallback.
import { rollRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { configOf, RUNNING_IMAGE, runningImageOf } from '../../adapters/talos/running.js';
import { type InstallResult, upgradeFlowOf } from '../../adapters/talos/upgrades.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { toMs } from '../../domain/duration.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { openPart, owedInstaller, type Sent, type UpgradeRecord, upgradeToKeep } from '../../domain/roll/record.js';
import {
  describeTalos,
  type Installer,
  parseInstaller,
  type RunningImage,
  runsInstaller,
} from '../../domain/upgrade/installer.js';
import { kernelArgsOf } from '../../domain/upgrade/installer-config.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { type Cluster, dial, withShortCalls } from '../cluster.js';
import { judgeNode, parseBoth } from '../compare.js';
import { type KernelWatch, watchingKernel } from '../health/kernel-watch.js';
import { permissionMs } from '../ledger.js';
import { namedBy } from '../machine.js';
import { callNode } from '../roll/call.js';
import {
  callIsDue,
  checkApproval,
  checkMachine,
  type NodeContext,
  pollNode,
  waitFor,
  wantedConfig,
  writeRecord,
} from '../roll/context.js';
import type { TalosJob } from '../roll/job.js';
import { reboot, stage } from '../roll/send.js';
import { awaitReturn } from '../roll/turn.js';
import { despiteOutages, type Look, type Wait } from '../runtime/poll.js';
import { expecting } from './expected.js';

/** `owes-reboot`: the image is installed beside the running Talos, or may be. `later`: not before the drain. */
export type InstallOutcome = 'owes-reboot' | 'reboots' | 'later';

/** In this many times `timeouts.call`, a node that has the installer starts it once, checks etcd and replies. */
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
  const { node, state } = context;
  const otherSaved = state.saved !== undefined && state.saved !== state.active;
  if (state.active === context.to && !otherSaved) return undefined;
  const configs = parseBoth(node, state, await wantedConfig(context));
  const { effect } = judgeNode(context, node, state, configs);
  return effect === 'reboot' || otherSaved ? stage(context, { ifReadable: true }) : undefined;
}

async function recordUpgrade(context: NodeContext, upgrade: UpgradeRecord): Promise<NodeContext | Wait> {
  const { live, pinned } = parseBoth(context.node, context.state, await wantedConfig(context));
  const noted = await expecting(context, live, pinned);
  return 'reason' in noted ? noted : { ...noted, notes: { ...noted.notes, upgrade } };
}

/** Records the node's answer. A refusal changed nothing, so it takes the record of the call back. */
function noteAnswer(
  context: NodeContext,
  upgrade: UpgradeRecord,
  taken: boolean,
  sent: Omit<Sent, 'at'> | undefined = context.stored.value?.sent,
): Promise<Wait | undefined> {
  const notes = { upgrade: taken ? ({ ...upgrade, state: 'taken' } as const) : undefined };
  return writeRecord({ ...context, notes }, taken ? sent : undefined);
}

/** The node installs and reboots by itself. Its own check of etcd refuses a downtime that the user may have allowed. */
async function sendLegacy(context: NodeContext, wanted: Installer, sent: UpgradeRecord): Promise<Look<InstallOutcome>> {
  const { cluster, spec, node, target, state } = context;
  const onceItHasMs = LEGACY_CALLS * toMs(spec.timeouts.call);
  // The call downloads the installer again, since it runs in another containerd than a pull fills.
  const withinMs = Math.max(onceItHasMs, toMs(spec.timeouts.converge) / 2);
  const force = cluster.memo['force'] === true;
  const result = await callNode(context, {
    vote: 'lost',
    prepare: () => stageForReboot(context),
    record: { what: 'reboot', bootId: sent.bootId, withinMs },
    call: () =>
      cluster.talos.upgrade({ ...target, timeoutMs: withinMs }, wanted.image, {
        force,
        powercycle: spec.roll.rebootMode === 'powercycle',
      }),
  });
  if (!('sent' in result)) return result;
  const answer = result.sent;
  // The download has ended with the call.
  const ended = { what: 'reboot', bootId: sent.bootId, withinMs: onceItHasMs } as const;
  if (answer.outcome === 'unknown') {
    await writeRecord(context, ended);
    return waitFor(context, 'converge', 'upgrading', `its upgrade, after a call without a reply (${answer.reason})`);
  }
  const held = await noteAnswer(context, sent, answer.outcome === 'accepted', ended);
  if (answer.outcome === 'accepted') return held ?? { done: 'reboots' };
  if (answer.why === 'not-reached') return waitFor(context, 'reach', 'upgrading', `its Talos API: ${answer.reason}`);
  if (answer.why !== 'etcd' && answer.why !== 'busy') throw installFailed(context, wanted, answer.reason);
  cluster.memo['force'] = spec.roll.allowDowntime || !state.etcdMember;
  const next = 'Bring every member of etcd back, or set roll.allowDowntime to true. Then run: firstboot up';
  const problem = nodeProblem('QuorumAtRisk', node, `refuses its upgrade: ${answer.reason}`, next);
  return { budget: spec.timeouts.reach, phase: 'guarding', reason: `etcd: ${answer.reason}`, timeout: () => problem };
}

async function sendInstall(
  context: NodeContext,
  wanted: Installer,
  sent: UpgradeRecord,
): Promise<Look<InstallOutcome>> {
  const { cluster, spec, target, state } = context;
  const slow = { ...target, timeoutMs: toMs(spec.timeouts.converge) };
  // The node has it already, unless it has been cleared since. Only a pull tells the name that it is kept under.
  const pulled = await cluster.talos.pullImage(slow, wanted.image, { namespace: 'system', flow: 'lifecycle' });
  if (pulled.outcome === 'refused' && pulled.why !== 'not-reached') throw installFailed(context, wanted, pulled.reason);
  if (pulled.outcome !== 'accepted')
    return waitFor(context, 'converge', 'upgrading', `it to pull its installer: ${pulled.reason}`);
  const call = (): Promise<InstallResult> => {
    cluster.waiting({ phase: 'upgrading', reason: `it to install Talos ${wanted.version}` });
    return cluster.talos.installUpgrade(slow, pulled.name ?? wanted.image, state.activeText);
  };
  // Any reboot upgrades it from here on, so it is installed only while it could also be rebooted.
  const result = await callNode(context, { vote: 'lost', record: undefined, call });
  if (!('sent' in result)) return result;
  const answer = result.sent;
  if (answer.outcome === 'unknown')
    return waitFor(context, 'converge', 'upgrading', `its install, after a call without a reply (${answer.reason})`);
  const held = await noteAnswer(context, sent, answer.outcome === 'accepted');
  if (answer.outcome === 'accepted') return held ?? { done: 'owes-reboot' };
  if (answer.why !== 'not-reached') throw installFailed(context, wanted, answer.reason);
  return waitFor(context, 'converge', 'upgrading', `it to take the install: ${answer.reason}`);
}

/** No node says what its other slot holds. So after a lost reply the install is left to end, and a reboot tells. */
async function awaitUnanswered(context: NodeContext, { at }: UpgradeRecord): Promise<Look<InstallOutcome>> {
  const { cluster, spec, target } = context;
  const { call } = spec.timeouts;
  const mayArrive = cluster.now() < at + permissionMs(call) + toMs(call);
  const answer = mayArrive ? undefined : await cluster.talos.installUpgrade(target, NO_IMAGE);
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

/** Only the legacy call hands the config's kernel arguments to the installer. */
export function flowFor(live: readonly unknown[], running: RunningImage): UpgradeRecord['flow'] {
  return kernelArgsOf(live, running).length > 0 ? 'legacy' : upgradeFlowOf(running.version);
}

/** Gets the pinned installer onto the node's disk, in the flow that its Talos has, unless it is there. */
export function installTalos(job: TalosJob): Promise<InstallOutcome> {
  return pollNode(job, async (context): Promise<Look<InstallOutcome>> => {
    const { cluster, node, target, state, stored } = context;
    const held = awaitSentReboot(context) ?? (await checkMachine(context));
    if (held) return held;
    const [wanted, running, bootId] = await Promise.all([
      installerOf(context),
      readRunningImage(cluster, target),
      cluster.talos.bootId(target),
    ]);
    if (typeof running === 'string') return waitFor(job, 'converge', 'checking', `its version: ${running}`);
    if (!bootId.ok) return waitFor(job, 'converge', 'checking', `its boot id: ${bootId.reason}`);
    if ((state.bootId ?? bootId.value) !== bootId.value) return waitFor(job, 'converge', 'checking', 'its new boot');

    const earlier = upgradeToKeep(state, true);
    const owed = owedInstaller(state);
    if (earlier && owed === wanted.image)
      return earlier.state === 'taken' ? { done: 'owes-reboot' } : awaitUnanswered(context, earlier);
    const tried = earlier?.image === wanted.image && (earlier.state === 'done' || earlier.bootId !== bootId.value);
    const fellBack = tried && earlier.state === 'taken' && stored.value?.runId === cluster.runId;
    if (!owed && (fellBack || (runsInstaller(running, wanted) && (tried || wanted.build)))) return { done: 'reboots' };

    checkApproval(context, true);
    if (owed || running.version !== job.call.from) {
      const evidence = `${owed ? `has ${owed} installed` : `runs Talos ${running.version}`}, which the plan did not show. It was left as it is`;
      throw new ProblemError(nodeProblem('PlanStale', node, evidence, 'See the new plan with: firstboot up'));
    }
    const flow = flowFor(documentsIn(state.activeText), running);
    if (job.call.early && flow === 'legacy') return { done: 'later' };
    const sent = { image: wanted.image, flow, bootId: bootId.value, at: cluster.now(), state: 'sent' } as const;
    const noted = await recordUpgrade(context, sent);
    return 'reason' in noted ? noted : (flow === 'legacy' ? sendLegacy : sendInstall)(noted, wanted, sent);
  });
}

/** Reboots a node that has its new Talos installed, unless something else has. */
export function rebootIntoTalos(job: TalosJob): Promise<unknown> {
  return pollNode(job, async (context): Promise<Look<unknown>> => {
    if (owedInstaller(context.state) === undefined) return { done: undefined };
    return awaitSentReboot(context) ?? (await checkMachine(context)) ?? reboot(context, () => stageForReboot(context));
  });
}

/**
 * Waits until the node is back, and reads its version and schematic, which alone say whether the upgrade worked.
 * `not-installed`: it has the old ones after a call that may never have reached it.
 */
export function awaitTalos(job: TalosJob): Promise<'upgraded' | 'not-installed'> {
  return watchingKernel(job.cluster, async (watch) => {
    await followLegacyInstall(job, watch);
    return pollNode(job, (context) => lookForTalos(job, context, watch));
  });
}

/** The legacy call has replied before its installer runs, so an error of that is only in the kernel log. */
async function followLegacyInstall({ cluster, spec, node }: TalosJob, watch: KernelWatch): Promise<void> {
  await despiteOutages(cluster, spec.timeouts.converge, async () => {
    const { value } = await rollRecord(cluster.store, spec, node).read();
    if (openPart(value)?.upgrade?.flow !== 'legacy') return;
    const target = await dial(withShortCalls(cluster), node.address, node.role);
    const answer = await cluster.talos.read(target, ['activeConfig']);
    const config = answer.ok ? configOf(answer.value.resources.activeConfig) : undefined;
    if (config) void watch.follow(target, { config });
  });
}

async function lookForTalos(
  job: TalosJob,
  context: NodeContext,
  watch: KernelWatch,
): Promise<Look<'upgraded' | 'not-installed'>> {
  const { cluster, node, target, state, stored } = context;
  const upgrade = openPart(stored.value)?.upgrade;
  if (upgrade?.state === 'done') return { done: 'upgraded' };
  if (upgrade && state.bootId === upgrade.bootId) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
  const [wanted, running] = await Promise.all([installerOf(context), readRunningImage(cluster, target)]);
  if (typeof running === 'string') return waitFor(job, 'converge', 'booting', `its version: ${running}`);
  if (!runsInstaller(running, wanted)) {
    if (watch.report?.failure) throw installFailed(context, wanted, watch.report.failure);
    if (upgrade?.state === 'sent' && !job.call.lastTry) return { done: 'not-installed' };
    const evidence = `came back with ${describeTalos(running.version, running.schematic)} in place of ${describeTalos(wanted.version, wanted.build?.schematic)}: its install failed, or Talos fell back`;
    const next = `Look at its console, or at: ${talosctlOn('dmesg', node)}. To try again, run: firstboot up. To stay at ${running.version}, set talosVersion back first.`;
    throw new ProblemError(nodeProblem('UpgradeFailed', node, evidence, next));
  }
  const back = await awaitReturn(context);
  if (!('done' in back)) return back;
  const notes = { upgrade: upgrade && ({ ...upgrade, state: 'done' } as const) };
  return (await writeRecord({ ...context, notes }, undefined)) ?? { done: 'upgraded' };
}

/** Text in place of a result says why it is not known. */
async function readRunningImage(cluster: Cluster, target: AuthenticatedTarget): Promise<RunningImage | string> {
  const answer = await cluster.talos.read(target, RUNNING_IMAGE);
  return answer.ok ? (runningImageOf(answer.value.resources) ?? 'it does not report its Talos') : answer.reason;
}
