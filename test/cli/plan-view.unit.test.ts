import { expect, test } from '@jest/globals';
import { planMarkdown } from '../../src/cli/terminal/plan-markdown.js';
import { approvalLines } from '../../src/cli/terminal/plan-view.js';
import { plain } from '../../src/cli/terminal/text.js';
import type { ClusterPlan, NodePlan } from '../../src/domain/plan/plan.js';
import type { PlanStep, StepNode } from '../../src/domain/plan/steps.js';
import type { PlannedDisk } from '../../src/domain/preflight/install-disk.js';

const node = (name: string, n = 1): StepNode => ({ name, address: `192.0.2.${n}`, role: 'worker' });
const blank: PlannedDisk = {
  path: '/dev/sda',
  sizeBytes: 107e9,
  model: 'Acme SSD',
  serial: 'S1',
  wwid: 'naa.5000',
  transport: 'sata',
  contents: { holds: 'nothing', volumes: [] },
};
const used: PlannedDisk = {
  ...blank,
  contents: { holds: 'data', volumes: [{ label: 'photos', filesystem: 'ext4', sizeBytes: 100e9 }] },
};
const install = (it: StepNode, disk: PlannedDisk | undefined, kind: 'install' | 'repair' = 'install'): PlanStep => ({
  kind,
  node: it,
  hardware: { macs: [] },
  disk,
});
const reboot = (it: StepNode): PlanStep => ({
  kind: 'update',
  node: it,
  hardware: undefined,
  from: 'a',
  to: 'b',
  effect: 'reboot',
  drain: true,
  reboot: true,
  batch: 1,
});

function planOf(steps: PlanStep[], more: Partial<ClusterPlan> = {}): ClusterPlan {
  const nodes = steps.flatMap((step): NodePlan[] =>
    step.kind === 'install' || step.kind === 'repair'
      ? [{ ...step.node, state: 'maintenance', action: 'apply', disk: step.disk }]
      : step.kind === 'update'
        ? [{ ...step.node, state: 'configured', action: 'update' }]
        : [],
  );
  const bootstrap = { action: 'none' as const, evidence: [], reason: 'etcd runs' };
  return {
    cluster: 'lab',
    command: 'apply',
    nodes,
    bootstrap,
    etcdRunning: true,
    problems: [],
    warnings: [],
    steps,
    digest: 'd1',
    ...more,
  };
}

test('every step is listed in order, data comes last but for the counts, and those end it', () => {
  const plan = planOf([
    install(node('cp3', 3), blank, 'repair'),
    reboot(node('w1', 21)),
    reboot(node('w2', 22)),
    install(node('w3', 23), used),
    { kind: 'bootstrap', action: 'bootstrap', node: 'cp1' },
    { kind: 'cni', digest: 'c', objects: ['DaemonSet kube-system/cilium'], more: 2, changed: true },
    { kind: 'gates', gates: ['etcd', 'health'] },
    { kind: 'record', reached: true, changed: [] },
    { kind: 'ingress', hosts: ['app.example.com'], changed: true },
    { kind: 'schedules', changes: [{ id: 'backup/lab', action: 'deleted' }] },
  ]);
  const lines = approvalLines(plan).map((line) => plain(line).trim());
  expect(lines.slice(lines.indexOf('Steps:') + 1)).toEqual([
    '1. Reinstall and bring back into etcd cp3 (192.0.2.3)',
    'erase /dev/sda (107 GB, Acme SSD, serial S1, WWID naa.5000)',
    'it holds no partition or file system that Talos recognises',
    '2. Change the config of w1 (192.0.2.21): drain, update and reboot, uncordon',
    '3. Change the config of w2 (192.0.2.22): drain, update and reboot, uncordon, together with the step before',
    '4. Install Talos on w3 (192.0.2.23)',
    'erase /dev/sda (107 GB, Acme SSD, serial S1, WWID naa.5000)',
    'it holds data (photos ext4 100 GB)',
    '5. Bootstrap etcd on cp1',
    '6. Apply the CNI manifest',
    'DaemonSet kube-system/cilium',
    'and 2 more',
    '7. Wait for etcd, talosctl health',
    '8. Record the spec as applied, which is what schedules check',
    '9. Publish the ingress',
    'app.example.com',
    '10. Change the schedules',
    'backup/lab is deleted',
    '',
    'DATA: /dev/sda of w3 (192.0.2.23) holds data (photos ext4 100 GB). That will be erased.',
    '',
    'This will erase 2 disks and install Talos there, and update 2 nodes, with 2 reboots.',
    'Plan: 2 disks erased, 2 reboots, 2 drains.',
  ]);
});

