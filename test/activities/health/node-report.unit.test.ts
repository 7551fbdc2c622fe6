import { expect, jest, test } from '@jest/globals';
import { explaining, explainTimeout } from '../../../src/activities/health/node-report.js';
import type { ActivityContext } from '../../../src/activities/runtime/context.js';
import { nodeProblem, ProblemError } from '../../../src/domain/problems.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { clusterConfigs } from '../../support/configs.js';
import { problemOf } from '../direct-step.js';
import { openCluster } from '../../../src/activities/cluster.js';

const node = { name: 'w1', role: 'controlplane', address: '192.0.2.21', configDigest: 'a'.repeat(64) };
const access = parseSpec({ cluster: 'lab', nodes: [node] });
const { talosconfig } = clusterConfigs({ endpoint: '192.0.2.10' });
const FAILURE = nodeProblem('InstallFailed', node, 'failed', 'Start again.');

function clusterWith(reading: object, kubelet: object) {
  const store = { read: async () => ({ state: 'present', version: 1, fields: { talosconfig } }) };
  const talos = {
    read: async () => reading,
    kernelLog: async () => ({ pulls: new Map(), mounts: new Map() }),
    services: async () => ({ ok: true, value: [{ id: 'kubelet', ...kubelet }] }),
  };
  return openCluster({ store, talos } as unknown as ActivityContext, access);
}

async function messageWith(reading: object, kubelet: object = { state: 'Running' }): Promise<string> {
  const cluster = clusterWith(reading, kubelet);
  return (await problemOf(explainTimeout(cluster, node.name, new ProblemError(FAILURE)))).problems[0].message;
}

test.each([
  ['installer exited with code 1', 'installer exited with code …'],
  ['could not log in with swordfish', 'could not log in with …'],
  [
    'error pulling image "factory.example/installer:v1.14.0": lookup factory.example on 192.0.2.1:53: no such host',
    "it cannot pull the image factory.example/installer:v1.14.0: its registry's name does not resolve",
  ],
])("an install's error is given without the values of the config: %s", async (error, shown) => {
  const resources = {
    activeConfig: [{ spec: 'machine: {token: swordfish}' }],
    unattendedInstall: [{ spec: { phase: 'failed', error } }],
    machineStatus: [],
    timeStatus: [],
    volumeStatuses: [],
    diagnostics: [],
    staticPods: [],
  };
  expect(await messageWith({ ok: true, value: { resources } })).toBe(
    `${FAILURE.message} w1 reports that its install failed (${shown}).`,
  );
});

test('a node that does not answer leaves the failure as it is', async () => {
  expect(await messageWith({ ok: false, kind: 'silent', reason: 'no answer' })).toBe(FAILURE.message);
});

test.each([
  ['running', ' w1 reports that its service kubelet is Stopping (it was stopped).'],
  ['rebooting', ''],
])('a kubelet that is stopped in the stage %s adds %j', async (stage, added) => {
  const nothing = ['unattendedInstall', 'timeStatus', 'volumeStatuses', 'diagnostics', 'staticPods'];
  const resources = {
    ...Object.fromEntries(nothing.map((name) => [name, []])),
    activeConfig: [{ spec: 'machine: {}' }],
    machineStatus: [{ spec: { stage } }],
  };
  const kubelet = { state: 'Stopping', cause: 'stopped', reason: 'it was stopped' };
  expect(await messageWith({ ok: true, value: { resources } }, kubelet)).toBe(FAILURE.message + added);
});

test('a wait drops what its node has reported once that node no longer answers', async () => {
  const nothing = ['unattendedInstall', 'machineStatus', 'timeStatus', 'volumeStatuses', 'diagnostics', 'staticPods'];
  const resources = {
    ...Object.fromEntries(nothing.map((name) => [name, []])),
    activeConfig: [{ spec: 'machine: {}' }],
  };
  const shown: string[] = [];
  const cluster = {
    ...clusterWith(
      { ok: true, value: { resources } },
      { state: 'Stopping', cause: 'stopped', reason: 'it was stopped' },
    ),
    now: () => 0,
    startedAt: 0,
    waiting: ({ reason }) => void shown.push(reason),
  };
  jest.useFakeTimers();
  await explaining(cluster, { kind: 'update', node: 'w1' }, async ({ waiting }) => {
    waiting({ phase: 'rebooting', reason: 'it to reboot' });
    await jest.advanceTimersByTimeAsync(3000);
    waiting({ phase: 'rebooting', reason: 'its Talos API: connection refused' });
  }).finally(() => jest.useRealTimers());
  expect(shown).toEqual([
    'it to reboot',
    'it to reboot. w1 reports that its service kubelet is Stopping (it was stopped)',
    'its Talos API: connection refused',
  ]);
});
