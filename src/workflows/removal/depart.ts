import { ParentClosePolicy } from '@temporalio/workflow';
import type { RecordAccess } from '../../activities/removal/record.js';
import { label } from '../../domain/problems.js';
import { declaredMembers } from '../../domain/removal/candidates.js';
import { commandOf, outcomeOf } from '../../domain/removal/fate.js';
import type { RemovalRequest } from '../../domain/removal/request.js';
import type { Departure, LeaveJob, RemovalPlan } from '../../domain/removal/types.js';
import { accessOf } from '../../domain/spec/views.js';
import { escapeMarkdown } from '../../domain/status.js';
import { childProblems, executeOwnChild, nodeWorkflowId } from '../run/children.js';
import { failureOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import type { leaveNode } from './leave-node.js';

export function recordAccessOf({ spec }: Change, { identity, generation }: RemovalPlan): RecordAccess {
  return { spec, idHash: identity.idHash, generation };
}

export function jobOf(request: RemovalRequest, plan: RemovalPlan, { member, fate, wipeDisks }: Departure): LeaveJob {
  const { command, spec } = request;
  const staying = command === 'destroy' ? [] : declaredMembers(spec, { members: [] });
  return {
    member,
    fate,
    wipeDisks,
    access: { ...accessOf(spec), kubeconfig: spec.kubeconfig },
    drainTimeout: spec.roll.drainTimeout,
    survivors: command === 'destroy' ? undefined : plan.survivors,
    neighbours: staying.filter(({ name }) => command !== 'replace' || name !== request.node),
    isEndpoint: plan.isEndpoint,
    replacing: command === 'replace',
    again: commandOf(request),
  };
}

/** Takes one machine out of a cluster that stays, and out of the records. Returns warnings. */
export async function depart(
  change: Change,
  request: RemovalRequest,
  plan: RemovalPlan,
  departure: Departure,
): Promise<string[]> {
  const { run, audit, spec } = change;
  const { member, fate } = departure;
  const job = jobOf(request, plan, departure);
  const record = { ...recordAccessOf(change, plan), member, replacing: job.replacing };
  const writing = { waitingFor: 'the applied record to be written', budget: spec.timeouts.reach };
  run.show(spec.cluster, [member]);
  run.phase('leaving');
  audit.note('departure', `${label(member)}: started`);
  const leaving = { ...member, leaving: fate === 'stop' ? fate : member.leaving };
  await run.step(
    'recordLeaving',
    { ...record, member: leaving },
    { summary: `Record that ${label(member)} leaves`, ...writing },
  );

  run.node(member.name, fate === 'reset' || fate === 'stop' ? 'draining' : 'leaving', 'it to leave the cluster');
  const warnings = await executeOwnChild<typeof leaveNode>('leaveNode', {
    workflowId: nodeWorkflowId(member),
    args: [{ ...job, reportTo: run.reportTo() }],
    parentClosePolicy: ParentClosePolicy.TERMINATE,
    staticSummary: escapeMarkdown(`Take ${label(member)} out of the cluster`).slice(0, 190),
  }).catch((error: unknown) => {
    throw failureOf(childProblems(error, member));
  });
  const { outcome } = outcomeOf(departure);
  run.uncordoned(member.name);
  run.node(member.name, outcome);
  audit.note('departure', `${label(member)}: ${outcome}`);
  const summary = `Take ${label(member)} out of the records and the talosconfig`;
  await run.step('recordDeparted', { ...record, erased: outcome === 'wiped' }, { summary, ...writing });
  return warnings;
}
