import { Command, InvalidArgumentError, Option } from 'commander';
import { mapBounded } from '../../src/adapters/each.js';
import { isolate } from './isolate.js';
import { type Job, PHASES, planOf, victimsOf } from './plan.js';
import { type ChaosResult, chaosRun } from './run.js';

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d{1,9}$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`Give a whole number of at least ${least}.`);
    return Number(text);
  };
}

const { job, runs, seed, parallel } = new Command('npm run chaos --')
  .description(
    'Runs a job on simulated machines with real processes, and kills the worker, the CLI, Temporal or the store on the way. Linux only.',
  )
  .addOption(new Option('--job <name>', 'what each run does').choices(Object.keys(PHASES)).default('boot'))
  .option('--runs <count>', 'how many runs', wholeNumber(1), 10)
  .option('--seed <number>', "the first run's seed; each further run takes the next", wholeNumber(0), 1)
  .option('--parallel <count>', 'how many at once; each takes about 600 MB', wholeNumber(1), 3)
  .parse()
  .opts<{ job: Job; runs: number; seed: number; parallel: number }>();

const PHASE_NAMES = Object.keys(PHASES[job]);

await isolate(['talosctl', 'temporal', 'vault']);

function summary(results: ChaosResult[]): string {
  const kills = results.flatMap((result) => result.kills);
  const row = (first: string, cells: unknown[]): string =>
    first.padEnd(10) + cells.map((cell) => String(cell).padStart(12)).join('');
  const count = (victim: string, phase: string): number =>
    kills.filter((kill) => kill.victim === victim && kill.phase === phase).length;
  return [
    row('Kills', PHASE_NAMES),
    ...victimsOf(job).map((victim) =>
      row(
        victim,
        PHASE_NAMES.map((phase) => count(victim, phase)),
      ),
    ),
    `${results.length} runs, ${kills.length} kills, ${results.filter(({ faults }) => faults.length > 0).length} runs with a fault.`,
  ].join('\n');
}

const plans = Array.from({ length: runs }, (_, index) => planOf(seed + index, job));
const results = await mapBounded(plans, parallel, async (plan) => {
  const began = Date.now();
  const result = await chaosRun(plan);
  const kills = result.kills.map(({ victim, phase }) => `${victim} in ${phase}`).join(', ') || 'nothing';
  const verdict = result.faults.length > 0 ? `FAULT: ${result.faults.join('; ')}\n${result.log}` : 'ok';
  console.log(
    `seed ${plan.seed}: Talos ${plan.version}, ${plan.controlPlanes}+${plan.workers} nodes, killed ${kills}; ${Math.round((Date.now() - began) / 1000)} s: ${verdict}`,
  );
  return result;
});

console.log(`\n${summary(results)}`);
const failed = plans.filter((_plan, index) => results[index]!.faults.length > 0);
for (const plan of failed)
  console.log(
    `To repeat one, with the same kills and near the same timing: npm run chaos -- --job ${job} --runs 1 --seed ${plan.seed}`,
  );
process.exitCode = failed.length > 0 ? 1 : 0;
