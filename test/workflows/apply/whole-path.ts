import { expect, test } from '@jest/globals';
import type { ClusterPlan } from '../../../src/domain/plan/plan.js';
import type { RunStatus } from '../../../src/domain/status.js';
import { failureOf } from '../../support/harness.js';
import { until } from '../../support/until.js';
import {
  actionsOf,
  auditRecords,
  lab,
  LIVE,
  namedLab,
  NEEDS_REBOOT,
  repin,
  runsItsPin,
  sentTo,
} from '../roll/support.js';
import { apply, commandsOf, startApply, stepNames, waitingPlan } from './support.js';

test.concurrent('a cluster is built once its plan is approved, and is then changed and grown in one run', async () => {
  const it = await namedLab({ workers: 1 });
  const planned: ClusterPlan = await it.service.run('planCluster', it.spec);
  const first = await startApply(it);
  const plan = await waitingPlan(first);
  expect(stepNames(plan)).toEqual(['install cp1', 'install w1', 'bootstrap', 'gates', 'gates', 'gates', 'record']);
  expect([plan.digest, it.sim.journal.changing, (await it.get('state/lock')).state]).toEqual([
    planned.digest,
    [],
    'released',
  ]);
  await expect(first.executeUpdate('approve', { args: [{ digest: 'f'.repeat(64) }] })).rejects.toThrow('Update failed');
  expect(await first.executeUpdate('approve')).toEqual({ approval: 'approved' });
  expect(await first.result()).toMatchObject({ state: 'healthy', bootstrap: 'performed', schedules: [] });
  const { uuid } = it.machine('cp1');
  expect((await it.get('state/applied')).members).toMatchObject([
    {
      name: 'cp1',
      hardware: { uuid },
      disk: { path: '/dev/sda' },
      etcdMemberId: expect.stringMatching(/^[0-9a-f]{16}$/),
    },
    { name: 'w1', hardware: { uuid: it.machine('w1').uuid } },
  ]);

  await repin(it, ['w1'], NEEDS_REBOOT);
  await it.addNode('w2');
  const second = await startApply(it, { yes: true });
  const result = await second.result();
  expect([actionsOf(result), actionsOf(result.roll)]).toMatchObject([
    { w1: 'unchanged', w2: 'applied' },
    { w1: 'rebooted' },
  ]);
  expect(await commandsOf(second, 'children')).toEqual(['changeNode', 'provisionNode']);
  const child = it.service.client.workflow.getHandle(it.childId('w1'));
  expect(await commandsOf(child, 'activities')).toEqual(['drainNode', 'applyChange', 'awaitNode', 'uncordonNode']);
  expect(await it.service.run('verifyCluster', { cluster: it.name })).toMatchObject({ state: 'healthy' });

  it.sim.journal.clear();
  const third = await startApply(it, undefined, { nodes: it.spec.nodes.slice(0, 2) });
  await third.result();
  const last = await third.query<{ plan: ClusterPlan }>('plan');
  expect([last, last.plan.warnings]).toMatchObject([
    { approval: 'not-needed' },
    [expect.stringMatching(/^w2 .* is in the cluster but not in the spec/)],
  ]);
  expect([it.sim.journal.changing, (await it.get('state/applied')).members.length]).toEqual([[], 3]);
});

test.concurrent(
  'a plan that waits leaves verify working, and one that is rejected or has gone stale changes nothing',
  async () => {
    const it = await lab({ workers: 1, running: true });
    await apply(it);
    const applied = await it.get('state/applied');
    await repin(it, ['w1'], LIVE);

    const rejected = await startApply(it);
    const { digest } = await waitingPlan(rejected);
    expect(
      await it.service.run('verifyCluster', { cluster: it.name }).catch((error) => error.cause.details[0].report),
    ).toMatchObject({
      state: 'healthy',
    });
    await rejected.signal('reject', { by: 'ada' });
    expect(await failureOf(rejected.result())).toMatchObject({
      type: 'PlanRejected',
      message: expect.stringContaining('by ada'),
    });

    const unanswered = await startApply(it, undefined, { timeouts: { approval: '1ms' } });
    expect((await failureOf(unanswered.result())).type).toBe('ApprovalTimeout');

    const stale = await startApply(it);
    await waitingPlan(stale);
    it.machine('w1').editConfig((config) => `# By hand.\n${config}`);
    await stale.signal('approve');
    expect((await failureOf(stale.result())).problems).toMatchObject([{ type: 'ConfigDrift', node: 'w1' }]);
    expect((await failureOf((await startApply(it, { yes: true, plan: digest })).result())).type).toBe('PlanStale');
    expect([it.sim.journal.changing, await it.get('state/applied')]).toEqual([[], applied]);
  },
);

test.concurrent('a run whose audit record cannot be written says so in its result', async () => {
  const it = await lab({ running: true });
  await repin(it, ['cp1'], LIVE);
  it.sim.intercept({
    method: 'ApplyConfiguration',
    before: async () => {
      const key = await until(async () => (await it.service.store.list(it.path('audit')))[0]);
      await it.put(`audit/${key}`, { formatVersion: 99 });
    },
  });
  expect((await apply(it)).warnings).toEqual([expect.stringContaining('The audit record of this run was not written')]);
});

test.concurrent('a cancelled run names the node that stays cordoned, and the next run lifts that', async () => {
  const it = await namedLab({ workers: 1, running: true });
  const kubernetes = it.sim.kubernetes();
  kubernetes.addPod({ name: 'db-0', node: 'w1', labels: { app: 'db' } });
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
  await repin(it, ['w1'], NEEDS_REBOOT);
  const run = await startApply(it, { yes: true });
  await until(() => kubernetes.node('w1').unschedulable);
  await run.cancel();
  await run.result().catch(() => {});
  expect(await run.query<RunStatus>('status')).toMatchObject({ phase: 'cancelled', nodes: [{}, { cordoned: true }] });
  expect(await auditRecords(it)).toMatchObject([{ outcome: 'cancelled', notes: { cordoned: 'w1' } }]);

  await repin(it, ['w1'], {});
  await apply(it);
  expect([kubernetes.node('w1').unschedulable, sentTo(it, 'w1'), runsItsPin(it, 'w1')]).toEqual([false, [], true]);
});
