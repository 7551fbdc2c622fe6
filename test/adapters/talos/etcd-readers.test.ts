// The evidence that the bootstrap decision rests on, read over gRPC and through the real talosctl.
import { describe, expect, test } from '@jest/globals';
import type { AuthenticatedTarget } from '../../../src/adapters/talos/port.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import type { SimulatorOptions } from '../../../src/simulator/options.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { simulators, targetAt } from './support.js';
import { talosctlReader } from '../../support/talosctl-reader.js';

const start = simulators();
const [grpc, talosctl] = [createTalos(), talosctlReader()];
const READS = ['bootId', 'etcdService', 'etcdDirectory', 'etcdMembers', 'etcdStatus'] as const;

async function agreed(read: (typeof READS)[number], target: AuthenticatedTarget) {
  const [direct, printed] = await Promise.all([grpc[read](target), talosctl[read](target)]);
  expect(direct).toEqual(printed);
  return direct.ok ? direct.value : `fault: ${direct.kind}`;
}

/** Configured machines, named cp1, cp2... by their place, with a worker last. */
async function cluster(faults: object[], options: Partial<SimulatorOptions> = {}) {
  const range = freshRange();
  const configs = clusterConfigs({ endpoint: range.at(100) });
  const addresses = range.take(faults.length + 1);
  const sim = await start({
    ...options,
    machines: addresses.map((address, i) => ({
      address,
      faults: faults[i] ?? {},
      config: configs.config({ role: faults[i] ? 'controlplane' : 'worker', hostname: faults[i] ? `cp${i + 1}` : 'w' }),
    })),
  });
  const machines = addresses.map((address) => sim.machine(address));
  await sim.until(() =>
    machines.every(({ converged, etcd }, i) => converged && (!faults[i] || etcd.state !== 'waiting')),
  );
  return { sim, configs, machines, targets: addresses.map((address) => targetAt(address, configs.talosconfig)) };
}

describe('the direct reader and the talosctl reader', () => {
  test.each(['1.12', '1.14'] as const)('send the same bytes and agree on a healthy member of %s', async (version) => {
    const { sim, machines, targets } = await cluster([{}, {}], { version, running: true });
    const answers = [];
    for (const read of READS) answers.push(await agreed(read, targets[0]!));
    const id = expect.stringMatching(/^[0-9a-f]{16}$/);
    expect(answers).toEqual([
      machines[0]!.bootId,
      { state: 'Running', gaveUpJoining: false },
      'data',
      expect.arrayContaining(
        [0, 1].map((i) => ({ id, hostname: `cp${i + 1}`, peerAddresses: [targets[i]!.address], learner: false })),
      ),
      { memberId: id, leaderId: id, learner: false },
    ]);
    for (const method of ['Read', 'ServiceList', 'List', 'EtcdMemberList', 'EtcdStatus']) {
      const requests = sim.journal.calls.filter((call) => call.method === method).map(({ request }) => request);
      expect(requests).toEqual([expect.any(String), requests[0]]);
    }
  });

  test('agree before the bootstrap, where the calls to etcd itself get no answer', async () => {
    const { machines, targets } = await cluster([{}, { clockUnsynced: true }]);
    const [waiting, unsynced] = targets as [AuthenticatedTarget, AuthenticatedTarget];
    expect(await agreed('etcdService', waiting)).toEqual({ state: 'Preparing', gaveUpJoining: false });
    expect(await agreed('etcdDirectory', waiting)).toBe('empty');
    expect(await agreed('etcdMembers', { ...waiting, timeoutMs: 1000 })).toBe('fault: silent');
    expect(await agreed('etcdService', unsynced)).toEqual({ state: 'Waiting', gaveUpJoining: false });
    machines[0]!.giveUpJoining();
    expect(await agreed('etcdService', waiting)).toEqual({ state: 'Failed', gaveUpJoining: true });
  });

  test('agree on a learner', async () => {
    const { sim, machines, targets } = await cluster([{}, { staysLearner: true }]);
    machines[0]!.bootstrap();
    await sim.until(() => machines[1]!.etcd.learner && machines[1]!.etcd.state === 'running');
    expect(await agreed('etcdMembers', targets[0]!)).toContainEqual(expect.objectContaining({ learner: true }));
    expect(await agreed('etcdStatus', targets[1]!)).toMatchObject({ learner: true });
    expect(await agreed('etcdMembers', targets[1]!)).toBe('fault: other');
  });

  test('agree on a member without quorum, and on the peer that is down', async () => {
    const { sim, machines, targets } = await cluster([{}, {}], { running: true });
    machines[1]!.powerOff();
    await sim.until(() => !machines[0]!.etcd.healthy);
    expect(await agreed('etcdDirectory', targets[0]!)).toBe('data');
    expect(await agreed('etcdStatus', targets[0]!)).toMatchObject({ leaderId: undefined });
    expect(await agreed('etcdMembers', targets[0]!)).toBe('fault: other');
    expect(await grpc.etcdMembers(targets[0]!)).toMatchObject({ reason: expect.stringContaining('no leader') });
    expect(await agreed('etcdDirectory', targets[1]!)).toBe('fault: refused');
  });

  test('take neither a worker nor a denied read for an empty control plane', async () => {
    const { configs, targets } = await cluster([{}]);
    const [controlPlane, worker] = targets as [AuthenticatedTarget, AuthenticatedTarget];
    expect(await agreed('etcdMembers', worker)).toBe('fault: unimplemented');
    expect([await grpc.etcdService(worker), await talosctl.etcdService(worker)]).toMatchObject([
      { ok: false },
      { ok: false },
    ]);
    const as = (role: string) => targetAt(controlPlane.address, configs.talosconfigFor({ roles: [role] }));
    expect(await agreed('bootId', as('os:reader'))).toBe('fault: denied');
    expect(await agreed('etcdDirectory', as('os:etcd:backup'))).toBe('fault: denied');
  });

  test('take no listing for empty unless the node has ended it with OK', async () => {
    const { sim, targets } = await cluster([{}]);
    const codes = ['Canceled', 'Unavailable', 'DeadlineExceeded', 'NotFound', 'Unknown'] as const;
    for (const verdict of ['drop' as const, ...codes.map((code) => ({ code, message: 'cut' }))]) {
      for (const side of ['before', 'after']) {
        const remove = sim.intercept({ method: 'List', [side]: () => verdict });
        const answers = [await grpc.etcdDirectory(targets[0]!), await talosctl.etcdDirectory(targets[0]!)];
        remove();
        expect([side, verdict, answers]).toMatchObject([side, verdict, [{ ok: false }, { ok: false }]]);
      }
    }
    expect(await agreed('etcdDirectory', targets[0]!)).toBe('empty');
  });
});
