// What the activities of `changeNode` share. Each goes by the node and its record alone, so it resumes anywhere.
import { digestOf } from '../../adapters/digest.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { Versioned } from '../../adapters/store/record.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { describeHardware, sameHardware } from '../../domain/identity.js';
import { isUp } from '../../domain/machine.js';
import { unapprovedChange } from '../../domain/plan/held.js';
import { foreignProblem } from '../../domain/plan/nodes.js';
import type { Gates } from '../../domain/plan/plan.js';
import { type StageStep, stepsOf, type UpdateStep } from '../../domain/plan/steps.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { declaredNode } from '../../domain/removal/candidates.js';
import {
  expectedFor,
  type Notes,
  openPart,
  type RollRecord,
  type Sent,
  sentFor,
  upgradeToKeep,
} from '../../domain/roll/record.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { type Member, memberOf, type NodeRef } from '../../domain/spec/views.js';
import { imagesOf } from '../../domain/upgrade/components.js';
import { holdBack } from '../../domain/upgrade/software.js';
import { talosctlOn } from '../../domain/verify/report.js';
import type { StepRef } from '../authority.js';
import { type Cluster, dial, type PlannedCluster, withShortCalls } from '../cluster.js';
import { guardedCall, guardQuorum, rebootMayArrive } from '../guard.js';
import { documentsOf, type NodeState, type NotRunning, readNodeState } from '../machine.js';
import { hardwareOf, IDENTITY } from '../resources.js';
import { stopwatch } from '../runtime/context.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';
import { readPinnedConfig } from '../secrets.js';

/** What is done to a node between its drain and its return. */
export type NodeCall =
  | { kind: 'config'; rebootOnly?: boolean | undefined }
  | { kind: 'kubernetes' }
  /** With `lastTry`, a node that returns as it was has failed, also where no reply showed that it got the call. */
  | { kind: 'talos'; from: string; to: string; lastTry?: boolean | undefined; back?: string; early?: true };

/** One change of one configured node. */
export interface ChangeJob extends Pick<
  UpdateStep,
  'hardware' | 'from' | 'to' | 'reboot' | 'drain' | 'held' | 'movesFrom' | 'goesBack'
> {
  cluster: Cluster;
  spec: Spec;
  node: SpecNode & Member;
  call: NodeCall;
  /** The control planes whose votes the guard counts. */
  controlPlanes: NodeRef[];
  gates: Gates;
  kubernetesName?: string | undefined;
  mayBeRenamed: boolean;
  /** The config is a stage of a rotation. */
  rotates?: boolean;
}

export type TalosJob = ChangeJob & { call: Extract<NodeCall, { kind: 'talos' }> };

export function changeJob(
  cluster: PlannedCluster,
  step: UpdateStep | StageStep,
  input: StepRef & { lastTry?: boolean | undefined },
): ChangeJob {
  const { spec, plan } = cluster;
  const turn =
    step.kind === 'update'
      ? { ...step, name: step.node.name }
      : step.batches.flat().find(({ name }) => name === input.node);
  const declared = declaredNode({ spec, node: turn?.name ?? '' });
  const { hardware, kubernetesName, change } = plan.nodes.find(({ name }) => name === declared.name) ?? {};
  const {
    talos,
    reboot = false,
    drain = false,
    movesFrom,
    goesBack,
  } = step.kind === 'update' ? step : ({} as Partial<UpdateStep>);
  const earlier = plan.steps.slice(0, input.step);
  const installed = new Set(stepsOf(earlier, 'install', 'repair').map(({ node }) => node.name));
  const moved = new Set(stepsOf(earlier, 'update').map(({ node }) => node.name));
  const controlPlanes = plan.nodes.flatMap(({ name, address, role, state, answersAt }) => {
    if (role !== 'controlplane' || (state !== 'configured' && !installed.has(name))) return [];
    return { name, address: state === 'configured' && !moved.has(name) ? (answersAt ?? address) : address };
  });
  const mode = step.kind === 'kubernetes' ? 'no-reboot' : movesFrom ? 'reboot' : declared.mode;
  return {
    cluster,
    spec,
    node: { ...declared, ...memberOf(spec, declared), mode },
    call: talos
      ? { kind: 'talos', ...talos, lastTry: input.lastTry }
      : step.kind === 'update'
        ? { kind: 'config', rebootOnly: step.rebootOnly }
        : { kind: 'kubernetes' },
    from: turn?.from ?? '',
    to: turn?.to ?? '',
    ...(turn?.held && { held: turn.held }),
    ...(movesFrom && { movesFrom }),
    ...(goesBack && { goesBack }),
    hardware,
    reboot,
    drain,
    controlPlanes,
    kubernetesName,
    gates: goesBack ? { etcd: false, ready: false } : plan.gates,
    mayBeRenamed: Boolean(change?.resumed || change?.renames),
  };
}

