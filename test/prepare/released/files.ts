// Files that between them use every field that is rendered. configs.json holds what release 0.1.0 stored for each,
// with the secrets of test/replay/records/0.1.0 and the talosctl of the file's version.
const label = { machine: { nodeLabels: { rack: 'a' } } };
const vlan = { apiVersion: 'v1alpha1', kind: 'VLANConfig', name: 'eth0.7', vlanID: 7, parent: 'eth0' };
const cp1 = { name: 'cp1', role: 'controlplane', address: '192.0.2.11' };
const w1 = { name: 'w1', role: 'worker', address: '192.0.2.21' };
const plain = {
  cluster: 'lab',
  endpoint: 'https://192.0.2.11:6443',
  talosVersion: 'v1.12.6',
  kubernetesVersion: 'v1.34.3',
  installDisk: '/dev/sda',
  nodes: [cp1],
};

export const RELEASED_FILES = {
  'a VIP on DHCP': { ...plain, vip: '192.0.2.10', patches: [label], nodes: [{ ...cp1, patches: [vlan] }, w1] },
  'static addresses and an own CNI': {
    ...plain,
    vip: '192.0.2.10',
    cni: 'none',
    nameservers: ['192.0.2.1'],
    schematic: 'ab'.repeat(32),
    nodes: [
      { ...cp1, address: '192.0.2.11/24', gateway: '192.0.2.1', identity: { mac: '52:54:00:00:00:11' } },
      {
        ...w1,
        address: '192.0.2.21/32',
        gateway: '192.0.2.1',
        interface: 'eth1',
        installImage: 'example.com/installer',
        installDiskSelector: { size: '>= 1TB', serial: 'S1' },
      },
    ],
  },
  'traffic on a mesh': { ...plain, mesh: { type: 'wireguard', clusterTraffic: true }, nodes: [cp1, w1] },
  KubeSpan: { ...plain, mesh: { type: 'kubespan' } },
  IPv6: { ...plain, endpoint: 'https://[2001:db8::11]:6443', nodes: [{ ...cp1, address: '2001:db8::11' }] },
  'Talos 1.11': { ...plain, talosVersion: 'v1.11.6' },
};
