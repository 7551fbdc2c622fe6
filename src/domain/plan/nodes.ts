import { recordOf } from '../bootstrap/record.js';
import type { ConfigFacts } from '../config/facts.js';
import { holdOf } from '../hold.js';
import { isIdentified, sameHardware } from '../identity.js';
import type { Machine } from '../machine.js';
import type { Disk } from '../preflight/disks.js';
import type { PlannedDisk } from '../preflight/install-disk.js';
import { type BlankMachine, judgeMachine, versionProblems } from '../preflight/machine.js';
import { adviceOnSilence } from '../preflight/medium.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import { ADOPT_ADVICE } from '../rotation/record.js';
import { shellWord } from '../shell-word.js';
import type { SpecNode } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import type { NodePlan } from './plan.js';
import { stepNode } from './steps.js';
import { recordedAddress, type Survey } from './survey.js';

export function foreignProblem(node: NodeRef): Problem {
  return nodeProblem(
    'ForeignNode',
    node,
    "is configured with another cluster's certificates, and was left as it is",
    `If it is this cluster's, the store lacks its keys: bring them back with firstboot store import. ${ADOPT_ADVICE}. Otherwise correct its address. Then start again.`,
  );
}

export function unreachableProblem(node: NodeRef, reason: string, mayBeHeld = false): Problem {
  const hold = mayBeHeld ? ` To go on without it, run: firstboot hold ${shellWord(node.name)}.` : '';
  return nodeProblem(
    'NodeUnreachable',
    node,
    `cannot be read: ${reason}`,
    `${adviceOnSilence(reason)} If it is installing, let it finish. Then start again.${hold} Only if it was a member and is dead, run: firstboot replace ${shellWord(node.name)}`,
  );
}

export function plannedDisk({ dev_path, size, model, serial, wwid, transport, contents }: Disk): PlannedDisk {
  return { path: dev_path, sizeBytes: size, model, serial, wwid, transport, contents };
}

/** A node's entry in the plan, with what there is to say about its machine. */
interface PlannedNode {
  plan: NodePlan;
  problems: Problem[];
  warnings: string[];
}

function silenceProblem({ machines, applied, ledger }: Survey, node: SpecNode, reason: string): Problem {
  const earlier = recordedAddress({ applied, ledger }, node.name) ?? '';
  if (earlier === node.address || machines.get(earlier)?.state !== 'running')
    return unreachableProblem(node, reason, recordOf(ledger)?.state === 'confirmed');
  const next = !applied?.members.some(({ name }) => name === node.name)
    ? `No run has recorded that machine yet. For now, set its address back to ${earlier} in the file, and run: firstboot up`
    : `To move it, write its address with a prefix length and a gateway, so that its config sets it; or change its DHCP lease and reboot it. For a new machine, boot that and run: firstboot replace ${shellWord(node.name)}`;
  return nodeProblem(
    'NodeUnreachable',
    node,
    `cannot be read: ${reason}. Its machine still answers at ${earlier}`,
    next,
  );
}

/** A machine in maintenance mode that holds the address to which this node is to move from its lease. */
function addressTakenProblem({ machines }: Survey, node: SpecNode, machine: BlankMachine): Problem | undefined {
  const { maintenanceAddress: lease = node.address } = node;
  const leased = machines.get(lease);
  const isTheSame = leased?.state === 'maintenance' && sameHardware(leased.identity, machine.identity);
  if (machine.at === lease || isTheSame || isIdentified(node.identity, machine.identity)) return undefined;
  const evidence = `is to move here from ${lease}, but a machine in maintenance mode that is not known to be it holds this address`;
  const next =
    'Free the address. If that machine is this node, declare its identity or remove maintenanceAddress. Then start again.';
  return nodeProblem('WrongMachine', node, evidence, next);
}

export function planNode(
  survey: Survey,
  node: SpecNode,
  facts: ConfigFacts | undefined,
  machine: Machine | undefined,
  { deferWorkers, erasesTalosData }: { deferWorkers: boolean; erasesTalosData: boolean },
): PlannedNode {
  const planned = (
    state: NodePlan['state'],
    action: NodePlan['action'],
    problems: Problem[] = [],
    more: Partial<NodePlan> = {},
  ): PlannedNode => ({
    plan: { ...stepNode(node), state, action, ...more },
    problems,
    warnings: [],
  });
  const hold = holdOf(survey.held, node);
  if (hold) return planned('held', 'none', [], { kubernetesName: hold.kubernetesName });
  if (!machine) return planned('unknown', 'refuse');
  switch (machine.state) {
    case 'maintenance': {
      const taken = addressTakenProblem(survey, node, machine);
      if (taken) return planned('maintenance', 'refuse', [taken]);
      const options = { acknowledged: survey.spec.acknowledge, extensions: survey.extensions, erasesTalosData };
      const { problems, warnings, disk, systemDisk } = judgeMachine(node, facts, machine, survey.matchDisk, options);
      const { at: answersAt, identity, talosVersion, platform } = machine;
      const disks = {
        ...(disk && { disk: plannedDisk(disk) }),
        ...(systemDisk && { systemDisk: plannedDisk(systemDisk) }),
      };
      return {
        ...planned('maintenance', 'apply', problems, { answersAt, identity, talosVersion, platform, ...disks }),
        warnings: warnings.map((warning) => `${label(node)}: ${warning}.`),
      };
    }
    case 'running': {
      const { at, digest: liveDigest, hardware, talosVersion, platform, comparison } = machine;
      const { converged = false, change } = comparison ?? {};
      const systemDisk = machine.disks.find(({ dev_path }) => dev_path === machine.systemDisk);
      const differs = liveDigest !== node.configDigest;
      // Its Kubernetes is judged with its upgrade, which may bring a Talos that takes it.
      const problems =
        differs && facts
          ? versionProblems(node, { kubernetesVersions: {} }, talosVersion, survey.spec.acknowledge)
          : [];
      return planned('configured', differs || change ? 'update' : 'none', problems, {
        ...(at !== node.address && { answersAt: at }),
        systemDisk: systemDisk && { ...plannedDisk(systemDisk), contents: undefined },
        liveDigest,
        converged,
        hardware,
        talosVersion,
        platform,
        change,
      });
    }
    case 'foreign':
      return planned('foreign', 'refuse', [foreignProblem(node)]);
    default:
      if (deferWorkers && node.role === 'worker') return planned('unreachable', 'wait');
      return planned('unreachable', 'refuse', [silenceProblem(survey, node, machine.reason)]);
  }
}

/** One machine that answers at two nodes' addresses would be sent two configs. */
export function twinProblems(plans: readonly NodePlan[]): Problem[] {
  const seen = new Map<string, NodePlan>();
  return plans.flatMap((plan) => {
    if (!plan.identity) return [];
    const key = JSON.stringify(plan.identity);
    const twin = seen.get(key);
    seen.set(key, twin ?? plan);
    return twin
      ? [
          nodeProblem(
            'WrongMachine',
            plan,
            `is the same machine as ${label(twin)}`,
            'Declare each machine once, then start again.',
          ),
        ]
      : [];
  });
}
