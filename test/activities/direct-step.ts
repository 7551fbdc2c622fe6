import type { Step } from '../../src/activities/runtime/step.js';
import { connectKubernetes } from '../../src/adapters/kubernetes/api.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { sleep } from '../../src/adapters/time.js';
import type { ProblemError } from '../../src/domain/problems.js';

/** A step outside Temporal, for an activity that needs only the store and Kubernetes. */
export function directStep(store: SecretStore, changes: Partial<Step> = {}): Step {
  const { signal } = new AbortController();
  const step: Partial<Step> = {
    store,
    kubernetes: connectKubernetes,
    signal,
    startedAt: Date.now(),
    now: Date.now,
    sleep,
    waiting() {},
  };
  return { ...step, ...changes } as Step;
}

export function problemOf(work: Promise<unknown>): Promise<ProblemError> {
  return work.then(
    (value) => Promise.reject(new Error(`It succeeded: ${JSON.stringify(value)}`)),
    (error) => (error.name === 'ProblemError' ? error : Promise.reject(error)),
  );
}
