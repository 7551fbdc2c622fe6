// What the activities of `changeNode` share. Each goes by the node and its record alone, so it resumes anywhere.
import { rollRecord } from '../../adapters/store/catalog.js';
import type { Versioned } from '../../adapters/store/record.js';
import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { foreignProblem } from '../../domain/preflight/node-plan.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import type { ChangeJob } from '../../domain/roll/job.js';
import { type RollRecord, type Sent, sentFor } from '../../domain/roll/record.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { nodeTarget } from '../node/calls.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import { isUp, type NodeAbsent, type NodeState, readNodeState } from './node-state.js';

/** A job, with its node and its record as they have just been read. */
export interface NodeContext extends ChangeJob {
  step: Step;
  target: AuthenticatedTarget;
  stored: Versioned<RollRecord | undefined>;
  state: NodeState;
}

const BUDGETS = {
  reach: { type: 'NodeUnreachable', outcome: 'was not changed' },
  drain: { type: 'DrainTimeout', outcome: 'was not drained, and so was not rebooted' },
  converge: { type: 'ConvergenceTimeout', outcome: 'did not come back' },
} as const;

function consoleHint(node: NodeRef): string {
  return `Look at its console, or at: ${talosctlOn('dmesg', node)}. Once it is back, or its config is corrected, run: firstboot up`;
}

/** `reason` completes "waiting for". */
export function waitFor(
  { access, settings, node }: ChangeJob,
  budget: keyof typeof BUDGETS,
  phase: string,
  reason: string,
  next = consoleHint(node),
): Wait {
  const { type, outcome } = BUDGETS[budget];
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
    const sent = sentFor(stored.value, node.configDigest);
    if (state.state !== 'ours') return whileAbsent(step, job, state, sent);
    if (isUp(state.stage)) return look({ ...job, step, target, stored, state });
    return waitFor(job, sent ? 'converge' : 'reach', 'rebooting', `it to leave the stage "${state.stage}"`);
  });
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
  const written = await rollRecord(step.store, access, node).write(
    { ...record, ...(sent && { sent: { ...sent, at: step.now() } }) },
    stored.version,
  );
  if (!written) return waitFor(context, 'reach', 'checking', 'another attempt that works on it to end', 'Start again.');
  context.stored = written;
  return undefined;
}
