import { expect, test } from '@jest/globals';
import { matchDiskExpression } from '../../src/adapters/talos/disk-expression.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { chooseInstallDisk, diskSchema } from '../../src/domain/preflight/disks.js';
import { judgeMachine } from '../../src/domain/preflight/machine.js';

const disks = [
  { dev_path: '/dev/loop0', size: 7e7, readonly: true },
  { dev_path: '/dev/sr0', size: 3e8, cdrom: true, transport: 'ata' },
  {
    dev_path: '/dev/sda',
    size: 2e12,
    rotational: true,
    transport: 'sata',
    model: 'Big (2TB)',
    serial: 12_345,
    symlinks: ['/dev/disk/by-id/ata-big'],
  },
  { dev_path: '/dev/nvme0n1', size: 512 * 2 ** 30, transport: 'nvme', wwid: 'eui.01' },
].map((disk) => diskSchema.parse(disk));

const legacy = (install: object) => [{ machine: { install } }];
const unattended = (match: string) => [
  { machine: {} },
  { kind: 'UnattendedInstallConfig', provisioning: { diskSelector: { match } } },
];

test.each([
  [legacy({ disk: '/dev/disk/by-id/ata-big' }), '/dev/sda'],
  [legacy({ disk: '/dev/sda', diskSelector: { type: 'ssd' } }), '/dev/nvme0n1'],
  [legacy({ diskSelector: { size: '512GiB' } }), '/dev/nvme0n1'],
  [legacy({ diskSelector: { size: '> 1 TB', type: 'hdd' } }), '/dev/sda'],
  [legacy({ diskSelector: { size: '<= 1tb' } }), '/dev/nvme0n1'],
  [legacy({ diskSelector: { model: 'Big (*)', serial: 12_345 } }), '/dev/sda'],
  [legacy({ diskSelector: { model: 'Big.*' } }), 'has no disk that its config selects'],
  [legacy({ diskSelector: {} }), 'has 2 disks that match'],
  [legacy({ diskSelector: { colour: 'red' } }), 'cannot evaluate'],
  [legacy({ disk: '/dev/sr0' }), 'read-only'],
  [legacy({}), 'names no install disk'],
  [unattended('disk.dev_path == "/dev/sda"'), '/dev/sda'],
  [unattended('disk.size > 100u * GiB && !disk.rotational && !system_disk'), '/dev/nvme0n1'],
  [unattended('glob("eui.*", disk.wwid) || "/dev/x" in disk.symlinks'), '/dev/nvme0n1'],
  [unattended('disk.size > 1u * GB'), 'has 2 disks that match'],
  [unattended('disk.colour == "red"'), 'cannot evaluate'],
])('the install target of %j gives %s', (documents, expected) => {
  const choice = chooseInstallDisk(factsOf(documents).install, disks, [], matchDiskExpression);
  const refusal = { found: false, evidence: expect.stringContaining(expected) };
  expect(choice).toMatchObject(expected.startsWith('/dev/') ? { disk: { dev_path: expected } } : refusal);
});

test("the cluster's facts are read from the documents of Talos 1.14", () => {
  const facts = factsOf([
    { version: 'v1alpha1', machine: { type: 'controlplane' } },
    { kind: 'DiscoveryIdentityConfig', clusterID: 'id' },
    { kind: 'KubeClusterConfig', clusterName: 'lab', endpoint: 'https://192.0.2.10:6443' },
    { kind: 'KubeAPIServerCAConfig', issuingCA: { cert: 'pem' } },
    { kind: 'KubeletConfig', image: 'localhost:5000/kubelet:v1.36.1-fat@sha256:00' },
    { kind: 'HostnameConfig', hostname: 'cp1' },
  ]);
  expect(facts).toMatchObject({
    clusterId: 'id',
    clusterName: 'lab',
    endpoint: 'https://192.0.2.10:6443',
    kubernetesCa: 'pem',
    hostname: 'cp1',
    kubernetesVersions: { kubelet: 'v1.36.1' },
  });
});

test('a synced clock far ahead of the worker is a problem, and an unsynced one only a warning', () => {
  const machine = { at: '192.0.2.11', identity: { macs: [], certFingerprint: '' }, disks, clockAheadMs: 3_600_000 };
  const judge = (clockSynced: boolean) =>
    judgeMachine(
      { name: 'cp1', address: '192.0.2.11' },
      factsOf(legacy({ disk: '/dev/sda' })),
      { ...machine, talosVersion: 'v1.12.6', image: { extensions: [], otherAdditions: [] }, clockSynced },
      matchDiskExpression,
    );
  expect(judge(true)).toMatchObject({
    problems: [{ type: 'ClockSkew', message: expect.stringContaining('1h ahead') }],
    warnings: [],
  });
  expect(judge(false)).toMatchObject({ problems: [], warnings: [expect.stringContaining('not in sync')] });
});
