// The gates and verify against simulated machines and the real talosctl, without Temporal.
import { afterAll, expect, test } from '@jest/globals';
import { awaitCni } from '../../../src/activities/await-cni.js';
import { openCluster } from '../../../src/activities/cluster.js';
import { checkHealth } from '../../../src/activities/gates.js';
import type { ActivityContext } from '../../../src/activities/runtime/context.js';
import { inspectCluster } from '../../../src/activities/verify/inspect.js';
import { openStore } from '../../../src/adapters/store/open.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { problemsIn } from '../../../src/domain/verify/report.js';
import { freshRange } from '../../support/addresses.js';
import { scratchFolders } from '../../support/folders.js';
import { Lab, type LabOptions } from '../../support/lab.js';
import type { Service } from '../../support/service.js';
import { plainInstaller } from '../../workflows/upgrade/support.js';
import { adopted } from '../../workflows/verify/support.js';
import { directStep, problemOf } from '../direct-step.js';

const store = openStore({ FIRSTBOOT_HOME: scratchFolders()() });
const ports = {
  talos: createTalos(),
  ledger: { mount: 'secret', key: 'talos/_ledger' },
  runs: { runningType: () => Promise.resolve(undefined) },
} as unknown as Partial<ActivityContext>;
const labs: Lab[] = [];
afterAll(() => Promise.all(labs.map((it) => it.sim.stop())));

async function cluster(options: LabOptions) {
  const it = await adopted(new Lab({ store } as Service, { running: true, ...options }).open());
  labs.push(it);
  const spec = parseSpec({ ...it.spec, timeouts: { cni: '1ms', health: '1ms' } });
  return {
    it,
    cni: (restored = false) => awaitCni(openCluster(directStep(store, ports), spec), { restored }),
    health: () => checkHealth(openCluster(directStep(store, ports), spec), []),
    verify: async () =>
      problemsIn(await inspectCluster(openCluster(directStep(store, ports), spec), { spec, budget: '75s' })),
  };
}

const withAddresses = (...addresses: string[]) => ({
  config: { patch: { machine: { network: { interfaces: [{ interface: 'eth0', addresses }] } } } },
});

function twoAddresses(): LabOptions {
  const range = freshRange();
  const nodes = {
    cp1: withAddresses(`${range.at(11)}/24`, `${range.at(5)}/28`),
    w1: withAddresses(`${range.at(12)}/24`, `${range.at(6)}/28`),
  };
  return { range, workers: 1, nodes };
}

/** cp1 has an address of each family, and etcd advertises those in `subnets`. */
function dualStack(...subnets: string[]): LabOptions {
  const range = freshRange();
  const { patch } = withAddresses(`${range.at(11)}/24`, 'fd00:0061:0:0:0:0:0:21/64').config;
  const cluster = { etcd: { advertisedSubnets: subnets }, discovery: { enabled: false } };
  return { range, workers: 1, nodes: { cp1: { config: { patch: { ...patch, cluster } } } } };
}

function etcdOnAnotherNetwork(): LabOptions {
  const range = freshRange();
  const { patch } = withAddresses(`${range.at(11)}/24`, '198.18.0.11/24').config;
  const cluster = { etcd: { advertisedSubnets: ['198.18.0.0/24'] } };
  return { range, nodes: { cp1: { config: { patch: { ...patch, cluster } } } } };
}

test.each([
  ['a second, lower address on each node', twoAddresses],
  ['a dual-stack etcd and no discovery', () => dualStack('127.0.0.0/8', 'fd00:61::/64')],
  ['etcd on another network than the kubelet', etcdOnAnotherNetwork],
])('a cluster with %s is healthy', async (_, options) => {
  const { cni, health, verify } = await cluster(options());
  expect(await cni()).toEqual([]);
  await health();
  expect(await verify()).toEqual([]);
});

test('with a dual-stack etcd, the checks of Kubernetes can still fail', async () => {
  const { it, health } = await cluster(dualStack('127.0.0.0/8', 'fd00:61::/64'));
  it.sim.kubernetes().node('w1').unschedulable = true;
  expect((await problemOf(health())).problems).toMatchObject([
    { type: 'ClusterUnhealthy', node: 'w1', message: expect.stringContaining('schedulable') },
  ]);
  it.sim.kubernetes().stuckDaemonSets.add('kube-system/kube-proxy');
  expect((await problemOf(health())).message).toContain('kube-proxy to report ready');
});

