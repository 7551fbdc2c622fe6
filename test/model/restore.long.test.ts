import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { check, checkAll, fault, report, SCHEDULES, SEED, variantsOf } from './check.js';
import { RESTORE_MUTANTS } from './mutants.js';
import { Play } from './play.js';
import { type Fault, restoreSchedules } from './schedule.js';

test(
  'no schedule of faults around a restore makes a second or an empty cluster, and each failure has a way out',
  async () => {
    const count = Math.ceil(SCHEDULES / 5);
    const covered = await checkAll(restoreSchedules, count);
    expect(covered.get('restored')).toBeGreaterThan(count / 10);
    expect([...covered.keys()]).toEqual(expect.arrayContaining(['row 14', 'way out followed: RestoreFailed']));
  },
  180_000 + SCHEDULES * 60,
);

const replace = fault('replace', { waitMs: 60_000 });

test.each<[string, Fault[]]>([
  [
    'a reboot that forgets the recovery, and up',
    [replace, fault('reboot', { at: 'bootstrap', taken: true }), fault('another run')],
  ],
  ['a worker that dies at its first reset', [replace, fault('crash', { at: 'reset', taken: true })]],
  ['a lost reply', [replace, fault('lose', { at: 'bootstrap', taken: true })]],
])('the one cluster is the restored one after %s', async (_what, faults) => {
  let restored = 0;
  for (const schedule of fc.sample(variantsOf(faults, { start: 'running', machines: 3 }), {
    numRuns: 30,
    seed: SEED,
  })) {
    await check(schedule);
    const { judge, machines } = (await new Play(schedule).faults()).world;
    expect(judge.clusters.slice(1).filter(({ call }) => !call.restore)).toEqual([]);
    restored += Number(machines.onDisk().some(({ call }) => call.restore));
  }
  expect(restored).toBeGreaterThan(20);
});

describe('the model finds a split in a restore', () => {
  test.each(Object.keys(RESTORE_MUTANTS))('without the guard "%s"', async (guard) => {
    const property = fc.asyncProperty(restoreSchedules, async (schedule) => {
      const { clusters, violations } = (await new Play(schedule, RESTORE_MUTANTS[guard]).faults()).world.judge;
      return !(clusters.some(({ call }) => call.restore) && violations.some(({ kind }) => kind === 'split'));
    });
    const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, {
      numRuns: 3000,
      seed: SEED,
      endOnFailure: true,
    });
    report(`Without "${guard}": a split in schedule ${numRuns}`);
    expect([failed, String(errorInstance)]).toEqual([true, expect.stringContaining('returning false')]);
    await check(counterexample![0]);
  });
});
