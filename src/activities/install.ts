// A machine's first config, and the wait until it runs that from its disk.
import { digestOf } from '../adapters/digest.js';
import { matchDiskExpression } from '../adapters/talos/disk-expression.js';
import type { Target } from '../adapters/talos/port.js';
import { configOf } from '../adapters/talos/running.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import { factsOf } from '../domain/config/facts.js';
import { textAt } from '../domain/config/tree.js';
import { toMs } from '../domain/duration.js';
import { type Boot, isOtherBoot, type MachineIdentity, sameHardware } from '../domain/identity.js';
import { foreignProblem, unreachableProblem } from '../domain/plan/nodes.js';
import { driftProblem, isErasing } from '../domain/plan/plan.js';
import type { AwaitStep, InstallStep } from '../domain/plan/steps.js';
import { diskIdentityOf } from '../domain/preflight/install-disk.js';
import { type BlankMachine, judgeMachine } from '../domain/preflight/machine.js';
import { WIPE_FROM_MEDIUM } from '../domain/preflight/medium.js';
import { FIX_CONFIG, nodeProblem, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import { declaredNode } from '../domain/removal/candidates.js';
import { withInstalling } from '../domain/removal/record.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { NodeRef } from '../domain/spec/views.js';
import { componentsOf } from '../domain/upgrade/components.js';
import { holdBack } from '../domain/upgrade/software.js';
import { UPGRADE_RULES } from '../domain/upgrade/talos-guards.js';
import { type Cluster, dial, insecureTarget, type PlannedCluster, withNewBudget } from './cluster.js';
import { type KernelWatch, watchingKernel } from './health/kernel-watch.js';
import { confirmLock } from './lock.js';
import { observeInsecurely, observeNode } from './observe.js';
import { amendApplied } from './records.js';
import { CONVERGENCE, convergenceOf, stageOf } from './resources.js';
import { despiteOutages, type Look, poll } from './runtime/poll.js';
import { readPinnedConfig } from './secrets.js';

/** The machine that the plan showed, and its disk. No other gets the config. */
type Shown = Pick<InstallStep, 'disk' | 'systemDisk'> & { at: string; identity: MachineIdentity };

export interface InstallJob extends Pick<InstallStep, 'images'> {
  cluster: PlannedCluster;
  node: SpecNode;
  /** Missing for a node that is only waited for. */
  install: Shown | undefined;
}

export function installJob(cluster: PlannedCluster, step: InstallStep | AwaitStep): InstallJob {
  const node = declaredNode({ spec: cluster.spec, node: step.node.name });
  const { answersAt: at, identity } = cluster.plan.nodes.find(({ name }) => name === node.name) ?? {};
  if (step.kind === 'await' || !at || !identity) return { cluster, node, install: undefined };
  return {
    cluster,
    node,
    install: { at, identity, disk: step.disk, systemDisk: step.systemDisk },
    images: step.images,
  };
}

/** With the boot that was given the config, to tell it from any later one. */
export type Applied = ({ action: 'applied' } & Boot) | { action: 'unchanged' };

/** Long enough for a machine that took its config to close its insecure API. */
const AFTER_LOST_REPLY_MS = 2000;

/** A look this near the end of the budget counts as the last. */
const LAST_LOOK_MS = 1000;

/** The text that a machine is given, which is a secret. */
async function configToInstall({ cluster, node, images }: InstallJob): Promise<string> {
  const pinned = await readPinnedConfig(cluster, cluster.spec, node);
  const text = images
    ? holdBack(
        pinned,
        componentsOf(node.role).filter((it) => it in images),
        images,
      )
    : pinned;
  if (text !== undefined) return text;
  const evidence = "has a config that takes an image from an alias, so it cannot be given the cluster's Kubernetes";
  throw new ProblemError(nodeProblem('InvalidConfig', node, evidence, FIX_CONFIG));
}

async function send(job: InstallJob, shown: Shown, machine: BlankMachine, at: Target): Promise<Look<Applied>> {
  const { cluster, node } = job;
  const config = await configToInstall(job);
  const approved = {
    erase: shown.disk?.path ?? null,
    disk: diskIdentityOf(shown.disk ?? shown.systemDisk),
    configure: true as const,
  };
  // The image is for the plan to judge, which can ask the Image Factory.
  const options = { acknowledged: [UPGRADE_RULES.extensions], erasesTalosData: isErasing(cluster.plan.command) };
  throwIfAny(
    judgeMachine({ ...node, approved }, factsOf(documentsIn(config)), machine, matchDiskExpression, options).problems,
  );

  await confirmLock(cluster);
  const { certFingerprint, certIssuer } = machine.identity;
  const sentBefore = cluster.memo['sentTo'];
  cluster.memo['sentTo'] = certFingerprint;
  cluster.memo['sentToIssuer'] = certIssuer;
  const result = await cluster.talos.apply({ ...at, credentials: undefined }, config, {
    mode: 'auto',
    certFingerprint,
  });
  if (result.outcome === 'accepted') return { done: { action: 'applied', certFingerprint, certIssuer } };
  if (result.outcome === 'unknown') await cluster.sleep(AFTER_LOST_REPLY_MS);
  else if (result.why === 'not-reached' || result.why === 'busy') cluster.memo['sentTo'] = sentBefore;
  else
    throw new ProblemError(
      nodeProblem('InvalidConfig', node, `refused its config, and is unchanged: ${result.reason}`, FIX_CONFIG),
    );
  return {
    phase: 'applying',
    reason: `it to take its config: ${result.reason}`,
    timeout: () => unreachableProblem(node, result.reason),
  };
}

/** The boot that may have the config. An attempt that died may have sent it without a heartbeat to say so. */
function bootSentTo({ memo, attempt }: Cluster, { identity }: Shown): Boot | undefined {
  const { sentTo, sentToIssuer } = memo;
  if (typeof sentTo === 'string')
    return { certFingerprint: sentTo, certIssuer: typeof sentToIssuer === 'string' ? sentToIssuer : undefined };
  return attempt > 1 ? { certFingerprint: identity.certFingerprint, certIssuer: identity.certIssuer } : undefined;
}

async function lookToApply(job: InstallJob, install: Shown): Promise<Look<Applied>> {
  const { cluster, node } = job;
  const sentTo = bootSentTo(cluster, install);
  const moved = sentTo && { done: { action: 'applied' as const, ...sentTo } };
  const leased = install.at !== node.address;
  const at = await dial(cluster, install.at, node.role);
  const observed = await observeNode(cluster, at, ['machineStatus'], !sentTo);
  switch (observed.state) {
    case 'ours':
      return moved ?? { done: { action: 'unchanged' } };
    case 'foreign':
      if (moved && leased) return moved;
      throw new ProblemError(foreignProblem(node));
    case 'unknown': {
      if (moved && observed.kind === 'refused') return moved;
      const arrived = leased && (await cluster.talos.read({ ...at, address: node.address }, ['machineStatus'])).ok;
      if (arrived) return moved ?? { done: { action: 'unchanged' } };
      // Only a closed port shows that the config arrived. A silence that lasts may be a slow reboot, which has a longer
      // budget in the next step.
      if (moved && cluster.now() + LAST_LOOK_MS >= cluster.startedAt + toMs(cluster.spec.timeouts.reach)) return moved;
      return {
        phase: 'applying',
        reason: `its Talos API: ${observed.reason}`,
        timeout: () => unreachableProblem(node, observed.reason),
      };
    }
    case 'maintenance': {
      const { machine } = observed;
      if (!sameHardware(machine.identity, install.identity)) {
        if (moved && leased) return moved;
        const evidence = `is no longer the machine that the plan showed at ${install.at}. The one there now was sent nothing`;
        throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the DHCP leases, then start again.'));
      }
      if (sentTo && isOtherBoot(sentTo, machine.identity)) throw new ProblemError(installFailedProblem(node));
      return send(job, install, machine, at);
    }
  }
}

/** Gives a machine in maintenance mode its config. What is sent depends on what answers in this very attempt. */
export async function applyConfig(job: InstallJob): Promise<Applied> {
  const { cluster, node, install } = job;
  if (!install) return { action: 'unchanged' };
  const { reach } = cluster.spec.timeouts;
  const applied = await poll(cluster, { budget: reach, leastMs: 500 }, () => lookToApply(job, install));
  if (node.role === 'controlplane')
    await despiteOutages(withNewBudget(cluster), reach, () =>
      amendApplied(cluster, (record) => withInstalling(record, cluster.plan, node)),
    );
  return applied;
}

const LEAST_TIME_TO_LEAVE_MS = 10_000;

/** Whether a machine in maintenance mode is back there, as against not having left yet. */
function isBack({ cluster, install }: InstallJob, sentTo: Partial<Boot>, machine: BlankMachine): boolean {
  if (install && !sameHardware(machine.identity, install.identity)) return false;
  const overdue =
    cluster.now() - cluster.startedAt > Math.max(LEAST_TIME_TO_LEAVE_MS, 2 * toMs(cluster.spec.timeouts.call));
  return cluster.memo['left'] === true || isOtherBoot(sentTo, machine.identity) || overdue;
}

async function lookForConvergence(
  job: InstallJob,
  sentTo: Partial<Boot>,
  digest: string,
  watch: KernelWatch,
): Promise<Look<void>> {
  const { cluster, node, install } = job;
  const waiting = (phase: string, reason: string): Look<void> => ({
    phase,
    reason,
    timeout: (waited) => convergenceTimeoutProblem(node, waited, reason),
  });
  const target = await dial(cluster, node.address, node.role);
  const observed = await observeNode(cluster, target, CONVERGENCE);
  if (watch.report?.failure) throw new ProblemError(installerFailedProblem(node, watch.report.failure));
  if (observed.state === 'foreign') throw new ProblemError(foreignProblem(node));

  if (observed.state === 'ours') {
    cluster.memo['left'] = true;
    const config = configOf(observed.resources.activeConfig);
    if (config && stageOf(observed.resources.machineStatus) === 'installing') void watch.follow(target, { config });
    const convergence = convergenceOf(observed.resources, digest);
    if (convergence.state === 'differs') throw new ProblemError(driftProblem(node, convergence.digest));
    if (convergence.state === 'install-failed') {
      const next = `See why with: talosctl get unattendedinstallstatus -e ${node.address} -n ${node.address}. Reboot it, then start again.`;
      throw new ProblemError(nodeProblem('InstallFailed', node, 'reports that its install failed', next));
    }
    return convergence.state === 'converged' ? { done: undefined } : waiting(convergence.phase, convergence.reason);
  }

  // A failed install loses the config, and with it the static address, so the machine comes back at its lease.
  const leased = install !== undefined && install.at !== node.address && observed.state === 'unknown';
  const there = leased ? await observeInsecurely(cluster, insecureTarget(cluster, cluster.spec, install.at)) : observed;
  if (there.state === 'maintenance' && isBack(job, sentTo, there.machine))
    throw new ProblemError(installFailedProblem(node));
  const phase = install?.disk ? 'installing' : 'booting';
  if (observed.state === 'maintenance') return waiting(phase, 'it to leave maintenance mode');
  if (there.state === 'unknown' && there.kind === 'refused') cluster.memo['left'] = true;
  return waiting(
    phase,
    `its Talos API${install?.disk ? ', which is down while it installs and reboots' : ''}: ${observed.reason}`,
  );
}

/** Waits until the node, read back, runs its config from its disk. `sentTo` is the boot that this run gave it to. */
export async function awaitConvergence(job: InstallJob, sentTo: Partial<Boot>): Promise<void> {
  const { cluster, node, images } = job;
  const { nodes, timeouts } = cluster.spec;
  // Workers are off the critical path until the API server is up, so many of them share a steady rate of looks.
  const leastMs = node.role === 'controlplane' ? 100 : Math.max(500, Math.min(15 * nodes.length, 5000));
  await watchingKernel(cluster, (watch) =>
    poll(cluster, { budget: timeouts.converge, leastMs }, async () =>
      lookForConvergence(job, sentTo, images ? digestOf(await configToInstall(job)) : node.configDigest, watch),
    ),
  );
}

/** Both in one activity, each with its own budget. An attempt that has not heard that the first is done takes it again. */
export async function installNode(job: InstallJob): Promise<Applied['action']> {
  const { cluster } = job;
  const { memo, startedAt } = cluster;
  if (memo['action'] === undefined)
    Object.assign(memo, await applyConfig(job), { appliedAfterMs: cluster.now() - startedAt });
  const sentTo = { certFingerprint: textAt(memo, 'certFingerprint'), certIssuer: textAt(memo, 'certIssuer') };
  await awaitConvergence(
    { ...job, cluster: { ...cluster, startedAt: startedAt + Number(memo['appliedAfterMs']) } },
    sentTo,
  );
  return memo['action'] === 'applied' ? 'applied' : 'unchanged';
}

function installFailedProblem(node: NodeRef): Problem {
  return nodeProblem(
    'InstallFailed',
    node,
    'is in maintenance mode again, so its install failed before it wrote the disk. It was not sent its config a second time',
    'Look at its console. Check the install disk, and that it can pull the installer image. Then start again.',
  );
}

const IF_HALF_INSTALLED = `If its install failed after it had partitioned the disk, the ISO halts: ${WIPE_FROM_MEDIUM}, which erases that disk.`;

function installerFailedProblem(node: NodeRef, why: string): Problem {
  const next = `Mend that, and start again once it is in maintenance mode. ${IF_HALF_INSTALLED}`;
  return nodeProblem('InstallFailed', node, `failed its install, and reboots: ${why}`, next);
}

function convergenceTimeoutProblem(node: NodeRef, waited: string, reason: string): Problem {
  return nodeProblem(
    'ConvergenceTimeout',
    node,
    `has not converged after ${waited}; it was waiting for ${reason}`,
    `${reason.includes('refused') ? `${IF_HALF_INSTALLED} Otherwise look` : 'Look'} at its console. It may have taken another address (see maintenanceAddress), ` +
      'be unable to pull an image, or, as a worker, be unable to reach a control plane on port 50001. Then start again.',
  );
}
