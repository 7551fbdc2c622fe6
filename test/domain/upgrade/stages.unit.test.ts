import { expect, test } from '@jest/globals';
import { parseAllDocuments } from 'yaml';
import { judgeChange } from '../../../src/domain/roll/change.js';
import { imagesOf, movingComponents } from '../../../src/domain/upgrade/components.js';
import { holdBack } from '../../../src/domain/upgrade/software.js';
import { expectedPods, podShortfall, type StaticPod } from '../../../src/domain/upgrade/static-pods.js';
import { kubeletFindings, versionFindings } from '../../../src/domain/upgrade/verify.js';

const parsed = (text = '') => parseAllDocuments(text).map((document): unknown => document.toJS());
const node = {
  name: 'cp1',
  address: '192.0.2.1',
  role: 'controlplane',
  clusterAddress: '192.0.2.1',
  mode: 'auto',
} as const;
const config = (apiServer: object) => [{ machine: { type: 'controlplane' }, cluster: { apiServer } }];
const pod = (more: Partial<StaticPod> = {}): StaticPod => ({
  component: 'kube-apiserver',
  image: 'k/api:v1.34.3',
  containerId: 'old',
  ready: true,
  restarts: 0,
  waiting: undefined,
  ...more,
});

test('a stage differs from the pin in the held images alone, in either layout and however they are written', () => {
  const pin = (kubelet: string, scheduler: string, proxy: string) =>
    `# mine\r\nmachine:\n  files: [{permissions: 0644}]\n  kubelet: {image: ${kubelet}}\ncluster:\n  apiServer: {image: k/api:v1.35.2}\n  proxy:\n    image: ${proxy}\n    mode: ipvs\n---\nkind: KubeSchedulerConfig\nimage: ${scheduler} # note\n`;
  const live = { kubelet: 'k/kubelet:v1.34.3', 'kube-scheduler': 'k/s:v1.34.3', 'kube-apiserver': 'k/api:v1.34.3' };
  const pinned = pin('k/kubelet:v1.35.2', "'k/s:v1.35.2'", '>-\n      k/p:v1.35.2');
  const text = holdBack(pinned, ['kubelet', 'kube-scheduler', 'kube-proxy'], live);
  expect(text).toBe(pin('"k/kubelet:v1.34.3"', '"k/s:v1.34.3"', '""'));
  expect(imagesOf(parsed(text), 'controlplane')).toEqual({ ...live, 'kube-apiserver': 'k/api:v1.35.2' });
  expect([holdBack(pinned, [], live), holdBack(pinned, ['kube-controller-manager'], live)]).toEqual([
    pinned,
    undefined,
  ]);
});

test('a component that a stopped roll has moved gets a corrected image at once, and may go back no further than it came', () => {
  const live = { 'kube-apiserver': 'k/api:v1.35.2', kubelet: 'k/kubelet:v1.34.3' };
  const versionsBefore = { 'kube-apiserver': 'v1.34.3', kubelet: 'v1.34.3' };
  expect(
    movingComponents(live, { 'kube-apiserver': 'k/api:v1.35.3', kubelet: 'k/kubelet:v1.35.3' }, versionsBefore),
  ).toEqual(['kubelet']);
  const problems = (tag: string, more = {}) =>
    judgeChange({
      node,
      live: config({ image: 'k/api:v1.35.2' }),
      pinned: config({ image: `k/api:${tag}` }),
      talosVersion: 'v1.13.9',
      onMesh: false,
      ...more,
    }).problems.length;
  expect([
    problems('v1.34.3'),
    problems('v1.34.3', { versionsBefore }),
    problems('v1.33.0', { versionsBefore }),
  ]).toEqual([1, 0, 1]);
});

test('a new pod is awaited by its image and readiness alone, and the old one does not count while it is still ready', () => {
  const change = { live: config({ image: 'k/api:v1.34.3' }), off: [], earlier: [], pods: [pod()] };
  const expected = expectedPods({ ...change, wanted: config({ image: 'k/api:v1.35.2' }) });
  const next = pod({ image: 'mirror/k/api:v1.35.2', containerId: 'new', restarts: 3 });
  expect(
    [[pod()], [], [{ ...next, ready: false, waiting: 'CrashLoopBackOff' }], [next]].map((pods) =>
      podShortfall(expected, pods, false),
    ),
  ).toEqual([
    'its kube-apiserver to run v1.35.2 in place of v1.34.3',
    'its kube-apiserver to start',
    'its kube-apiserver to be ready: it is in CrashLoopBackOff',
    undefined,
  ]);

  const flagged = { ...change, wanted: config({ image: 'k/api:v1.34.3', extraArgs: { v: '2' } }) };
  expect([true, false].map((patient) => podShortfall(expectedPods(flagged), [pod()], patient))).toEqual([
    'its kube-apiserver to restart with its new settings',
    undefined,
  ]);
  expect([
    expectedPods({ ...flagged, pods: [pod({ ready: false })] }),
    expectedPods({ ...flagged, off: ['kube-apiserver'] }),
  ]).toEqual([[], []]);
});

test('a change of the scheduler has the API server awaited in a new container too', () => {
  const scheduling = (image: string) => [{ machine: {}, version: 'v1alpha1', cluster: { scheduler: { image } } }];
  const [live, wanted] = [scheduling('k/scheduler:v1.34.3'), scheduling('k/scheduler:v1.35.2')];
  const expected = expectedPods({ live, wanted, off: [], earlier: [], pods: [pod()] });
  const scheduler = pod({ component: 'kube-scheduler', image: 'k/scheduler:v1.35.2' });
  expect(podShortfall(expected, [pod(), scheduler], true)).toBe('its kube-apiserver to restart with its new settings');
});

test('verify names each version that differs from the config, and does not pass a Talos that it could not read', () => {
  const named = {
    installer: 'ghcr.io/siderolabs/installer:v1.13.9',
    images: { 'kube-apiserver': 'k/api:v1.35.2' },
    pinsEtcd: false,
  };
  const running = { version: 'v1.12.6', schematic: undefined, extensions: [], platform: 'metal', secureBoot: false };
  const registered = {
    name: 'cp1',
    addresses: [node.address],
    controlPlane: true,
    ready: true,
    cordoned: false,
    bootId: '',
    annotations: {},
  };
  const findings = [
    ...versionFindings(node, named, running, [pod()]),
    ...versionFindings(node, named, { ...running, version: 'v1.13.9' }, [pod({ image: 'k/api:v1.35.2' })]),
    ...versionFindings(node, named, undefined, []),
    ...kubeletFindings(
      [node],
      [{ ...registered, kubeletVersion: 'v1.34.3' }],
      new Map([['cp1', 'k/kubelet:v1.35.2-slim']]),
    ),
  ];
  expect(findings.map(({ outcome, message }) => `${outcome} ${message.replace('cp1 (192.0.2.1) ', '')}`)).toEqual([
    'fail runs Talos v1.12.6, and its config names Talos v1.13.9.',
    'fail runs kube-apiserver v1.34.3, and its config names v1.35.2.',
    'unknown did not report its Talos.',
    'fail runs the kubelet v1.34.3, and its config names v1.35.2.',
  ]);
});