test('a system disk that is kept shows its data, and is not counted as erased', () => {
  const nodes: NodePlan[] = [{ ...node('w1'), state: 'maintenance', action: 'apply', systemDisk: used }];
  const text = approvalLines(
    planOf([{ kind: 'install', node: node('w1'), hardware: { macs: [] }, disk: undefined, systemDisk: used }], {
      nodes,
    }),
  )
    .map(plain)
    .join('\n');
  expect(text).toMatch(/keep \/dev\/sda[^]*DATA: .* is kept[^]*Plan: 0 disks erased/);
});

/** What a Markdown parser is left to interpret, once it has taken out fenced blocks and then each cell's code spans. */
function outsideCode(markdown: string): string {
  return markdown
    .replace(/^(`{3,})\w+\n[^]*?^\1`*$/gm, '')
    .split('\n')
    .flatMap((line) => (line.startsWith('|') ? line.split(/(?<!\\)\|/) : [line]))
    .map((cell) => cell.replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, ''))
    .join('\n');
}

test.each(['<img src=MARK>', '@MARK #1', '` MARK `` [a](b)', 'a|MARK', 'a\\|MARK', 'a\n```\nMARK', '```` MARK'])(
  'in Markdown, %j stays text wherever it comes',
  (text) => {
    const steps: PlanStep[] = [
      install(node(text), { ...used, model: text }),
      { kind: 'ingress', hosts: [text], changed: true },
    ];
    const problems = [{ type: 'InvalidConfig' as const, message: text, next: text }];
    const diff = { groups: [{ nodes: [text], changes: [{ path: text, new: text }], more: 0 }], unread: [text] };
    const markdown = planMarkdown(planOf(steps, { warnings: [text], problems }), diff);
    expect(markdown).toContain('MARK');
    expect(outsideCode(markdown)).not.toContain('MARK');
  },
);

test('the Markdown of a thousand nodes fits a comment, with its data first and its counts last', () => {
  const markdown = planMarkdown(planOf(Array.from({ length: 1000 }, (_, n) => install(node(`w${n}`), used))));
  expect(markdown.length).toBeLessThan(65_536);
  expect(markdown).toMatch(
    /^### .*\n\n> \[!CAUTION\]\n> \*\*Data on 1000 disks[^]*more lines[^]*\*\*Plan: 1000 disks erased, 0 reboots, 0 drains\.\*\*\n$/,
  );
});

test('the plan of a reboot speaks of no update', () => {
  const change = { kind: 'cosmetic', mode: 'reboot', effect: 'reboot', reboot: true, resumed: false } as const;
  const nodes: NodePlan[] = [
    { ...node('w1'), state: 'configured', action: 'update', change: { ...change, paths: [], rebootOnly: true } },
  ];
  const step = { ...reboot(node('w1')), rebootOnly: true, drain: false };
  const lines = approvalLines(planOf([step], { command: 'reboot', nodes })).map(plain);
  expect(lines).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^w1 .*configured +reboot *$/),
      expect.stringMatching(/Reboot w1 \(192.0.2.1\)$/),
      'This will reboot 1 node.',
    ]),
  );
});
