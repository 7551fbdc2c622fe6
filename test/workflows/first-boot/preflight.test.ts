import { chmod, mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { digestOf } from '../../../src/adapters/digest.js';
import { approvedSpec } from '../../../src/domain/plan/plan.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { scratchFolders } from '../../support/folders.js';
import { failureOf, harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';

const { lab, service, ownService } = harness();
const scratch = scratchFolders();
const GB = 1e9;

/** The run's problems as `type node`, having checked that it changed nothing. */
async function expectRefusal(it: Lab, expected: string[], changes = {}) {
  const failure = await it.bootFailure(changes);
  expect(failure.problems.map(({ type, node }) => (node ? `${type} ${node}` : type))).toEqual(expected);
  expect(failure.type).toBe(failure.problems[0]!.type);
  expect(it.sim.journal.changing).toEqual([]);
  expect(await it.ledger()).toBeUndefined();
  return failure.problems.map(({ message, next }) => `${message} ${next}`);
}

test.concurrent(
  'one stored config that differs from its pin stops the run before any machine is contacted',
  async () => {
    const it = await lab({ controlPlanes: 3, workers: 2 });
    await it.put('nodes/w2', { config: `${it.texts.get('w2')}# edited\n` });
    const [text] = await expectRefusal(it, ['ConfigDigestMismatch w2']);
    expect(text).toContain(it.node('w2').configDigest);
    expect(it.sim.journal.totalConnections).toBe(0);
  },
);

test.concurrent('a pinned CNI manifest that cannot be applied stops the run before any disk is erased', async () => {
  const it = await lab();
  const manifest = 'apiVersion: v1\nkind: Namespace\n';
  await it.put('cni', { manifest });
  expect(await expectRefusal(it, ['InvalidConfig'], { cni: { manifestDigest: digestOf(manifest) } })).toEqual([
    expect.stringContaining('without a valid metadata.name'),
  ]);
});

test.concurrent('a config that changes in the store after preflight reaches no node', async () => {
  const it = await lab({ workers: 1 });
  it.sim.intercept({
    machine: it.node('w1').address,
    times: 1,
    before: () => it.put('nodes/w1', { config: it.config('w1', { hostname: 'swapped' }) }),
  });
  // The second read of a config, for validation, may come before or after the change: both must catch it.
  const failure = await it.bootFailure();
  expect(failure.problems).toMatchObject([{ type: 'ConfigDigestMismatch', node: 'w1' }]);
  expect(it.sim.journal.applies.filter(({ machine }) => machine === it.node('w1').address)).toEqual([]);
});

test.concurrent('the pin is checked again on the bytes of each apply', async () => {
  const it = await lab({ workers: 1 });
  const swap = () => it.put('nodes/w1', { config: it.config('w1', { hostname: 'swapped' }) });
  it.sim.intercept({
    method: 'ApplyConfiguration',
    machine: it.node('w1').address,
    times: 1,
    before: () => swap().then(() => 'drop' as const),
  });
  expect((await it.bootFailure()).problems).toMatchObject([{ type: 'ConfigDigestMismatch', node: 'w1' }]);
  expect(new Set(it.sim.journal.applies.map(({ digest }) => digest))).toEqual(
    new Set(it.spec.nodes.map((node) => node.configDigest)),
  );
  expect(it.machine('w1').stage).toBe('maintenance');
});

test.concurrent(
  'a pinned store version is read, whatever came after it, and trailing white space does not count',
  async () => {
    const it = await lab();
    await it.put('nodes/cp1', { config: `${it.texts.get('cp1')}\n\n  ` });
    await it.put('nodes/cp1', { config: 'something later' });
    it.node('cp1').configVersion = 2;
    expect(await it.boot()).toMatchObject({ nodes: [{ action: 'applied' }] });
  },
);

test.concurrent.each([
  ['is invalid', { patch: { cluster: { network: { dnsDomain: 'not a name!' } } } }, 'is not a valid DNS name'],
  ['has a mistyped field', { patch: { machine: { tokn: 'x' } } }, 'unknown fields: machine.tokn'],
  ['is not YAML', { edit: (text) => `${text}\n\t- [` }, 'is not YAML (line'],
  ['is of type init', { role: 'controlplane', patch: { machine: { type: 'init' } } }, 'machine.type init'],
  [
    'has another role than the declared one',
    { role: 'controlplane' },
    'is declared as worker, but has a controlplane config',
  ],
  ['comes from other secrets', { patch: { cluster: { id: 'another' } } }, 'has another cluster id than cp1'],
  [
    'has a Kubernetes that this Talos refuses',
    { patch: { machine: { kubelet: { image: 'ghcr.io/siderolabs/kubelet:v1.29.0' } } } },
    'takes Kubernetes 1.30 to 1.35',
  ],
  ['is past 4 MiB', { edit: (text) => `${text}# ${'x'.repeat(4 * 1024 * 1024)}\n` }, 'the limit is 4 MiB'],
])("no node is touched when only the last node's config %s", async (_, config, text) => {
  const it = await lab({ workers: 2, nodes: { w2: { config } } });
  expect(await expectRefusal(it, ['InvalidConfig w2'])).toEqual([expect.stringContaining(text)]);
});

test.concurrent('every problem of every node comes in one failure, with the disks listed', async () => {
  const selector = { patch: { machine: { install: { disk: null, diskSelector: { size: '>= 50GB' } } } } };
  const it = await lab({
    controlPlanes: 3,
    workers: 6,
    nodes: {
      cp2: { config: { hostname: 'CP1.example.org' } },
      cp3: { config: { patch: { cluster: { etcd: { extraArgs: { 'initial-cluster-state': 'new' } } } } } },
      w1: {
        machine: {
          disks: [
            { name: 'vda', size: 107 * GB },
            { name: 'sdb', size: 16 * GB, transport: 'usb' },
          ],
        },
      },
      w2: { machine: { disks: [{ name: 'sda', size: 16 * GB, transport: 'usb' }, { name: 'nvme0n1' }] } },
      w3: {
        machine: {
          disks: [
            { name: 'sda', size: 100 * GB },
            { name: 'sdb', size: 200 * GB },
          ],
        },
        config: selector,
      },
      w4: { machine: { disks: [{ name: 'sda', readonly: true }] } },
      w5: { machine: { off: true } },
      w6: { machine: { config: clusterConfigs({ endpoint: freshRange().at(1) }).config({ role: 'controlplane' }) } },
    },
  });
  const disks = ['w1', 'w2', 'w3', 'w4'].map((name) => `InstallDiskProblem ${name}`);
  const texts = await expectRefusal(it, [
    'InvalidConfig cp2',
    'InvalidConfig cp3',
    ...disks,
    'NodeUnreachable w5',
    'ForeignNode w6',
  ]);
  expect(texts).toEqual(
    [
      'has the same hostname as cp1',
      'initial-cluster',
      'has no /dev/sda. It has /dev/sdb (16 GB, usb), /dev/vda (107 GB). Nothing was applied to any node.',
      'a USB disk',
      'has 2 disks that match its selector: /dev/sda, /dev/sdb',
      'which is read-only',
      'connection refused',
      "another cluster's certificates",
    ].map((text) => expect.stringContaining(text)),
  );
});

test.concurrent('two swapped leases are WrongMachine, and identities match in any usual spelling', async () => {
  const it = await lab({ workers: 1 });
  const [cp1, w1] = [it.machine('cp1'), it.machine('w1')];
  it.node('cp1').identity = { uuid: `{${cp1.uuid.toUpperCase()}}`, serial: ` ${cp1.serial.toLowerCase()} `, mac: '' };
  it.node('w1').identity = { mac: w1.mac.toUpperCase().replaceAll(':', '-') };
  cp1.setLease(w1.address);
  w1.setLease(cp1.address);
  const texts = await expectRefusal(it, ['WrongMachine cp1', 'WrongMachine w1']);
  expect(texts[0]).toContain(`expected UUID ${cp1.uuid}, found ${w1.uuid}`);

  cp1.setLease(cp1.address);
  w1.setLease(w1.address);
  it.node('w1').identity!.certFingerprint = cp1.certFingerprint;
  await expectRefusal(it, ['WrongMachine w1']);
  it.node('w1').identity!.certFingerprint = Buffer.from(w1.certFingerprint, 'base64').toString('hex').toUpperCase();
  expect(await it.boot()).toMatchObject({ healthy: true });
});

test.concurrent('leases that are swapped after preflight get no config, even with no identity declared', async () => {
  const it = await lab({ workers: 2 });
  const [w1, w2] = [it.machine('w1'), it.machine('w2')];
  let arrived = 0;
  it.sim.intercept({
    method: 'ApplyConfiguration',
    when: ({ machine }) => machine !== it.node('cp1').address,
    times: 2,
    async before() {
      arrived += 1;
      if (arrived < 2) await it.sim.until(() => arrived === 2);
      else
        for (const [machine, lease] of [
          [w1, w2.address],
          [w2, w1.address],
        ] as const)
          machine.setLease(lease);
      return { code: 'FailedPrecondition', message: 'another apply configuration is already in progress' };
    },
  });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'WrongMachine', node: 'w1' },
    { type: 'WrongMachine', node: 'w2' },
  ]);
  expect([w1.stage, w2.stage]).toEqual(['maintenance', 'maintenance']);
});

