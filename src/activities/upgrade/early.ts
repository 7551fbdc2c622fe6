// An install before the drain, and how it is taken back.
import { mapBounded } from '../../adapters/each.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { type StepOf, stepsOf } from '../../domain/plan/steps.js';
import { label, nodeProblem, type Problem, ProblemError } from '../../domain/problems.js';
import { owedInstaller, upgradeToKeep } from '../../domain/roll/record.js';
import type { StepRef } from '../authority.js';
import { askKubernetes, dial, type PlannedCluster, withNewBudget } from '../cluster.js';
import { confirmLock } from '../lock.js';
import { callIsDue, checkMachine, pollNode, waitFor, writeRecord } from '../roll/context.js';
import { type ChangeJob, changeJob, type TalosJob } from '../roll/job.js';
import { findNode } from '../roll/turn.js';
import { collecting, despiteOutages, type Look, type Wait } from '../runtime/poll.js';
import { type InstallOutcome, installTalos } from './talos.js';

const PUT_BACKS_AT_ONCE = 20;

function slowly({ spec }: ChangeJob, target: AuthenticatedTarget): AuthenticatedTarget {
  return { ...target, timeoutMs: toMs(spec.timeouts.converge) };
}

const PULL = { namespace: 'system', flow: 'lifecycle' } as const;

/** Only a node that has its way back at hand is installed while it serves. */
export async function installEarly(job: TalosJob): Promise<InstallOutcome> {
  const { cluster, node, call, movesFrom } = job;
  if (call.back === undefined) return 'later';
  const target = await despiteOutages(cluster, job.spec.timeouts.reach, () =>
    dial(cluster, movesFrom ?? node.address, node.role),
  );
  cluster.waiting({ phase: 'upgrading', reason: 'it to pull the Talos that it runs, which is its way back' });
  const pulled = await cluster.talos.pullImage(slowly(job, target), call.back, PULL);
  return pulled.outcome === 'accepted' ? installTalos({ ...job, call: { ...call, early: true } }) : 'later';
}

function installBack(job: ChangeJob, image: string): Promise<void> {
  return pollNode(job, async (context): Promise<Look<void>> => {
    const { cluster, node, state, target } = context;
    const upgrade = owedInstaller(state) === undefined ? undefined : upgradeToKeep(state, true);
    if (!upgrade) return { done: undefined };
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
    const waiting = (reason: string): Wait => ({
      ...waitFor(job, 'converge', 'upgrading', `it to install ${image}: ${reason}`),
      pauseMs: 1000,
    });
    // From here on only a reboot would tell which of the two is on its disk.
    const held =
      (await checkMachine(context)) ??
      (await writeRecord({ ...context, notes: { upgrade: { ...upgrade, state: 'sent' } } }, undefined));
    if (held) return held;
    const pulled = await cluster.talos.pullImage(slowly(job, target), image, PULL);
    if (pulled.outcome !== 'accepted') return waiting(pulled.reason);
    await confirmLock(cluster);
    const answer = await cluster.talos.installUpgrade(slowly(job, target), pulled.name ?? image, state.activeText);
    if (answer.outcome === 'refused' && answer.why !== 'busy' && answer.why !== 'not-reached')
      throw new ProblemError(
        nodeProblem(
          'UpgradeFailed',
          node,
          `did not install ${image}: ${answer.reason}`,
          'Mend that, and run: firstboot up',
        ),
      );
    if (answer.outcome !== 'accepted') return waiting(answer.reason);
    // An open record is what has a later run lift the cordon.
    const found = await askKubernetes(cluster, (api) => findNode(cluster, api, node, job.kubernetesName));
    const closed = found.ok && !found.value?.cordonedByUs;
    await rollRecord(cluster.store, job.spec, node).update(
      (record) => record && { ...record, upgrade: undefined, sent: undefined, state: closed ? 'closed' : 'open' },
    );
    return { done: undefined };
  });
}

export function putBack(
  cluster: PlannedCluster,
  { node, hardware, image }: StepOf<'putBack'>,
  input: StepRef,
): Promise<void> {
  const step = {
    kind: 'update',
    node,
    hardware,
    from: '',
    to: '',
    effect: 'live',
    drain: false,
    reboot: false,
  } as const;
  return installBack(changeJob(cluster, step, input), image);
}

/** For a run that stops or waits. Returns a sentence for each node that would still boot into the new Talos. */
export async function putAllBack(cluster: PlannedCluster, input: StepRef): Promise<string[]> {
  const { store, spec, plan } = cluster;
  const left = await mapBounded(stepsOf(plan.steps, 'update'), PUT_BACKS_AT_ONCE, async (step) => {
    const { node, talos } = step;
    const problems: Problem[] = [];
    const record =
      talos?.back && (await despiteOutages(cluster, input.reach, () => rollRecord(store, spec, node).read())).value;
    // A node that has been told to reboot is past that.
    if (
      !talos?.back ||
      !record ||
      record.upgrade?.flow !== 'lifecycle' ||
      record.upgrade.state === 'done' ||
      record.sent
    )
      return [];
    const { back } = talos;
    await collecting(problems, () => installBack(changeJob(withNewBudget(cluster), step, input), back));
    return problems.map(({ message }) => `${label(node)} may start Talos ${talos.to} at its next reboot. ${message}`);
  });
  return left.flat();
}
