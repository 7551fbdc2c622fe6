import fc from 'fast-check';
import { report, SEED } from '../check.js';
import { Play } from './play.js';
import { type Schedule, schedules } from './schedule.js';

/** Throws with the trace where safety or progress fails. Returns what the schedule covered. */
export async function check(schedule: Schedule): Promise<string[]> {
  const play = new Play(schedule);
  const { cluster, trace } = play.world;
  try {
    await play.faults();
    const failures = new Set(play.runs.flatMap(({ problem }) => problem?.type ?? []));
    // With fewer members, a reboot needs roll.allowDowntime.
    const again = cluster.members.length >= 3 ? await play.startAgain() : undefined;
    const [unexpected] = play.runs.flatMap((run) => run.unexpected);
    if (unexpected) throw unexpected;
    if (cluster.violations[0]) throw new Error(`The cluster could not spare it: ${cluster.violations[0]}`);
    if (play.runs.some(({ ended, problem }) => !ended || problem?.next === ''))
      throw new Error('A run has no end, or no way out.');
    if (again && (again.run.problem || cluster.members.some(({ active }) => active !== again.config)))
      throw new Error('Starting again did not finish the roll.');
    return [
      ...cluster.seen,
      ...[...play.hits].map((hit) => `fault: ${hit}`),
      ...[...failures].map((type) => `a run failed as ${type}`),
    ];
  } catch (error) {
    throw new Error(`${String(error)}\n${trace.join('\n')}`, { cause: error });
  }
}

/** Checks that many schedules, and reports and returns how many covered each thing. */
export async function checkAll(numRuns: number): Promise<Map<string, number>> {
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
