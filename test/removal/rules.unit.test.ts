import { describe, expect, test } from '@jest/globals';
import { Metrics } from '../../src/adapters/metrics.js';
import { resolveEndpoint } from '../../src/adapters/resolve-endpoint.js';
import type { AppliedMember } from '../../src/domain/applied.js';
import type { ControlPlaneEvidence, EtcdMember } from '../../src/domain/etcd.js';
import type { KubernetesNode } from '../../src/domain/readiness.js';
import { decideRemoval } from '../../src/domain/removal/decide.js';
import { nodesOf } from '../../src/domain/removal/presence.js';
import { decideLeave } from '../../src/domain/removal/quorum.js';
import { withDeparted } from '../../src/domain/removal/record.js';
import { parseRemovalInput } from '../../src/domain/request.js';
import type { Presence } from '../../src/domain/removal/types.js';
import { parseSpec } from '../../src/domain/spec/parse.js';

const cp = (n: number): AppliedMember => ({ name: `cp${n}`, address: `192.0.2.${n}`, role: 'controlplane' });
const entry = (n: number, learner = false): EtcdMember => ({
  id: `id${n}`,
  hostname: `cp${n}`,
  peerAddresses: [cp(n).address],
  learner,
});

/** One letter for each control plane: `v` votes, `x` is listed and down, `l` is a learner, `-` is not listed. */
function evidenceOf(letters: string): ControlPlaneEvidence[] {
  const states = letters.split('');
  const members = states.flatMap((letter, index) => (letter === '-' ? [] : entry(index + 1, letter === 'l')));
  const led = states.filter((it) => it === 'v').length > members.filter(({ learner }) => !learner).length / 2;
  return states.map((letter, index) => ({
    ...cp(index + 1),
    ...(letter === 'v' && led ? { state: 'member', memberId: `id${index + 1}`, members } : { state: 'data' }),
  }));
}

describe('the first control plane leaves etcd', () => {
  test.each([
    ['vvv', false, 'remove'],
    ['xvv', false, 'remove'],
    ['vv', false, 'remove'],
    ['lvv', true, 'remove'],
    ['-vv', false, 'done'],
    ['v', false, 'refuse'],
    ['xv', false, 'refuse'],
    ['vvx', false, 'refuse'],
    ['vvl', false, 'remove'],
    ['-vx', false, 'refuse'],
    ['vvvvx', false, 'remove'],
    ['xvvvx', false, 'remove'],
    ['vvvxx', false, 'refuse'],
    ['xvvvx', true, 'refuse'],
    ['xvvl', true, 'refuse'],
  ])('of %s, for a replacement %s: %s', (letters, replacing, action) => {
    const evidence = evidenceOf(letters);
    const survivors = evidence.slice(1).map((_, index) => cp(index + 2));
    expect(decideLeave({ member: cp(1), survivors, evidence, replacing })).toMatchObject({
      action,
      ...(action === 'remove' && { entry: { id: 'id1' }, through: { name: 'cp2' } }),
    });
  });

  test('but a member that has inherited its name stays, also while it is down', () => {
    const member = { ...cp(9), name: 'cp3', etcdMemberId: 'old' };
    for (const letters of ['vvv', 'vvx'])
      expect(
        decideLeave({ member, survivors: [1, 2, 3].map(cp), evidence: evidenceOf(letters), replacing: false }),
      ).toEqual({ action: 'done' });
  });
});

const declared = (...numbers: number[]) =>
  parseSpec({ cluster: 'lab', nodes: numbers.map((n) => ({ ...cp(n), configDigest: `sha256:${'0'.repeat(64)}` })) });
const running = (more: object = {}): Presence => ({
  state: 'running',
  at: cp(1).address,
  hardware: { macs: [] },
  platform: 'metal',
  systemDisk: undefined,
  dataDisks: [],
  declaredVolumes: [],
  stage: 'running',
  talosVersion: 'v1.13.9',
  kubernetesName: 'cp1',
  etcdMemberId: 'id1',
  ...more,
});

