import { expect, test } from '@jest/globals';
import { failureOf, harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';

const { lab, service } = harness();

const retire = (it: Lab, expectedGeneration: number, more = {}) =>
  service.run('retireBootstrap', { spec: it.spec, expectedGeneration, reason: 'rebuilding the lab', ...more });
// The state that ends each such wait is there from its first look, so the budget only bounds the number of looks.
const SHORT_ETCD = { timeouts: { etcd: '1s' } };

test.concurrent('a running cluster that firstboot did not build is adopted with no changing call', async () => {
  const it = await lab({ controlPlanes: 3, workers: 1, running: true });
  expect(await service.run('planCluster', it.spec)).toMatchObject({ bootstrap: { action: 'adopt' }, problems: [] });
  expect(await it.boot()).toMatchObject({ bootstrap: 'adopted', healthy: true });
  expect(it.sim.journal.changing).toEqual([]);
  expect(await it.ledger()).toMatchObject({
    state: 'confirmed',
    attempts: [],
    controlPlanes: [{ name: 'cp1' }, { name: 'cp2' }, { name: 'cp3' }],
  });
  expect(await it.get('kubeconfig')).toBeDefined();
});

test.concurrent('"not available yet" and an unsynced clock, for a while, are waited out', async () => {
  const it = await lab({ configured: true });
  for (const message of ['bootstrap is not available yet', 'time is not in sync yet']) {
    it.sim.intercept({ method: 'Bootstrap', times: 1, before: () => ({ code: 'FailedPrecondition', message }) });
  }
  expect(await it.boot()).toMatchObject({ bootstrap: 'performed' });
  expect((await it.ledger()).attempts.map(({ outcome }) => outcome)).toEqual(['not-yet', 'not-yet', 'accepted']);
  expect(it.sim.journal.acceptedBootstraps).toHaveLength(1);
});

test.concurrent('a clock that stays unsynced fails the run naming time sync, and a later start finishes', async () => {
  const it = await lab({ nodes: { cp1: { machine: { faults: { clockUnsynced: true } } } } });
  expect((await it.bootFailure(SHORT_ETCD)).problems).toMatchObject([
    { type: 'EtcdUnresolved', node: 'cp1', message: expect.stringContaining('time sync') },
  ]);
  expect(it.sim.clustersFormed).toBe(0);
  it.machine('cp1').setFaults({ clockUnsynced: false });
  expect(await it.boot()).toMatchObject({ bootstrap: 'performed' });
});

test.concurrent('one of three control planes that stops answering prevents the bootstrap, and is named', async () => {
  const it = await lab({
    controlPlanes: 3,
    configured: true,
    nodes: { cp1: { machine: { faults: { criHeld: true } } } },
  });
  const failure = it.bootFailure(SHORT_ETCD);
  await it.statusWhen(({ phase }) => phase === 'nodes');
  it.machine('cp3').powerOff();
  it.machine('cp1').setFaults({ criHeld: false });
  expect((await failure).problems).toMatchObject([
    { type: 'EtcdUnresolved', node: 'cp3', message: expect.stringMatching(/cp3 .*cannot be read.*connection refused/) },
  ]);
  expect(it.sim.journal.bootstraps).toEqual([]);
  expect(await it.ledger()).toBeUndefined();
});

test.concurrent(
  'with the ledger lost and cp1 empty, peers that hold data without quorum prevent the bootstrap',
  async () => {
    const it = await lab({ controlPlanes: 5, running: true });
    for (const name of ['cp1', 'cp4', 'cp5']) it.machine(name).wipe();
    it.spec.nodes.splice(3);
    it.sim.journal.clear();
    const { problems } = await it.bootFailure(SHORT_ETCD);
    expect(problems).toMatchObject([
      { type: 'EtcdUnresolved', message: expect.stringMatching(/cp2 .* holds etcd data.*cp3 .* holds etcd data/) },
    ]);
    expect(it.sim.journal.bootstraps).toEqual([]);
  },
);

test.concurrent('a wiped cp1 whose peers live gets its config and rejoins, with no bootstrap', async () => {
  const it = await lab({ controlPlanes: 3, running: true });
  await it.boot();
  it.machine('cp1').wipe();
  expect(await it.boot()).toMatchObject({
    bootstrap: 'already',
    nodes: [{ action: 'applied' }, { action: 'unchanged' }, { action: 'unchanged' }],
  });
  expect(it.sim.journal.bootstraps).toEqual([]);
  expect(it.machine('cp1').etcd).toMatchObject({ healthy: true, members: ['cp2', 'cp3', 'cp1'] });
});

test.concurrent(
  'with all control planes wiped the run is ClusterLost before any apply, and a retirement permits one rebuild',
  async () => {
    const it = await lab({ controlPlanes: 2, running: true });
    await it.boot();
    const earlier = await it.ledger();
    expect(await failureOf(retire(it, 1))).toMatchObject({ type: 'OldClusterPresent' });
    it.machine('cp1').wipe();
    it.machine('cp2').powerOff();
    expect((await failureOf(retire(it, 1))).problems).toMatchObject([
      { type: 'EtcdUnresolved', node: 'cp2', next: expect.stringContaining('--gone') },
    ]);
    it.machine('cp2').wipe();

    expect((await it.bootFailure()).problems).toMatchObject([
      { type: 'ClusterLost', next: expect.stringContaining('expectedGeneration 1') },
    ]);
    expect(it.sim.journal.changing).toEqual([]);
    expect(await failureOf(retire(it, 7))).toMatchObject({ type: 'LedgerConflict' });
    expect(await it.ledger()).toEqual(earlier);

    expect(await retire(it, 1)).toEqual({ cluster: it.name, state: 'retired', generation: 2 });
    expect(await retire(it, 1)).toMatchObject({ generation: 2 });
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
    expect(await it.ledger()).toMatchObject({
      state: 'confirmed',
      generation: 2,
      kubeSystemUid: it.sim.kubernetes().uid,
      retirements: [{ reason: 'rebuilding the lab', earlier: { generation: 1, kubeSystemUid: earlier.kubeSystemUid } }],
    });

    for (const name of ['cp1', 'cp2']) it.machine(name).wipe();
    expect(await it.bootFailure()).toMatchObject({ type: 'ClusterLost' });
    expect(await failureOf(retire(it, 1))).toMatchObject({ type: 'LedgerConflict' });
    expect(it.sim.journal.acceptedBootstraps).toHaveLength(1);
  },
);

test.concurrent(
  'a control plane that was declared gone and comes back with its data is OldClusterPresent',
  async () => {
    const it = await lab({ controlPlanes: 2, running: true });
    await it.boot();
    it.machine('cp1').wipe();
    it.machine('cp2').powerOff();
    expect(await retire(it, 1, { gone: ['cp2'] })).toMatchObject({ generation: 2 });
    it.machine('cp2').powerOn();
    await it.sim.until(() => it.machine('cp2').etcd.state === 'running');
    expect((await it.bootFailure()).problems).toMatchObject([{ type: 'OldClusterPresent', node: 'cp2' }]);
    expect(it.sim.journal.changing).toEqual([]);
  },
);

test.concurrent(
  'a reboot between an accepted call and the first write is ClaimUnresolved, with a way out that works',
  async () => {
    const it = await lab({ configured: true, nodes: { cp1: { machine: { faults: { etcdHeld: true } } } } });
    const failure = it.bootFailure();
    await it.statusWhen(({ waitingFor }) => waitingFor?.includes('accepted'));
    it.machine('cp1').reboot();
    it.machine('cp1').setFaults({ etcdHeld: false });
    expect((await failure).problems).toMatchObject([
      { type: 'ClaimUnresolved', node: 'cp1', next: expect.stringContaining('firstboot retire') },
    ]);
    expect(it.sim.journal.bootstraps).toHaveLength(1);

    await retire(it, 1);
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed' });
    expect(it.sim.clustersFormed).toBe(1);
  },
);

test.concurrent(
  'a stored kubeconfig with no ledger record and no etcd is LedgerMissing, until a retirement',
  async () => {
    const built = await lab({ running: true });
    await built.boot();
    built.machine('cp1').wipe();
    const it = await lab({
      configs: { secrets: built.configs.secrets, patch: { cluster: { id: 'same-keys-but-no-record' } } },
    });
    await it.put('kubeconfig', { kubeconfig: (await built.get('kubeconfig')).kubeconfig });
    expect(await it.bootFailure()).toMatchObject({
      type: 'LedgerMissing',
      message: expect.stringContaining('expectedGeneration 0'),
    });
    expect(it.sim.journal.changing).toEqual([]);
    expect(await retire(it, 0)).toMatchObject({ generation: 1 });
    // The stored kubeconfig names the earlier endpoint, which no longer answers.
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed', kubeconfig: { endpoint: it.configs.endpoint } });
  },
);

test.concurrent('the same secrets under a second cluster name are LedgerConflict', async () => {
  const first = await lab({ running: true });
  await first.boot();
  const second = await lab({ configs: { secrets: first.configs.secrets } });
  expect(await second.bootFailure()).toMatchObject({
    type: 'LedgerConflict',
    message: expect.stringContaining(first.name),
  });
  expect(second.sim.journal.changing).toEqual([]);
});

test.concurrent('a control plane that discovery lists and the spec leaves out is IncompleteSpec', async () => {
  const it = await lab({ controlPlanes: 2, configured: true });
  const [left] = it.spec.nodes.splice(1);
  expect(await it.bootFailure()).toMatchObject({
    type: 'IncompleteSpec',
    message: expect.stringContaining(left!.address),
  });
  expect(it.sim.journal.bootstraps).toEqual([]);
});

test.concurrent(
  'a control plane that stays a learner is named with the remedy, and the cluster is not called healthy',
  async () => {
    const it = await lab({
      controlPlanes: 3,
      configured: true,
      nodes: { cp3: { machine: { faults: { staysLearner: true } } } },
    });
    it.machine('cp1').bootstrap();
    await it.sim.until(() => it.machine('cp3').etcd.learner && it.machine('cp2').etcd.healthy);
    expect((await it.bootFailure(SHORT_ETCD)).problems).toMatchObject([
      {
        type: 'EtcdUnresolved',
        node: 'cp3',
        message: expect.stringContaining('still an etcd learner'),
        next: expect.stringContaining('talosctl reboot'),
      },
    ]);
  },
);

test.concurrent('a control plane that gave up joining is named at once, with the reboot that mends it', async () => {
  const it = await lab({ controlPlanes: 3, configured: true });
  it.machine('cp3').giveUpJoining();
  expect((await it.bootFailure()).problems).toMatchObject([
    {
      type: 'EtcdUnresolved',
      node: 'cp3',
      message: expect.stringContaining('gave up joining'),
      next: expect.stringContaining('talosctl reboot'),
    },
  ]);
  it.machine('cp3').reboot();
  expect(await it.boot()).toMatchObject({ bootstrap: 'already', healthy: true });
});

test.concurrent('two nodes that were bootstrapped by hand are SplitBrain, with both member sets', async () => {
  const apart = { machine: { faults: { cannotJoin: true } } };
  const it = await lab({ controlPlanes: 2, configured: true, nodes: { cp1: apart, cp2: apart } });
  for (const name of ['cp1', 'cp2']) it.machine(name).bootstrap();
  await it.sim.until(() => it.machine('cp1').etcd.healthy && it.machine('cp2').etcd.healthy);
  expect(await it.bootFailure()).toMatchObject({
    type: 'SplitBrain',
    message: expect.stringMatching(/cp1 sees \[cp1 \w{16}\]; cp2 sees \[cp2 \w{16}\]/),
  });
  expect(it.sim.journal.changing).toEqual([]);
  expect(await it.ledger()).toBeUndefined();
});
