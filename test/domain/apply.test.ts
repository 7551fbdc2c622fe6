import { expect, test } from '@jest/globals';
import type { AppliedRecord } from '../../src/domain/apply/applied.js';
import { boundBy, decideSteps } from '../../src/domain/apply/decide.js';
import { type ClusterReport, membersIn } from '../../src/domain/apply/members.js';
import type { ControlPlaneEvidence } from '../../src/domain/etcd.js';
import type { NodePlan } from '../../src/domain/plan.js';
import type { DiskContents } from '../../src/domain/preflight/disk-contents.js';
import type { Effect } from '../../src/domain/roll/types.js';
import { parseSpec } from '../../src/domain/spec/parse.js';

const NAMES = ['cp1', 'cp2', 'cp3', 'w1', 'w2'];
const [PIN, OLD] = ['a'.repeat(64), 'b'.repeat(64)];
const spec = parseSpec({
  cluster: 'lab',
  nodes: NAMES.map((name, index) => ({
    name,
    role: name.startsWith('cp') ? 'controlplane' : 'worker',
    address: `192.0.2.${index + 1}`,
    configDigest: PIN,
  })),
});
const running = spec.nodes.map(({ name, address, role }): NodePlan => ({
  name,
  address,
  role,
  state: 'configured',
  action: 'none',
  liveDigest: PIN,
  hardware: { serial: name, macs: [] },
}));
const applied: AppliedRecord = {
  formatVersion: 1,
  cluster: 'lab',
  idHash: 'id',
  generation: 1,
  members: membersIn(running),
};

function blank(holds: DiskContents['holds'], serial: string): Partial<NodePlan> {
  const disk = {
    path: '/dev/sda',
    sizeBytes: 1e11,
    model: '',
    serial: '',
    transport: '',
    contents: { holds, volumes: [] },
  };
  const identity = { serial, macs: [], certFingerprint: '' };
  return { state: 'maintenance', action: 'apply', liveDigest: undefined, hardware: undefined, identity, disk };
}

function changed(effect: Effect, more: Partial<NodePlan> = {}): Partial<NodePlan> {
  const change = {
    kind: 'changed',
    paths: [],
    mode: 'auto',
    effect,
    reboot: effect === 'reboot',
    resumed: false,
  } as const;
  return { action: 'update', liveDigest: OLD, change: { ...change, paths: [] }, ...more };
}

function decide(
  differences: Record<string, Partial<NodePlan>>,
  record: AppliedRecord | null = applied,
  generation = 1,
) {
  const nodes = running.map((node) => ({ ...node, ...differences[node.name] }));
  const all = nodes.filter(({ role }) => role === 'controlplane');
  const members = all.map(({ name, address }) => ({
    id: name,
    hostname: name,
    peerAddresses: [address],
    learner: false,
  }));
  const up = all.filter(({ state }) => state === 'configured');
  const etcd = up.map(({ name, address }): ControlPlaneEvidence =>
    up.length > 1 ? { name, address, state: 'member', memberId: name, members } : { name, address, state: 'data' },
  );
  const report: ClusterReport = {
    plan: {
      cluster: 'lab',
      identity: { idHash: 'id', clusterName: 'lab', endpoint: '', kubernetesCaFingerprint: '' },
      nodes,
      bootstrap: { action: 'none', evidence: [], reason: '', ledger: { state: 'confirmed', generation } },
      etcdRunning: up.length > 1,
      problems: [],
      warnings: [],
    },
    hostnames: new Map(),
    etcd,
    answering: [],
  };
  const { steps, problems } = decideSteps(spec, record ?? undefined, report);
  const named = steps.flatMap((step) =>
    'node' in step && typeof step.node === 'object' ? `${step.kind} ${step.node.name}` : [],
  );
  return problems.length > 0 ? problems.map(({ type, node }) => `${type} ${node}`) : named;
}

test('repairs come first, then control planes, workers and new nodes', () => {
  const nodes = {
    cp1: changed('reboot'),
    cp3: blank('nothing', 'cp3'),
    w1: blank('nothing', 'new'),
    w2: changed('live'),
  };
  expect(decide(nodes)).toEqual(['repair cp3', 'update cp1', 'update w2', 'install w1']);
});

test('a staged node postpones installs', () => {
  expect(decide({ w1: changed('stage'), w2: blank('nothing', 'new') })).toEqual(['update w1', 'postponed w2']);
});

test.each([
  ['its own data', { cp3: blank('talos-data', 'cp3') }, ['DiskHoldsData cp3']],
  ['what a reset leaves', { cp3: blank('talos', 'cp3') }, ['repair cp3']],
  ["another machine's earlier Talos", { cp3: blank('talos-data', 'new') }, ['repair cp3']],
  ['unknown contents, with quorum', { cp3: blank('unknown', 'cp3') }, ['repair cp3']],
  [
    'unknown contents, without quorum',
    { cp2: blank('nothing', 'cp2'), cp3: blank('unknown', 'cp3') },
    ['DiskHoldsData cp3'],
  ],
  [
    'its own data, declared as a worker',
    { w1: blank('talos-data', 'cp3'), cp3: blank('nothing', 'w1') },
    ['DiskHoldsData w1'],
  ],
])("a control plane's disk with %s", (_, nodes, expected) => {
  expect(decide(nodes)).toEqual(expected);
});

test('a machine that the record does not know as this node is refused, only if it would be changed', () => {
  const other = { hardware: { serial: 'other', macs: [] } };
  expect([decide({ w1: changed('live', other) }), decide({ w1: other })]).toEqual([['WrongMachine w1'], []]);
});

test('the record of an earlier generation binds no machine', () => {
  expect(decide({ w1: changed('live', { hardware: { serial: 'other', macs: [] } }) }, applied, 2)).toEqual([
    'update w1',
  ]);
});

test('without a record, a node that still runs the config that others share is no wrong machine', () => {
  const own = {
    ...spec,
    nodes: spec.nodes.map((node) => (node.name === 'w1' ? { ...node, configDigest: OLD } : node)),
  };
  const nodes = running.map((node) =>
    node.name === 'w1' ? { ...node, ...changed('live', { liveDigest: PIN }) } : node,
  );
  const plan = { cluster: 'lab', nodes, etcdRunning: true, problems: [], warnings: [] };
  const bootstrap = { action: 'none' as const, evidence: [], reason: '' };
  const report = { plan: { ...plan, bootstrap }, hostnames: new Map(), etcd: [], answering: [] };
  expect(decideSteps(own, undefined, report).problems).toEqual([]);
});

test('an approval binds to the pins, and not to where they are stored', () => {
  const withNodes = (more: object) => boundBy({ ...spec, nodes: spec.nodes.map((node) => ({ ...node, ...more })) }, []);
  expect(withNodes({ configKey: 'elsewhere', configVersion: 7 })).toEqual(boundBy(spec, []));
  expect(withNodes({ configDigest: OLD })).not.toEqual(boundBy(spec, []));
});
