import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { report, SCHEDULES, SEED } from '../check.js';
import { check, checkAll } from './check.js';
import { MUTANTS } from './mutants.js';
import { Play } from './play.js';
import { type Fault, fault, type Schedule, schedules } from './schedule.js';

/** The faults under many timings. */
const variantsOf = (faults: Fault[], more?: Partial<Schedule>): Schedule[] =>
  Array.from({ length: 20 }, (_, seed) => ({ seed: SEED + seed, machines: 3, first: 'reboot', faults, ...more }));

test(
  'no schedule of faults has firstboot take down a member that etcd cannot spare, and starting again finishes the roll',
  async () => {
    const count = Math.ceil(SCHEDULES / 4);
    const covered = await checkAll(count);
    expect(covered.get('spared: all others up')).toBeGreaterThan(count / 2);
  },
  180_000 + SCHEDULES * 100,
);

test('quorum holds when a standby hides the record of a reboot that is still on its way', async () => {
  const faults = [
    fault('stale standby', { at: 'write', taken: true, lastsMs: 60_000 }),
    fault('late', { at: 'change', lastsMs: 14_000 }),
    fault('terminate and start', { node: 1 }),
  ];
  for (const schedule of variantsOf(faults)) expect(await check(schedule)).not.toContain('excused: unfenced');
});

test("quorum holds when an ended run, which still waits for a node, finds the next run's reboot on its record", async () => {
  for (let calls = 0; calls < 12; calls += 1) {
    const faults = [
      // A silence of no length only marks the record, from which the freeze counts its calls.
      fault('silence', { at: 'record', taken: true }),
      fault('freeze', { at: calls, lastsMs: 8000 }),
      fault('terminate and start', { edited: true }),
      fault('late', { at: 'change', lastsMs: 14_000 }),
      fault('terminate and start', { waitMs: 7000, node: 1 }),
    ];
    for (const schedule of variantsOf(faults, { first: 'live change' }).slice(0, 3))
      expect(await check(schedule)).not.toContain('excused: unfenced');
  }
});

test('quorum holds when the removal of a member that was taken for gone is still on its way', async () => {
  const faults = [fault('late', { at: 'change', lastsMs: 8000 }), fault('terminate and start', { node: 1 })];
  for (const schedule of variantsOf(faults, { first: 'remove as gone' }))
    expect(await check(schedule)).not.toContain('excused: unfenced');
});

test('a roll of five goes on while one of them says nothing', async () => {
  for (const schedule of variantsOf([fault('machine fails', { node: 4, lastsMs: 3_600_000 })], { machines: 5 })) {
    const { cluster } = (await new Play(schedule).faults()).world;
    expect(cluster.all.map(({ boot }) => boot)).toEqual([1, 1, 1, 1, 0]);
  }
});

test("a standby that still shows the lock's earlier record does not end the run", async () => {
  for (const schedule of variantsOf([fault('stale standby', { lastsMs: 60_000 })])) {
    const { runs } = await new Play(schedule).faults();
    expect(runs.map(({ problem }) => problem)).toEqual([undefined]);
  }
});

test('the risk that remains is real: a process that freezes at its call can wake during the next reboot', async () => {
  const faults = [fault('freeze', { at: 'change', lastsMs: 70_000 }), fault('terminate and start', { node: 1 })];
  const covered: string[] = [];
  for (const schedule of variantsOf(faults)) covered.push(...(await check(schedule)));
  expect(covered).toContain('excused: unfenced');
});

describe('the model finds a member taken down that etcd could not spare', () => {
  test.each(Object.keys(MUTANTS))('without %s', async (safeguard) => {
    const property = fc.asyncProperty(schedules, async (schedule) => {
      const { world } = await new Play(schedule, MUTANTS[safeguard]).faults();
      return world.cluster.violations.length === 0;
    });
    const options = { numRuns: 2000, seed: SEED, endOnFailure: true };
    const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, options);
    report(`Without ${safeguard}: in schedule ${numRuns}`);
    expect([failed, String(errorInstance)]).toEqual([true, expect.stringContaining('returning false')]);
    await check(counterexample![0]);
  });
});