/** A job, with its node and its record as they have just been read. */
export interface NodeContext extends ChangeJob {
  target: AuthenticatedTarget;
  stored: Versioned<RollRecord | undefined>;
  state: NodeState;
  /** Goes into the record with its next write. */
  notes?: Notes;
}

const BUDGETS = {
  reach: { type: 'NodeUnreachable', outcome: 'was not changed' },
  drain: { type: 'DrainTimeout', outcome: 'was not drained, and so was not rebooted' },
  converge: { type: 'ConvergenceTimeout', outcome: 'did not come back' },
} as const;

function consoleHint(node: NodeRef): string {
  return `Look at its console, or at: ${talosctlOn('dmesg', node)}. Once it is back, or its config is corrected, run: firstboot up`;
}

function upgradeHint(node: NodeRef): string {
  return `Look at its console, or at: ${talosctlOn('dmesg', node)}. If it hangs as it shuts down, cycle its power. If the new Talos does not boot, choose the old one in its boot menu. Then run: firstboot up`;
}

/** `reason` completes "waiting for". */
export function waitFor(
  { spec, node, call }: ChangeJob,
  budget: keyof typeof BUDGETS,
  phase: string,
  reason: string,
  next = (call.kind === 'talos' && budget === 'converge' ? upgradeHint : consoleHint)(node),
): Wait {
  const { outcome } = BUDGETS[budget];
  const type = call.kind !== 'config' && budget === 'converge' ? 'UpgradeFailed' : BUDGETS[budget].type;
  return {
    budget: budget === 'drain' ? spec.roll.drainTimeout : spec.timeouts[budget],
    phase,
    reason,
    timeout: (waited) => nodeProblem(type, node, `${outcome}: waited ${waited} for ${reason}`, next),
  };
}

export function notBack(node: NodeRef, evidence: string): ProblemError {
  return new ProblemError(nodeProblem('ConvergenceTimeout', node, evidence, consoleHint(node)));
}

export function trialIsOver({ cluster, spec }: ChangeJob, sent: Sent | undefined): boolean {
  return sent?.what === 'try' && cluster.now() > sent.at + toMs(spec.roll.tryTimeout);
}

function whileAbsent(job: ChangeJob, machine: NotRunning, sent: Sent | undefined): Wait {
  const { node } = job;
  if (machine.state === 'maintenance')
    throw notBack(node, 'is in maintenance mode and has lost its config. A roll installs no machine');
  if (machine.state === 'foreign') throw new ProblemError(foreignProblem(node));
  const { reason } = machine;
  if (trialIsOver(job, sent)) {
    const evidence = `stopped answering after it tried its new config (${reason}). That was not committed, so Talos rolls it back`;
    throw notBack(node, evidence);
  }
  if (!sent) return waitFor(job, 'reach', 'checking', `its Talos API: ${reason}`);
  return waitFor(job, 'converge', sent.what === 'reboot' ? 'rebooting' : 'applying', `its Talos API: ${reason}`);
}

/** Reads the node until `look` is done. While the node does not answer or is going down, that is the wait. */
export function pollNode<T>(job: ChangeJob, look: (context: NodeContext) => Promise<Look<T>>): Promise<T> {
  const { cluster, spec, node, movesFrom } = job;
  const leastMs = node.role === 'controlplane' ? 200 : Math.max(200, 20 * spec.roll.workerBatch);
  return poll(cluster, { budget: spec.timeouts.converge, leastMs }, async () => {
    const stored = await rollRecord(cluster.store, spec, node).read();
    const upgrade = job.call.kind === 'talos' ? openPart(stored.value)?.upgrade : undefined;
    const sent = sentFor(stored.value, job.to) ?? (upgrade && ({ what: 'reboot', at: upgrade.at } as const));
    const readAt = async (address: string, by = cluster): Promise<[AuthenticatedTarget, NodeState | NotRunning]> => {
      const target = await dial(by, address, node.role);
      return [target, await readNodeState(by, target, job.to, stored.value)];
    };
    // A node that moves is at its new address only after its reboot, and anyone may have its old one by then.
    const moved =
      movesFrom && sent?.what === 'reboot' ? await readAt(node.address, withShortCalls(cluster)) : undefined;
    const earlier = moved?.[1].state === 'running' ? moved : await readAt(movesFrom ?? node.address);
    const [target, state] = moved && earlier[1].state !== 'running' ? moved : earlier;
    if (state.state !== 'running') return whileAbsent(job, state, sent);
    if (isUp(state.stage)) return look({ ...job, target, stored, state });
    return waitFor(job, sent ? 'converge' : 'reach', 'rebooting', `it to leave the stage "${state.stage}"`);
  });
}

