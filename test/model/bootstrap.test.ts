import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { check, checkAll, fault, report, SCHEDULES, SEED, variantsOf } from './check.js';
import { MUTANTS, unconfirmedLook } from './mutants.js';
import { Play } from './play.js';
import { type Schedule, schedules } from './schedule.js';

test(
  'no schedule of faults makes a second cluster, and the way out of each failure leads to a healthy one',
  async () => {
    const covered = await checkAll(schedules, SCHEDULES);
    const rows = [...covered.keys()].filter((what) => what.startsWith('row'));
    expect(rows.length).toBeGreaterThanOrEqual(SCHEDULES >= 2000 ? 13 : 1);
  },
  180_000 + SCHEDULES * 60,
);

test.each<[string, fc.Arbitrary<Schedule>]>([
  [
    'a retirement while an accepted call is still pulling its image',
    variantsOf([fault('retire', { waitMs: 60_000 }), fault('another run', { waitMs: 5000, node: 1 })], {
      slowImagePull: true,
    }),
  ],
  [
    'a run that sleeps through a whole boot, a wipe and the loss of the ledger',
    variantsOf([
      fault('freeze', { at: 1, lastsMs: 120_000 }),
      fault('wipe all', { waitMs: 60_000 }),
      fault('lose the ledger'),
    ]),
  ],
  [
    'a run that sleeps while a control plane that it does not know forms the cluster, whose record is then lost',
    variantsOf(
      [
        fault('stall', { at: 'write', lastsMs: 100_000 }),
        fault('lose quorum', { lastsMs: 200_000 }),
        fault('another run', { waitMs: 45_000, node: 1 }),
        fault('lose the ledger', { waitMs: 30_000 }),
      ],
      { start: 'growing' },
    ),
  ],
  [
    'a run that sleeps while the ledger is lost, and is written again up to the version that it saw',
    variantsOf([
      fault('lose', { at: 'bootstrap' }),
      fault('stall', { at: 'write', waitMs: 14_000, lastsMs: 8000 }),
      fault('lose the ledger'),
      fault('another run', { node: 1 }),
    ]),
  ],
])('no second cluster comes of %s', async (_what, variants) => {
  await fc.assert(
    fc.asyncProperty(variants, (schedule) => check(schedule).then(() => true)),
    { numRuns: 100, seed: SEED, includeErrorInReport: true },
  );
});

test('a standby that still shows a replaced claim leads to a call only if the last look is a plain read', async () => {
  const variants = variantsOf([
    fault('stall', { at: 'write', taken: true, lastsMs: 8000 }),
    fault('stale standby', { lastsMs: 45_000 }),
    fault('lose the ledger'),
    fault('another run', { node: 1 }),
  ]);
  const found = new Set<string>();
  for (const schedule of fc.sample(variants, { numRuns: 60, seed: SEED })) {
    await check(schedule);
    for (const { kind } of (await new Play(schedule, unconfirmedLook).faults()).world.judge.violations) found.add(kind);
  }
  expect(found).toContain('unclaimed');
});

describe('the risks that remain are real', () => {
  async function outcomes(variants: fc.Arbitrary<Schedule>, discovery = true): Promise<string[]> {
    const found: string[] = [];
    for (const schedule of fc.sample(variants, { numRuns: 40, seed: SEED })) {
      const play = new Play(schedule);
      play.world.discovery = discovery;
      const { judge } = (await play.faults()).world;
      found.push(...judge.excuses, ...judge.violations.map(({ kind }) => kind));
    }
    return [...new Set(found)];
  }

  test('a process that freezes at its call can wake after its target was wiped and configured again', async () => {
    const faults = [fault('freeze', { at: 'bootstrap', lastsMs: 120_000 }), fault('wipe all', { waitMs: 70_000 })];
    expect(await outcomes(variantsOf(faults))).toEqual(['unfenced']);
  });

  test('a ledger that is lost before an accepted call has written anything lets another bootstrapNode through', async () => {
    const faults = [
      fault('stall', { at: 'bootstrap', taken: true, lastsMs: 1000 }),
      fault('lose the ledger'),
      fault('another run', { node: 1 }),
    ];
    expect(await outcomes(variantsOf(faults))).toEqual(['nothing left, first call still at work']);
  });

  test('with no ledger, only discovery shows the control planes that a spec leaves out', async () => {
    const faults = [
      fault('lose quorum', { lastsMs: 300_000 }),
      fault('lose every record', { waitMs: 60_000 }),
      fault('another run', { node: 1, omits: 1 }),
    ];
    expect([await outcomes(variantsOf(faults)), await outcomes(variantsOf(faults), false)]).toEqual([[], ['split']]);
  });
});

describe('the model finds a split', () => {
  // Only one guard is left when the bootstrapped node is off and every record is lost, which few random schedules reach.
  const silentAndForgotten = variantsOf([
    fault('power cut', { at: 'bootstrap', taken: true, node: 1, lastsMs: 60_000 }),
    fault('power cut', { waitMs: 45_000, lastsMs: 300_000 }),
    fault('lose every record', { waitMs: 30_000 }),
    fault('another run', { node: 1 }),
  ]);

  test.each(Object.keys(MUTANTS))('without the guard "%s"', async (guard) => {
    const property = fc.asyncProperty(
      fc.oneof({ arbitrary: schedules, weight: 19 }, silentAndForgotten),
      async (schedule) => {
        const { world } = await new Play(schedule, MUTANTS[guard]).faults();
        return !world.judge.violations.some(({ kind }) => kind === 'split');
      },
    );
    const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, {
      numRuns: 5000,
      seed: SEED,
      endOnFailure: true,
    });
    report(`Without "${guard}": a split in schedule ${numRuns}`);
    expect([failed, String(errorInstance)]).toEqual([true, expect.stringContaining('returning false')]);
    await check(counterexample![0]);
  });
});
