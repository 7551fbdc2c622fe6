import { expect, test } from '@jest/globals';
import { explainTimeout } from '../../../src/activities/health/node-report.js';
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

async function messageWith(reading: object, kubelet: object = { state: 'Running' }): Promise<string> {
  const store = { read: async () => ({ state: 'present', version: 1, fields: { talosconfig } }) };
  const talos = {
    read: async () => reading,
    kernelLog: async () => ({ pulls: new Map(), mounts: new Map() }),
    services: async () => ({ ok: true, value: [{ id: 'kubelet', ...kubelet }] }),
  };
  const cluster = openCluster({ store, talos } as unknown as ActivityContext, access);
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
