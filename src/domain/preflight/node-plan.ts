import type { ConfigFacts } from '../config/facts.js';
import type { NodePlan, PlannedDisk } from '../plan.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { SpecNode } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import type { Disk, ExpressionMatcher } from './disks.js';
import { judgeMachine, type JudgeOptions, type Machine, versionProblems } from './machine.js';

/** What preflight found at a node's addresses. */
export type Found =
  | { state: 'maintenance'; machine: Machine }
  | {
      state: 'configured';
      digest: string;
      converged: boolean;
      talosVersion: string | undefined;
      platform?: string | undefined;
      etcdMember: boolean;
    }
  | { state: 'unreachable'; reason: string }
  /** `deferred`: a worker that cannot be expected to answer before bootstrap. */
  | { state: 'foreign' | 'address-taken' | 'deferred' | 'not-examined' };

/** A node's plan, with what preflight has to say about it. */
export interface Findings {
  plan: NodePlan;
  problems: Problem[];
  warnings: string[];
}

export function foreignProblem(node: NodeRef): Problem {
  return nodeProblem(
    'ForeignNode',
    node,
    "is configured with another cluster's certificates, and was left as it is",
    'Correct its address, or reset that machine if it is yours to erase, then start again.',
  );
}

export function unreachableProblem(node: NodeRef, reason: string): Problem {
  return nodeProblem(
    'NodeUnreachable',
    node,
    `cannot be read: ${reason}`,
    `Check that it is on, has this address, and that the worker reaches its port 50000. If it is installing, let it finish. Then start again. If it was a member and is dead, run: firstboot replace ${shellWord(node.name)}`,
  );
}

export function plannedDisk({ dev_path, size, model, serial, wwid, transport, contents }: Disk): PlannedDisk {
  return { path: dev_path, sizeBytes: size, model, serial, wwid, transport, contents };
}

function planMachine(
  node: SpecNode,
  facts: ConfigFacts | undefined,
  machine: Machine,
  matcher: ExpressionMatcher,
  options: JudgeOptions,
): Omit<Findings, 'plan'> & { plan: Partial<NodePlan> } {
  const { problems, warnings, disk, systemDisk } = judgeMachine(node, facts, machine, matcher, options);
  return {
    problems,
    warnings: warnings.map((warning) => `${label(node)}: ${warning}.`),
    plan: {
      answersAt: machine.at,
      identity: machine.identity,
      talosVersion: machine.talosVersion,
      platform: machine.platform,
      ...(disk && { disk: plannedDisk(disk) }),
      ...(systemDisk && { systemDisk: plannedDisk(systemDisk) }),
    },
  };
}

export function planNode(
  node: SpecNode,
  facts: ConfigFacts | undefined,
  found: Found,
  matcher: ExpressionMatcher,
  options: JudgeOptions = {},
): Findings {
  const planned = (
    state: NodePlan['state'],
    action: NodePlan['action'],
    problems: Problem[] = [],
    more: Partial<NodePlan> = {},
  ): Findings => ({
    plan: {
      name: node.name,
      address: node.address,
      role: node.role,
      state,
      action: problems.length > 0 ? 'refuse' : action,
      ...more,
    },
    problems,
    warnings: [],
  });
  switch (found.state) {
    case 'maintenance': {
      const { problems, warnings, plan } = planMachine(node, facts, found.machine, matcher, options);
      return { ...planned('maintenance', 'apply', problems, plan), warnings };
    }
    case 'configured': {
      const more = {
        liveDigest: found.digest,
        converged: found.converged,
        talosVersion: found.talosVersion,
        platform: found.platform,
      };
      if (found.digest === node.configDigest) return planned('configured', 'none', [], more);
      // Its Kubernetes is judged with its upgrade, which may bring a Talos that takes it.
      const problems = facts ? versionProblems(node, { kubernetesVersions: {} }, found.talosVersion) : [];
      return planned('configured', 'update', problems, more);
    }
    case 'foreign':
      return planned('foreign', 'refuse', [foreignProblem(node)]);
    case 'address-taken': {
      const evidence = `is to move here from ${node.maintenanceAddress}, but a machine in maintenance mode that is not known to be it holds this address`;
      const next =
        'Free the address. If that machine is this node, declare its identity or remove maintenanceAddress. Then start again.';
      return planned('maintenance', 'refuse', [nodeProblem('WrongMachine', node, evidence, next)]);
    }
    case 'unreachable':
      return planned('unreachable', 'refuse', [unreachableProblem(node, found.reason)]);
    case 'deferred':
      return planned('unreachable', 'wait');
    case 'not-examined':
      return planned('unknown', 'refuse');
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
