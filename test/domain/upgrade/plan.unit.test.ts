import { describe, expect, test } from '@jest/globals';
import type { NodePlan, Plan } from '../../../src/domain/plan/plan.js';
import { stepsOf } from '../../../src/domain/plan/steps.js';
import { describePlan } from '../../../src/domain/plan/summary.js';
import type { Findings } from '../../../src/domain/plan/survey.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import { componentsOf, heldAfterStages, movingComponents } from '../../../src/domain/upgrade/components.js';
import { decideUpgrades } from '../../../src/domain/upgrade/decide.js';
import { PLAIN_SCHEMATIC, type RunningImage } from '../../../src/domain/upgrade/installer.js';
import type { Named, NodeSoftware } from '../../../src/domain/upgrade/software.js';
import { rollSteps } from '../../../src/domain/upgrade/steps.js';
import { findingsOf } from '../findings.js';

const [A, B] = ['a'.repeat(64), 'b'.repeat(64)];
const NAMES = ['cp1', 'cp2', 'cp3', 'w1', 'w2', 'w3'];
const plain = (tag: string) => `ghcr.io/siderolabs/installer:${tag}`;
const built = (schematic: string, tag: string, kind = 'metal-installer') =>
  `factory.talos.dev/${kind}/${schematic}:${tag}`;

interface Edit {
  /** The installer and the Kubernetes of the live configs, and then of the pins. */
  from?: [string, string];
  to?: [string, string];
  running?: Partial<RunningImage>;
  node?: (node: NodeSoftware) => void;
  spec?: Partial<SpecInput>;
  condition?: Partial<Pick<Findings, 'etcd' | 'extensions'> & { notReady: string; deprecatedApis: object[] }>;
  plan?: Partial<Plan>;
  shown?: boolean;
}

function planned({ from = [plain('v1.12.6'), 'v1.34.3'], to = from, running, ...edit }: Edit) {
  const declared = NAMES.map((name, index) => ({
    name,
    address: `192.0.2.${index + 1}`,
    role: name.startsWith('cp') ? ('controlplane' as const) : ('worker' as const),
  }));
  const spec = parseSpec({ cluster: 'lab', nodes: declared.map((it) => ({ ...it, configDigest: A })), ...edit.spec });
  const software = declared.map((node) => {
    const [live, pinned] = [from, to].map(([installer, tag]): Named => ({
      installer,
      pinsEtcd: false,
      images: Object.fromEntries(componentsOf(node.role).map((it) => [it, `registry.test/${it}:${tag}`])),
    })) as [Named, Named];
    const runs = { version: from[0].split(':')[1]!, schematic: /[ab]{64}/.exec(from[0])?.[0], extensions: [] };
    const it: NodeSoftware = {
      ...node,
      mode: 'auto',
      live,
      pinned,
      stages: [],
      running: { ...runs, platform: 'metal', secureBoot: false, ...running },
    };
    edit.node?.(it);
    const held = movingComponents(live.images, pinned.images);
    if (held.length > 0) it.first = { held, digest: B, changes: from[0] !== to[0] };
    it.stages = heldAfterStages(held).map((later) => later && { held: later, digest: B });
    return it;
  });
  const change = { mode: 'auto', kind: 'changed', paths: [], effect: 'live', reboot: false, resumed: false } as const;
  const nodes = declared.map((it): NodePlan => ({
    ...it,
    state: 'configured',
    ...(from === to ? { action: 'none' } : { action: 'update', change: { ...change, paths: [] } }),
  }));
  const members = declared
    .slice(0, 3)
    .map(({ name, address }) => ({ id: name, hostname: name, peerAddresses: [address], learner: false }));
  const etcd = declared.slice(0, 3).map((it) => ({ ...it, state: 'member' as const, memberId: it.name, members }));
  const { notReady, deprecatedApis = [], ...condition } = edit.condition ?? {};
  const registered = declared.map(({ name, address }) => ({ name, addresses: [address], ready: name !== notReady }));
  const bootstrap = { action: 'none' as const, evidence: [], reason: '' };
  const found = { cluster: 'lab', nodes, bootstrap, etcdRunning: true, problems: [], warnings: [], ...edit.plan };
  const findings = findingsOf({
    spec,
    plan: found,
    found: new Map(software.map((it) => [it.name, { state: 'running', comparison: { software: it, problems: [] } }])),
    kubernetes: { state: 'read', nodes: registered, workloads: new Map(), deprecatedApis },
    etcd,
    ...condition,
  });
  const { plan, upgrades, problems } = decideUpgrades(findings, edit.shown ?? true);
  const steps = rollSteps({ ...findings, plan }, upgrades);
  const [problem] = problems;
  return {
    steps,
    nodes: plan.nodes,
    warnings: plan.warnings,
    refusal: problem && `${problem.type}: ${problem.message} ${problem.next}`,
    upgraded: stepsOf(steps, 'update').filter(({ talos }) => talos).length,
  };
}

