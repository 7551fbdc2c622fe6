import { afterEach, expect, jest, test } from '@jest/globals';
import { Limiter } from '../../src/adapters/limiter.js';

afterEach(() => void jest.useRealTimers());

test('a slow job keeps its turn while the process is saturated, but not for ever', async () => {
  jest.useFakeTimers();
  let load = 1;
  let started = 0;
  const limiter = new Limiter({ busy: 1, busyMs: 100, measureLoad: () => () => load, total: 10, perLane: 10 });
  for (let count = 0; count < 4; count += 1) void limiter.run('a', undefined, () => new Promise(() => (started += 1)));
  const startedAfter = (ms: number): Promise<number> => jest.advanceTimersByTimeAsync(ms).then(() => started);
  expect([await startedAfter(950), await startedAfter(100)]).toEqual([1, 2]);
  load = 0.5;
  expect(await startedAfter(100)).toBe(3);
});
