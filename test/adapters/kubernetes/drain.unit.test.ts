import { expect, test } from '@jest/globals';
import type { KubernetesAnswer, KubernetesApi } from '../../../src/adapters/kubernetes/api.js';
import { evictPods } from '../../../src/adapters/kubernetes/drain.js';
import { readDaemonSet } from '../../../src/adapters/kubernetes/reads.js';
import { rolloutShortfall } from '../../../src/domain/readiness.js';

const pod = (name: string, second: number) => ({
  metadata: { name, namespace: 'apps', uid: `${name}-${second}`, creationTimestamp: `2030-01-01T00:00:0${second}Z` },
});

function answering(get: () => unknown, post?: (path: string) => KubernetesAnswer<unknown>): KubernetesApi {
  return {
    request: async (path, options) => (options?.method === 'POST' && post ? post(path) : { ok: true, value: get() }),
    close: async () => {},
  };
}

test("a drain ends though a pod's replacement lands on the same node, and still waits for the others", async () => {
  let items = [pod('tolerant', 1), pod('slow', 2)];
  const evicted: string[] = [];
  const api = answering(
    () => ({ items }),
    (path) => ({ ok: true, value: evicted.push(path.split('/').at(-2)!) }),
  );
  const memo = {};
  await evictPods(api, 'w1', memo, true);
  items = [pod('tolerant', 5), pod('slow', 2)];
  expect(await evictPods(api, 'w1', memo, true)).toEqual({ ok: true, value: ['apps/slow is terminating'] });
  items = [pod('tolerant', 5)];
  expect(await evictPods(api, 'w1', memo, true)).toEqual({ ok: true, value: [] });
  expect(evicted).toEqual(['tolerant', 'slow', 'slow']);
});

test.each([
  [{ details: { causes: [{ reason: 'DisruptionBudget' }] } }, 'is held by its disruption budget'],
  [{ details: { retryAfterSeconds: 1 } }, 'could not be evicted (the API server is limiting requests)'],
  ['Too many requests, please try again later.', 'could not be evicted (the API server is limiting requests)'],
])('a 429 with %j means that the pod %s', async (body, clause) => {
  const api = answering(
    () => ({ items: [pod('web', 1)] }),
    () => ({ ok: false, reason: 'HTTP 429', status: 429, body }),
  );
  expect(await evictPods(api, 'w1', {}, true)).toEqual({ ok: true, value: [`apps/web ${clause}`] });
});

test.each([
  ['RollingUpdate', 3, '0 of 3 pods are up to date'],
  ['OnDelete', 3, undefined],
  ['OnDelete', 2, '2 of 3 pods are available'],
])('a changed %s DaemonSet with %i old pods available lacks: %s', async (type, numberAvailable, shortfall) => {
  const api = answering(() => ({
    metadata: { generation: 2 },
    spec: { updateStrategy: { type } },
    status: { observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable },
  }));
  const rollout = await readDaemonSet(api, 'kube-system/cni');
  expect(rollout.ok && rolloutShortfall(rollout.value)).toBe(shortfall);
});
