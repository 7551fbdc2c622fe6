// What the activities of `changeNode` share. Each goes by the node and its record alone, so it resumes anywhere.
import { digestOf } from '../../adapters/digest.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { Versioned } from '../../adapters/store/record.js';
import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { foreignProblem } from '../../domain/preflight/node-plan.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { type ChangeJob, pinnedNode } from '../../domain/roll/job.js';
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
import { holdBack } from '../../domain/upgrade/hold-back.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { nodeTarget } from '../node/calls.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readPinnedConfig, readTalosconfig } from '../store/secrets.js';
import { documentsOf, isUp, type NodeAbsent, type NodeState, readNodeState } from './node-state.js';

/** A job, with its node and its record as they have just been read. */
export interface NodeContext extends ChangeJob {
  step: Step;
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
  { access, settings, node, call }: ChangeJob,
  budget: keyof typeof BUDGETS,
  phase: string,
  reason: string,
  next = (call.kind === 'talos' && budget === 'converge' ? upgradeHint : consoleHint)(node),
): Wait {
  const { outcome } = BUDGETS[budget];
  const type = call.kind !== 'config' && budget === 'converge' ? 'UpgradeFailed' : BUDGETS[budget].type;
  return {
    budget: budget === 'drain' ? settings.drainTimeout : access.timeouts[budget],
    phase,
    reason,
    timeout: (waited) => nodeProblem(type, node, `${outcome}: waited ${waited} for ${reason}`, next),
  };
}

export function notBack(node: NodeRef, evidence: string): ProblemError {
  return new ProblemError(nodeProblem('ConvergenceTimeout', node, evidence, consoleHint(node)));
}

export function trialIsOver(step: Step, { settings }: ChangeJob, sent: Sent | undefined): boolean {
  return sent?.what === 'try' && step.now() > sent.at + toMs(settings.tryTimeout);
}

function whileAbsent(step: Step, job: ChangeJob, { state, reason }: NodeAbsent, sent: Sent | undefined): Wait {
  const { node } = job;
  if (state === 'maintenance')
    throw notBack(node, 'is in maintenance mode and has lost its config. A roll installs no machine');
  if (state === 'foreign') throw new ProblemError(foreignProblem(node));
  if (trialIsOver(step, job, sent)) {
    const evidence = `stopped answering after it tried its new config (${reason}). That was not committed, so Talos rolls it back`;
    throw notBack(node, evidence);
  }
  if (!sent) return waitFor(job, 'reach', 'checking', `its Talos API: ${reason}`);
  return waitFor(job, 'converge', sent.what === 'reboot' ? 'rebooting' : 'applying', `its Talos API: ${reason}`);
}

/** Reads the node until `look` is done. While the node does not answer or is going down, that is the wait. */
export function pollNode<T>(step: Step, job: ChangeJob, look: (context: NodeContext) => Promise<Look<T>>): Promise<T> {
  const { access, node, settings } = job;
  const leastMs = node.role === 'controlplane' ? 200 : Math.max(200, 20 * settings.workerBatch);
  let credentials: TalosCredentials | undefined;
  return poll(step, { budget: access.timeouts.converge, leastMs }, async () => {
    credentials ??= (await readTalosconfig(step, access)).credentials;
    const stored = await rollRecord(step.store, access, node).read();
    const target = nodeTarget(step, access, node.role, node.address, credentials);
    const state = await readNodeState(step, target, node.configDigest, stored.value);
    const upgrade = job.call.kind === 'talos' ? openPart(stored.value)?.upgrade : undefined;
    const sent = sentFor(stored.value, node.configDigest) ?? (upgrade && ({ what: 'reboot', at: upgrade.at } as const));
    if (state.state !== 'ours') return whileAbsent(step, job, state, sent);
    if (isUp(state.stage)) return look({ ...job, step, target, stored, state });
    return waitFor(job, sent ? 'converge' : 'reach', 'rebooting', `it to leave the stage "${state.stage}"`);
  });
}

/** The config that the job brings the node to: its pin, or a stage on the way, which keeps images that the node has. */
export async function wantedConfig(context: NodeContext): Promise<string> {
  const { step, access, node, state, stage } = context;
  const pinned = await readPinnedConfig(step, access, pinnedNode(context));
  if (!stage) return pinned;
  const text = holdBack(pinned, stage.held, imagesOf(documentsOf(state.activeText) ?? [], node.role));
  if (text !== undefined && digestOf(text) === node.configDigest) return text;
  const evidence = 'has other images of Kubernetes than the plan showed. It was left as it is';
  throw new ProblemError(nodeProblem('ConfigDrift', node, evidence, 'See the new plan with: firstboot up'));
}

/** Writes the node's record by compare-and-set. Returns a wait if another attempt has written since it was read. */
export async function writeRecord(
  context: NodeContext,
  sent: Omit<Sent, 'at'> | undefined,
  state: RollRecord['state'] = 'open',
): Promise<Wait | undefined> {
  const { step, access, node, stored } = context;
  const ailing =
    stored.value?.state === 'open' ? stored.value.ailing : node.role === 'controlplane' && !context.state.etcdMember;
  const record = { formatVersion: 1, state, digest: node.configDigest, runId: step.runId, ailing } as const;
  const upgrade = upgradeToKeep({ ...context.state, record: stored.value }, state === 'open');
  const { versionsBefore } = openPart(stored.value) ?? {};
  const expected = expectedFor(stored.value, node.configDigest);
  const notes = state === 'open' ? { upgrade, expected, versionsBefore, ...context.notes } : { upgrade };
  const written = await rollRecord(step.store, access, node).write(
    { ...record, ...notes, ...(sent && { sent: { ...sent, at: step.now() } }) },
    stored.version,
  );
  if (!written) return waitFor(context, 'reach', 'checking', 'another attempt that works on it to end', 'Start again.');
  context.stored = written;
  return undefined;
}
