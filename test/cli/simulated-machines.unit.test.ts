import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { declaredMachines } from '../../src/cli/simulated-machines.js';
import { parseClusterFile } from '../../src/cluster-file/read.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();

test('a rehearsal has the platform, the disk and the link of each node', async () => {
  const folder = scratch();
  writeFileSync(
    join(folder, 'w3.yaml'),
    'machine: {install: {disk: /dev/vdb}, network: {interfaces: [{interface: enp1s0}]}}',
  );
  const text = `
    {cluster: lab, endpoint: 127.0.9.1, talosVersion: v1.12.6, kubernetesVersion: v1.34.3, nodes: [
      {name: cp1, role: controlplane, address: 127.0.9.1, platform: container},
      {name: w1, role: worker, address: 127.0.9.2, platform: aws},
      {name: w2, role: worker, address: 127.0.9.3, platform: nocloud, installDisk: /dev/vda, interface: ens3},
      {name: w3, role: worker, address: 127.0.9.4, config: w3.yaml}]}`;
  expect([...(await declaredMachines(parseClusterFile(text, join(folder, 'cluster.yaml')))).values()]).toMatchObject([
    { platform: 'container', disks: [] },
    { platform: 'aws', preinstalled: true },
    { platform: 'nocloud', preinstalled: false, disks: [{ name: '/dev/vda' }], link: 'ens3' },
    { platform: 'metal', preinstalled: false, disks: [{ name: '/dev/vdb' }], link: 'enp1s0' },
  ]);
});

test('a rehearsal has the disk and the links that only patches name', async () => {
  const text = `
    cluster: lab
    endpoint: 127.0.9.1
    talosVersion: v1.14.0
    kubernetesVersion: v1.34.3
    nodes:
      - name: cp1
        role: controlplane
        address: 127.0.9.1
        vars: { disk: /dev/vdc }
        patches:
          - machine:
              install: { disk: "\${{ vars.disk }}" }
              network: { interfaces: [{ interface: eno2 }, { interface: eno1, addresses: [127.0.9.1/24] }] }
      - name: w1
        role: worker
        address: 127.0.9.2
        patches:
          - { kind: UnattendedInstallConfig, provisioning: { diskSelector: { match: 'disk.model == "X" && disk.transport == "nvme"' } } }
          - { kind: LinkAliasConfig, name: net0, selector: { match: 'mac(link.permanent_addr) == "02:00:00:00:00:0a"' } }
          - { kind: BondConfig, name: bond0, links: [net0, enp2s0] }`;
  expect([...(await declaredMachines(parseClusterFile(text, 'cluster.yaml'))).values()]).toMatchObject([
    { preinstalled: false, disks: [{ name: '/dev/vdc' }], link: 'eno1', otherLinks: [{ name: 'eno2' }] },
    { disks: [{ name: 'nvme0n1', model: 'X' }], mac: '02:00:00:00:00:0a', otherLinks: [{ name: 'enp2s0' }] },
  ]);
});
