import fc from 'fast-check';
import { recover } from './operator.js';
import { Play } from './play.js';
import { rowsReached } from './product.js';
import { type Fault, isHarmless, type Schedule } from './schedule.js';

export const SCHEDULES = Number(process.env['FIRSTBOOT_TEST_SCHEDULES'] ?? 4000);
export const SEED = Number(process.env['FIRSTBOOT_TEST_SEED'] ?? 1);
export const report = (text: string): boolean => process.stderr.write(`${text}\n`);

/** Throws with the trace where safety or progress fails. Returns what the schedule covered. */
export async function check(schedule: Schedule): Promise<string[]> {
  rowsReached.clear();
  const play = new Play(schedule);
  const { judge, trace } = play.world;
  try {
    const failures = await recover(await play.faults());
    if (play.unexpected.length > 0) throw play.unexpected[0];
    if (judge.violations[0]) throw new Error(`A second cluster formed: ${JSON.stringify(judge.violations)}`);
    if (play.runs.some(({ ended, problem }) => !ended || problem?.next === ''))
      throw new Error('A run has no end, or no way out.');
    if (isHarmless(schedule) && (failures.length > 0 || judge.clusters.length !== 1))
      throw new Error(`It needed help: ${failures.join()}`);
    return [
      ...[...rowsReached].map((row) => `row ${String(row).padStart(2)}`),
      ...[...judge.excuses].map((excuse) => `excused: ${excuse}`),
      ...[...play.hits].map((hit) => `fault: ${hit}`),
      ...new Set(failures.map((type) => `way out followed: ${type}`)),
      ...(judge.clusters.some(({ call }) => call.restore) ? ['restored'] : []),
      ...(judge.retirements.length > 0 ? ['retired'] : []),
    ];
  } catch (error) {
    throw new Error(`${String(error)}\n${trace.join('\n')}`, { cause: error });
  }
}

/** Checks that many schedules, and reports and returns how many covered each thing. */
export async function checkAll(schedules: fc.Arbitrary<Schedule>, numRuns: number): Promise<Map<string, number>> {
  const covered = new Map<string, number>();
  const property = fc.asyncProperty(schedules, async (schedule) => {
    for (const what of await check(schedule)) covered.set(what, (covered.get(what) ?? 0) + 1);
  });
  await fc.assert(property, { numRuns, seed: SEED, includeErrorInReport: true });
  const lines = [...covered]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([what, count]) => `${String(count).padStart(8)}  ${what}`);
  report(`Of ${numRuns} schedules from the seed ${SEED}:\n${lines.join('\n')}`);
  return covered;
}

export const fault = (kind: Fault['kind'], more?: Partial<Fault>): Fault => ({
  waitMs: 0,
  at: 'once',
  taken: false,
  kind,
  node: 0,
  omits: 0,
  lastsMs: 0,
  ...more,
});

/** The faults under many timings. A count in `at` is varied too. */
export function variantsOf(faults: Fault[], more?: Partial<Schedule>): fc.Arbitrary<Schedule> {
  return fc.noBias(fc.tuple(fc.nat(), fc.nat(12))).map(([seed, calls]) => ({
    seed,
    machines: 2,
    start: 'blank',
    slowImagePull: false,
    faults: faults.map((it) => (typeof it.at === 'number' ? { ...it, at: calls } : it)),
    ...more,
  }));
}
