import { expect, test } from '@jest/globals';
import { startLab, talosctl } from './lab.js';

test('talosctl takes three control planes and a worker from maintenance mode to a healthy cluster', async () => {
  const lab = await startLab({ controlPlanes: 3, workers: 1 });
  const { sim, at } = lab;
  expect((await talosctl(['validate', '-m', 'metal', '--strict', '-c', { secret: lab.config(1) }])).code).toBe(0);
  expect(await lab.get(1, 'machinestatus -i')).toMatchObject([{ stage: 'maintenance', status: { ready: true } }]);
  for (const n of [4, 1, 2, 3]) {
    const applied = await lab.apply(n, `-i --cert-fingerprint ${sim.machine(at(n)).certFingerprint}`);
    expect(applied).toMatchObject({ code: 0, stdout: '', stderr: '' });
  }
  await sim.until(() => sim.machines.every((machine) => machine.converged));
  expect(await lab.get(4, 'machineconfig')).toEqual([lab.config(4)]);
  expect(await lab.get(1, 'service cri')).toEqual([{ running: true, healthy: true, unknown: false }]);
  expect(await lab.get(1, 'etcdmembers')).toEqual([]);
  expect((await lab.on(1, 'service etcd')).stdout).toMatch(/STATE +Preparing\nHEALTH +\?/);
  // For a single node, talosctl 1.14 prints no table.
  expect((await lab.on(1, 'ls /var/lib/etcd')).stdout).toMatch(/^(NODE +NAME\n\S+ +)?\.\n$/);
  expect((await lab.on(1, 'read /proc/sys/kernel/random/boot_id')).stdout).toBe(`${sim.machine(at(1)).bootId}\n`);

  expect(await lab.on(1, 'bootstrap')).toMatchObject({ code: 0, stderr: '' });
  const health = await lab.health();
  expect(health).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/all k8s nodes to report schedulable: OK\n$/),
  });
  expect((await lab.on(2, 'etcd members')).stdout.match(/:2379 +false/g)).toHaveLength(3);
  expect((await lab.on(2, 'etcd status')).stdout).toMatch(/ [0-9a-f]{16} +2.0 MB/);
  expect((await lab.on(2, 'ls /var/lib/etcd')).stdout).toMatch(/\smember\n$/);
  expect((await lab.on(2, 'bootstrap')).stderr).toContain(
    'code = AlreadyExists desc = etcd data directory is not empty',
  );
  expect((await lab.on(1, 'time')).stdout).toContain('time.cloudflare.com');
  expect(await lab.get(1, 'members')).toHaveLength(4);

  const kubernetes = await lab.kubernetes();
  expect(await kubernetes('/readyz')).toEqual({ status: 200, body: 'ok' });
  expect((await kubernetes('/api/v1/nodes?limit=1')).body).toMatchObject({
    metadata: { continue: expect.any(String) },
    items: [{ metadata: { name: 'cp1' }, status: { addresses: [{ address: at(1) }, { address: 'cp1' }] } }],
  });
  expect((await kubernetes('/apis/apps/v1/namespaces/kube-system/daemonsets/kube-flannel')).body).toMatchObject({
    status: { desiredNumberScheduled: 4, numberAvailable: 4 },
  });
  expect((await kubernetes('/api/v1/namespaces/kube-system')).body).toMatchObject({
    metadata: { uid: sim.kubernetes().uid },
  });
  expect([sim.journal.acceptedApplies.length, sim.journal.acceptedBootstraps.length, sim.clustersFormed]).toEqual([
    4, 1, 1,
  ]);
});