test('no reset is advised for the Node of a machine that is down, nor for its old name, at a second address', async () => {
  const { it, cni, verify } = await cluster(twoAddresses());
  it.sim.kubernetes().addNode('old-name', it.range.at(6), false);
  expect(await cni()).toMatchObject([{ name: 'old-name', address: it.node('w1').address }]);
  expect(await verify()).toContainEqual(expect.objectContaining({ next: expect.stringContaining('its old name') }));

  it.machine('w1').powerOff();
  const advice = (await verify()).map(({ next }) => next).join('\n');
  expect(advice).toContain('It may be the Node of w1');
  expect(advice).not.toContain('reset');
});

const TAINT = { key: 'node.cilium.io/agent-not-ready', value: 'true', effect: 'NoSchedule' };

async function withOwnCni(patch = {}) {
  const own = await cluster({
    version: '1.13',
    workers: 1,
    configs: { cni: 'none', patch: { machine: { install: { image: plainInstaller('v1.13.9') } }, ...patch } },
    spec: { cni: { daemonSet: 'kube-system/cilium' } },
    times: { cni: 0 },
  });
  own.it.sim.kubernetes().installCni();
  return { ...own, kubernetes: own.it.sim.kubernetes() };
}

test("Ready nodes that keep the CNI's taint are not healthy, although talosctl health passes", async () => {
  const { kubernetes, cni, health, verify } = await withOwnCni();
  for (const node of kubernetes.nodes.values()) node.taints = [TAINT];
  await health();
  const { type, message } = await problemOf(cni());
  expect(type).toBe('CniTimeout');
  expect(message).toContain(`cp1, w1 to lose the taint ${TAINT.key}, and for CoreDNS (none of its pods is available)`);
  expect(message).toContain(
    `is Pending: 0/2 nodes are available: 2 node(s) had untolerated taint {${TAINT.key}: true}.`,
  );
  expect((await verify()).map((problem) => problem.message).join('\n')).toMatch(
    /cp1 .* keeps the taint node.cilium.*\nw1 .* keeps the taint.*\nCoreDNS does not serve.* is Pending: 0\/2/,
  );

  kubernetes.node('cp1').taints = [];
  kubernetes.node('w1').taints = [TAINT, { ...TAINT, effect: 'NoExecute' }];
  expect((await problemOf(cni())).message).toContain(`for w1 to lose the taint ${TAINT.key}. `);
  kubernetes.node('w1').taints = [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }];
  expect((await problemOf(cni())).message).toContain('kube-controller-manager lifts that taint');
  kubernetes.node('w1').taints = [{ key: 'ebs.csi.aws.com/agent-not-ready', effect: 'NoExecute' }];
  expect(await cni()).toEqual([]);
});

test('CoreDNS must be there unless the config disables it', async () => {
  const enabled = await withOwnCni();
  enabled.kubernetes.objects.delete('Deployment', 'kube-system', 'coredns');
  expect((await problemOf(enabled.cni())).message).toContain('CoreDNS (its Deployment does not exist)');

  const disabled = await withOwnCni({ cluster: { coreDNS: { disabled: true } } });
  expect(await disabled.cni()).toEqual([]);
  expect(await disabled.verify()).toEqual([]);
});

test.each([
  ['kube-system/coredns', /The pod coredns\S+ on cp1, like 1 more, cannot pull the image registry.k8s.io\/coredns/],
  ['kube-system/cilium', /The pod cilium\S+ on \w+, like 1 more, cannot pull the image cilium/],
])('the image of %s that will not pull is named', async (owner, reason) => {
  const { kubernetes, cni, verify } = await withOwnCni();
  kubernetes.unpullable.add(owner);
  expect((await problemOf(cni())).message).toMatch(reason);
  expect(await verify()).toContainEqual(expect.objectContaining({ message: expect.stringMatching(reason) }));
});

test('a wait for the CNI that ends with no API server does not advise installing a CNI', async () => {
  const { it, cni } = await cluster({ workers: 0 });
  it.machine('cp1').powerOff();
  const [{ message, next }] = (await problemOf(cni())).problems;
  expect(message).toContain('Kubernetes to list its nodes');
  expect(next).toContain('why its API server does not answer');
});

test('after a restore, a Node that is Ready only as the snapshot had it does not count', async () => {
  const { it, cni } = await cluster({ workers: 1 });
  const node = it.sim.kubernetes().node('w1');
  const { bootId } = node;
  node.bootId = 'the boot of the snapshot';
  expect(node.ready).toBe(true);
  expect((await problemOf(cni(true))).problems).toMatchObject([
    {
      type: 'CniTimeout',
      node: 'w1',
      message: expect.stringContaining('for w1 to report to the restored Kubernetes'),
      next: expect.stringContaining('talosctl logs kubelet'),
    },
  ]);
  node.bootId = bootId;
  expect(await cni(true)).toEqual([]);
});