describe('a removal is refused', () => {
  const request = parseRemovalInput({ command: 'remove', spec: declared(2, 3), node: 'cp1' });
  const report = {
    found: [{ member: cp(1), presence: running() }],
    others: [cp(2), cp(3)],
    etcd: evidenceOf('vvv'),
    endpoints: [],
    discovery: true,
  };
  const leading = (...addresses: string[]) => ({ url: 'https://api.example.com:6443', addresses });

  test('where the endpoint is the address of the node, in the file or on any control plane', () => {
    expect(decideRemoval(request, { ...report, endpoints: [leading('192.0.2.10')] })).toMatchObject({
      problems: [],
      warnings: [],
    });
    const endpoints = [leading('192.0.2.10'), leading('192.0.2.1', '2001:db8::1')];
    expect(decideRemoval(request, { ...report, endpoints }).problems).toMatchObject([
      { next: expect.stringContaining('set endpoint') },
    ]);
  });

  test.each([
    [['192.0.2.1', '192.0.2.2'], 'Take that address out of its DNS record'],
    [[], 'cannot resolve the endpoint'],
  ])('but only warned of where the name of the endpoint stands for %j', (addresses, says) => {
    expect(decideRemoval(request, { ...report, endpoints: [leading(...addresses)] })).toMatchObject({
      isEndpoint: false,
      problems: [],
      warnings: [expect.stringContaining(says)],
    });
  });

  test.each([{ kubernetesName: 'cp2' }, { etcdMemberId: 'id3' }])(
    'where the machine is a node that stays: %j',
    (more) => {
      const found = [{ member: cp(1), presence: running(more) }];
      expect(decideRemoval(request, { ...report, found })).toMatchObject({
        departures: [],
        problems: [{ type: 'WrongMachine' }],
      });
    },
  );
});

test('an endpoint is an address in any spelling, or what its name resolves to', async () => {
  expect((await resolveEndpoint('https://[2001:DB8:0::1]:6443')).addresses).toEqual(['2001:db8::1']);
  expect((await resolveEndpoint('https://localhost:6443')).addresses).toContain('127.0.0.1');
});

test("a Node is the departing machine's unless its name or its address has been handed on", () => {
  const node = (name: string, n: number, ready: boolean) =>
    ({ name, addresses: [cp(n).address], ready }) as KubernetesNode;
  const names = (neighbours: AppliedMember[], ...nodes: KubernetesNode[]) =>
    nodesOf(cp(1), neighbours, nodes).map(({ name }) => name);
  expect(names([cp(2)], node('cp1', 1, true), node('earlier', 1, false), node('cp2', 2, true))).toEqual([
    'cp1',
    'earlier',
  ]);
  expect(names([{ ...cp(2), name: 'cp1' }], node('cp1', 1, true))).toEqual([]);
  expect(names([{ ...cp(1), name: 'new' }], node('cp1', 1, false), node('talos-abc', 1, true))).toEqual(['cp1']);
});

test('the applied spec loses the node that has left, and takes nothing else from the file', () => {
  const reached = { spec: declared(1, 2), at: '', runId: '' };
  const record = {
    formatVersion: 1 as const,
    cluster: 'lab',
    idHash: '',
    generation: 1,
    members: [cp(1), cp(2)],
    reached,
  };
  expect(withDeparted(record, declared(2, 3), cp(1), { erased: false, replacing: false })).toMatchObject({
    members: [cp(2)],
    departed: [{ name: 'cp1', erased: false }],
    reached: { spec: { nodes: [cp(2)], bootstrapNode: 'cp2' } },
  });
});

test('a destroyed cluster leaves no series behind, and the others keep theirs', async () => {
  const metrics = new Metrics();
  for (const cluster of ['ended', 'other'])
    metrics.recordReport({ cluster, state: 'degraded', checkedAt: new Date().toISOString(), checks: [], expiries: [] });
  await metrics.forget('ended');
  const text = await metrics.registry.metrics();
  expect([text.includes('"ended"'), text.includes('"other"')]).toEqual([false, true]);
});
