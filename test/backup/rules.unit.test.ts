import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { newIdentity, recipientOf } from '../../src/adapters/backup/age.js';
import { describeBackup } from '../../src/cli/terminal/backup-view.js';
import { freshnessFindings } from '../../src/domain/backup/freshness.js';
import { type BackupEntry, backupId, type BackupSummary } from '../../src/domain/backup/manifest.js';
import { expired, isAbandoned } from '../../src/domain/backup/retention.js';
import { backupSchema, bucketOf, isRecipient } from '../../src/domain/backup/settings.js';
import { rankSources, type Source } from '../../src/domain/backup/sources.js';
import { toMs } from '../../src/domain/duration.js';
import { etcdVersionProblems } from '../../src/domain/restore/versions.js';

/** A Wednesday, at noon. */
const NOW = Date.UTC(2030, 0, 16, 12);
const idAt = (ago: string, cluster = 'aaaa', run = 'bbbb'): string => backupId(NOW - toMs(ago), cluster, run);

function taken(ago: string, more: Partial<BackupSummary> = {}): BackupEntry {
  const takenAt = new Date(NOW - toMs(ago)).toISOString();
  return { state: 'whole', kind: 'good', id: ago, takenAt, kubeSystemUid: 'uid', ...more } as BackupEntry;
}

function kept(entries: BackupEntry[], keep: { last: number; daily: number; weekly: number }): string[] {
  const gone = expired(entries, keep, '0h');
  return entries.map(({ id }) => id).filter((id) => !gone.includes(id));
}

test('retention keeps the last ones, and the newest of each day and of each week from Monday', () => {
  const hourly = Array.from({ length: 24 * 30 }, (_, hours) => taken(`${hours}h`));
  expect(kept(hourly, { last: 2, daily: 3, weekly: 3 })).toEqual(['0h', '1h', '13h', '37h', '61h', '229h']);
});

test('a time without backups uses up no day', () => {
  expect(
    kept(
      ['0h', '40d', '41d', '42d'].map((ago) => taken(ago)),
      { last: 1, daily: 3, weekly: 0 },
    ),
  ).toEqual(['0h', '40d', '41d']);
});

test('what is not a good backup takes no place of one, and only our own damaged one goes, after a week', () => {
  const flawed = (ago: string, state: 'damaged' | 'foreign' | 'unreadable'): BackupEntry => ({
    ...taken(ago),
    state,
    reason: '',
  });
  const entries = [
    taken('0h'),
    taken('1h', { kind: 'last-resort' }),
    flawed('2h', 'damaged'),
    taken('3h'),
    taken('4h'),
    taken('8d', { kind: 'before-restore' }),
    taken('200h', { kind: 'last-resort' }),
    flawed('9d', 'damaged'),
    flawed('10d', 'foreign'),
    flawed('11d', 'unreadable'),
    taken('12d', { kubeSystemUid: 'of the cluster before a rebuild' }),
  ];
  expect(kept(entries, { last: 2, daily: 0, weekly: 0 })).toEqual([
    '0h',
    '1h',
    '2h',
    '3h',
    '8d',
    '200h',
    '10d',
    '11d',
    '12d',
  ]);
});

test('nothing is pruned without a good new backup, and that one stays whatever the clocks said', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(2000), { minLength: 1 }), fc.nat(), (hours, pick) => {
      const entries = hours.map((it) => taken(`${it}h`));
      const { id } = entries[pick % entries.length]!;
      const keep = { last: 1, daily: 0, weekly: 0 };
      expect(expired(entries, keep, id)).not.toContain(id);
      expect(expired([...entries, taken('1m', { kind: 'last-resort' })], keep, '1m')).toEqual([]);
    }),
    { seed: 1 },
  );
});

test("a half-written backup is cleared if it is this run's or old, and never if it is another cluster's", () => {
  const ids = [idAt('1m'), idAt('1m', 'aaaa', 'cccc'), idAt('7h', 'aaaa', 'cccc'), idAt('7h', 'dddd')];
  expect(ids.map((id) => isAbandoned(id, idAt('0s')))).toEqual([true, false, true, false]);
});

test('the most current follower is asked first, and a learner or a member without a leader only as a last resort', () => {
  const source = (name: string, more: Partial<Source> = {}): Source => ({
    name,
    address: name,
    memberId: name,
    leaderId: 'a',
    learner: false,
    appliedIndex: 9,
    alarms: [],
    ...more,
  });
  const { current, doubtful } = rankSources([
    source('a'),
    source('b', { appliedIndex: 8 }),
    source('c'),
    source('d', { learner: true }),
    source('e', { leaderId: undefined }),
  ]);
  expect([current, doubtful].map((list) => list.map(({ name }) => name).join(''))).toEqual(['cab', 'de']);
  expect(rankSources([source('a'), source('b', { leaderId: 'b' })]).current).toEqual([]);
  expect(rankSources([source('a', { alarms: ['CORRUPT'] })]).current).toEqual([]);
});

test('a backup is fresh for less than two intervals', () => {
  const failures = (ago: string | undefined): number =>
    freshnessFindings({ location: 'here', every: '1h', takenAt: ago && taken(ago).takenAt }, undefined, NOW).length;
  expect(['119m', '120m', undefined].map(failures)).toEqual([0, 1, 1]);
});

test('a recipient with one wrong letter, or a secret key in its place, is refused and not quoted', async () => {
  const identity = await newIdentity();
  const recipient = await recipientOf(identity);
  expect([recipient, recipient.replace(/.$/, (last) => (last === 'q' ? 'p' : 'q'))].map(isRecipient)).toEqual([
    true,
    false,
  ]);
  expect(backupSchema.safeParse({ recipients: [identity] }).error?.issues.map(({ message }) => message)).toEqual([
    expect.stringMatching(/^must be an age public key/),
  ]);
});

test.each([
  { to: 'backups' },
  { to: 'https://s3.example.com/bucket' },
  { to: 's3://' },
  { to: 's3://bucket/../other' },
  { to: '/srv/backups', endpoint: 'https://s3.example.com' },
  { to: 's3://bucket', endpoint: 'https://key:secret@s3.example.com' },
  { every: '1' },
  { keep: { last: 0 } },
])('the block %j is refused', (block) => {
  expect(backupSchema.safeParse(block).success).toBe(false);
});

test('a bucket is the same with or without slashes', () => {
  expect(['s3://bucket/a/b', 'S3://bucket//a/b/'].map(bucketOf)).toEqual(
    Array(2).fill({ bucket: 'bucket', prefix: 'a/b/' }),
  );
});

test('a snapshot of etcd 3.7 is refused for a control plane whose Talos has an older etcd', () => {
  const refusals = (etcd: string, talosVersion: string): number =>
    etcdVersionProblems({ id: 'id', versions: { etcd, talos: 'v1.14.0' } } as BackupSummary, [
      { name: 'cp1', address: '', role: 'controlplane', state: 'configured', action: 'none', talosVersion },
    ]).length;
  expect([refusals('3.7.0', 'v1.13.9'), refusals('3.7.0', 'v1.14.1'), refusals('3.6.0', 'v1.13.9')]).toEqual([1, 0, 0]);
});

test("etcd's storage version is shown as a format, and not as its release", () => {
  const backup = { bytes: 1000, node: 'cp1', versions: { talos: 'v1.13.9', etcd: '3.6.0' } } as BackupSummary;
  expect(describeBackup(backup)).toMatch(/from cp1, Talos v1\.13\.9, etcd data format 3\.6$/);
});
