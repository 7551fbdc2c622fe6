// The machine that takes a replaced node's place.
import { hardwareIn } from '../apply/members.js';
import { identityMismatches } from '../identity.js';
import type { NodePlan, Plan } from '../plan.js';
import { nodeProblem, type Problem, type ProblemType } from '../problems.js';
import type { SpecNode } from '../spec/schema.js';
import type { Presence, RemovalPlan } from './types.js';

/** What an ordinary plan says of a node whose earlier machine is still a member. */
const CURED_BY_LEAVING: ProblemType[] = ['ClusterMismatch', 'DiskHoldsData', 'QuorumAtRisk'];

/** Whether the machine that leaves is also the one that the file declares now. */
export function isReused(node: SpecNode, presence: Presence): boolean {
  if (presence.state !== 'running' && presence.state !== 'unbooted') return false;
  if (presence.at !== node.address && presence.at !== node.maintenanceAddress) return false;
  const declared = { ...node.identity, certFingerprint: undefined };
  return identityMismatches(declared, { ...presence.hardware, certFingerprint: '' }).length === 0;
}

/** The problems of a plan that stand in this node's way. Another node's own are left to `up`. */
export function problemsFor({ name }: SpecNode, { problems }: Plan): Problem[] {
  // An upgrade is refused while a node is missing, and is no part of this run.
  const others: ProblemType[] = [...CURED_BY_LEAVING, 'UnsafeUpgrade'];
  return problems.filter(({ type, node = name }) => node === name && !others.includes(type));
}

export function successorOf(found: NodePlan): RemovalPlan['successor'] {
  return { name: found.name, address: found.address, hardware: hardwareIn(found), disk: found.disk };
}

export function noSuccessorProblem(node: SpecNode, why: string, again: string): Problem {
  return nodeProblem(
    'WrongMachine',
    node,
    `has no new machine in maintenance mode: ${why}`,
    `Boot the new machine from Talos's install medium, and declare where it answers (address, or maintenanceAddress). Then run: ${again}`,
  );
}
