import { expect, test } from '@jest/globals';
import { failureOf } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';
import { actionsOf, everyNode, lab, LIVE, namedLab, NEEDS_REBOOT, repin, runsItsPin, sentTo } from '../roll/support.js';
import { apply, stepNames } from './support.js';

const CONTROL_PLANES = ['cp1', 'cp2', 'cp3'];

/** A cluster of release 0.1.0 is in the ledger, and has no applied record. */
async function forgetApplied(it: Lab): Promise<void> {
  const { version: _, ...record } = await it.get('state/applied');
  await it.put('state/applied', { ...record, idHash: 'another cluster', members: [] });
}

async function expectRefused(it: Lab, type: string, changes = {}): Promise<void> {
  it.sim.journal.clear();
  expect((await failureOf(apply(it, changes))).type).toBe(type);
  expect(it.sim.journal.changing).toEqual([]);
}

test.concurrent(
  'a copy of the file with other addresses is ClusterMismatch, with or without an applied record',
  async () => {
    const it = await namedLab({ workers: 1, running: true });
    await apply(it);
    const [cp1, w1] = it.spec.nodes;
    const [cp, worker] = [it.range.at(101), it.range.at(102)];
    for (const address of [cp, worker]) await it.sim.addMachine({ address });
    const copy = [
      { ...cp1!, address: cp },
      { ...w1!, address: worker },
    ];
    await expectRefused(it, 'ClusterMismatch', { nodes: copy });
    await expectRefused(it, 'ClusterMismatch', { nodes: [cp1, copy[1]] });
    await forgetApplied(it);
    await expectRefused(it, 'ClusterMismatch', { nodes: copy });
    expect((await it.bootFailure({ nodes: copy })).type).toBe('ClusterMismatch');
  },
);

test.concurrent('nodes that swap addresses are WrongMachine, with or without an applied record', async () => {
  const it = await namedLab({ workers: 2, running: true });
  await apply(it);
  const [cp1, w1, w2] = it.spec.nodes;
  const swapped = () => ({ nodes: [cp1, { ...w1!, address: w2!.address }, { ...w2!, address: w1!.address }] });
  await expectRefused(it, 'WrongMachine', swapped());
  await forgetApplied(it);
  await repin(it, ['w1', 'w2'], LIVE);
  await expectRefused(it, 'WrongMachine', swapped());
});

test.concurrent('a machine that takes over an address after the plan is sent nothing', async () => {
  const it = await lab({ workers: 2, running: true });
  await repin(it, everyNode(it), LIVE);
  const [w1, w2] = [it.machine('w1'), it.machine('w2')];
  it.sim.intercept({
    method: 'ApplyConfiguration',
    times: 1,
    after: async () => {
      w1.setLease(it.range.at(200));
      await until(() => w1.addresses.includes(it.range.at(200)));
      w2.setLease(w1.address);
    },
  });
  expect((await failureOf(apply(it))).problems).toMatchObject([{ type: 'WrongMachine', node: 'w1' }]);
  expect([sentTo(it, 'w1'), sentTo(it, 'w2')]).toEqual([[], []]);
});

test.concurrent('a former control plane that boots the ISO is not installed while etcd has no quorum', async () => {
  const it = await namedLab({ controlPlanes: 3, running: true });
  await apply(it);
  for (const name of ['cp2', 'cp3']) it.machine(name).loseConfig();
  await until(() => it.machine('cp3').stage === 'maintenance');
  await expectRefused(it, 'DiskHoldsData');
  await forgetApplied(it);
  await expectRefused(it, 'DiskHoldsData');
});

test.concurrent('a wiped control plane is repaired before the roll that needs its vote, in the same run', async () => {
  const it = await namedLab({ controlPlanes: 3, running: true });
  it.machine('cp3').wipe();
  await until(() => it.machine('cp3').stage === 'maintenance');
  await repin(it, CONTROL_PLANES, NEEDS_REBOOT);
  expect(
    stepNames(await it.service.run('planCluster', it.spec))
      .filter((name) => name !== 'gates')
      .slice(0, 5),
  ).toEqual(['bootstrap', 'repair cp3', 'snapshot', 'update cp1', 'update cp2']);
  const healthy: number[] = [];
  it.sim.intercept({
    method: 'Reboot',
    before: () => void healthy.push(CONTROL_PLANES.filter((name) => it.machine(name).etcd.healthy).length),
  });
  const result = await apply(it);
  expect([actionsOf(result).cp3, healthy, it.sim.clustersFormed]).toEqual(['applied', [3, 3], 1]);
  expect(CONTROL_PLANES.map((name) => runsItsPin(it, name))).toEqual([true, true, true]);
});

test.concurrent(
  'a revert reaches every control plane while the Kubernetes API waits for the last of them',
  async () => {
    const it = await lab({ controlPlanes: 3, running: true });
    await repin(it, CONTROL_PLANES, LIVE);
    await apply(it);
    await it.sim.setKubernetesApi('off');
    await repin(it, CONTROL_PLANES, {});
    it.sim.intercept({
      method: 'ApplyConfiguration',
      machine: it.node('cp3').address,
      after: () => it.sim.setKubernetesApi('on'),
    });
    expect(actionsOf((await apply(it)).roll)).toEqual({ cp1: 'updated', cp2: 'updated', cp3: 'updated' });
  },
);
