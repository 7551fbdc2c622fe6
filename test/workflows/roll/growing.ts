import { expect, test } from '@jest/globals';
import { newSeed, privateKeyFrom, publicKeyOf } from '../../../src/adapters/wireguard.js';
import { failureOf } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';
import {
  actionsOf,
  auditRecords,
  CANARY,
  countOf,
  everyNode,
  lab,
  LIVE,
  namedLab,
  NEEDS_REBOOT,
  plan,
  repin,
  roll,
  runsItsPin,
  sentTo,
} from './support.js';

test.concurrent(
  'new control planes join one at a time, with no bootstrap and no changing call to the existing nodes',
  async () => {
    const it = await lab({ workers: 1, running: true, times: { join: 700 } });
    for (const name of ['cp2', 'cp3', 'w2']) await it.addNode(name);
    const votersAtApply: Record<string, number> = {};
    for (const name of ['cp2', 'cp3']) {
      it.sim.intercept({
        method: 'ApplyConfiguration',
        machine: it.node(name).address,
        before: () => void (votersAtApply[name] = 1 + it.sim.journal.eventsOf('voted').length),
      });
    }
    it.sim.journal.clear();
    expect(actionsOf(await roll(it))).toEqual({
      cp1: 'unchanged',
      w1: 'unchanged',
      cp2: 'skipped',
      cp3: 'skipped',
      w2: 'skipped',
    });
    expect(it.sim.journal.changing).toEqual([]);

    const result = await it.boot();
    expect(actionsOf(result)).toEqual({
      cp1: 'unchanged',
      w1: 'unchanged',
      cp2: 'applied',
      cp3: 'applied',
      w2: 'applied',
    });
    expect([sentTo(it, 'cp1'), sentTo(it, 'w1'), it.sim.journal.bootstraps, it.sim.clustersFormed]).toEqual([
      [],
      [],
      [],
      1,
    ]);
    expect(votersAtApply).toEqual({ cp2: 1, cp3: 2 });
  },
);

test.concurrent('a node that was taken out of the spec is reported, and never reset', async () => {
  const it = await namedLab({ workers: 2, running: true });
  const result = await it.boot({ nodes: it.spec.nodes.filter(({ name }) => name !== 'w2') });
  expect(result.warnings).toEqual([expect.stringMatching(/^w2 .* is in the cluster but not in the spec/)]);
  expect(it.sim.journal.changing).toEqual([]);
});

function meshKeys(): { privateKey: string; publicKey: string } {
  const privateKey = privateKeyFrom(newSeed(), 'node');
  return { privateKey, publicKey: publicKeyOf(privateKey) };
}

async function pinMesh(it: Lab, keys: Map<string, ReturnType<typeof meshKeys>>, clusterTraffic = false): Promise<void> {
  it.spec.mesh = { type: 'wireguard', clusterTraffic };
  for (const [index, node] of it.spec.nodes.entries()) {
    if (!keys.has(node.name)) keys.set(node.name, meshKeys());
    node.mesh = {
      address: `10.210.0.${index + 1}`,
      publicKey: keys.get(node.name)!.publicKey,
      endpoint: `${node.address}:51820`,
    };
  }
  for (const { name, mesh } of it.spec.nodes) {
    const peers = it.spec.nodes
      .filter((it) => it.name !== name)
      .map((it) => ({
        publicKey: it.mesh!.publicKey,
        endpoint: it.mesh!.endpoint,
        allowedIPs: [`${it.mesh!.address}/32`],
      }));
    const link = {
      kind: 'WireguardConfig',
      name: 'wg0',
      privateKey: keys.get(name)!.privateKey,
      listenPort: 51820,
      up: true,
      addresses: [{ address: `${mesh!.address}/16` }],
      peers,
    };
    const validSubnets = [clusterTraffic ? '10.210.0.0/16' : it.range.cidr];
    const patch = {
      machine: { kubelet: { nodeIP: { validSubnets } }, network: { interfaces: [{ interface: 'eth0', dhcp: true }] } },
    };
    await it.pin(name, it.config(name, { hostname: undefined, documents: [link], patch }));
  }
}

