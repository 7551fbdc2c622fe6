// What someone can do who reaches Temporal, and cannot write the store.
import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import { recordPrepared } from '../../src/adapters/store/prepared.js';
import { FirstbootClient } from '../../src/client.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { cluster, lab, ownService, received, service, SOON } from '../removal/support.js';
import { clis } from '../support/cli.js';
import { failureOf } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { until } from '../support/until.js';
import { waitingPlan } from './apply/support.js';

const newCli = clis();

function asStranger({ service: on, id }: Lab, type: string, args: unknown[], workflowId = id): Promise<WorkflowHandle> {
  return on.stranger.workflow.start(type, { taskQueue: on.taskQueue, workflowId, args });
}

const refusal = async (run: Promise<WorkflowHandle>): Promise<string> => (await failureOf((await run).result())).type;

test.concurrent('a spec that no operator has prepared reaches no machine, in any workflow', async () => {
  const it = await lab();
  const spec = { ...it.spec, ingress: { caddyAdmin: 'http://127.0.0.1:1', routes: [] } };
  const types =
    'applyCluster firstBoot rollConfig planCluster diffCluster verifyCluster renewCredentials publishIngress backupCluster listBackups';
  for (const type of types.split(' '))
    expect([type, await refusal(asStranger(it, type, [spec]))]).toEqual([type, 'SpecNotPrepared']);
  expect(await refusal(asStranger(it, 'destroyCluster', [{ spec, confirm: it.name }]))).toBe('SpecNotPrepared');
  expect(it.sim.journal.calls).toEqual([]);
});

test.concurrent('a draft can be planned, and not run', async () => {
  const it = await lab({ spec: { timeouts: { reach: '2s' } } });
  await recordPrepared(service.store, parseSpec(it.spec), { planOnly: true });
  expect(await (await asStranger(it, 'planCluster', [it.spec])).result()).toMatchObject({ problems: [] });
  expect(await refusal(asStranger(it, 'applyCluster', [it.spec, { yes: true }]))).toBe('SpecNotPrepared');
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent(
  "a child with a run's own lock gives no config to another machine, while the run is open or after",
  async () => {
    const it = await lab({ nodes: { cp1: { machine: { faults: { installHeld: true } } } } });
    const own = it.range.at(99);
    await it.sim.addMachine({ address: own });
    await recordPrepared(service.store, parseSpec(it.spec));
    const run = await asStranger(it, 'firstBoot', [it.spec]);
    await it.sim.until(() => it.sim.journal.acceptedApplies.length > 0);
    const { events } = await run.fetchHistory();
    const [payload] = events!.flatMap(
      (event) => event.startChildWorkflowExecutionInitiatedEventAttributes?.input?.payloads ?? [],
    );
    const turn = JSON.parse(Buffer.from(payload!.data!).toString().replaceAll(it.node('cp1').address, own));

    const forged = await asStranger(it, 'provisionNode', [turn], randomUUID());
    await until(async () => (await forged.query('status')).phase !== 'starting');
    it.machine('cp1').setFaults({ installHeld: false });
    await Promise.all([run.result(), forged.result().catch(() => {})]);
    for (const changes of [{ step: 99 }, { reportTo: { ...turn.reportTo, lock: undefined } }, {}])
      expect(await refusal(asStranger(it, 'provisionNode', [{ ...turn, ...changes }], randomUUID()))).toMatch(
        /SpecNotPrepared|ClusterBusy/,
      );
    expect(it.sim.journal.calls.filter(({ machine }) => machine === own)).toEqual([]);
  },
);

test.concurrent('an erasing run waits until the store holds its approval, which is good once', async () => {
  const it = await cluster({ workers: 1, spec: { backup: false } });
  const request = [{ spec: it.spec, node: 'w1' }, { yes: true }];
  const run = await asStranger(it, 'replaceNode', request);
  const { digest } = await waitingPlan(run);
  await run.signal('approve');
  await expect(run.executeUpdate('approve', { args: [{ digest }] })).rejects.toThrow('Update failed');
  expect([await run.query('status'), received(it)]).toMatchObject([{ phase: 'approval' }, []]);

  const cli = newCli(service.env);
  expect(await cli.run(['approve', it.name, '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/This erases:.*--confirm/s),
  });
  expect((await cli.run(['approve', it.name, '--confirm', it.name])).code).toBe(0);
  expect(await run.result()).toMatchObject({ healthy: true });

  it.sim.journal.clear();
  const again = await asStranger(it, 'replaceNode', request);
  expect((await waitingPlan(again)).digest).toBe((await it.get('nodes/.approval')).digest);
  await expect(again.executeUpdate('approve')).rejects.toThrow('Update failed');
  await again.signal('reject');
  expect([await refusal(Promise.resolve(again)), received(it)]).toEqual(['PlanRejected', []]);
});

test.concurrent('the library approves in the store what it is told to erase', async () => {
  const it = await cluster({ spec: { backup: false } });
  const firstboot = new FirstbootClient(service.stranger, { taskQueue: service.taskQueue, env: service.env });
  expect(await (await firstboot.destroy({ spec: it.spec, confirm: it.name })).result()).toMatchObject({
    generation: 2,
  });
});

test.concurrent("with FIRSTBOOT_REQUIRE_PREPARED=false, Temporal's own authorization decides", async () => {
  const it = await lab(
    { running: true, spec: { backup: false, ...SOON } },
    await ownService({ workerEnv: { FIRSTBOOT_REQUIRE_PREPARED: 'false' } }),
  );
  await (await asStranger(it, 'destroyCluster', [{ spec: { ...it.spec, timeouts: {} }, confirm: it.name }])).result();
  expect(it.machine('cp1').stage).toBe('maintenance');
});

test.concurrent(
  'a reboot of a prepared cluster waits for the store too, and the library approves it there',
  async () => {
    const it = await cluster({ workers: 1 });
    const request = { spec: it.spec, nodes: ['w1'] };
    const run = await asStranger(it, 'rebootCluster', [request, { yes: true }]);
    await waitingPlan(run);
    await expect(run.executeUpdate('approve')).rejects.toThrow('Update failed');
    await run.terminate();
    expect(received(it)).toEqual([]);

    const firstboot = new FirstbootClient(service.stranger, { taskQueue: service.taskQueue, env: service.env });
    await (await firstboot.reboot(request)).result();
    expect(received(it)).toEqual([['Reboot', it.node('w1').address]]);
  },
);
