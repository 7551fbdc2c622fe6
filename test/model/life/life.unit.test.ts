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

/** Each event is its kind, its pick, and the activities after which it is terminated. */
const KNOWN: [title: string, advice: string, controlPlanes: number, endpointIsANode: boolean, events: string][] = [
  [
    'a restore does not leave out a control plane that has moved, and was then dropped from the file',
    'IncompleteSpec',
    3,
    false,
    'move:0, up:0:9, replace:5:8, remove:0',
  ],
  [
    'a restore does not leave out a control plane that has moved, where the file has its earlier address',
    'IncompleteSpec',
    3,
    false,
    'move:5, dies:9, remove:11, up:8:7, stranger with data:11, older checkout:8, older checkout:2',
  ],
  [
    'a replacement does not take the hostname of a member whose rename stopped halfway',
    'QuorumAtRisk',
    3,
    false,
    'rename:0, up:0:6, move:0',
  ],
  [
    'after a replace that stopped halfway, up gives the keys to no stranger at that address',
    'WrongMachine',
    3,
    false,
    'replace:3:9, stranger:3',
  ],
  [
    'a control plane of a first boot that stopped is not left to join under the name of another',
    'ClusterMismatch',
    1,
    false,
    'destroy:3, up:2:6, move:8',
  ],
  [
    'no upgrade begins while the only control plane is held',
    'UnsafeUpgrade',
    1,
    false,
    'skip a minor:4, shutdown:6, hold:2:18',
  ],
  [
    'no worker joins while every control plane is off',
    'UnsafeUpgrade',
    1,
    true,
    'skip a minor:7, stranger:5, shutdown:0, replace:5:8',
  ],
  [
    'an upgrade names the control plane that an older checkout has dropped',
    'UnsafeUpgrade',
    3,
    false,
    'remove:11:2, replace:0:16, next minor:0:19, add a control plane:1, toggle backup:3, up:0, older checkout:7:10',
  ],
  [
    'a restore does not leave out a control plane that joined in a terminated run, and was then dropped from the file',
    'OldClusterPresent',
    1,
    false,
    'add a control plane:11, up:1:9, drop:11, up:11:16, shutdown:5:23, dies:8:22, stranger:1, stranger:10:14',
  ],
  [
    "a successor joins at the cluster's version while the other control planes have yet to move",
    'WrongMachine',
    3,
    false,
    'add a control plane:9, stranger with data:10, stranger:3, move:1, skip a minor:7, move:2, replace:10:17',
  ],
  ['up does not wait for an API whose only way in is held and dead', 'ClusterUnhealthy', 3, true, 'dies:0, hold:0'],
  [
    'a cluster starts with the vote of a control plane that was held after its shutdown',
    'QuorumAtRisk',
    3,
    true,
    'dies:8, shutdown:4:14, hold:2',
  ],
  [
    'a held control plane whose peers are wiped leads to a restore',
    'EtcdUnresolved',
    3,
    true,
    'hold:2:9, is wiped:9, is wiped:0',
  ],
  ['so does one whose peers are wiped and dead', 'QuorumAtRisk', 3, true, 'hold:2:9, is wiped:9, dies:0'],
  [
    'a held control plane is not enrolled at an address that it never had',
    'ConfigDrift',
    3,
    true,
    'is wiped:6, hold:2, move:10',
  ],
  [
    'a node that is held under one name and then renamed still has its copy missed',
    'GateTimeout',
    3,
    true,
    'move:9, shutdown:4:12, hold:7, rename:11',
  ],
];

test.each(KNOWN)('%s', async (_title, advice, controlPlanes, endpointIsANode, told) => {
  const events = told
    .split(', ')
    .map((it) => it.split(':'))
    .map(([kind, pick, lasts = Infinity]) => ({ kind, pick: Number(pick), lasts: Number(lasts) }));
  expect([...(await check({ controlPlanes, endpointIsANode, events }))]).toContain(advice);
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