test.concurrent('a node joins a mesh through live changes to the peer lists', async () => {
  const it = await lab({ workers: 1, running: true });
  const keys = new Map<string, ReturnType<typeof meshKeys>>();
  await pinMesh(it, keys);
  await roll(it);
  await it.addNode('w2');
  await pinMesh(it, keys);
  const { nodes, problems } = await plan(it);
  expect(problems).toEqual([]);
  expect(nodes[0]?.change).toMatchObject({
    paths: ['WireguardConfig/wg0.peers'],
    reboot: false,
    peers: { add: [{ name: 'w2', address: '10.210.0.3' }], remove: [], update: [] },
  });
  expect(actionsOf(await roll(it))).toEqual({ cp1: 'updated', w1: 'updated', w2: 'skipped' });
  expect([sentTo(it, 'w2'), it.sim.journal.eventsOf('went-down')]).toEqual([[], []]);
});

test.concurrent(
  'a new key in a mesh that carries cluster traffic reaches every node before any is awaited',
  async () => {
    const it = await lab({ workers: 2, running: true });
    const keys = new Map<string, ReturnType<typeof meshKeys>>();
    await pinMesh(it, keys, true);
    for (const name of everyNode(it)) it.machine(name).editConfig(() => it.texts.get(name)!);
    keys.delete('w1');
    await pinMesh(it, keys, true);
    it.sim.intercept({
      method: 'ApplyConfiguration',
      after: () => it.machine('w1').setFaults({ nodeNotReady: !everyNode(it).every((name) => runsItsPin(it, name)) }),
    });
    expect(actionsOf(await roll(it))).toEqual({ cp1: 'updated', w1: 'updated', w2: 'updated' });
    expect((await plan(it)).nodes.map(({ action }) => action)).toEqual(['none', 'none', 'none']);
  },
);

test.concurrent(
  'each changing run leaves one audit record, whether it succeeds, is refused or is cancelled',
  async () => {
    const it = await lab({ workers: 1, running: true });
    const [cp1, before] = [it.node('cp1').configDigest, it.node('w1').configDigest];
    await repin(it, ['w1'], NEEDS_REBOOT);
    const after = it.node('w1').configDigest;
    const started = Date.now();
    await plan(it);
    await it.service.run('rollConfig', it.spec);
    const { runId } = await it.service.client.workflow.getHandle(it.id).describe();
    await repin(it, ['w1'], LIVE, 'no-reboot');
    await failureOf(roll(it));
    it.node('w1').mode = 'auto';
    it.machine('w1').setFaults({ staysDown: true });
    const cancelled = await it.start('rollConfig');
    await until(() => countOf(it, 'went-down', 'w1') === 2);
    await cancelled.cancel();
    await cancelled.result().catch(() => {});

    const records = await auditRecords(it);
    expect(records).toMatchObject([
      {
        workflow: 'rollConfig',
        runId,
        startedBy: it.service.client.options.identity,
        outcome: 'succeeded',
        version: 2,
        nodes: [
          { name: 'cp1', before: cp1, after: cp1, action: 'unchanged' },
          { name: 'w1', before, after, action: 'rebooted' },
        ],
      },
      {
        outcome: 'failed',
        failure: { type: 'InvalidConfig' },
        version: 1,
        nodes: [{ action: 'untouched' }, { before: after, after, action: 'untouched' }],
      },
      {
        outcome: 'cancelled',
        version: 2,
        nodes: [{ action: 'unchanged' }, { before: after, after: null, action: 'started' }],
      },
    ]);
    expect(Date.parse(records[0]?.endedAt ?? '')).toBeGreaterThan(started);
    expect(JSON.stringify(records)).not.toContain(CANARY);
  },
);