test.concurrent.each(['interfaces', 'Layer2VIPConfig'])(
  'an address that is the VIP of the %s form is refused, saying what to write',
  async (form) => {
    const range = freshRange();
    const config =
      form === 'interfaces'
        ? {
            patch: {
              machine: { network: { interfaces: [{ interface: 'eth0', dhcp: true, vip: { ip: range.at(11) } }] } },
            },
          }
        : { documents: [{ kind: form, name: range.at(11), link: 'eth0' }] };
    const it = await lab({ range, nodes: { cp1: { config } } });
    expect(await expectRefusal(it, ['InvalidConfig cp1'])).toEqual([
      expect.stringMatching(/use as the VIP.*Write the machine's own address/),
    ]);
  },
);

test.concurrent(
  'a talosconfig that is foreign, expired, not an admin, broken or missing is refused by name',
  async () => {
    const it = await lab();
    for (const [talosconfig, text] of [
      [clusterConfigs({ endpoint: it.range.at(250) }).talosconfig, 'belongs to another cluster'],
      [it.configs.talosconfigFor({ lifetimeMs: -1000 }), 'expired on'],
      [it.configs.talosconfigFor({ roles: ['os:reader'] }), 'lacks the role os:admin'],
      ['context: ""', 'has no current context'],
    ]) {
      await it.put('talosconfig', { talosconfig });
      expect(await expectRefusal(it, ['InvalidConfig'])).toEqual([expect.stringContaining(text!)]);
    }
    expect(await expectRefusal(it, ['SecretMissing'], { talosconfigKey: 'elsewhere' })).toEqual([
      expect.stringContaining('elsewhere does not exist'),
    ]);
  },
);

test.concurrent("a stored kubeconfig that does not parse, or is another cluster's, is left as it is", async () => {
  const other = await lab({ running: true });
  await other.boot();
  const it = await lab();
  for (const kubeconfig of ['{{ not yaml', (await other.get('kubeconfig')).kubeconfig]) {
    await it.put('kubeconfig', { kubeconfig });
    const before = await it.get('kubeconfig');
    await expectRefusal(it, ['KubeconfigInvalid']);
    expect(await it.get('kubeconfig')).toEqual(before);
  }
});

test.concurrent('a configured node that differs from its pin is ConfigDrift, and gets no apply', async () => {
  const it = await lab({ workers: 1, running: true });
  it.machine('w1').editConfig((text) => `${text}# by hand\n`);
  const { problems } = await failureOf((await it.start('firstBoot')).result());
  expect([problems, it.sim.journal.changing, await it.ledger()]).toMatchObject([
    [{ type: 'ConfigDrift', node: 'w1' }],
    [],
    undefined,
  ]);
});

test.concurrent(
  'a node that accepts the connection and never answers counts as unknown once the call times out',
  async () => {
    const it = await lab({ controlPlanes: 3, nodes: { cp3: { machine: { faults: { silent: true } } } } });
    const texts = await expectRefusal(it, ['NodeUnreachable cp3'], { timeouts: { call: '12s', reach: '1s' } });
    expect(texts).toEqual([expect.stringContaining('no answer')]);
  },
);

test.concurrent(
  'a plan shows each node, the disk to be erased, the bootstrap and every problem, and binds the run that is approved',
  async () => {
    const disks = [
      { name: 'sda', size: 16 * GB, transport: 'usb' },
      { name: 'nvme0n1', size: 512 * GB, transport: 'nvme', model: 'Fast 512' },
    ];
    const selector = {
      patch: { machine: { install: { disk: null, diskSelector: { type: 'nvme', model: 'Fast*' } } } },
    };
    const it = await lab({
      workers: 2,
      nodes: {
        cp1: { machine: { disks, faults: { clockUnsynced: true } }, config: selector },
        w1: { machine: { disks }, spec: { allowDisk: ['usb'] } },
        w2: { machine: { disks } },
      },
    });
    const plan = await service.run('planCluster', it.spec);
    expect(plan).toMatchObject({
      nodes: [
        {
          name: 'cp1',
          state: 'maintenance',
          action: 'apply',
          identity: { uuid: it.machine('cp1').uuid, macs: [it.machine('cp1').mac] },
          disk: { path: '/dev/nvme0n1', model: 'Fast 512' },
        },
        { name: 'w1', action: 'apply', disk: { path: '/dev/sda', transport: 'usb' } },
        { name: 'w2', state: 'maintenance', action: 'refuse' },
      ],
      bootstrap: {
        action: 'bootstrap',
        target: 'cp1',
        row: 11,
        evidence: [expect.stringContaining('is in maintenance mode')],
      },
      problems: [{ type: 'InstallDiskProblem', node: 'w2' }],
      warnings: [expect.stringContaining('its clock is not in sync')],
    });
    expect(it.sim.journal.changing).toEqual([]);

    it.machine('cp1').setDisks([{ ...disks[1]!, name: 'nvme1n1' }]);
    it.machine('w2').setDisks([{ name: 'sda' }]);
    const texts = await expectRefusal(
      it,
      ['InstallDiskProblem cp1', 'InstallDiskProblem w2'],
      approvedSpec(parseSpec(it.spec), plan),
    );
    expect(texts).toEqual([
      expect.stringContaining('the approved plan erases /dev/nvme0n1'),
      expect.stringContaining('erases no disk'),
    ]);
  },
);

test('a talosctl that is missing, or too old for firstboot or for a config, is ToolMissing with what to install', async () => {
  const bin = join(scratch(), 'bin');
  await mkdir(bin);
  const it = await lab({}, await ownService({ workerEnv: { PATH: bin } }));
  expect(await expectRefusal(it, ['ToolMissing'])).toEqual([
    expect.stringMatching(/cannot be found.*Install a talosctl/),
  ]);

  // No older talosctl can be installed beside the pinned one, so this one only tells a version.
  await writeFile(join(bin, 'old'), '#!/bin/sh\necho "Client:"; echo "Talos v1.9.6"\n');
  await chmod(join(bin, 'old'), 0o755);
  await symlink(join(bin, 'old'), join(bin, 'talosctl'));
  expect(await expectRefusal(it, ['ToolMissing'])).toEqual([
    expect.stringContaining('is v1.9.6, and firstboot needs v1.12.0'),
  ]);

  const newer = await lab({
    version: '1.14',
    nodes: { cp1: { config: { documents: [{ kind: 'KindOfALaterTalos' }] } } },
  });
  expect(await expectRefusal(newer, ['ToolMissing cp1'])).toEqual([
    expect.stringContaining('a KindOfALaterTalos document'),
  ]);
});
