import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { copiesByNode, lastCopiesOn } from '../../src/domain/gates/health.js';
import { objections } from '../../src/domain/gates/judge.js';
import { gateTest, rollIssues } from '../../src/domain/gates/own.js';
import { apart } from '../../src/domain/gates/steps.js';
import { lostSince } from '../../src/domain/gates/turn.js';
import { openingAt, openingFor } from '../../src/domain/roll/window.js';
import { drainForecast } from '../../src/domain/gates/drain.js';

const NONE = { ceph: [], longhorn: [], cnpg: [], keepsLastReplica: true, workloads: [], others: [] };
const next = (name: string, own: object = {}) => ({
  node: { name, address: name },
  own: { name, ready: true, ...own },
  leaves: false,
});
const held = (health: object, nodes = [next('w1')], roll = {}) =>
  objections({ health: { ...NONE, ...health }, held: [], last: undefined, returned: [] }, roll, nodes).map(
    ({ reason }) => reason,
  );
const volume = (state: string, robustness: string, replicas: Record<string, string>) => ({
  id: 'v',
  state,
  robustness,
  replicas: Object.entries(replicas).map(([node, it]) => ({ node, state: it })),
});

describe('the storage gates', () => {
  test('a detached volume holds a node only where it is faulted', () => {
    expect(held({ longhorn: [volume('detached', 'unknown', { w1: 'good' })] })).toEqual([]);
    expect(held({ longhorn: [volume('detached', 'faulted', { w2: 'failed' })] })).toEqual(['v is faulted']);
    expect(held({ longhorn: [volume('attaching', 'unknown', { w1: 'good' })] })).toEqual(['v is attaching']);
  });

  test('a gate spares the node that is its cause, and one that is down already', () => {
    const longhorn = [volume('attached', 'degraded', { w1: 'failed', w2: 'good' })];
    const daemons = [
      { node: 'w1', ready: false },
      { node: 'w2', ready: true },
    ];
    const ceph = [{ id: 'c', health: 'HEALTH_WARN', checks: ['OSD_DOWN'], daemons, holding: [] }];
    const cnpg = [{ id: 'd', phase: 'Waiting', wanted: 2, ready: 1, switching: false, daemons }];
    const counts = [[next('w1')], [next('w2')], [next('w3')], [next('w3', { ready: false })], [next('w1'), next('w2')]];
    expect(counts.map((nodes) => held({ longhorn, ceph, cnpg }, nodes).length)).toEqual([0, 3, 3, 0, 3]);
  });

  test("Ceph is held by Rook's budgets, and by a warning that is not listed, and never passes on an error", () => {
    const ceph = (health: string, checks: string[], holding: string[] = []) => ({
      ceph: [{ id: 'c', health, checks, daemons: [], holding }],
    });
    const cases = [
      ceph('HEALTH_OK', []),
      ceph('HEALTH_WARN', ['A']),
      ceph('HEALTH_WARN', ['A', 'B']),
      ceph('HEALTH_ERR', ['A']),
      ceph('HEALTH_OK', [], ['b']),
    ];
    expect(cases.map((it) => held(it, undefined, { cephWarnings: ['A'] }).length)).toEqual([0, 0, 1, 1, 1]);
  });

  test('the last copy is the only good one, or a failed one where none is good', () => {
    const cases = [
      { w1: 'good', w2: 'good' },
      { w1: 'good', w2: 'new' },
      { w1: 'failed', w2: 'good' },
      { w1: 'failed', w2: 'failed' },
    ];
    expect(cases.map((it) => lastCopiesOn({ longhorn: [volume('attached', '', it)] }, 'w1').length)).toEqual([
      0, 1, 0, 1,
    ]);
  });
});

test('a node has lost what no longer works, but not a disk that left with its pod, nor the pod of a complete DaemonSet', () => {
  const before = {
    bootId: 'a',
    parts: ['link'],
    disks: ['d1', 'd2'],
    attached: 1,
    unattached: [],
    daemons: { A: '1', B: '2', C: '3' },
  };
  const now = { ...before, bootId: 'b', disks: ['d1'], daemons: { A: '4' }, unattached: [] };
  const workloads = ['B', 'C'].map((id) => ({ id, wanted: 2, available: 2 }));
  expect(lostSince(before, now, workloads)).toEqual([]);
  const worse = { ...now, parts: [], disks: [], daemons: { A: '1' }, unattached: ['pv'] };
  expect(lostSince(before, worse, [{ id: 'B', wanted: 2, available: 1 }])).toEqual([
    'link',
    'd1',
    'd2',
    'its pod of A',
    'its pod of B',
    'the volume pv, which does not attach',
  ]);
});

