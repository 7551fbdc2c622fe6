import { expect, test } from '@jest/globals';
import { report, SEED } from '../check.js';
import { check } from './check.js';
import { Play } from './play.js';
import { fault } from './schedule.js';

/** More than the calls to any port that a removal makes before its reset. */
const STEPS = 90;

test.each([
  ['remove', 3, 'erased: a machine that had left etcd'],
  ['remove as gone', 3, 'spared: all others up'],
  ['replace', 3, 'joined: a replacement'],
  ['remove', 5, 'spared: while another was down'],
  ['replace', 5, 'joined: a replacement'],
] as const)(
  '%s of %d: a further member that fails at any step never has a member taken that etcd cannot spare',
  async (first, machines, finished) => {
    const covered = new Set<string>();
    for (let at = 0; at < STEPS; at += 1) {
      const kind = at % 2 === 0 ? 'machine fails' : 'etcd fails';
      const faults = [fault(kind, { at, node: 1 + (at % 3 === 0 ? 1 : 0), lastsMs: at % 4 < 2 ? 25_000 : 600_000 })];
      for (const what of await check({ seed: SEED + at, machines, first, faults })) covered.add(what);
    }
    report(`${first} of ${machines}: ${[...covered].join('; ')}`);
    expect(covered).toContain(finished);
  },
  300_000,
);

test.each(['remove', 'replace'] as const)('%s of one of three erases nothing while another is down', async (first) => {
  const faults = [fault('machine fails', { node: 2, lastsMs: 3_600_000 })];
  const { world, runs } = await new Play({ seed: SEED, machines: 3, first, faults }).faults();
  expect(runs.map(({ problem }) => problem?.type)).toEqual(['QuorumAtRisk']);
  expect(world.cluster.all.map(({ member, data }) => member && data)).toEqual([true, true, true]);
});
