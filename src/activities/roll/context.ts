// What the activities of `changeNode` share. Each goes by the node and its record alone, so it resumes anywhere.
import { digestOf } from '../../adapters/digest.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { Versioned } from '../../adapters/store/record.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { toMs } from '../../domain/duration.js';
import { describeHardware, sameHardware } from '../../domain/identity.js';
import { isUp } from '../../domain/machine.js';
import { unapprovedChange } from '../../domain/plan/held.js';
import { foreignProblem } from '../../domain/plan/nodes.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import {
  expectedFor,
  type Notes,
  openPart,
  type RollRecord,
  type Sent,
  sentFor,
  upgradeToKeep,
} from '../../domain/roll/record.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { imagesOf } from '../../domain/upgrade/components.js';
import { holdBack } from '../../domain/upgrade/software.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { dial, withShortCalls } from '../cluster.js';
import { rebootMayArrive } from '../guard.js';
import { type NodeState, type NotRunning, readNodeState } from '../machine.js';
import { hardwareOf, IDENTITY } from '../resources.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';
import { readPinnedConfig } from '../secrets.js';
import type { ChangeJob } from './job.js';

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
  const { cluster, spec, node, movesFrom, batchSize } = job;
  const leastMs = node.role === 'controlplane' ? 200 : Math.max(200, 20 * batchSize);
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
  const text = holdBack(pinned, held, imagesOf(documentsIn(state.activeText), node.role));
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
