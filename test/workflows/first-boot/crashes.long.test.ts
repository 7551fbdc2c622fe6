import { readdir } from 'node:fs/promises';
import { afterAll, expect, test } from '@jest/globals';
import { scratchFolders } from '../../support/folders.js';
import { harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { talosctlsFor } from '../../support/processes.js';
import { temporalCli } from '../../support/temporal-cli.js';
import { startPrivateTemporal } from '../../support/temporal.js';
import { until } from '../../support/until.js';
import { startVault } from '../../support/vault.js';

const { lab, service, ownService } = harness();
const scratch = scratchFolders();
const servers: { stop(): Promise<void> }[] = [];
afterAll(() => Promise.all(servers.map((server) => server.stop())));

async function started<Server extends { stop(): Promise<void> }>(starting: Promise<Server>): Promise<Server> {
  const server = await starting;
  servers.push(server);
  return server;
}

function expectOneOfEach(it: Lab): void {
  expect(it.sim.journal.acceptedApplies.map(({ machine }) => machine).toSorted()).toEqual(
    it.spec.nodes.map(({ address }) => address).toSorted(),
  );
  expect([it.sim.journal.acceptedBootstraps.length, it.sim.clustersFormed]).toEqual([1, 1]);
}

/** A call that each phase makes, in the order of the phases. */
const PHASES: [string, (call: { method: string; subject?: string; insecure: boolean }) => boolean][] = [
  ['preflight', ({ insecure }) => insecure],
  ['apply', ({ method }) => method === 'ApplyConfiguration'],
  ['convergence', ({ subject }) => subject?.startsWith('Services.') ?? false],
  ['bootstrap', ({ method }) => method === 'Bootstrap'],
  ['kubeconfig', ({ method }) => method === 'Kubeconfig'],
  ['the CNI gate', ({ subject }) => subject?.includes('/nodes') ?? false],
  ['health', ({ method }) => method === 'HealthCheck'],
];

/** Strikes once in each phase of one run, just after a machine has acted and before it replies. */
async function expectToSurvive(it: Lab, strike: () => Promise<unknown>): Promise<void> {
  const struck: string[] = [];
  let recovered: Promise<unknown> = Promise.resolve();
  for (const [phase, when] of PHASES) {
    it.sim.intercept({
      when,
      times: 1,
      after() {
        struck.push(phase);
        recovered = recovered.then(strike);
        return recovered.then(() => {});
      },
    });
  }
  const run = await it.start();
  await it.sim.until(() => struck.length === PHASES.length, 400_000);
  await recovered;
  expect(await until(() => run.result())).toMatchObject({ bootstrap: 'performed', healthy: true });
  expect(struck).toEqual(PHASES.map(([phase]) => phase));
  expectOneOfEach(it);
}

const LONG_MS = 480_000;

test.concurrent(
  'a run finishes although its worker is killed in each phase in turn',
  async () => {
    const own = await ownService();
    await expectToSurvive(await lab({ workers: 1 }, own), () => own.replaceWorker());
  },
  LONG_MS,
);

test.concurrent(
  'a run finishes although the Temporal server is killed in each phase in turn',
  async () => {
    const temporal = await started(startPrivateTemporal());
    await expectToSurvive(
      await lab({ workers: 1 }, await ownService({ env: { TEMPORAL_ADDRESS: temporal.address } })),
      () => temporal.restart(),
    );
  },
  LONG_MS,
);

test.concurrent(
  'a run finishes although the store is down in each phase in turn',
  async () => {
    const vault = await started(startVault('file'));
    const it = await lab({ workers: 1 }, await ownService({ env: vault.env() }));
    let back: Promise<unknown> = Promise.resolve();
    await expectToSurvive(it, async () => {
      await back;
      await vault.kill();
      back = new Promise((resolve) => setTimeout(resolve, 1000)).then(() => vault.restart());
    });
    await back;
  },
  LONG_MS,
);

test.concurrent(
  'a node takes the bootstrap call, the reply is lost and the worker is killed: the run finishes with that one call',
  async () => {
    const own = await ownService();
    const it = await lab({ configured: true }, own);
    it.sim.intercept({ method: 'Bootstrap', after: () => own.replaceWorker().then(() => 'drop' as const) });
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect((await it.ledger()).attempts.map(({ outcome }) => outcome)).toEqual(['unknown']);
    expect([it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([1, 1]);
  },
);

test.concurrent(
  'a worker that is killed between the claim and the call is followed by one that finishes, with nobody to help',
  async () => {
    const own = await ownService();
    const it = await lab({ configured: true, spec: { timeouts: { bootstrapResend: '2s' } } }, own);
    let killed = false;
    it.sim.intercept({
      method: 'ServiceList',
      async before() {
        if (killed || !(await it.ledger())) return;
        killed = true;
        await own.replaceWorker();
      },
    });
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed' });
    expect((await it.ledger()).attempts.map(({ outcome }) => outcome)).toEqual(['unknown', 'accepted']);
    expect(it.sim.journal.bootstraps).toHaveLength(1);
  },
);

test.concurrent(
  'a worker that is killed in the middle of a call leaves no talosctl and no file, and is timed out in 10 s',
  async () => {
    const temporary = scratch();
    const own = await ownService({ workerEnv: { TMPDIR: temporary, HOME: temporary } });
    const it = await lab({ spec: { timeouts: { call: '10m' } } }, own);
    const { address } = it.node('cp1');
    const heartbeatSeconds = async (id: string): Promise<number> => {
      const { raw } = await own.client.workflow.getHandle(id).describe();
      return Number(raw.pendingActivities![0]!.activityOptions!.heartbeatTimeout!.seconds);
    };
    let whileApplying: number | undefined;
    it.sim.intercept({
      method: 'ApplyConfiguration',
      before: async () => void (whileApplying = await heartbeatSeconds(it.childId('cp1'))),
    });
    // This call is a talosctl's, which has been given the talosconfig.
    it.sim.intercept({ method: 'Kubeconfig', times: 1, before: () => 'hang' });
    const run = await it.start();
    await it.sim.until(() => it.sim.journal.calls.some(({ outcome }) => outcome === 'hung'), 120_000);
    expect(talosctlsFor(address)).toHaveLength(1);
    expect([whileApplying, await heartbeatSeconds(it.id)]).toEqual([10, 10]);

    await own.worker.signal('SIGKILL');
    await until(() => talosctlsFor(address).length === 0, 30_000);
    expect(await readdir(temporary)).toEqual([]);
    await own.addWorker();
    expect(await run.result()).toMatchObject({ healthy: true });
    expectOneOfEach(it);
  },
);

test.concurrent('SIGTERM drains a worker in the middle of a wait, and the next one carries on', async () => {
  const own = await ownService();
  const it = await lab({ nodes: { cp1: { machine: { faults: { installHeld: true } } } } }, own);
  const run = await it.start();
  await it.statusWhen(({ nodes }) => nodes[0]?.phase === 'installing');
  expect(await own.worker.signal('SIGTERM')).toBe(0);
  const { raw } = await own.client.workflow.getHandle(it.childId('cp1')).describe();
  expect(raw.pendingActivities![0]!.lastFailure!.message).toBe('The service stopped.');
  it.machine('cp1').setFaults({ installHeld: false });
  await own.addWorker();
  expect(await run.result()).toMatchObject({ healthy: true });
  expectOneOfEach(it);
});

test.concurrent(
  'a finished run that is reset, at its start or just before the bootstrap, applies nothing and bootstraps nothing',
  async () => {
    const it = await lab({ workers: 1 });
    const run = await it.start();
    await run.result();
    const { events } = await run.fetchHistory();
    const { runId } = await run.describe();
    const scheduled = events!.find(
      (event) => event.activityTaskScheduledEventAttributes?.activityType?.name === 'bootstrapOnce',
    );
    const afterPreflight = events!.find((event) => event.startChildWorkflowExecutionInitiatedEventAttributes);
    const points = [
      4,
      afterPreflight!.startChildWorkflowExecutionInitiatedEventAttributes!.workflowTaskCompletedEventId,
      scheduled!.activityTaskScheduledEventAttributes!.workflowTaskCompletedEventId,
    ];
    it.sim.journal.clear();
    for (const eventId of points) {
      const reset = await temporalCli(service, [
        'workflow',
        'reset',
        '--workflow-id',
        it.id,
        '--run-id',
        runId,
        '--event-id',
        String(eventId),
        '--reason',
        'test',
      ]);
      expect(reset).toMatchObject({ exitCode: 0 });
      expect(await service.client.workflow.getHandle(it.id).result()).toMatchObject({ bootstrap: 'already' });
    }
    expect(it.sim.journal.changing).toEqual([]);
  },
);

test.concurrent(
  'two starts at once in two namespaces make one call, and a start after the database is lost makes none',
  async () => {
    const temporal = await started(startPrivateTemporal());
    const first = await ownService({ env: { TEMPORAL_ADDRESS: temporal.address } });
    await temporalCli(first, ['operator', 'namespace', 'create', '--namespace', 'second']);
    const second = await ownService({
      env: { TEMPORAL_ADDRESS: temporal.address, TEMPORAL_NAMESPACE: 'second', FIRSTBOOT_HOME: first.home },
    });
    const it = await lab({ controlPlanes: 2, configured: true }, first);
    const sameNamespace = first.run('firstBoot', it.spec).catch((error) => error.cause.type);
    const results = await Promise.all([
      sameNamespace,
      first.run('firstBoot', it.spec).catch((error) => error.cause.type),
      until(() => second.run('firstBoot', it.spec, it.id)),
    ]);
    // The id keeps out one of the first two. The lock in the store keeps out another, unless the first has ended by then.
    const outcomes = results.map((result) => (result.healthy ? 'healthy' : result));
    expect(new Set(outcomes)).toEqual(new Set(['healthy', 'ClusterBusy']));
    expect(outcomes.slice(0, 2)).toContain('ClusterBusy');
    expect([it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([1, 1]);

    await second.worker.signal('SIGKILL');
    await temporal.restart({ loseDatabase: true });
    it.sim.journal.clear();
    const run = await until(() => it.start());
    expect(await run.result()).toMatchObject({ bootstrap: 'already' });
    expect(it.sim.journal.changing).toEqual([]);
  },
);
