import { expect, test } from '@jest/globals';
import { harness } from '../../support/harness.js';
import { messages, verify } from '../verify/support.js';

const { lab } = harness();
const timeouts = { etcd: '5s', cni: '5s' };

test.concurrent.each([
  [
    'etcd',
    /cp1 reports that its service etcd is Failed \(it cannot pull the image \S+etcd:\S+: its registry does not have it\)/,
  ],
  ['kube-apiserver', /cp1 reports that its pod kube-system\/kube-apiserver-cp1 cannot pull the image \S+apiserver:v/],
] as const)('a wait that runs out names the image of %s that will not pull', async (unpullable, report) => {
  const it = await lab({
    configured: true,
    spec: { timeouts: unpullable === 'etcd' ? timeouts : { cni: '1s' } },
    nodes: { cp1: { machine: { faults: { unpullable } } } },
  });
  const { message } = await it.bootFailure();
  expect(message).toMatch(report);
  expect(message).not.toContain('reset');
});

test.concurrent('a node that does not register says why, in the first boot and in verify', async () => {
  const it = await lab({
    workers: 1,
    running: true,
    spec: { timeouts: { cni: '1s' } },
    nodes: { w1: { machine: { faults: { unpullable: 'kubelet' } } } },
  });
  it.machine('w1').setFaults({ clockUnsynced: true });
  const report = /w1 reports that its clock is not in sync.*; its service kubelet is Failed \(it cannot pull the image/;
  expect(await it.bootFailure()).toMatchObject({ type: 'CniTimeout', message: expect.stringMatching(report) });
  expect(messages(await verify(it), 'kubernetes')).toMatch(report);
});
