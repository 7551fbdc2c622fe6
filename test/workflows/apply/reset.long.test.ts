import { expect, jest, test } from '@jest/globals';
import { until } from '../../support/until.js';
import { actionsOf, namedLab, NEEDS_REBOOT, repin, sentTo } from '../roll/support.js';
import { startApply } from './support.js';

jest.setTimeout(300_000);

// After the second, the old run's child still holds a valid lock, and so would never end by itself.
test.each([
  ['its first task', 0],
  ['the task that started the child', -1],
])("a run that is reset to %s ends the old run's child, and finishes the node", async (_where, index) => {
  const it = await namedLab({ workers: 1, running: true });
  const kubernetes = it.sim.kubernetes();
  kubernetes.addPod({ name: 'db-0', node: 'w1', labels: { app: 'db' } });
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
  await repin(it, ['w1'], NEEDS_REBOOT);
  const first = await startApply(it, { yes: true });
  await until(() => kubernetes.node('w1').unschedulable, 120_000);

  const { workflow, workflowService, options } = it.service.client;
  const child = workflow.getHandle(it.childId('w1'));
  const [old, { runId }, { events }] = await Promise.all([child.describe(), first.describe(), first.fetchHistory()]);
  const started = events!.findIndex((event) => event.startChildWorkflowExecutionInitiatedEventAttributes);
  const tasks = events!.slice(0, started).filter((event) => event.workflowTaskCompletedEventAttributes);
  await workflowService.resetWorkflowExecution({
    namespace: options.namespace,
    workflowExecution: { workflowId: it.id, runId },
    workflowTaskFinishEventId: tasks.at(index)?.eventId,
    requestId: crypto.randomUUID(),
  });
  const successor = workflow.getHandle(it.id);
  await Promise.race([successor.result(), until(async () => (await child.describe()).runId !== old.runId, 120_000)]);
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);

  expect(actionsOf((await successor.result()).roll)).toMatchObject({ w1: 'rebooted' });
  expect([sentTo(it, 'w1').filter((call) => call === 'Reboot').length, kubernetes.node('w1').unschedulable]).toEqual([
    1,
    false,
  ]);
});
