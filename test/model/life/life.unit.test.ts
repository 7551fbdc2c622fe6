import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import './product.js';
import type { Mutant } from './run.js';

const { check, Play, stories } = await import('./story.js');
const STORIES = Number(process.env['FIRSTBOOT_TEST_STORIES'] ?? 500);
const SEED = Number(process.env['FIRSTBOOT_TEST_SEED'] ?? 1);

test(
  'whatever befalls a cluster, the promises hold, and an operator who follows each failure ends with a healthy one',
  async () => {
    const followed = new Map<string, number>();
    const property = fc.asyncProperty(stories, async (story) => {
      for (const type of await check(story)) followed.set(type, (followed.get(type) ?? 0) + 1);
    });
    await fc.assert(property, { numRuns: STORIES, seed: SEED, includeErrorInReport: true });
    process.stderr.write(`Advice followed in ${STORIES} stories from the seed ${SEED}: ${[...followed].join('; ')}\n`);
    expect([...followed.keys()]).toEqual(
      expect.arrayContaining(['NodeUnreachable', 'WrongMachine', 'UnsafeUpgrade', 'QuorumAtRisk', 'ClusterLost']),
    );
  },
  120_000 + STORIES * 100,
);

test('a restore does not leave out a control plane that has moved, and was then dropped from the file', async () => {
  const events = [
    ['move', 0, 2],
    ['up', 0, 9],
    ['replace', 5, 8],
    ['remove', 0, Infinity],
  ].map(([kind, pick, lasts]) => ({ kind, pick, lasts }));
  expect([...(await check({ controlPlanes: 3, endpointIsANode: false, events }))]).toContain('IncompleteSpec');
});

test('a replacement does not take the hostname of a member whose rename stopped halfway', async () => {
  const events = [
    ['rename', 0, 2],
    ['up', 0, 6],
    ['move', 0, 2],
  ].map(([kind, pick, lasts]) => ({ kind, pick, lasts }));
  expect([...(await check({ controlPlanes: 3, endpointIsANode: false, events }))]).toContain('QuorumAtRisk');
});

const MUTANTS: [guard: string, promise: number, Mutant][] = [
  ['the ledger', 1, (survey) => ({ ...survey, ledger: { state: 'absent', version: 0 } })],
  [
    'the recorded hardware',
    2,
    ({ applied, ...survey }) => ({
      ...survey,
      applied: applied && { ...applied, members: applied.members.map((it) => ({ ...it, hardware: undefined })) },
    }),
  ],
  ['the gates', 7, ({ kubernetes, ...survey }) => ({ ...survey, kubernetes: { ...kubernetes, gates: undefined } })],
  [
    "a disk's contents",
    2,
    ({ spec, ...survey }) => ({
      ...survey,
      spec: { ...spec, nodes: spec.nodes.map((it) => ({ ...it, allowDisk: ['data'] })) },
    }),
  ],
  [
    "the cluster's version for a new node",
    7,
    ({ configs, ...survey }) => ({
      ...survey,
      configs: { ...configs, nodes: configs.nodes.map((it) => ({ ...it, named: { images: {} } })) },
    }),
  ],
];

describe('the model finds a broken promise', () => {
  test.each(MUTANTS)('without the guard of %s', async (_guard, promise, mutant) => {
    const broken = async (story: ConstructorParameters<typeof Play>[0]): Promise<boolean> =>
      new Play(story, mutant).play().then(
        () => false,
        (error) => error.message.startsWith(`Promise ${promise}`),
      );
    let found = false;
    for (const story of fc.sample(stories, { numRuns: 1500, seed: SEED })) if ((found = await broken(story))) break;
    expect(found).toBe(true);
  });
});

test('after a replace that stopped halfway, up gives the keys to no stranger at that address', async () => {
  const events = [
    ['replace', 3, 9],
    ['stranger', 3, 2],
  ].map(([kind, pick, lasts]) => ({ kind, pick, lasts }));
  expect([...(await check({ controlPlanes: 3, endpointIsANode: false, events }))]).toContain('WrongMachine');
});
