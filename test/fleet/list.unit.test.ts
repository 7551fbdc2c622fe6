import { expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { blankRecord } from '../../src/domain/bootstrap/record.js';
import { withReport } from '../../src/domain/fleet/last-verify.js';
import { blindReport, reportOf, unknown } from '../../src/domain/verify/report.js';
import { listClusters } from '../../src/fleet/list.js';
import { scratchFolders } from '../support/folders.js';
import { ago, LOCK, putCluster, verified } from './records.js';

const scratch = scratchFolders();
const NO_STATE = {
  'state/applied': undefined,
  'state/verify': undefined,
  'state/lock': undefined,
  'state/backup': undefined,
};
const audit = (cluster: string) => ({
  formatVersion: 1,
  cluster,
  workflow: 'firstBoot',
  runId: 'run-1',
  startedBy: 'ci',
  startedAt: ago(9),
  outcome: 'failed',
  notes: {},
  nodes: [],
});
const waiting = (minutesLeft: number) => ({ ...LOCK, approval: { until: ago(-minutesLeft), auditKey: 'audit/1' } });

function fresh() {
  const env = { FIRSTBOOT_HOME: scratch() };
  return { env, store: openStore(env) };
}

test('a cluster is listed with all that its records say', async () => {
  const { env, store } = fresh();
  await putCluster(store, 'lab');
  expect(await listClusters({ env })).toEqual({
    warnings: [],
    clusters: [
      {
        cluster: 'lab',
        store: { mount: 'secret', prefix: 'talos/lab' },
        state: 'healthy',
        reason: null,
        nodes: 5,
        versions: { talos: ['v1.12.6'], kubernetes: ['v1.34.1'] },
        lastVerify: { at: expect.any(String), state: 'healthy' },
        lastBackup: { at: expect.any(String), id: 'b1' },
        backupFailure: null,
        nextExpiry: { at: '2098-01-01T00:00:00.000Z', credential: 'kubeconfig' },
        openRun: null,
      },
    ],
  });
});

test.each([
  ['an old verify', () => ({ 'state/verify': verified('lab', 61) }), 'unknown', /ago, and found it healthy/],
  ['a verify in the future', () => ({ 'state/verify': verified('lab', -30) }), 'unknown', /clock/],
  ['no verify', () => ({ 'state/verify': undefined }), 'unknown', /No verify/],
  [
    'an inconclusive verify',
    () => ({ 'state/verify': { ...verified('lab'), state: 'inconclusive', reason: 'Sealed.' } }),
    'unknown',
    /Sealed/,
  ],
  [
    'a failed check',
    () => ({ 'state/verify': { ...verified('lab'), state: 'degraded', reason: 'w1 is down.' } }),
    'degraded',
    /w1/,
  ],
  ['a corrupt record', () => ({ 'state/lock': { formatVersion: 1 } }), 'unknown', /state\/lock is corrupt/],
  ['a newer record', () => ({ 'state/verify': { formatVersion: 2 } }), 'unknown', /newer firstboot/],
  ['a lock that is renewed', () => ({ 'state/lock': { ...LOCK, state: 'held', renewedAt: ago(0) } }), 'changing', /^$/],
  [
    'a lock that lapsed after the verify',
    () => ({ 'state/lock': { ...LOCK, state: 'held', renewedAt: ago(3) } }),
    'unknown',
    /stopped renewing/,
  ],
  ['a lock that lapsed before the verify', () => ({ 'state/lock': { ...LOCK, state: 'held' } }), 'healthy', /^$/],
  ['a retired bootstrap', () => ({ ledger: { ...blankRecord('lab'), state: 'retired' } }), 'retired', /^$/],
  [
    'a rebuild since the verify',
    () => ({ ledger: { ...blankRecord('lab'), retirements: [{ at: ago(2), runId: 'r', reason: 'test', gone: [] }] } }),
    'unknown',
    /rebuilt/,
  ],
  ['only what prepare stores', () => ({ ...NO_STATE, ledger: undefined, kubeconfig: undefined }), 'prepared', /^$/],
])('the state of a cluster with %s', async (_, changes, state, reason) => {
  const { env, store } = fresh();
  await putCluster(store, 'lab', changes());
  const { clusters } = await listClusters({ env });
  expect(clusters.map((it) => [it.state, it.reason ?? ''])).toEqual([[state, expect.stringMatching(reason)]]);
});

test('a run that waits for approval or is paused is open until it ends or its time is up', async () => {
  const { env, store } = fresh();
  await putCluster(store, 'a', { 'state/lock': waiting(60) });
  await putCluster(store, 'b', { 'state/lock': waiting(60), 'audit/1': audit('b') });
  await putCluster(store, 'c', { 'state/lock': waiting(-1) });
  await putCluster(store, 'paused', {
    'state/lock': waiting(60),
    'audit/1': { ...audit('paused'), outcome: 'running' },
  });
  const { clusters } = await listClusters({ env });
  expect(clusters.map(({ state, openRun }) => [state, openRun?.waitsForApproval])).toEqual([
    ['healthy', true],
    ['healthy', undefined],
    ['healthy', undefined],
    ['healthy', true],
  ]);
});

test('clusters are found under any prefix, also those of release 0.1.0, and one in another mount is not lost', async () => {
  const { env, store } = fresh();
  await putCluster(store, 'nested', {}, { prefix: 'talos/eu/nested' });
  await putCluster(store, 'released', { ...NO_STATE, 'audit/1': audit('released') }, { prefix: 'teams/blue/k8s' });
  await putCluster(store, 'far', {}, { mount: 'kv', prefix: 'far' });
  await store.write({ mount: 'secret', key: 'payroll/state/db' }, { password: 'x' }, 0);
  const rows = async (under?: string[]) =>
    (await listClusters({ env, under })).clusters.map((it) => [it.cluster, it.store?.prefix, it.state]);

  const others = [
    ['nested', 'talos/eu/nested', 'healthy'],
    ['released', 'teams/blue/k8s', 'unknown'],
  ];
  expect(await rows()).toEqual([['far', undefined, 'unknown'], ...others]);
  expect(await rows(['kv', 'secret/talos/eu'])).toEqual([['far', 'far', 'healthy'], ...others]);
});

test('the age at which a verify is stale can be set, and bad options are refused', async () => {
  const { env, store } = fresh();
  await putCluster(store, 'lab', { 'state/verify': verified('lab', 90) });
  expect((await listClusters({ env, staleAfter: '2h' })).clusters[0]?.state).toBe('healthy');
  await expect(listClusters({ env, staleAfter: 'soon' })).rejects.toThrow('"soon" is not a duration');
  await expect(listClusters({ env, under: ['a/../b'] })).rejects.toThrow('is not a mount or a folder');
});

test('a verify that sees nothing keeps the versions and expiries, and one that is late or meets a change writes nothing', () => {
  const [last, now] = [verified('lab'), Date.now()];
  const blind = blindReport({ cluster: 'lab' }, now, unknown('No route.', ''));
  expect(withReport(last, blind, now)).toEqual({
    ...last,
    state: 'inconclusive',
    checkedAt: blind.checkedAt,
    reason: 'No route.',
  });
  expect(withReport(last, { ...blind, state: 'changing' }, now)).toBeUndefined();
  expect(withReport(last, reportOf('lab', now - 600_000, []), now)).toBeUndefined();
  expect(withReport(verified('lab', -600), blind, now)?.state).toBe('inconclusive');
});