const talos = (installer: string, more: Edit = {}): Edit => ({ to: [installer, more.from?.[1] ?? 'v1.34.3'], ...more });
const kubernetes = (tag: string, more: Edit = {}): Edit => ({ to: [more.from?.[0] ?? plain('v1.12.6'), tag], ...more });
const ISCSI = { extensions: [{ name: 'iscsi-tools', version: 'v1' }] };
const ON_A: Edit = { from: [built(A, 'v1.12.6'), 'v1.34.3'], running: ISCSI };
const ON_14: Edit = { from: [built(A, 'v1.14.0'), 'v1.35.2'] };
const ON_13: Edit = { from: [built(A, 'v1.13.9'), 'v1.35.2'] };
const EXPERIMENTAL = { version: undefined, experimental: ['experimental-watch-progress-notify-interval'] };
const OUTLOOK = { lacksDisk: false, configFirst: false, secondReboot: false };
const NOT_READY = { notReady: 'w2' };
const REMOVED = {
  deprecatedApis: [{ group: 'a.k8s.io', version: 'v1beta1', resource: 'things', removedRelease: '1.35' }],
};

test.each<[string, Edit, string]>([
  ['two minor versions of Talos', talos(built(A, 'v1.14.0')), 'v1.13, then v1.14.0'],
  [
    'three minor versions of Kubernetes',
    kubernetes('v1.35.2', { from: [plain('v1.12.6'), 'v1.32.0'] }),
    'v1.33, then v1.34, then v1.35.2',
  ],
  ['a Talos that firstboot does not know', talos(built(A, 'v1.15.0'), ON_14), 'changes Talos 1.12 to 1.14'],
  [
    'a Kubernetes that is too new for its Talos',
    kubernetes('v1.36.0', { from: [plain('v1.12.6'), 'v1.35.2'] }),
    'takes Kubernetes 1.30 to 1.35',
  ],
  [
    'a Talos that does not take the Kubernetes that runs',
    { from: [plain('v1.12.6'), 'v1.30.1'], to: [plain('v1.13.9'), 'v1.31.1'] },
    'Change kubernetesVersion alone',
  ],
  [
    'a kubelet ahead of the API servers',
    { node: ({ pinned }) => (pinned.images.kubelet = 'registry.test/kubelet:v1.35.0') },
    "newer than an API server's v1.34",
  ],
  [
    'a Kubernetes that would follow the default of a new Talos',
    talos(plain('v1.13.9'), { node: ({ live, pinned }) => (live.images = pinned.images = {}) }),
    'names no image for kube-apiserver',
  ],
  ['an API that is still requested', kubernetes('v1.35.2', { condition: REMOVED }), 'things of a.k8s.io/v1beta1'],
  ["a downgrade across etcd's minor version", talos(built(A, 'v1.13.9'), ON_14), 'etcd 3.7'],
  [
    'that downgrade by name',
    talos(built(A, 'v1.13.9'), { ...ON_14, spec: { roll: { downgradeTo: 'v1.13.9' } } }),
    'etcd 3.7',
  ],
  [
    'an image without the extensions',
    talos(plain('v1.12.9'), ON_A),
    `lacks: iscsi-tools. To keep them, set schematic: ${A}`,
  ],
  [
    'a schematic that the node has left by hand',
    talos(built(A, 'v1.12.9'), { ...ON_A, running: { ...ISCSI, schematic: B } }),
    'may lack: iscsi-tools',
  ],
  [
    'an unsigned image under SecureBoot',
    talos(plain('v1.12.9'), { running: { secureBoot: true } }),
    'boots with SecureBoot',
  ],
  [
    'SecureBoot by an edit alone',
    talos(built(PLAIN_SCHEMATIC, 'v1.12.6', 'metal-installer-secureboot')),
    'boots without SecureBoot',
  ],
  ["another platform's image", talos(built(A, 'v1.12.9', 'aws-installer')), 'on the platform metal'],
  [
    "an image without the node's overlay",
    talos(plain('v1.12.9'), { running: { schematic: A, otherAdditions: ['the overlay rpi_generic'] } }),
    'lacks: the overlay rpi_generic',
  ],
  [
    'etcd 3.7 after 3.6.9',
    talos(built(A, 'v1.14.0'), { from: [built(A, 'v1.13.0'), 'v1.35.2'] }),
    'every member at v3.6.11',
  ],
  [
    'etcd 3.7 by its image, after 3.6.8',
    { node: (it) => Object.assign(it.pinned, { pinsEtcd: true, etcd: { version: 'v3.7.1', experimental: [] } }) },
    'every member at v3.6.11',
  ],
  [
    'etcd 3.7 with an experimental flag',
    talos(built(A, 'v1.14.0'), { ...ON_13, node: (it) => (it.pinned.etcd = EXPERIMENTAL) }),
    'does not start with these flags: experimental-watch',
  ],
  [
    'etcd 3.7 with an experimental flag that goes only after the upgrade',
    talos(built(A, 'v1.14.0'), {
      ...ON_13,
      node: (it) =>
        Object.assign(it, { live: { ...it.live, etcd: EXPERIMENTAL }, outlook: { ...OUTLOOK, takesPin: false } }),
    }),
    'does not start with these flags',
  ],
  [
    'an install disk that comes with a config which the old Talos refuses',
    talos(plain('v1.12.9'), { node: (it) => (it.outlook = { ...OUTLOOK, configFirst: true, takesPin: false }) }),
    'Make two edits',
  ],
  ['an image whose tag is no version', talos('registry.test/mine:latest'), 'names no version'],
  [
    'a container',
    talos(plain('v1.12.9'), { running: { platform: 'container' } }),
    'from the image ghcr.io/siderolabs/talos:v1.12.9',
  ],
  [
    'a node that may not reboot',
    talos(plain('v1.12.9'), { node: (it) => (it.mode = 'no-reboot') }),
    'has the mode no-reboot',
  ],
  ['a staged Kubernetes', kubernetes('v1.35.2', { node: (it) => (it.mode = 'staged') }), 'has the mode staged'],
  [
    'a third Talos while a reboot is owed',
    talos(plain('v1.12.8'), { node: (it) => (it.owesRebootFor = plain('v1.12.9')) }),
    'owes its reboot',
  ],
  [
    'a new Talos while a node is not Ready',
    talos(plain('v1.12.9'), { condition: NOT_READY }),
    'w2 (192.0.2.5) is not Ready',
  ],
  [
    'a new Kubernetes while etcd is down',
    kubernetes('v1.34.4', { condition: { etcd: [{ name: 'cp1', address: '192.0.2.1', state: 'data' }] } }),
    'not a healthy member',
  ],
])('%s is an unsafe upgrade', (_, edit, words) => {
  const { refusal } = planned(edit);
  expect([refusal?.split(':')[0], refusal]).toEqual(['UnsafeUpgrade', expect.stringContaining(words)]);
});

