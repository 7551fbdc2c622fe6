import { expect, test } from '@jest/globals';
import { lifeOf, standingOf } from '../../src/domain/backup/life.js';
import { blankRecord, type LedgerRecord, type Retirement } from '../../src/domain/bootstrap/record.js';

const day = (n: number): string => new Date(Date.UTC(2030, 0, n)).toISOString();
const retirement = (on: number, kubeSystemUid?: string): Retirement =>
  ({ at: day(on), earlier: { kubeSystemUid } }) as Retirement;
const BACKUPS = [
  { id: 'first', takenAt: day(1), kubeSystemUid: 'one' },
  { id: 'first, no UID', takenAt: day(2) },
  { id: 'second', takenAt: day(11), kubeSystemUid: 'two' },
  { id: 'second, no UID', takenAt: day(12) },
];
const restore = (snapshot: string) => ({ snapshot, at: day(15), stage: 'done' }) as LedgerRecord['restore'];
const rebuilt = { retirements: [retirement(10, 'one')] };

test.each<[string, Partial<LedgerRecord>, string[]]>([
  ['was rebuilt', { ...rebuilt, kubeSystemUid: 'two' }, ['second', 'second, no UID']],
  ['was rebuilt, and has no UID yet', rebuilt, ['second', 'second, no UID']],
  ['went back to its first life', { ...rebuilt, kubeSystemUid: 'one', restore: restore('first') }, ['first']],
  ['went back to a backup with no UID', { ...rebuilt, restore: restore('first, no UID') }, ['first, no UID']],
  [
    'was destroyed twice',
    { state: 'retired', retirements: [retirement(10, 'one'), retirement(20, 'two')] },
    ['second', 'second, no UID'],
  ],
  ['is being built a third time', { state: 'claimed', retirements: [retirement(10), retirement(20)] }, []],
])('the backups of a cluster that %s', (_, record, ours) => {
  const life = lifeOf({ ...blankRecord('lab'), ...record });
  expect(BACKUPS.filter((it) => !standingOf(it, life, Infinity).otherLife).map(({ id }) => id)).toEqual(ours);
});

test('a clock that is a few minutes ahead dates no backup in the future', () => {
  const future = (minutes: number) =>
    standingOf({ id: '', takenAt: day(1) }, lifeOf(undefined), Date.parse(day(1)) - minutes * 60_000).future;
  expect([4, 6].map(future)).toEqual([undefined, true]);
});
