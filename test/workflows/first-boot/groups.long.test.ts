import { expect, test } from '@jest/globals';
import { failureOf, harness } from '../../support/harness.js';
import { commandsOf } from '../apply/support.js';

const { lab, ownService } = harness();
const WORKERS = 201;

test('workers in groups are each applied once, through a killed worker, and one that fails stops no other', async () => {
  // Talos picks the hostnames, so that there is one config to validate.
  const nodes = Object.fromEntries(
    Array.from({ length: WORKERS }, (_, index) => [`w${index + 1}`, { config: { hostname: undefined } }]),
  );
  const it = await lab({ workers: WORKERS, nodes }, await ownService());
  const { journal } = it.sim;
  it.machine('w1').setFaults({ installHeld: true });
  it.machine('w2').setFaults({ install: 'fails' });
  const run = await it.start();
  await it.sim.until(() => journal.acceptedApplies.length > WORKERS / 2, 240_000);
  await it.statusWhen(({ nodes: shown }) => shown[1]?.phase === 'installing');
  await it.service.replaceWorker();
  it.machine('w1').setFaults({ installHeld: false });

  expect((await failureOf(run.result())).problems).toMatchObject([{ type: 'InstallFailed', node: 'w2' }]);
  expect(journal.acceptedApplies.map(({ machine }) => machine).toSorted()).toEqual(
    it.spec.nodes.map(({ address }) => address).toSorted(),
  );
  const timeOf = (role: string) =>
    journal.acceptedApplies.find(({ machine }) => it.spec.nodes.some((n) => n.address === machine && n.role === role))!
      .time;
  const events = (await run.fetchHistory()).events!;
  const timer = events.find((event) => event.timerStartedEventAttributes);
  expect(Number(timer?.timerStartedEventAttributes?.startToFireTimeout?.seconds)).toBe(4);
  // The workers' wait ends with the control plane's turn, if not before.
  const bootstrap = events.find(
    (it) => it.activityTaskScheduledEventAttributes?.activityType?.name === 'bootstrapOnce',
  )!;
  const bootstrapped = events.findIndex(
    (it) => Number(it.activityTaskCompletedEventAttributes?.scheduledEventId) === Number(bootstrap.eventId),
  );
  expect(
    events
      .slice(0, bootstrapped)
      .map((it) => it.startChildWorkflowExecutionInitiatedEventAttributes?.workflowType?.name),
  ).toContain('provisionGroup');
  expect(timeOf('controlplane')).toBeLessThan(timeOf('worker'));
  const child = it.service.client.workflow.getHandle(it.childId('w1'));
  expect([await child.result(), await commandsOf(child, 'activities')]).toEqual(['applied', ['installNode']]);

  it.machine('w2').setFaults({ install: undefined });
  expect(await it.boot()).toMatchObject({ healthy: true });
}, 480_000);
