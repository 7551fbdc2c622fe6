import type { AppliedMember } from '../../domain/apply/applied.js';
import { isDistinctive } from '../../domain/apply/members.js';
import { sameHardware } from '../../domain/identity.js';
import type { Problem } from '../../domain/problems.js';
import type { Known } from '../../domain/removal/candidates.js';
import { commandOf } from '../../domain/removal/fate.js';
import { asDeclared } from '../../domain/removal/record.js';
import type { RemovalRequest } from '../../domain/removal/request.js';
import { isReused, noSuccessorProblem, problemsFor, successorOf } from '../../domain/removal/successor.js';
import type { Departure, RemovalPlan } from '../../domain/removal/types.js';
import { makePlan } from '../apply/make-plan.js';
import type { Step } from '../runtime/step.js';
import { type Asking, impatient, locate } from './locate.js';

type Replacement = RemovalRequest & { command: 'replace' };

/** Whether an earlier run has retired the old machine, so that the one that runs as this node is the new one. */
export async function isUnderWay(
  asking: Asking,
  { spec, node: name }: Replacement,
  recorded: AppliedMember,
  { replacing }: Known,
): Promise<boolean> {
  const node = spec.nodes.find((it) => it.name === name);
  if (!node || !replacing.includes(name) || recorded.address !== node.address) return false;
  const presence = await locate(asking, asDeclared(spec, node));
  return presence.state === 'running' && isReused(node, presence);
}

/** Holds the new machine to every check of an install, before the old one is touched. */
export async function checkSuccessor(
  step: Step,
  request: Replacement,
  { member, presence }: Departure,
): Promise<{ successor?: RemovalPlan['successor']; problems: Problem[]; waitingFor?: string | undefined }> {
  const { spec } = request;
  const node = spec.nodes.find(({ name }) => name === request.node);
  if (!node) return { problems: [] };
  const reused = isReused(node, presence);
  // While the old machine has the node's address, the new one can be found only at its lease.
  const occupied = presence.state === 'running' && presence.at === node.address && !reused;
  const plan = await makePlan(
    { ...step, startedAt: step.now() },
    { spec: impatient(spec), scope: 'install', briefly: true, vacating: occupied ? node.name : undefined },
  );
  const found = plan.nodes.find(({ name }) => name === node.name);
  const problems = problemsFor(node, plan);
  if (problems.length > 0)
    return {
      problems,
      waitingFor: found?.state === 'unreachable' ? `the new machine of ${node.name} to answer` : undefined,
    };
  if (reused) return { problems };
  const again = commandOf(request);
  // The old machine may have come up since it was found silent, and the next look then tells what it is.
  const cameUp =
    found?.identity &&
    member.hardware &&
    isDistinctive(member.hardware) &&
    sameHardware(member.hardware, found.identity);
  if (
    presence.state === 'silent' &&
    member.address === node.address &&
    (cameUp || found?.state === 'configured') &&
    !step.memo['lookedAgain']
  ) {
    step.memo['lookedAgain'] = true;
    return { problems: [noSuccessorProblem(node, 'it comes and goes', again)], waitingFor: `${node.name} to settle` };
  }
  if (found?.state === 'maintenance') return { successor: successorOf(found), problems };
  const why = occupied
    ? 'the machine at its address does not have the identity that the file declares'
    : 'the machine at its address is configured already';
  return { problems: [noSuccessorProblem(node, why, again)] };
}
