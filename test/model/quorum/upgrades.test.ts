import { expect, test } from '@jest/globals';
import { SEED } from '../check.js';
import { check } from './check.js';
import { Play } from './play.js';
import { type Fault, fault } from './schedule.js';
import { talosOf } from './upgrades.js';

const atCall = (nth: number, last: Fault): Fault[] => [
  ...Array.from({ length: nth }, () => fault('freeze', { at: 'change', taken: true, lastsMs: 1 })),
  last,
];

// The first three calls are the install on cp1, its reboot, and the legacy call to cp2.
test.each(
  [0, 1, 2].flatMap((nth): [string, number, Fault[]][] => [
    ['the worker dies before', nth, atCall(nth, fault('kill', { at: 'change' }))],
    ['the worker dies after', nth, atCall(nth, fault('kill', { at: 'change', taken: true }))],
    ['the network delays', nth, atCall(nth, fault('late', { at: 'change', lastsMs: 14_000 }))],
  ]),
)('an upgrade keeps quorum, installs no node twice and ends when %s call %d', async (_what, _nth, faults) => {
  for (let seed = SEED; seed < SEED + 5; seed += 1) {
    const { world, runs } = await new Play({ seed, machines: 3, first: 'upgrade', faults }).faults();
    expect([world.cluster.violations, runs[0]?.problem, world.cluster.all.map(talosOf)]).toEqual([
      [],
      undefined,
      ['v1.13.1', 'v1.13.1', 'v1.13.1'],
    ]);
  }
});

test.each<[string, Fault[]]>([
  [
    'a live change closes the record of an install',
    [
      ...atCall(0, fault('terminate and start', { at: 'change', taken: true, operation: 'live change' })),
      fault('terminate and start', { waitMs: 150_000, operation: 'upgrade' }),
    ],
  ],
  [
    'the next run begins while a legacy call is on its way',
    [...atCall(2, fault('late', { at: 'change', lastsMs: 100_000 })), fault('terminate and start', { node: 2 })],
  ],
])('no node is taken down or installed out of order when %s', async (_what, faults) => {
  for (let seed = SEED; seed < SEED + 10; seed += 1)
    expect(await check({ seed, machines: 3, first: 'upgrade', faults })).not.toContain('excused: unfenced');
});
