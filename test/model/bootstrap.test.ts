import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { MUTANTS } from './mutants.js';
import { recover } from './operator.js';
import { Play } from './play.js';
import { rowsReached } from './product.js';
import { isHarmless, type Schedule, schedules } from './schedule.js';

const SCHEDULES = Number(process.env['FIRSTBOOT_TEST_SCHEDULES'] ?? 10_000);
const SEED = Number(process.env['FIRSTBOOT_TEST_SEED'] ?? 1);
const report = (text: string): boolean => process.stderr.write(`${text}\n`);

/** Throws with the trace where safety or progress fails. Returns what the schedule covered. */
async function check(schedule: Schedule): Promise<string[]> {
  rowsReached.clear();
  const play = new Play(schedule);
  const { judge, trace } = play.world;
  try {
    const failures = await recover(await play.faults());
    if (play.unexpected.length > 0) throw play.unexpected[0];
    if (judge.violations[0]) throw new Error(`A second cluster formed: ${JSON.stringify(judge.violations)}`);
    if (play.runs.some(({ ended, problem }) => !ended || problem?.next === '')) throw new Error('A run has no end, or no way out.');
    if (isHarmless(schedule) && (failures.length > 0 || judge.clusters.length !== 1)) throw new Error(`It needed help: ${failures.join()}`);
    return [
      ...[...rowsReached].map((row) => `row ${String(row).padStart(2)}`),
      ...[...judge.excuses].map((excuse) => `excused: ${excuse}`),
      ...[...play.hits].map((hit) => `fault: ${hit}`),
      ...new Set(failures.map((type) => `way out followed: ${type}`)),
      ...(judge.retirements.length > 0 ? ['retired'] : []),
    ];
  } catch (error) {
    throw new Error(`${String(error)}\n${trace.join('\n')}`, { cause: error });
  }
}

test(
  'no schedule of faults makes a second cluster, and the way out of each failure leads to a healthy one',
  async () => {
    const covered = new Map<string, number>();
    const property = fc.asyncProperty(schedules, async (schedule) => {
      for (const what of await check(schedule)) covered.set(what, (covered.get(what) ?? 0) + 1);
    });
    await fc.assert(property, { numRuns: SCHEDULES, seed: SEED, includeErrorInReport: true });
    const lines = [...covered].toSorted(([a], [b]) => a.localeCompare(b)).map(([what, count]) => `${String(count).padStart(8)}  ${what}`);
    report(`Of ${SCHEDULES} schedules from the seed ${SEED}:\n${lines.join('\n')}`);
    const rows = [...covered.keys()].filter((what) => what.startsWith('row'));
    expect(rows.length).toBeGreaterThanOrEqual(SCHEDULES >= 2000 ? 13 : 1);
  },
  180_000 + SCHEDULES * 60,
);

describe('the model finds a split', () => {
  test.each(Object.keys(MUTANTS))('without the guard "%s"', async (guard) => {
    const property = fc.asyncProperty(schedules, async (schedule) => {
      const { world } = await new Play(schedule, MUTANTS[guard]).faults();
      return !world.judge.violations.some(({ kind }) => kind === 'split');
    });
    const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, { numRuns: 10_000, seed: SEED, endOnFailure: true });
    report(`Without "${guard}": a split in schedule ${numRuns}`);
    expect([failed, String(errorInstance)]).toEqual([true, expect.stringContaining('returning false')]);
    await check(counterexample![0]);
  });
});
