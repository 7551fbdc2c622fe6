import { afterEach, expect, jest, test } from '@jest/globals';
import { asyncLocalStorage, type Context } from '@temporalio/activity';
import { asActivity } from '../../src/activities/runtime/as-activity.js';
import type { Ports } from '../../src/activities/runtime/context.js';
import { poll } from '../../src/activities/runtime/poll.js';

const HOUR_MS = 3_600_000;
const BUDGET_MS = 300;

afterEach(() => void jest.restoreAllMocks());

function setClock(byMs: number): void {
  const real = Date.now;
  jest.spyOn(Date, 'now').mockImplementation(() => real() + byMs);
}

/** One attempt of an activity that waits in vain. Returns how long that took, and its last heartbeat. */
async function waitInVain(atFirstLook: () => void, heartbeatDetails?: unknown) {
  let heartbeat: unknown;
  let looks = 0;
  const context = {
    info: { attempt: 1, heartbeatDetails },
    heartbeat: (details: unknown) => void (heartbeat = details),
    cancellationSignal: new AbortController().signal,
    log: { debug() {} },
  } as unknown as Context;
  const activity = asActivity({} as Ports, (step) =>
    poll(step, { budget: `${BUDGET_MS}ms`, leastMs: 20 }, async () => {
      if (looks++ === 0) atFirstLook();
      return { reason: 'nothing', timeout: (waited) => ({ type: 'ConvergenceTimeout', message: waited, next: '' }) };
    }),
  );
  const began = performance.now();
  await expect(asyncLocalStorage.run(context, () => activity(undefined))).rejects.toMatchObject({
    type: 'ConvergenceTimeout',
  });
  return { tookMs: performance.now() - began, looks, heartbeat };
}

test.each([HOUR_MS, -HOUR_MS])('a wait keeps its budget when the clock jumps by %d ms', async (jump) => {
  const { tookMs } = await waitInVain(() => setClock(jump));
  expect(tookMs).toBeGreaterThanOrEqual(BUDGET_MS - 2);
});

test('a retry gets no new budget from a clock that was set back in between', async () => {
  const { heartbeat } = await waitInVain(() => {});
  setClock(-HOUR_MS);
  expect((await waitInVain(() => {}, heartbeat)).looks).toBe(1);
});
