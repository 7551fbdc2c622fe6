import type { TalosCredentials } from '../adapters/talos/port.js';
import { toMs } from '../domain/duration.js';
import { type Boot, isOtherBoot, sameHardware } from '../domain/identity.js';
import { driftProblem } from '../domain/plan.js';
import type { Machine } from '../domain/preflight/machine.js';
import { foreignProblem } from '../domain/preflight/node-plan.js';
import { nodeProblem, ProblemError } from '../domain/problems.js';
import { convergenceTimeoutProblem, installFailedProblem, type NodeJob } from '../domain/provision.js';
import { insecureTarget, nodeTarget } from './node/calls.js';
import { CONVERGENCE, convergenceOf } from './node/convergence.js';
import { observeInsecurely, observeNode } from './node/observe.js';
import { type Look, poll } from './runtime/poll.js';
import { readTalosconfig } from './store/secrets.js';
import type { Step } from './runtime/step.js';

/** With the boot that was given the config in this run. */
export type ConvergenceInput = Omit<NodeJob, 'reportTo'> & Partial<Boot>;

const LEAST_TIME_TO_LEAVE_MS = 10_000;

/** Whether a machine in maintenance mode is back there, as against not having left yet. */
function isBack(step: Step, input: ConvergenceInput, machine: Machine): boolean {
  const { access, install } = input;
  if (install && !sameHardware(machine.identity, install.identity)) return false;
  const overdue = step.now() - step.startedAt > Math.max(LEAST_TIME_TO_LEAVE_MS, 2 * toMs(access.timeouts.call));
  return step.memo['left'] === true || isOtherBoot(input, machine.identity) || overdue;
}

async function look(step: Step, input: ConvergenceInput, credentials: TalosCredentials): Promise<Look<void>> {
  const { access, node, install } = input;
  const waiting = (phase: string, reason: string): Look<void> => ({
    phase,
    reason,
    timeout: (waited) => convergenceTimeoutProblem(node, waited, reason),
  });
  const observed = await observeNode(step, nodeTarget(step, access, node.role, node.address, credentials), CONVERGENCE);
  if (observed.state === 'foreign') throw new ProblemError(foreignProblem(node));

  if (observed.state === 'ours') {
    step.memo['left'] = true;
    const convergence = convergenceOf(observed.resources, node.configDigest);
    if (convergence.state === 'differs') throw new ProblemError(driftProblem(node, convergence.digest));
    if (convergence.state === 'install-failed') {
      const next = `See why with: talosctl get unattendedinstallstatus -e ${node.address} -n ${node.address}. Reboot it, then start again.`;
      throw new ProblemError(nodeProblem('InstallFailed', node, 'reports that its install failed', next));
    }
    return convergence.state === 'converged' ? { done: undefined } : waiting(convergence.phase, convergence.reason);
  }

  // A failed install loses the config, and with it the static address, so the machine comes back at its lease.
  const leased = install !== undefined && install.at !== node.address && observed.state === 'unknown';
  const there = leased ? await observeInsecurely(step, insecureTarget(step, access, install.at)) : observed;
  if (there.state === 'maintenance' && isBack(step, input, there.machine))
    throw new ProblemError(installFailedProblem(node));
  const phase = install?.disk ? 'installing' : 'booting';
  if (observed.state === 'maintenance') return waiting(phase, 'it to leave maintenance mode');
  if (there.state === 'unknown' && there.kind === 'refused') step.memo['left'] = true;
  return waiting(
    phase,
    `its Talos API${install?.disk ? ', which is down while it installs and reboots' : ''}: ${observed.reason}`,
  );
}

/** Waits until the node, read back, runs its pinned config from its disk. It sends nothing. */
export async function awaitConvergence(step: Step, input: ConvergenceInput): Promise<void> {
  const { access, node, peers } = input;
  // Workers are off the critical path until the API server is up, so many of them share a steady rate of looks.
  const leastMs = node.role === 'controlplane' ? 100 : Math.max(500, Math.min(15 * peers, 5000));
  let credentials: TalosCredentials | undefined;
  await poll(step, { budget: access.timeouts.converge, leastMs }, async () => {
    credentials ??= (await readTalosconfig(step, access)).credentials;
    return look(step, input, credentials);
  });
}
