import { expect, test } from '@jest/globals';
import { freshRange } from '../../support/addresses.js';
import { harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';

const { lab, service } = harness();

const appliesTo = (it: Lab, name: string) =>
  it.sim.journal.applies.filter(({ machine }) => machine === it.machine(name).address);
const waitingFor = (it: Lab, name: string, text: string) =>
  it.statusWhen(({ nodes }) => nodes.find((node) => node.name === name)?.waitingFor?.includes(text));
const staticAddress = (address: string) => ({
  documents: [{ kind: 'LinkConfig', name: 'eth0', addresses: [{ address: `${address}/24` }] }],
});

test.concurrent(
  'a node that moves to its static address with the reply lost converges there, and whoever takes its lease gets nothing',
  async () => {
    const range = freshRange();
    const [lease, final] = [range.at(200), range.at(11)];
    const it = await lab({
      range,
      nodes: { cp1: { spec: { maintenanceAddress: lease }, config: staticAddress(final) } },
    });
    it.sim.intercept({ method: 'ApplyConfiguration', times: 1, after: () => 'drop' });
    const result = it.boot();
    await it.sim.until(() => it.sim.journal.acceptedApplies.length === 1);
    await it.sim.addMachine({ address: lease, uuid: '00000000-0000-4000-8000-00000000beef', mac: '52:54:00:00:be:ef' });

    expect(await result).toMatchObject({ nodes: [{ address: final, action: 'applied' }], healthy: true });
    expect(await it.boot()).toMatchObject({ nodes: [{ action: 'unchanged' }] });
    expect(it.sim.journal.applies.map(({ address }) => address)).toEqual([lease]);
    expect(it.sim.machine(`${lease}#2`).stage).toBe('maintenance');
  },
);

test.concurrent("an unknown machine at a node's final address is WrongMachine", async () => {
  const range = freshRange();
  const it = await lab({
    range,
    nodes: { cp1: { spec: { maintenanceAddress: range.at(200) }, config: staticAddress(range.at(11)) } },
  });
  await it.sim.addMachine({ address: range.at(11) });
  expect(await it.bootFailure()).toMatchObject({ type: 'WrongMachine' });
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent.each(['1.12', '1.13'] as const)(
  'a failed install on Talos %s is InstallFailed, with no second apply',
  async (version) => {
    const it = await lab({ version, workers: 1, nodes: { cp1: { machine: { faults: { install: 'fails' } } } } });
    expect((await it.bootFailure()).problems).toMatchObject([{ type: 'InstallFailed', node: 'cp1' }]);
    expect(appliesTo(it, 'cp1')).toHaveLength(1);
    expect(it.sim.journal.bootstraps).toEqual([]);
  },
);

test.concurrent('a failed install is noticed at the lease that the machine falls back to', async () => {
  const range = freshRange();
  const cp1 = {
    spec: { maintenanceAddress: range.at(200) },
    config: staticAddress(range.at(11)),
    machine: { faults: { install: 'fails' as const } },
  };
  const it = await lab({ range, nodes: { cp1 } });
  expect(await it.bootFailure()).toMatchObject({ type: 'InstallFailed' });
  expect(it.sim.journal.applies).toHaveLength(1);
});

test.concurrent(
  'workers that do not return are named with likely causes, the rest comes up, and a second run finishes them',
  async () => {
    const it = await lab({
      workers: 2,
      nodes: {
        w1: { machine: { faults: { install: 'boots-iso' } } },
        w2: { machine: { faults: { install: 'never-returns' } } },
      },
    });
    const { problems } = await it.bootFailure({ timeouts: { converge: '12s' } });
    expect(problems).toMatchObject([
      {
        type: 'ConvergenceTimeout',
        node: 'w1',
        message: expect.stringContaining('once its ISO has booted over an installed disk'),
        next: expect.stringContaining('take out the install medium'),
      },
      {
        type: 'ConvergenceTimeout',
        node: 'w2',
        message: expect.stringContaining('connection refused'),
        next: expect.stringContaining('install medium'),
      },
    ]);
    expect(it.sim.clustersFormed).toBe(1);
    expect(await it.get('kubeconfig')).toBeDefined();

    for (const name of ['w1', 'w2']) it.machine(name).setFaults({ install: undefined });
    it.machine('w1').reboot();
    it.machine('w2').wipe();
    expect(await it.boot()).toMatchObject({
      bootstrap: 'already',
      nodes: [{ action: 'unchanged' }, { action: 'unchanged' }, { action: 'applied' }],
      healthy: true,
    });
  },
);

test.concurrent.each(['1.13', '1.14'] as const)(
  'on Talos %s a digest that matches during the install is not convergence, and the first boot passes',
  async (version) => {
    const it = await lab({
      version,
      controlPlanes: 3,
      workers: 1,
      nodes: { cp1: { machine: { faults: { installHeld: true } } } },
    });
    const result = it.boot();
    const status = await waitingFor(it, 'cp1', 'its install to finish');
    expect(it.machine('cp1').config).toBe(it.texts.get('cp1'));
    expect(status.phase).toBe('nodes');
    it.machine('cp1').setFaults({ installHeld: false });
    expect(await result).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([4, 1, 1]);
  },
);

async function behindVip(faults = {}) {
  const range = freshRange();
  const vip = { documents: [{ kind: 'Layer2VIPConfig', name: range.at(250), link: 'eth0' }] };
  return lab({
    range,
    workers: 2,
    configs: { patch: { cluster: { discovery: { enabled: false } } } },
    nodes: { cp1: { config: vip, machine: { faults } } },
  });
}

test.concurrent(
  'workers that have no API until after the bootstrap cause no deadlock, nor when the run is started again',
  async () => {
    const it = await behindVip({ criHeld: true });
    const first = await it.start();
    await waitingFor(it, 'cp1', 'container runtime');
    await it.sim.until(() => it.sim.journal.acceptedApplies.length === 3);
    await first.cancel();
    await first.result().catch(() => {});
    it.machine('cp1').setFaults({ criHeld: false });
    expect(it.machine('w1').converged).toBe(false);

    expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect(it.sim.journal.applies).toHaveLength(3);
  },
);

test.concurrent(
  'an apply that hangs is killed at its timeout, and what the node then is decides what is sent',
  async () => {
    const it = await lab();
    it.sim.intercept({ method: 'ApplyConfiguration', times: 1, before: () => 'hang' });
    expect(await it.boot({ timeouts: { call: '5s' } })).toMatchObject({ healthy: true });
    expect(it.sim.journal.applies.map(({ accepted }) => accepted)).toEqual([false, true]);
  },
);

test.concurrent('an apply that was lost is sent again, also where the next look at the machine is lost', async () => {
  const it = await lab();
  it.sim.intercept({
    method: 'ApplyConfiguration',
    times: 1,
    before() {
      it.sim.intercept({ method: 'cosi.List', times: 1, before: () => 'drop' });
      return 'drop';
    },
  });
  expect(await it.boot()).toMatchObject({ nodes: [{ action: 'applied' }], healthy: true });
  expect(it.sim.journal.applies.map(({ accepted }) => accepted)).toEqual([false, true]);
});

test.concurrent('a machine that is silent after a lost reply is waited for within the longer budget', async () => {
  const it = await lab({ spec: { timeouts: { call: '5s', reach: '5s' } } });
  it.sim.intercept({
    method: 'ApplyConfiguration',
    after() {
      it.machine('cp1').setFaults({ silent: true });
      return 'drop';
    },
  });
  const result = it.boot();
  await it.sim.until(() => it.machine('cp1').converged);
  await it.statusWhen(({ nodes }) => nodes[0]?.phase === 'installing');
  it.machine('cp1').setFaults({ silent: false });
  expect(await result).toMatchObject({ nodes: [{ action: 'applied' }], healthy: true });
  expect(it.sim.journal.applies).toHaveLength(1);
});

test.concurrent('an IPv6 address in long or short form gives the same result as IPv4', async () => {
  const network = { podSubnets: ['fc00:db8:10::/56'], serviceSubnets: ['fc00:db8:20::/112'] };
  const it = await lab({
    configs: { patch: { cluster: { network } } },
    nodes: { cp1: { spec: { address: '0000:0000:0000:0000:0000:0000:0000:0001' }, machine: { address: '::1' } } },
  });
  expect(await it.boot()).toMatchObject({
    nodes: [{ address: '::1', action: 'applied' }],
    bootstrap: 'performed',
    healthy: true,
  });
  it.node('cp1').address = '::1';
  expect(await it.boot()).toMatchObject({ nodes: [{ address: '::1', action: 'unchanged' }], bootstrap: 'already' });
});

test.concurrent('a long wait adds nothing to the history', async () => {
  const it = await lab({ nodes: { cp1: { machine: { faults: { criHeld: true } } } } });
  const run = await it.start();
  await waitingFor(it, 'cp1', 'container runtime to be healthy. cp1 reports that its service cri is Waiting');
  const lengths = () =>
    Promise.all(
      [it.id, it.childId('cp1')].map(
        async (id) => (await service.client.workflow.getHandle(id).describe()).historyLength,
      ),
    );
  const looks = () => it.sim.journal.calls.filter(({ subject }) => subject?.startsWith('MachineConfigs')).length;
  // The audit record's first write may still be landing.
  await until(async () => {
    const { raw } = await run.describe();
    return !raw.pendingActivities?.length && !raw.pendingWorkflowTask;
  });
  const [before, looksBefore] = [await lengths(), looks()];
  await it.sim.until(() => looks() > looksBefore + 15, 120_000);
  expect(await lengths()).toEqual(before);
  await run.terminate();
});
