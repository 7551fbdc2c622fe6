import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { Limiter } from '../../src/adapters/limiter.js';

const NEVER_MS = 3_600_000;

test('lanes take turns, so a small cluster does not wait behind a large one', async () => {
  const limiter = new Limiter({ busy: 1, busyMs: NEVER_MS, total: 10, perLane: 10 });
  const order: string[] = [];
  const job = (lane: string) => limiter.run(lane, undefined, () => turn().then(() => order.push(lane)));
  await Promise.all([...Array.from({ length: 6 }, () => job('large')), job('small'), job('small')]);
  expect(order.join(' ')).toBe('large large small large small large large large');
});

test('jobs that only wait give up their turn, up to the bound of their lane', async () => {
  const limiter = new Limiter({ busy: 1, busyMs: 1, total: 10, perLane: 3 });
  const ends: (() => void)[] = [];
  let ending = false;
  const silent = Array.from({ length: 5 }, () =>
    limiter.run('silent', undefined, () => new Promise<void>((end) => (ending ? end() : ends.push(end)))),
  );
  for (let count = 0; count < 5; count += 1)
    expect(await limiter.run('other', undefined, () => Promise.resolve(count))).toBe(count);
  expect(ends).toHaveLength(3);
  ending = true;
  for (const end of ends) end();
  await Promise.all(silent);
});

test('a job that is cancelled in the queue never starts, and one that fails frees its place', async () => {
  const limiter = new Limiter({ busy: 1, busyMs: NEVER_MS, total: 1, perLane: 1 });
  const controller = new AbortController();
  const started: string[] = [];
  const results = Promise.allSettled([
    limiter.run('a', undefined, () => turn().then(() => Promise.reject(new Error('failed')))),
    limiter.run('a', controller.signal, async () => started.push('cancelled')),
    limiter.run('a', undefined, async () => started.push('last')),
  ]);
  controller.abort();
  expect((await results).map(({ status }) => status)).toEqual(['rejected', 'rejected', 'fulfilled']);
  expect(started).toEqual(['last']);
});