/** The config that the job brings the node to: its pin, or a stage on the way, which keeps images that the node has. */
export async function wantedConfig(context: NodeContext): Promise<string> {
  const { cluster, spec, node, state, held } = context;
  const pinned = await readPinnedConfig(cluster, spec, node);
  if (!held) return pinned;
  const text = holdBack(pinned, held, imagesOf(documentsOf(state.activeText) ?? [], node.role));
  if (text !== undefined && digestOf(text) === context.to) return text;
  const evidence = 'has other images of Kubernetes than the plan showed. It was left as it is';
  throw new ProblemError(nodeProblem('ConfigDrift', node, evidence, 'See the new plan with: firstboot up'));
}

/** Writes the node's record by compare-and-set. Returns a wait if another attempt has written since it was read. */
export async function writeRecord(
  context: NodeContext,
  sent: Omit<Sent, 'at'> | undefined,
  state: RollRecord['state'] = 'open',
): Promise<Wait | undefined> {
  const { cluster, spec, node, stored } = context;
  const ailing =
    stored.value?.state === 'open' ? stored.value.ailing : node.role === 'controlplane' && !context.state.etcdMember;
  const record = { formatVersion: 1, state, digest: context.to, runId: cluster.runId, ailing } as const;
  const upgrade = upgradeToKeep({ ...context.state, record: stored.value }, state === 'open');
  const { versionsBefore } = openPart(stored.value) ?? {};
  const expected = expectedFor(stored.value, context.to);
  const notes = state === 'open' ? { upgrade, expected, versionsBefore, ...context.notes } : { upgrade };
  const written = await rollRecord(cluster.store, spec, node).write(
    { ...record, ...notes, ...(sent && { sent: { ...sent, at: cluster.now() } }) },
    stored.version,
  );
  if (!written) return waitFor(context, 'reach', 'checking', 'another attempt that works on it to end', 'Start again.');
  context.stored = written;
  return undefined;
}

/** Throws unless the machine at the node's address is the one that the plan showed. */
export async function checkMachine(context: NodeContext): Promise<Wait | undefined> {
  const { cluster, node, target, hardware } = context;
  if (!hardware) return undefined;
  const answer = await cluster.talos.read(target, IDENTITY);
  if (!answer.ok) return waitFor(context, 'reach', 'checking', `its hardware identity: ${answer.reason}`);
  const found = hardwareOf(answer.value.resources);
  if (sameHardware(found, hardware)) return undefined;
  const evidence = `is no longer the machine that the plan showed: expected ${describeHardware(hardware)}, found ${describeHardware(found)}. The one there now was sent nothing`;
  throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the DHCP leases, then start again.'));
}

/** Whether a recorded call may still take down the node in its present boot. A removal by id names no boot. */
export function callIsDue({ cluster, stored, state }: NodeContext): boolean {
  return rebootMayArrive(cluster, stored.value) && [undefined, state.bootId].includes(stored.value?.sent?.bootId);
}

/** A roll may reach a node hours after its plan, so the node is held to that again before each call. */
export function checkApproval({ node, state, from, to, reboot }: NodeContext, reboots: boolean): void {
  const problem = unapprovedChange({ ...node, configDigest: to }, { from, reboot }, state.active, reboots);
  if (problem) throw new ProblemError(problem);
}

async function guardVote(
  { cluster, node, state, target, controlPlanes }: NodeContext,
  down: boolean,
): Promise<Wait | undefined> {
  if (node.role !== 'controlplane' || (!down && !state.etcdMember)) return undefined;
  const own = { name: node.name, address: target.address };
  return guardQuorum(
    cluster,
    own,
    controlPlanes.map((it) => (it.name === node.name ? own : it)),
    down,
  );
}

export interface RollCall<T> {
  /** What the call does to the node's vote in etcd: `lost` for a while, only `at-risk`, or `kept`. */
  vote: 'lost' | 'at-risk' | 'kept';
  /** Runs once the guard has passed, such as staging a config. A wait holds the call back. */
  prepare?: () => Promise<Wait | undefined>;
  /** Undefined for a call that changes nothing that runs, which the context's notes tell of. */
  record: Omit<Sent, 'at'> | undefined;
  call: () => Promise<T>;
}

/** Counts the votes, and then makes a call that the node's record tells of. */
export async function callNode<T>(
  context: NodeContext,
  { vote, prepare, record, call }: RollCall<T>,
): Promise<{ sent: T } | Wait> {
  const { cluster } = context;
  const age = vote === 'kept' ? undefined : stopwatch(cluster);
  const upgrade = upgradeToKeep(context.state, true);
  let held = (vote === 'kept' ? undefined : await guardVote(context, vote === 'lost')) ?? (await prepare?.());
  if (held) return held;
  const result = await guardedCall(cluster, {
    age,
    call,
    record: async () => !(held = await writeRecord(context, record)),
  });
  if ('sent' in result) return result;
  if (result.unsent === 'too-old') await writeRecord({ ...context, notes: { upgrade } }, undefined);
  return held ?? waitFor(context, 'reach', 'guarding', 'a look at the control planes that is recent enough to act on');
}