test.each<[string, Edit]>([
  ['a patch', talos(plain('v1.12.9'))],
  ['the release of a candidate', talos(built(A, 'v1.14.0'), { from: [built(A, 'v1.14.0-rc.1'), 'v1.35.2'] })],
  [
    'etcd 3.7 after 3.6.12, with a flag that the same edit takes out',
    talos(built(A, 'v1.14.0'), { ...ON_13, node: (it) => (it.live.etcd = EXPERIMENTAL) }),
  ],
  [
    'a newer minor version that is acknowledged',
    talos(built(A, 'v1.15.0'), { ...ON_14, spec: { acknowledge: ['newer-talos'] } }),
  ],
  ['another schematic', talos(built(B, 'v1.12.6'), ON_A)],
  ["an image of the user's own", talos('registry.test:5000/mine:v1.12.6-2')],
  [
    'a loss of extensions that is acknowledged',
    talos(plain('v1.12.9'), { ...ON_A, spec: { acknowledge: ['extensions-lost'] } }),
  ],
  ['a version that the live configs name already', { running: { version: 'v1.12.4' } }],
  ['a downgrade by name', talos(plain('v1.12.4'), { spec: { roll: { downgradeTo: '1.12.4' } } })],
  [
    'the resumed upgrade of a degraded cluster',
    talos(plain('v1.12.9'), { condition: NOT_READY, node: (it) => it.name === 'w2' && (it.resumed = 'talos') }),
  ],
])('%s upgrades every node', (_, edit) => {
  expect(planned(edit)).toMatchObject({ refusal: undefined, upgraded: 6, warnings: [] });
});

