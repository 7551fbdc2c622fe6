import { expect, test } from '@jest/globals';
import type { AppliedRecord } from '../../src/domain/applied.js';
import type { ControlPlaneEvidence } from '../../src/domain/etcd.js';
import { planApply } from '../../src/domain/plan/apply.js';
import { boundBy } from '../../src/domain/plan/held.js';
import { membersIn, ofThisLife } from '../../src/domain/plan/members.js';
import type { NodePlan } from '../../src/domain/plan/plan.js';
import type { KubernetesSurvey } from '../../src/domain/plan/survey.js';
import type { DiskContents } from '../../src/domain/preflight/disk-contents.js';
import type { Effect } from '../../src/domain/roll/types.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { findingsOf } from './findings.js';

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

const READABLE: KubernetesSurvey = {
  state: 'read',
  uid: 'uid',
  nodes: [],
  workloads: new Map(),
  mislabelled: [],
  deprecatedApis: [],
  byStoredKubeconfig: true,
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
  declared = true,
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
  const identified = spec.nodes.map((node) => {
    const serial = differences[node.name]?.identity?.serial;
    return serial && declared ? { ...node, identity: { serial } } : node;
  });
  const findings = findingsOf({
    spec: { ...spec, nodes: identified },
    applied: ofThisLife(record ?? undefined, 'id', {
      state: 'present',
      version: 1,
      record: { state: 'confirmed', generation },
    }),
    plan: {
      cluster: 'lab',
      identity: { idHash: 'id', clusterName: 'lab', endpoint: '', kubernetesCaFingerprint: '' },
      nodes,
      bootstrap: { action: 'none', evidence: [], reason: '', ledger: { state: 'confirmed', generation } },
      etcdRunning: up.length > 1,
      problems: [],
      warnings: [],
    },
    etcd,
    ...(up.length > 1 && { kubernetes: READABLE }),
  });
  const { steps, problems, warnings } = planApply(findings, 'apply');
  const named = steps.flatMap((step) =>
    'node' in step && typeof step.node === 'object' && step.kind !== 'await' ? `${step.kind} ${step.node.name}` : [],
  );
  return problems.length > 0 ? problems.map(({ type, node }) => `${type} ${node}`) : [...named, ...warnings];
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
  expect(decide({ w1: changed('stage'), w2: blank('nothing', 'new') })).toEqual([
    'update w1',
    'Not installed until the staged nodes have rebooted: w2 (192.0.2.5).',
  ]);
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

test("a stranger in maintenance mode at a member's address is refused, unless the file declares it", () => {
  const nodes = { w1: blank('nothing', 'new') };
  expect([decide(nodes, applied, 1, false), decide(nodes)]).toEqual([['WrongMachine w1'], ['install w1']]);
  expect(decide({ w1: blank('nothing', 'w1') }, applied, 1, false)).toEqual(['install w1']);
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
  expect(planApply(findingsOf({ spec: own, plan: { ...plan, bootstrap } }), 'apply').problems).toEqual([]);
});

test('an approval binds to the pins, and not to where they are stored', () => {
  const nothing = { command: 'apply', steps: [] };
  const withNodes = (more: object) =>
    boundBy({ ...spec, nodes: spec.nodes.map((node) => ({ ...node, ...more })) }, nothing);
  expect(withNodes({ configKey: 'elsewhere', configVersion: 7 })).toEqual(boundBy(spec, nothing));
  expect(withNodes({ configDigest: OLD })).not.toEqual(boundBy(spec, nothing));
});
