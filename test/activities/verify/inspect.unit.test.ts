import { afterEach, expect, jest, test } from '@jest/globals';
import type { ActivityContext } from '../../../src/activities/runtime/context.js';
import { inspectCluster } from '../../../src/activities/verify/inspect.js';
import { sleep } from '../../../src/adapters/time.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { problemsIn } from '../../../src/domain/verify/report.js';
import { clusterConfigs } from '../../support/configs.js';

const nodes = Array.from({ length: 1000 }, (_, i) => ({
  name: `n${i}`,
  role: i === 0 ? 'controlplane' : 'worker',
  address: `127.9.${i >> 7}.${(i & 127) + 1}`,
  configDigest: 'a'.repeat(64),
}));
const spec = parseSpec({ cluster: 'lab', nodes });
const never = (): Promise<never> => new Promise(() => {});

/** Ports that hang for good and ignore their signal, which no real one does for long enough to outlast the budget. */
function stepWith(ports: object, signal = new AbortController().signal): ActivityContext {
  const runs = { runningType: () => Promise.resolve(undefined) };
  return {
    signal,
    startedAt: Date.now(),
    now: Date.now,
    sleep,
    waiting() {},
    runs,
    ...ports,
  } as unknown as ActivityContext;
}

afterEach(() => void jest.useRealTimers());

test('a store that never answers ends with the budget, as one unknown', async () => {
  const report = await inspectCluster(stepWith({ store: { read: never } }), { spec, budget: '100ms' });
  expect(report.checks.map(({ outcome }) => outcome)).toEqual(Array(8).fill('unknown'));
  expect(problemsIn(report).map(({ message }) => message)).toEqual(['Time ran out while waiting for the store.']);
});

test('of a thousand nodes, those that answered are judged when time runs out for the rest, in a small report', async () => {
  const { talosconfig } = clusterConfigs({ endpoint: '127.9.9.9' });
  const store = {
    read: async ({ key }: { key: string }) =>
      key.endsWith('/talosconfig') ? { state: 'present', version: 1, fields: { talosconfig } } : { state: 'absent' },
  };
  const resources = {
    machineStatus: [{ id: 'machine', spec: { stage: 'rebooting' } }],
    activeConfig: [],
    persistentConfig: [],
  };
  const talos = {
    read: ({ address }: { address: string }) =>
      address === nodes[1]!.address ? Promise.resolve({ ok: true, value: { resources } }) : never(),
  };
  jest.useFakeTimers();
  const inspection = inspectCluster(stepWith({ store, talos }), { spec, budget: '5s' });
  await jest.advanceTimersByTimeAsync(5000);
  const report = await inspection;

  expect(report.checks[0]?.findings.slice(0, 2)).toMatchObject([
    { outcome: 'fail', node: 'n1' },
    { outcome: 'unknown', node: 'n0' },
  ]);
  expect(JSON.stringify(report).length).toBeLessThan(100_000);
});

test('a cancellation is passed on, and is no report', async () => {
  const cancel = new AbortController();
  const read = (): Promise<never> => (cancel.abort(new Error('Cancelled.')), never());
  await expect(inspectCluster(stepWith({ store: { read } }, cancel.signal), { spec, budget: '1m' })).rejects.toThrow(
    'Cancelled.',
  );
});