const BEHIND = { version: 'v1.12.4' };
test.each<[string, Edit, string]>([
  ['a stale file', { running: { version: 'v1.13.9' } }, 'Set talosVersion to v1.13.9'],
  [
    'an older version that is not asked for by name',
    talos(plain('v1.12.4'), { spec: { roll: { downgradeTo: 'v1.12.1' } } }),
    'roll.downgradeTo to v1.12.4',
  ],
  ['an unchanged file in a run with no plan', { running: BEHIND, shown: false }, 'shows no plan'],
  ['an unchanged file on a degraded cluster', { running: BEHIND, condition: NOT_READY }, 'is not Ready'],
  ['an unchanged file on containers', { running: { ...BEHIND, platform: 'container' } }, 'in a container'],
  ['an unchanged file that lacks the extensions', { running: { ...ISCSI, schematic: A } }, `set schematic: ${A}`],
  ['an unfinished first boot', talos(plain('v1.12.9'), { plan: { etcdRunning: false } }), 'first boot is unfinished'],
])('%s is reported once, and upgrades no node', (_, edit, words) => {
  expect(planned(edit)).toMatchObject({ refusal: undefined, upgraded: 0, warnings: [expect.stringContaining(words)] });
});

describe('the steps', () => {
  test('are none for a cluster that runs what it names, through a mirror too', () => {
    expect([planned({}).steps, planned(talos('mirror.test/siderolabs/installer:v1.12.6')).upgraded]).toEqual([[], 0]);
  });

  test('show the versions, and the extensions that are gained and lost', () => {
    const extensions = new Map([[B, ['nvidia-container-toolkit']]]);
    expect(describePlan(planned(talos(built(B, 'v1.13.9'), { ...ON_A, condition: { extensions } })))[0]).toMatch(
      /Talos v1.12.6 to v1.13.9.*gained: nvidia-container-toolkit, extensions lost: iscsi-tools/,
    );
  });

  test('put Talos before a Kubernetes that needs it, and every API server before anything else', () => {
    const spec = { roll: { workerBatch: 2 } };
    const { steps, refusal } = planned({
      from: [plain('v1.12.6'), 'v1.35.2'],
      to: [plain('v1.13.9'), 'v1.36.1'],
      spec,
    });
    expect([refusal, steps.map(({ kind }) => kind).join(' ')]).toEqual([
      undefined,
      `pull pull ${'update '.repeat(6)}kubernetes kubernetes kubernetes manifests`,
    ]);
    expect(stepsOf(steps, 'update')[0]).toMatchObject({
      to: B,
      held: componentsOf('controlplane'),
      drain: true,
      reboot: true,
    });
    const stages = stepsOf(steps, 'kubernetes');
    expect(
      stages.map(({ components, batches }) => [
        components.join(),
        batches.map((it) => it.map(({ name }) => name).join('+')).join(),
      ]),
    ).toEqual([
      ['kube-apiserver', 'cp1,cp2,cp3'],
      ['kube-controller-manager,kube-scheduler', 'cp1,cp2,cp3'],
      ['kubelet,kube-proxy', 'cp1,cp2,cp3,w1+w2,w3'],
    ]);
    expect(stages[2]?.batches.flat().filter(({ held }) => held)).toEqual([]);
  });

  test('give the first node of each role a turn of its own where the roll pauses after it', () => {
    const spec = { roll: { workerBatch: 3, pauseAfterFirst: true } };
    const { steps } = planned({
      to: [plain('v1.12.9'), 'v1.35.2'],
      spec: { ...spec, acknowledge: ['removed-apis'] },
      condition: REMOVED,
    });
    expect(
      stepsOf(steps, 'update')
        .map(({ batch, pause }) => `${batch}${pause ? '!' : ''}`)
        .join(),
    ).toBe('1!,2,3,4!,5,5');
    const paused = stepsOf(steps, 'kubernetes').map(({ batches }) =>
      batches
        .filter((it) => it[0]?.pause)
        .flat()
        .map(({ name }) => name),
    );
    expect(paused).toEqual([['cp1'], [], ['w1']]);
  });

  test('let a kubelet that lags by two minor versions catch up', () => {
    const { refusal, steps } = planned({
      node: ({ name, live }) => name === 'w1' && (live.images.kubelet = 'registry.test/kubelet:v1.32.0'),
    });
    expect([refusal, stepsOf(steps, 'kubernetes').flatMap(({ batches }) => batches)]).toEqual([
      undefined,
      [[{ name: 'w1', from: '', to: A }]],
    ]);
  });
});