describe('random rolls over replicated volumes, with a release that may be bad', () => {
  const NAMES = Array.from({ length: 8 }, (_, index) => `w${index}`);
  const rolls = fc.record({
    size: fc.integer({ min: 1, max: 8 }),
    zones: fc.array(fc.constantFrom('a', 'b', undefined), { minLength: 8, maxLength: 8 }),
    volumes: fc.array(fc.record({ on: fc.subarray(NAMES, { minLength: 1, maxLength: 3 }), rebuild: fc.nat(5) }), {
      maxLength: 6,
    }),
    bad: fc.boolean(),
  });

  /** Time moves by one for each look. A bad release costs every node that gets it a link. */
  function play({ size, zones, volumes, bad }, gates: boolean) {
    let [time, mostShort, batchesDone] = [0, 0, 0];
    const goodAt = volumes.map(({ on }) => new Map(on.map((name) => [name, 0])));
    const health = () => ({
      ...NONE,
      longhorn: goodAt.map((copies, index) => {
        const states = Object.fromEntries([...copies].map(([name, at]) => [name, at <= time ? 'good' : 'new']));
        return {
          ...volume('attached', Object.values(states).includes('new') ? 'degraded' : 'healthy', states),
          id: `v${index}`,
        };
      }),
    });
    const nodes = NAMES.map((name) => ({ name, kubernetesName: name, change: { reboot: true } }));
    const kubernetes = {
      state: 'read',
      nodes: NAMES.map((name, index) => ({ name, zone: zones[index] })),
      gates: gates ? { health: health() } : undefined,
    };
    const batches = apart({ kubernetes }, nodes, size).map((batch) => batch.map(({ name }) => name));
    const before = { parts: ['link'], disks: [], attached: 0, unattached: [], daemons: {} };
    let [last, returned] = [undefined, []];
    for (const batch of batches) {
      const holds = () =>
        gates &&
        objections(
          { health: health(), held: [], last, returned },
          {},
          batch.map((it) => next(it)),
        ).length > 0;
      for (const end = time + 10; holds() && time < end;) time += 1;
      if (holds()) break;
      for (const [index, copies] of goodAt.entries()) {
        for (const name of batch) if (copies.has(name)) copies.set(name, time + 1 + volumes[index].rebuild);
        mostShort = Math.max(mostShort, [...copies.values()].filter((at) => at > time).length);
      }
      last = { available: {}, nodes: Object.fromEntries(batch.map((name) => [name, { before }])) };
      returned = batch.map((name) => ({
        node: next(name).node,
        now: { ...before, parts: bad ? [] : ['link'], unattached: [] },
      }));
      batchesDone += 1;
    }
    return { batches, mostShort, batchesDone };
  }

  test('no volume falls more than one copy short, no batch spans zones, and a regression reaches no second batch', () => {
    const property = fc.property(rolls, (roll) => {
      const { batches, mostShort, batchesDone } = play(roll, true);
      const zoneCounts = batches.map((batch) => new Set(batch.map((name) => roll.zones[NAMES.indexOf(name)])).size);
      expect([mostShort <= 1, batchesDone, Math.max(...zoneCounts), batches.flat().toSorted()]).toEqual([
        true,
        roll.bad ? 1 : batches.length,
        1,
        NAMES,
      ]);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test('both happen without the gates', () => {
    const played = fc.sample(rolls, { seed: 1, numRuns: 100 }).map((roll) => ({ ...roll, ...play(roll, false) }));
    expect([played.some((it) => it.mostShort > 1), played.some((it) => it.bad && it.batchesDone > 1)]).toEqual([
      true,
      true,
    ]);
  });

  test("Ceph's and a database's pods count as copies too", () => {
    const on = (id: string) => [{ id, daemons: [{ node: 'w1' }] }];
    expect(copiesByNode({ ...NONE, ceph: on('c'), cnpg: on('d') }).get('w1')).toEqual(['c', 'd']);
  });
});

describe('a window', () => {
  const iso = ({ opensAt, closesAt }) => [opensAt, closesAt].map((it) => new Date(it).toISOString().slice(5, 16));
  const zurich = (start: string) => [{ start, duration: '4h', timezone: 'Europe/Zurich' }];

  test.each([
    ['in winter', '0 1 * * 0', '2027-01-02T12:00Z', ['01-03T00:00', '01-03T04:00']],
    ['in summer', '0 1 * * 0', '2027-07-03T12:00Z', ['07-03T23:00', '07-04T03:00']],
    ['that is open', '0 1 * * 0', '2027-01-03T03:59Z', ['01-03T00:00', '01-03T04:00']],
    ['that has just closed', '0 1 * * 0', '2027-01-03T04:00Z', ['01-10T00:00', '01-10T04:00']],
    ['at an hour that daylight saving skips', '30 2 * * 0', '2027-03-27T12:00Z', ['03-28T01:00', '03-28T05:00']],
    ['at an hour that comes twice', '30 2 * * 0', '2027-10-30T12:00Z', ['10-31T00:30', '10-31T04:30']],
  ])('%s', (_, start, now, expected) => {
    expect(iso(openingAt(zurich(start), Date.parse(now)))).toEqual(expected);
  });

  test('joins one that it touches, and starts no work that would not end in it', () => {
    const windows = ['0 1 * * *', '0 3 * * *'].map((start) => ({ start, duration: '2h' }));
    const now = Date.parse('2027-01-02T02:30Z');
    expect([2, 3].map((hours) => iso(openingFor(windows, now, hours * 3_600_000)))).toEqual([
      ['01-02T01:00', '01-02T05:00'],
      ['01-03T01:00', '01-03T05:00'],
    ]);
  });
});

test('a wrong expression, schedule or time zone is an error at its field', () => {
  const gates = [
    'status.ready ==',
    'objet.ready',
    '1 + 1',
    'status.ready',
    'has(object.spec) && object.spec.n > 1',
  ].map((expr) => ({ expr }));
  const window = [
    { start: '0 2 * *' },
    { start: '0 2 31 2 *' },
    { start: '0 2 * * 0', timezone: 'Europe/Zürich' },
    { start: '0 2 * * SUN' },
  ];
  expect(rollIssues({ gates, window }).map(({ path }) => path.slice(1).join('.'))).toEqual([
    'gates.0.expr',
    'gates.1.expr',
    'gates.2.expr',
    'window.0.start',
    'window.1.start',
    'window.2.timezone',
  ]);
  expect([{ spec: { n: 2 } }, { spec: { n: 1 } }, { spec: {} }].map(gateTest(gates[4]))).toEqual([
    true,
    false,
    undefined,
  ]);
});

describe('the forecast of a drain', () => {
  const budget = { id: 'n/b', expectedPods: 1, desiredHealthy: 1 };
  const forecast = (labels: object, health: object = {}, others = [{ name: 'w2', ready: true }]) => {
    const node = { name: 'w1', address: '192.0.2.1', role: 'worker' };
    const workloads = new Map([
      ['w1', { evictable: true, unmanaged: [], covered: [{ name: 'n/p', labels, budgets: [budget] }] }],
    ]);
    const kubernetes = {
      state: 'read',
      nodes: [{ name: 'w1', ready: true }, ...others],
      workloads,
      gates: { health: { ...NONE, ...health } },
    };
    const findings = {
      spec: {},
      kubernetes,
      machines: new Map(),
      members: [],
      plan: { nodes: [{ ...node, kubernetesName: 'w1' }] },
    };
    const { problems, warnings } = drainForecast(findings, [{ kind: 'update', node, drain: true, reboot: true }]);
    return [...problems.map(({ message, next: remedy }) => `${message} ${remedy}`), ...warnings].join();
  };
  const [manager, primary] = [{ 'longhorn.io/component': 'instance-manager' }, { 'cnpg.io/cluster': 'db' }];
  const database = (wanted: number) => ({ cnpg: [{ id: 'the CloudNativePG cluster n/db', wanted }] });

  test('says nothing of the budgets of a healthy Longhorn and CloudNativePG', () => {
    const longhorn = [volume('attached', 'healthy', { w1: 'good', w2: 'good' })];
    expect([forecast(manager, { longhorn }), forecast(primary, database(3))]).toEqual(['', '']);
  });

  test('names the pod, its budget and the remedy', () => {
    expect(forecast({})).toMatch(/drained of n\/p: the budget n\/b needs 1 of its 1 pods\. Add a replica/);
    expect(forecast(primary, database(1))).toMatch(/only instance.*enablePDB/);
    expect(forecast(manager, { longhorn: [volume('attached', 'healthy', { w1: 'good' })] })).toMatch(
      /last replica of v.*node-drain-policy/,
    );
    expect(forecast({}, {}, [])).toMatch(/allowDowntime.*No other node can take the pods of w1/);
  });
});
