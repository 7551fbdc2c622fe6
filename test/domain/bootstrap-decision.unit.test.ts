import { expect, test } from '@jest/globals';
import { ledgerView } from '../../src/activities/ledger.js';
import { LEDGER } from '../../src/adapters/store/catalog.js';
import { parseRecord } from '../../src/adapters/store/record.js';
import { decideBootstrap } from '../../src/domain/bootstrap/decision.js';
import { blankRecord } from '../../src/domain/bootstrap/record.js';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const cp = (n: number) => ({ name: `cp${n}`, address: `192.0.2.1${n}` });
const member = (...ids: string[]) => ({
  state: 'member',
  memberId: ids[0],
  members: ids.map((id) => ({ id, hostname: id, peerAddresses: [], learner: false })),
});
const empty = { state: 'empty', bootId: 'boot-1', discovered: [], gaveUpJoining: false };
const [data, foreign, maintenance] = [{ state: 'data' }, { state: 'foreign' }, { state: 'maintenance' }];
const unknown = { state: 'unknown', reason: 'no answer' };

const absent = { state: 'absent', version: 0 };
const stored = (fields: object) =>
  ledgerView(
    parseRecord(LEDGER, { state: 'present', version: 3, fields: { ...blankRecord('lab'), ...fields } }),
    'lab',
  );
const [confirmed, retired] = [stored({ state: 'confirmed' }), stored({ state: 'retired' })];
const claimed = (outcome: string, secondsAgo: number, target = { ...cp(1), bootId: 'boot-1' }) =>
  stored({
    state: 'claimed',
    target,
    attempts: [{ at: new Date(NOW - secondsAgo * 1000).toISOString(), runId: 'r', outcome }],
  });

const restoring = (stage: string) =>
  stored({
    formatVersion: 2,
    state: 'restoring',
    restore: { snapshot: 's', hash: 'h', token: 't', at: new Date(NOW).toISOString(), runId: 'r', stage },
  });

const refuse = (type: string) => ({ action: 'refuse', type });
const wait = { action: 'wait' };
const call = { action: 'call', target: { ...cp(1), bootId: 'boot-1' } };
const allEmpty = [empty, empty, empty];

test.each([
  [1, 'a ledger that cannot be read', { state: 'unreadable', reason: 'sealed' }, allEmpty, {}, wait],
  [2, 'a corrupt record', stored({ attempts: 'none' }), allEmpty, {}, refuse('LedgerConflict')],
  [2, 'a claim with no target', stored({ state: 'claimed' }), allEmpty, {}, refuse('LedgerConflict')],
  [
    2,
    'a newer format',
    stored({ formatVersion: 3 }),
    [member('a')],
    {},
    { ...refuse('LedgerConflict'), reason: expect.stringContaining('newer') },
  ],
  [2, "another cluster's name", stored({ cluster: 'other' }), [member('a')], {}, refuse('LedgerConflict')],
  [3, 'a foreign control plane', confirmed, [member('a'), foreign], {}, { ...refuse('ForeignNode'), node: 'cp2' }],
  [3, 'separate clusters', confirmed, [member('a', 'b'), member('b', 'a'), member('c')], {}, refuse('SplitBrain')],
  [4, 'a member after a retirement', retired, [empty, member('b')], {}, refuse('OldClusterPresent')],
  [4, 'data after a retirement', retired, [unknown, data], {}, refuse('OldClusterPresent')],
  [5, 'a confirmed cluster with one member', confirmed, [empty, unknown, member('c')], {}, { action: 'done' }],
  [
    5,
    'member lists that differ while a node joins',
    confirmed,
    [member('a'), member('b', 'a')],
    {},
    { action: 'done' },
  ],
  [
    6,
    'a member and no record',
    absent,
    [empty, member('b')],
    { kubeconfigStored: true },
    { action: 'confirm', result: 'adopted' },
  ],
  [
    6,
    'a member and a claim',
    claimed('unknown', 1),
    [member('a'), data],
    {},
    { action: 'confirm', result: 'performed' },
  ],
  [7, 'data on a peer', absent, [empty, empty, data], {}, { ...wait, node: 'cp3' }],
  [7, 'an unknown peer', retired, [empty, unknown], {}, { ...wait, node: 'cp2' }],
  [7, 'an unknown peer of a confirmed cluster', confirmed, [empty, unknown], {}, wait],
  [7, 'a peer in maintenance mode', absent, [empty, maintenance], {}, wait],
  [8, 'a confirmed cluster with no data', confirmed, allEmpty, {}, refuse('ClusterLost')],
  [8, 'a forecast of the same', confirmed, [maintenance, empty], { forecast: true }, refuse('ClusterLost')],
  [
    9,
    'an undeclared control plane in discovery',
    retired,
    [{ ...empty, discovered: [['192.0.2.11'], ['192.0.2.99']] }],
    {},
    refuse('IncompleteSpec'),
  ],
  [10, 'a kubeconfig and no record', absent, allEmpty, { kubeconfigStored: true }, refuse('LedgerMissing')],
  [11, 'no record and no data', absent, [{ ...empty, discovered: [['10.0.0.2', '192.0.2.12']] }, empty], {}, call],
  [11, 'a retirement and no data', retired, allEmpty, { kubeconfigStored: true }, call],
  [12, 'a call that was refused as not yet', claimed('not-yet', 2), allEmpty, {}, call],
  [12, 'a call that was accepted long ago', claimed('accepted', 86_400), allEmpty, {}, wait],
  [12, 'a recent call whose outcome is unknown', claimed('unknown', 59), allEmpty, {}, wait],
  [12, 'an older call whose outcome is unknown', claimed('unknown', 60), allEmpty, {}, call],
  [
    13,
    'another target',
    claimed('not-yet', 600, { ...cp(2), bootId: 'boot-1' }),
    allEmpty,
    {},
    refuse('ClaimUnresolved'),
  ],
  [
    13,
    'another boot id',
    claimed('accepted', 600, { ...cp(1), bootId: 'boot-0' }),
    allEmpty,
    {},
    refuse('ClaimUnresolved'),
  ],
  [14, 'a restore that has wiped', restoring('wiping'), allEmpty, {}, refuse('RestoreFailed')],
  [
    14,
    'a restore that has left no quorum',
    restoring('wiping'),
    [member('a', 'b', 'c'), empty, empty],
    {},
    refuse('RestoreFailed'),
  ],
  [
    14,
    'a restore that has wiped nothing',
    restoring('wiping'),
    [member('a')],
    {},
    { action: 'confirm', result: 'already' },
  ],
  [14, 'a recovery that has come up', restoring('recovering'), [member('a')], {}, refuse('RestoreFailed')],
  [2, 'a restore in format 1', stored({ state: 'restoring' }), allEmpty, {}, refuse('LedgerConflict')],
])('row %i decides on %s', (row, _, ledger, states, more, expected) => {
  const controlPlanes = states.map((state, index) => ({ ...cp(index + 1), ...state }));
  const decision = decideBootstrap({
    ledger,
    controlPlanes,
    target: cp(1),
    kubeconfigStored: false,
    now: NOW,
    resendMs: 60_000,
    ...more,
  });
  expect(decision).toMatchObject({ row, ...expected });
});
