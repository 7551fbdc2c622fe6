// Renders for the Talos of the talosctl under test, so that a run with 1.14's puts that layout through its validate.
import { beforeAll, expect, test } from '@jest/globals';
import { matchDiskExpression } from '../../src/adapters/talos/disk-expression.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { settingsOf } from '../../src/domain/config/config-settings.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { at, documentsOfKind } from '../../src/domain/config/tree.js';
import { diskSchema } from '../../src/domain/preflight/disks.js';
import { isAtLeast } from '../../src/domain/talos-range.js';
import { clusterText } from '../../src/init/template.js';
import { diskExpression } from '../../src/prepare/patches/install.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, Workplace } from './support.js';

const scratch = scratchFolders();
let talosVersion: string;
beforeAll(async () => void (talosVersion = await createTalos().checkTool()));

const isolates = (documents: unknown[]) =>
  at(documentsOfKind(documents, 'SecurityProfileConfig')[0], 'workloadIsolation') === true;
const fixed = (name: string, address: string) =>
  node(name, { address: `${address}/24`, gateway: '192.0.2.1', interface: 'eth0' });
const marks = { labels: { rack: 'a' }, annotations: { note: 'b' }, taints: { db: 'NoSchedule' } };

test.each<[string, object, string]>([
  ['nothing else', {}, '192.0.2.11/32'],
  [
    'a VIP, labels and a selector',
    {
      vip: '192.0.2.10',
      roles: { controlplane: marks, worker: marks },
      installDisk: undefined,
      installDiskSelector: { size: '>= 1.5TB', type: 'ssd', busPath: '/pci*' },
    },
    '192.0.2.11/32',
  ],
  [
    'static addresses, a VIP and an own CNI',
    {
      vip: '192.0.2.10',
      cni: 'none',
      nameservers: ['192.0.2.1'],
      nodes: [fixed('cp1', '192.0.2.11'), fixed('w1', '192.0.2.21')],
    },
    '192.0.2.11/32',
  ],
  [
    'traffic on a mesh, and a VIP',
    { vip: '192.0.2.10', mesh: { type: 'wireguard', clusterTraffic: true } },
    '10.210.0.1/32',
  ],
  [
    'KubeSpan and IPv6',
    { mesh: { type: 'kubespan' }, endpoint: '2001:db8::11', nodes: [node('cp1', { address: '2001:db8::11' })] },
    '2001:db8::11/128',
  ],
  [
    'a container and a cloud image',
    { installDisk: undefined, nodes: [node('cp1', { platform: 'container' }), node('w1', { platform: 'aws' })] },
    '192.0.2.11/32',
  ],
])("a new cluster with %s is valid in its version's own layout", async (_, fields, subnet) => {
  const place = await Workplace.withBundle(scratch());
  const { warnings } = await place.prepare(cluster({ talosVersion, nodes: [node('cp1'), node('w1')], ...fields }));
  const documents = await place.config('cp1');
  expect(warnings).toEqual([]);
  expect(isolates(documents)).toBe(isAtLeast(talosVersion, 14));
  expect(
    at(documentsOfKind(documents, 'KubeNodeConfig')[0] ?? at(documents[0], 'machine.kubelet'), 'nodeIP.validSubnets'),
  ).toEqual([subnet]);
  expect(settingsOf(documents).installImage).toMatchObject([{ value: expect.stringContaining(`:${talosVersion}`) }]);
});

test("a config in that layout, from another tool, takes the mesh's filter and Flannel's link", async () => {
  const place = await Workplace.withBundle(scratch());
  await place.prepare(
    cluster({ talosVersion, nodes: [node('cp1', { address: '203.0.113.11' })], endpoint: '203.0.113.11' }),
  );
  const text = (await place.text('nodes/cp1', 'config')).replace(/^ *(validSubnets|advertisedSubnets):\n.*\n/gm, '');
  const nodes = [node('cp1', { address: '203.0.113.11', config: place.write('cp1.yaml', text) })];
  await place.prepare({ cluster: 'lab', mesh: { type: 'wireguard', clusterTraffic: true }, nodes });
  expect(await place.text('nodes/cp1', 'config')).toMatch(/validSubnets:\s+- 10\.210\.0\.1\/32[^]*--iface=wg0/);
});

test("a cluster keeps the layout that it began with, and one whose patches are in v1alpha1's gets that", async () => {
  const place = await Workplace.withBundle(scratch());
  const { warnings } = await place.prepare(
    cluster({ talosVersion, patches: [{ machine: { nodeLabels: { a: 'b' } } }] }),
  );
  expect(warnings.join().includes('since a patch sets machine.nodeLabels')).toBe(isAtLeast(talosVersion, 14));
  await place.prepare(cluster({ talosVersion }));
  expect(factsOf(await place.config('cp1')).install).toEqual({ by: 'path', path: '/dev/sda' });
});

test("the file that init writes for a single node is in its version's own layout", async () => {
  const place = await Workplace.withBundle(scratch());
  const nodes = [{ name: 'cp1', role: 'controlplane' as const, address: '192.0.2.11' }];
  expect((await place.prepare(clusterText({ cluster: 'lab', talosVersion, nodes }))).warnings).toEqual([]);
  const documents = await place.config('cp1');
  expect([isolates(documents), settingsOf(documents).taints]).toEqual([isAtLeast(talosVersion, 14), []]);
});

test("a declared disk, as 1.14's expression, selects that disk and no other", () => {
  const disk = (fields: object) => diskSchema.parse({ dev_path: '/dev/sda', size: 2e12, transport: 'sata', ...fields });
  const disks = [
    disk({ model: 'A "1"', symlinks: ['/dev/disk/by-id/a'] }),
    disk({ dev_path: '/dev/sdb', size: 1e12, model: 'A "2"' }),
    disk({ dev_path: '/dev/sdc', model: 'A "3"', rotational: true }),
  ];
  for (const declared of [
    { installDisk: '/dev/sda' },
    { installDisk: '/dev/disk/by-id/a' },
    { installDiskSelector: { size: '>= 1.5TB', type: 'ssd' as const, model: 'A "*' } },
  ])
    expect(disks.map((it) => matchDiskExpression(diskExpression(declared)!, it))).toEqual([true, false, false]);
});
