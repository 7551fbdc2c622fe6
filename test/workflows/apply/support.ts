import type { WorkflowHandle } from '@temporalio/client';
import type { ApplyOptions, PlanStatus } from '../../../src/domain/approval.js';
import type { ClusterPlan } from '../../../src/domain/plan/plan.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';

export function startApply(
  it: Lab,
  options?: ApplyOptions,
  changes: Partial<SpecInput> = {},
  { client, taskQueue } = it.service,
): Promise<WorkflowHandle> {
  const args = [{ ...it.spec, ...changes }, ...(options ? [options] : [])];
  return client.workflow.start('applyCluster', { taskQueue, workflowId: it.id, args });
}

export async function apply(it: Lab, changes: Partial<SpecInput> = {}) {
  return (await startApply(it, { yes: true }, changes)).result();
}

export function waitingPlan(run: WorkflowHandle): Promise<ClusterPlan> {
  return until(async () => {
    const { approval, plan } = await run.query<PlanStatus>('plan');
    return approval === 'waiting' ? plan : undefined;
  });
}

/** Each step as its kind and its node. */
export function stepNames({ steps }: ClusterPlan): string[] {
  return steps.map((step) =>
    'node' in step && typeof step.node === 'object' ? `${step.kind} ${step.node.name}` : step.kind,
  );
}

/** The workflows that a run started, or its activities. */
export async function commandsOf(run: WorkflowHandle, kind: 'children' | 'activities'): Promise<string[]> {
  const { events } = await run.fetchHistory();
  return (events ?? []).flatMap(
    (event) =>
      (kind === 'children'
        ? event.startChildWorkflowExecutionInitiatedEventAttributes?.workflowType?.name
        : event.activityTaskScheduledEventAttributes?.activityType?.name) ?? [],
  );
}
