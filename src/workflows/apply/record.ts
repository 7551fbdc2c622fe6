import { membersIn } from '../../domain/apply/members.js';
import type { ClusterIdentity, NodePlan } from '../../domain/plan.js';
import { asDeclared } from '../../domain/removal/record.js';
import { accessOf, type Member } from '../../domain/spec/views.js';
import { problemsOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';

export interface Reached {
  /** The nodes that are members now. */
  members: readonly NodePlan[];
  undeclared?: readonly Member[];
  /** Whether every node runs its pin, so that the spec becomes the applied one. */
  reached: boolean;
  /** The run has not checked the whole cluster, and its spec may list only some of the nodes. */
  partial?: boolean;
}

export async function recordApplied(
  { run, spec, released }: Change,
  { idHash }: ClusterIdentity,
  { members, undeclared, reached, partial }: Reached,
): Promise<void> {
  if (released) return;
  const declared = new Map(spec.nodes.map((node) => [node.name, asDeclared(spec, node)]));
  await run.step(
    'recordApplied',
    {
      access: accessOf(spec),
      idHash,
      members: membersIn(members).map((it) => ({ ...it, ...declared.get(it.name) })),
      undeclared,
      partial,
      spec: reached ? spec : undefined,
    },
    {
      summary: `Record the members${reached ? ', and the spec as applied' : ''}`,
      waitingFor: 'the applied record to be written',
      budget: spec.timeouts.reach,
    },
  );
}

/** The cluster is right even where this fails, so that is a warning. */
export function updateSchedules({ run, spec }: Change, warnings: string[]): Promise<string[]> {
  const plan = { summary: 'Point the schedules at the applied spec', waitingFor: 'the schedules', budget: '1m' };
  return run.step('updateSchedules', spec, { ...plan, within: plan.budget }).catch((error: unknown) => {
    warnings.push(`The schedules could not be updated. ${problemsOf(error)[0]?.message} Run: firstboot schedule`);
    return [];
  });
}
