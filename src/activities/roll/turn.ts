import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { nodeProblem, type Problem, type ProblemType } from '../../domain/problems.js';
import type { RollRecord, Sent } from '../../domain/roll/record.js';
import type { Gates, RollAction, RollNode } from '../../domain/roll/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { Member } from '../../domain/spec/views.js';
import { talosctlOn } from '../../domain/verify/report.js';
import type { KubeconfigAccess } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { type StoredRecord, writeRecord } from './records.js';
import type { Sight } from './sight.js';

export interface Roll {
  access: KubeconfigAccess;
  settings: Spec['roll'];
  /** The configured control planes. */
  controlPlanes: Member[];
  gates: Gates;
  onMesh: boolean;
  /** The nodes only get their configs, and a later pass waits for them to be back. */
  sendOnly: boolean;
}

/** One look at one node, and what it may do on the strength of it. */
export interface Turn extends Roll {
  step: Step;
  node: RollNode;
  target: AuthenticatedTarget;
  stored: StoredRecord;
  seen: Sight;
  /** Lasts for the attempt. Set once Talos has said that a change which was foreseen as live needs a reboot. */
  learnt: { needsReboot: boolean };
}

/** Each kind of wait has a budget of its own. */
export type Budget = 'reach' | 'drain' | 'converge';

export interface Wait {
  budget: Budget;
  phase: string;
  reason: string;
  timeout: (waited: string) => Problem;
}

export type Progress = Wait | { done: RollAction };

export function consoleHint(node: RollNode): string {
  return `Look at its console, or at: ${talosctlOn('dmesg', node)}. Once it is back, or its config is corrected, run: firstboot up`;
}

const TIMEOUT_TYPES: Record<Budget, ProblemType> = {
  reach: 'NodeUnreachable',
  drain: 'DrainTimeout',
  converge: 'ConvergenceTimeout',
};

/** `reason` completes "waiting for". */
export function waitFor(node: RollNode, budget: Budget, phase: string, reason: string, next = consoleHint(node)): Wait {
  const verb = {
    reach: 'was not changed',
    drain: 'was not drained, and so was not rebooted',
    converge: 'did not come back',
  }[budget];
  return {
    budget,
    phase,
    reason,
    timeout: (waited) => nodeProblem(TIMEOUT_TYPES[budget], node, `${verb}: waited ${waited} for ${reason}`, next),
  };
}

/** Records a debt before it arises. Returns a wait if another attempt has got in first. */
export async function note(
  turn: Turn,
  sent: Omit<Sent, 'at'> | undefined,
  state: RollRecord['state'] = 'open',
): Promise<Wait | undefined> {
  const { step, access, node, stored, seen } = turn;
  const ailing =
    stored.record?.state === 'open' ? stored.record.ailing : node.role === 'controlplane' && !seen.etcdMember;
  const record = {
    formatVersion: 1 as const,
    state,
    digest: node.configDigest,
    runId: step.runId,
    ailing,
    ...(sent && { sent: { ...sent, at: step.now() } }),
  };
  if (await writeRecord(step, access, node, stored, record)) return undefined;
  return waitFor(node, 'reach', 'checking', 'another attempt that works on it to end', 'Start again.');
}
