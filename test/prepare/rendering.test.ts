import { expect, test } from '@jest/globals';
import { at, documentsOfKind } from '../../src/domain/config/tree.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, Workplace } from './support.js';

const scratch = scratchFolders();
const document = (kind: string, fields: object) => ({ apiVersion: 'v1alpha1', kind, ...fields });

async function rendered(fields: object) {
  const place = await Workplace.withBundle(scratch());
  const { warnings } = await place.prepare(cluster(fields));
  const documents = await place.config('cp1');
  return { place, warnings, main: documents[0], kind: (kind: string) => documentsOfKind(documents, kind) };
}

test('a cluster of IPv6 nodes gets IPv6 ranges', async () => {
  const { main, warnings } = await rendered({
    endpoint: '2001:db8::11',
    nodes: [node('cp1', { address: '2001:db8::11' })],
  });
  expect(warnings).toEqual([]);
  expect(main).toMatchObject({
    machine: { kubelet: { nodeIP: { validSubnets: ['2001:db8::11/128'] } } },
    cluster: { network: { podSubnets: ['fc00:db8:10::/56'], serviceSubnets: ['fc00:db8:20::/112'] } },
  });
});

test("a dual-stack kubelet keeps its other family, and a filter of the user's stands alone", async () => {
  const network = { podSubnets: ['fd00:1::/56', '10.244.0.0/16'], serviceSubnets: ['fd00:2::/112', '10.96.0.0/12'] };
  const { main } = await rendered({
    patches: [{ cluster: { network, etcd: { advertisedSubnets: ['192.0.2.0/24'] } } }],
  });
  expect(at(main, 'machine.kubelet.nodeIP.validSubnets')).toEqual(['::/0', '192.0.2.11/32']);
  expect(at(main, 'cluster.etcd.advertisedSubnets')).toEqual(['192.0.2.0/24']);
});

test('DHCP on a VLAN is not taken for that of the link that has the address', async () => {
  const patches = [
    document('VLANConfig', { name: 'eth0.7', vlanID: 7, parent: 'eth0' }),
    document('DHCPv4Config', { name: 'eth0.7' }),
  ];
  const { kind, warnings } = await rendered({
    vip: '192.0.2.10',
    patches,
    nodes: [node('cp1', { interface: 'eth0' })],
  });
  expect(kind('DHCPv4Config')).toMatchObject([{ name: 'eth0.7' }, { name: 'eth0' }]);
  expect(warnings).toEqual([]);
});

test('the installer fits the platform and SecureBoot, and a selector keeps a serial that looks like a number', async () => {
  const nodes = [node('cp1', { installDiskSelector: { serial: '1234e567' } })];
  const { main } = await rendered({ platform: 'nocloud', secureBoot: true, nodes });
  expect(at(main, 'machine.install.image')).toMatch(
    /^factory\.talos\.dev\/nocloud-installer-secureboot\/3765\w{60}:v1\.12\.6$/,
  );
});
