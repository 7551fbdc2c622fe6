import { expect, test } from '@jest/globals';
import { harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';

const { lab, service } = harness();
const plan = (it: Lab, changes = {}) => service.run('planCluster', { ...it.spec, ...changes });

test.concurrent("a VIP on a link that the machine lacks is refused with the machine's links", async () => {
  const interfaces = [{ interface: 'enp3s0', dhcp: true, vip: { ip: '192.0.2.10' } }];
  const it = await lab({ nodes: { cp1: { config: { patch: { machine: { network: { interfaces } } } } } } });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'InvalidConfig', node: 'cp1', message: expect.stringMatching(/names enp3s0.*Its links are eth0 \(/) },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
  expect(await plan(it, { acknowledge: ['link-not-on-machine'] })).toMatchObject({ problems: [], warnings: [] });
});

test.concurrent('a running node is only warned of its config, and refused a new one with the same fault', async () => {
  const patch = { machine: { kubelet: { extraArgs: { 'node-labels': 'node-role.kubernetes.io/db=' } } } };
  const it = await lab({ running: true, nodes: { cp1: { config: { patch } } } });
  expect(await plan(it)).toMatchObject({ problems: [], warnings: [expect.stringContaining('[kubelet-label]')] });

  await it.pin('cp1', it.config('cp1', { patch: { machine: { ...patch.machine, nodeLabels: { a: 'b' } } } }));
  expect((await plan(it)).problems).toMatchObject([{ next: expect.stringContaining('rule kubelet-label') }]);
});

test.concurrent("a running cluster's endpoint changes only once that is acknowledged", async () => {
  const it = await lab({ running: true });
  const endpoint = `https://${it.node('cp1').address}:6443`;
  await it.pin('cp1', it.config('cp1', { patch: { cluster: { controlPlane: { endpoint } } } }));
  const refusal = expect.objectContaining({ message: expect.stringContaining('service account tokens') });
  expect((await plan(it)).problems).toContainEqual(refusal);
  expect((await plan(it, { acknowledge: ['endpoint-changed'] })).problems).toEqual([]);
});

test.concurrent('an EPHEMERAL that selects no disk is refused with the disks, before any is erased', async () => {
  const provisioning = { diskSelector: { match: "disk.dev_path == '/dev/vdc'" }, maxSize: '30GiB' };
  const config = { documents: [{ kind: 'VolumeConfig', name: 'EPHEMERAL', provisioning }] };
  const it = await lab({ nodes: { cp1: { config, machine: { disks: [{ name: 'sda' }, { name: 'sdb' }] } } } });
  expect((await it.bootFailure()).problems).toMatchObject([
    { node: 'cp1', message: expect.stringMatching(/EPHEMERAL, whose selector matches no disk.*sda \(.*sdb \(/) },
  ]);
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent("a static address is refused with the time server that the machine's lease names", async () => {
  const it = await lab({ nodes: { cp1: { machine: { timeServers: ['192.0.2.123'] } } } });
  expect((await plan(it)).problems).toEqual([]);
  const link = { kind: 'LinkConfig', name: 'eth0', addresses: [{ address: `${it.node('cp1').address}/8` }] };
  await it.pin('cp1', it.config('cp1', { documents: [link] }));
  expect((await plan(it)).problems).toMatchObject([{ next: expect.stringContaining('Name 192.0.2.123 under') }]);
  const time = { kind: 'TimeSyncConfig', ntp: { servers: ['127.0.0.1'] } };
  await it.pin('cp1', it.config('cp1', { documents: [link, time] }));
  expect((await plan(it)).problems).toEqual([]);
});
