import { toMs } from '../../domain/duration.js';
import { laggards } from '../../domain/etcd-membership.js';
import { foreignProblem } from '../../domain/preflight/node-plan.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { debtOf, type RollRecord, type Sent, sentFor } from '../../domain/roll/record.js';
import type { RollAction, RollNode } from '../../domain/roll/types.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { nodeTarget } from '../node/calls.js';
import { readTalosconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { readmit } from './kubernetes.js';
import { readRecord } from './records.js';
import { change, reboot, save } from './send.js';
import { isUp, type NoSight, sight } from './sight.js';
import { consoleHint, note, type Progress, type Roll, type Turn, type Wait, waitFor } from './turn.js';

/** Sending a live config twice does no harm, so a lost one is made up for soon. */
const RESEND_LIVE_MS = 2000;

function notBack(node: RollNode, evidence: string): ProblemError {
  return new ProblemError(nodeProblem('ConvergenceTimeout', node, evidence, consoleHint(node)));
}

function trialIsOver(step: Step, { settings }: Roll, sent: Sent | undefined): boolean {
  return sent?.what === 'try' && step.now() > sent.at + toMs(settings.tryTimeout);
}

function unseen(step: Step, roll: Roll, node: RollNode, { state, reason }: NoSight, sent: Sent | undefined): Wait {
  if (state === 'maintenance')
    throw notBack(node, 'is in maintenance mode and has lost its config. A roll installs no machine');
  if (state === 'foreign') throw new ProblemError(foreignProblem(node));
  if (trialIsOver(step, roll, sent))
    throw notBack(
      node,
      `stopped answering after it tried its new config (${reason}). That was not committed, so Talos rolls it back`,
    );
  if (!sent) return waitFor(node, 'reach', 'checking', `its Talos API: ${reason}`);
  return waitFor(node, 'converge', sent.what === 'reboot' ? 'rebooting' : 'applying', `its Talos API: ${reason}`);
}

/** A call whose effect does not show yet may still be on its way, and is not repeated until it has had its time. */
async function awaitEarlierCall(turn: Turn, sent: Sent): Promise<Wait | undefined> {
  const { step, access, node, seen, target, stored } = turn;
  const ours = stored.record?.runId === step.runId;
  if (sent.what === 'reboot' && seen.bootId !== sent.bootId) {
    // The config was read before the boot id, and may be the earlier boot's.
    const again = await sight(step, target, node.configDigest, stored.record);
    if (again.state !== 'ours' || again.active === node.configDigest)
      return waitFor(node, 'converge', 'booting', 'it to report its config');
    if (ours) throw notBack(node, `rebooted, but runs a config that is not its pin (its digest is ${again.active})`);
  }
  if (ours && trialIsOver(step, turn, sent))
    throw notBack(
      node,
      'did not keep answering with the tried config until it could be committed, and runs its earlier one',
    );
  const patience = sent.what === 'reboot' || sent.what === 'try' ? toMs(access.timeouts.call) : RESEND_LIVE_MS;
  // A second try would make the tried config the one to roll back to, so a run sends only one.
  if (step.now() >= sent.at + patience && !(ours && sent.what === 'try')) return undefined;
  return sent.what === 'reboot'
    ? waitFor(node, 'converge', 'rebooting', 'it to reboot')
    : waitFor(node, 'converge', 'applying', 'it to report its pinned config');
}

async function awaitReturn(turn: Turn): Promise<Wait | undefined> {
  const { step, access, node, target, seen, gates, stored } = turn;
  if (seen.convergence.state === 'waiting') return waitFor(node, 'converge', 'booting', seen.convergence.reason);
  if (!gates.etcd || (stored.record?.ailing && stored.record.sent?.what !== 'reboot')) return undefined;
  if (node.role === 'controlplane') {
    const rejoining = (reason: string, remedy: string): Wait =>
      waitFor(node, 'converge', 'rejoining', reason, `${remedy}. Then run: firstboot up`);
    if (!seen.etcdMember)
      return rejoining('its etcd to be healthy', `See why with: ${talosctlOn('service etcd', node)}`);
    const evidence = await gatherEvidence(step, access, target.credentials, [node]);
    const [laggard] = laggards(evidence, new Map([[node.address, node.clusterAddress]]));
    if (laggard) return rejoining(`its vote in etcd: ${laggard.reason}`, laggard.remedy);
  }
  return readmit(turn, gates.ready);
}

function actionOf(record: RollRecord | undefined): RollAction {
  if (!record?.sent) return 'unchanged';
  return record.sent.what === 'reboot' ? 'rebooted' : 'updated';
}

async function finish(turn: Turn): Promise<Progress> {
  const { node, seen, stored, sendOnly } = turn;
  const sent = sentFor(stored.record, node.configDigest);
  const done = seen.active === node.configDigest ? actionOf(sent && stored.record) : 'staged';
  if (sendOnly || stored.record?.state !== 'open') return { done };
  return (await awaitReturn(turn)) ?? (await note(turn, sent, 'closed')) ?? { done };
}

/** Looks at a node and takes its next step. It goes by the node and its record alone, so it resumes anywhere. */
export async function advance(step: Step, roll: Roll, node: RollNode, learnt: Turn['learnt']): Promise<Progress> {
  const { access } = roll;
  const pin = node.configDigest;
  const [{ credentials }, stored] = await Promise.all([readTalosconfig(step, access), readRecord(step, access, node)]);
  const { record } = stored;
  if (
    record?.state === 'closed' &&
    record.sent &&
    record.runId === step.runId &&
    record.digest === pin &&
    node.mode !== 'staged'
  ) {
    return { done: actionOf(record) };
  }
  const target = nodeTarget(step, access, node.role, node.address, credentials);
  const seen = await sight(step, target, pin, record);
  const sent = sentFor(record, pin);
  if (seen.state !== 'ours') return unseen(step, roll, node, seen, sent);
  if (!isUp(seen.stage)) {
    return waitFor(node, sent ? 'converge' : 'reach', 'rebooting', `it to leave the stage "${seen.stage}"`);
  }
  const turn: Turn = { ...roll, step, node, target, stored, seen, learnt };
  switch (debtOf(seen, pin)) {
    case 'config':
      return (sent && (await awaitEarlierCall(turn, sent))) ?? (await change(turn)) ?? finish(turn);
    case 'reboot':
      return (sent && (await awaitEarlierCall(turn, sent))) ?? reboot(turn);
    case 'save':
      return save(turn);
    case 'return':
    case 'none':
      return finish(turn);
  }
}
