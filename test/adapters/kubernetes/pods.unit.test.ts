import { expect, test } from '@jest/globals';
import { podTrouble } from '../../../src/adapters/kubernetes/pods.js';
import { describePullFailure } from '../../../src/adapters/pull-failure.js';

const waiting = (reason: string, message: string, more = {}) => ({
  containerStatuses: [
    { name: 'agent', image: 'registry.example/agent:v1', state: { waiting: { reason, message } }, ...more },
  ],
});

test.each([
  [{ conditions: [{ type: 'Ready', status: 'True' }] }, undefined],
  [{}, 'is not ready'],
  [
    waiting('ErrImagePull', 'Head "https://me:hunter2@mirror.example/v2/agent": 401 Unauthorized'),
    'cannot pull the image registry.example/agent:v1: its registry refuses access',
  ],
  [
    waiting('CrashLoopBackOff', 'hunter2', { lastState: { terminated: { exitCode: 2, message: 'hunter2' } } }),
    'has its container agent in CrashLoopBackOff, after exit code 2',
  ],
  [
    {
      conditions: [
        {
          type: 'PodScheduled',
          status: 'False',
          message: '0/3 nodes are available: 3 Insufficient cpu. preemption: no',
        },
      ],
    },
    'is Pending: 0/3 nodes are available: 3 Insufficient cpu',
  ],
  [{ conditions: [{ type: 'PodScheduled', status: 'False', message: 'hunter2' }] }, 'is Pending: no node takes it'],
])("a pod's trouble is told without its own words: %j", (status, trouble) => {
  expect(podTrouble(status)).toBe(trouble);
});

test('an image that holds a login is not shown', () => {
  expect(
    describePullFailure('failed to pull image "me:hunter2@mirror.example/etcd": lookup x on y: no such host'),
  ).toBe("its image: its registry's name does not resolve");
});
