import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { connectKubernetes } from '../../src/adapters/kubernetes/api.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { sleep } from '../../src/adapters/time.js';
import type { ProblemError } from '../../src/domain/problems.js';

/** A step outside Temporal, for an activity that needs only the store and Kubernetes. */
export function directStep(store: SecretStore, changes: Partial<ActivityContext> = {}): ActivityContext {
  const { signal } = new AbortController();
  const step: Partial<ActivityContext> = {
    store,
    kubernetes: connectKubernetes,
    signal,
    startedAt: Date.now(),
    now: Date.now,
    sleep,
    waiting() {},
  };
  return { ...step, ...changes } as ActivityContext;
}

export function problemOf(work: Promise<unknown>): Promise<ProblemError> {
  return work.then(
    (value) => Promise.reject(new Error(`It succeeded: ${JSON.stringify(value)}`)),
    (error) => (error.name === 'ProblemError' ? error : Promise.reject(error)),
  );
}
