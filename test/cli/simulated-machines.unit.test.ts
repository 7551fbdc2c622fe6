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
