// The calls that change a node. Each rests on a look, a guard and a record of this very attempt.
import type { ApplyOptions } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { FIX_CONFIG } from '../../domain/preflight/configs.js';
import { nodeProblem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { unapprovedChange } from '../../domain/roll/approval.js';
import { type Judgement, rebootRefusal } from '../../domain/roll/change.js';
import { quorumRisk } from '../../domain/roll/quorum.js';
import { sentFor } from '../../domain/roll/record.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { configDigestOf } from '../node/observe.js';
import { readPinnedConfig } from '../store/secrets.js';
import { judge } from './judge.js';
import { drain } from './kubernetes.js';
import { note, type Turn, type Wait, waitFor } from './turn.js';

/** A roll may reach a node hours after its plan, so the approval is checked again on each look that sends. */
function requireApproval({ node, seen }: Turn, reboots: boolean): void {
  const problem = unapprovedChange(node, seen.active, reboots);
  if (problem) throw new ProblemError(problem);
}

async function guard(
  { step, access, node, target, seen, controlPlanes, settings }: Turn,
  down: boolean,
): Promise<Wait | undefined> {
  if (node.role !== 'controlplane' || (!down && !seen.etcdMember)) return undefined;
  const evidence = await gatherEvidence(step, access, target.credentials, controlPlanes);
  const risk = quorumRisk(node, evidence, { down, allowDowntime: settings.allowDowntime });
  if (risk?.final) throw new ProblemError(risk.problem);
  return risk && { budget: 'reach', phase: 'guarding', reason: risk.reason, timeout: () => risk.problem };
}

/** Sends the pinned config, always in a mode that cannot reboot the node. Undefined where it may have been taken. */
async function apply(
  turn: Turn,
  options: ApplyOptions & { mode: 'no-reboot' | 'staged' | 'try' },
  undo?: () => Promise<unknown>,
): Promise<Wait | undefined> {
  const { step, access, node, target } = turn;
  const result = await step.talos.apply(target, await readPinnedConfig(step, access, node), options);
  if (result.outcome !== 'refused') return undefined;
  await undo?.();
  if (result.why === 'needs-reboot') {
    if (node.mode !== 'auto' || turn.sendOnly) throw new ProblemError(rebootRefusal(node, []));
    turn.learnt.needsReboot = true;
  } else if (result.why !== 'busy' && result.why !== 'not-reached') {
    throw new ProblemError(
      nodeProblem(
        'InvalidConfig',
        node,
        `refused its config, and runs the one that it had: ${result.reason}`,
        FIX_CONFIG,
      ),
    );
  }
  return waitFor(node, 'reach', 'applying', `it to take its config: ${result.reason}`);
}

/** Saves the pin for the next boot, and reads it back. Undefined once it is saved. */
async function stage(turn: Turn): Promise<Wait | undefined> {
  const { step, node, target, seen } = turn;
  if (seen.saved === node.configDigest) return undefined;
  const refused = await apply(turn, { mode: 'staged' });
  if (refused) return refused;
  const saved = await step.talos.read(target, ['persistentConfig']);
  if (saved.ok && configDigestOf(saved.value.resources.persistentConfig) === node.configDigest) return undefined;
  return waitFor(
    node,
    'converge',
    'applying',
    `it to report its config as saved${saved.ok ? '' : `: ${saved.reason}`}`,
  );
}

/**
 * Stages the config and then reboots, on every Talos: 1.14 has no mode that reboots, and this way the node runs its pin
 * only once it has rebooted.
 */
export async function reboot(turn: Turn): Promise<Wait> {
  const { step, node, target, stored, gates } = turn;
  requireApproval(turn, true);
  if (node.role === 'worker' && gates.etcd) {
    const open = stored.record?.state === 'open' && stored.record.digest === node.configDigest;
    const busy = (open ? undefined : await note(turn, undefined)) ?? (await drain(turn));
    if (busy) return busy;
  }
  const bootId = await step.talos.bootId(target);
  if (!bootId.ok) return waitFor(node, 'reach', 'checking', `its boot id: ${bootId.reason}`);
  const held =
    (await guard(turn, true)) ?? (await stage(turn)) ?? (await note(turn, { what: 'reboot', bootId: bootId.value }));
  if (held) return held;
  const answer = await step.talos.reboot(target);
  return waitFor(
    node,
    'converge',
    'rebooting',
    answer.ok ? 'it to reboot' : `it to reboot, after a call without a reply (${answer.reason})`,
  );
}

async function applyLive(turn: Turn, { effect, rekey }: Judgement): Promise<Wait> {
  const { node, stored, settings, controlPlanes } = turn;
  const state = stored.record?.state ?? 'closed';
  const what = effect === 'try' ? 'try' : 'live';
  // A peer's new key touches only the link to that peer, which is down already.
  const risk = rekey === 'peer' ? undefined : await guard(turn, rekey === 'own' && controlPlanes.length > 1);
  const options =
    what === 'try'
      ? ({ mode: what, tryTimeoutMs: toMs(settings.tryTimeout) } as const)
      : ({ mode: 'no-reboot' } as const);
  const held = risk ?? (await note(turn, { what })) ?? (await apply(turn, options, () => note(turn, undefined, state)));
  return held ?? waitFor(node, 'converge', 'applying', 'it to report its pinned config');
}

/** Brings a node that runs another config a step nearer to its pin. Undefined once it is staged, in that mode. */
export async function change(turn: Turn): Promise<Wait | undefined> {
  const { step, access, node, seen, onMesh, learnt } = turn;
  requireApproval(turn, false);
  const judged = judge(node, seen, await readPinnedConfig(step, access, node), onMesh);
  throwIfAny(judged.problems);
  if (judged.effect === 'stage') return stage(turn);
  return judged.effect === 'reboot' || learnt.needsReboot ? reboot(turn) : applyLive(turn, judged);
}

/** A change to the network takes a moment to bite, so a tried config is left alone for this share of its time. */
const TRIAL_SHARE = 1 / 6;

/** Saves the pin on a node that runs it: it commits a tried config, or overwrites another that was staged. */
export async function save(turn: Turn): Promise<Wait> {
  const { step, node, stored, settings } = turn;
  const sent = sentFor(stored.record, node.configDigest);
  if (sent?.what === 'try' && step.now() < sent.at + toMs(settings.tryTimeout) * TRIAL_SHARE) {
    return waitFor(node, 'converge', 'trying', 'it to keep answering with the tried config');
  }
  const held = (await note(turn, { what: 'commit' })) ?? (await apply(turn, { mode: 'no-reboot' }));
  return held ?? waitFor(node, 'converge', 'committing', 'it to report its config as saved');
}
