import { describe, expect, test } from '@jest/globals';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { isAtLeast } from '../../src/domain/talos-range.js';
import { startSimulator } from '../../src/simulator/simulator.js';
import { clusterConfigs } from '../support/configs.js';
import { failsWith, startLab, talosctl, type Output } from './lab.js';

/** A refused handshake races with the client's first write, so its alert does not always get through. */
async function untilAlert(attempt: () => Promise<Output>): Promise<Output> {
  for (let tries = 1; ; tries += 1) {
    const output = await attempt();
    if (tries === 20 || !/broken pipe|connection reset/.test(output.stderr)) return output;
  }
}

describe('maintenance mode', () => {
  test('Talos 1.12 refuses what it does not serve there, in its own words', async () => {
    const lab = await startLab();
    expect(await lab.on(1, 'version -i')).toMatchObject(
      failsWith('Unimplemented desc = API is not implemented in maintenance mode'),
    );
    expect(await lab.on(1, 'get mc -i')).toMatchObject(failsWith('code = PermissionDenied desc = not authorized'));
    expect(await lab.on(1, 'version')).toMatchObject(failsWith('x509: certificate signed by unknown authority"'));
    expect(await lab.apply(1, '-i -m no-reboot')).toMatchObject(
      failsWith("--mode='no-reboot' is not supported in maintenance mode"),
    );
    expect(await lab.apply(1, '-i', 'version: v1alpha1')).toMatchObject(
      failsWith('configuration validation failed: 1 error occurred:'),
    );
    expect(lab.sim.journal.acceptedApplies).toEqual([]);
  });

  test('each boot has its own certificate, and a config pinned to an earlier one is not sent', async () => {
    const lab = await startLab();
    const machine = lab.sim.machine(lab.at(1));
    const earlier = machine.certFingerprint;
    machine.wipe();
    await lab.sim.until(() => machine.stage === 'maintenance');
    expect(await lab.apply(1, `-i --cert-fingerprint ${earlier}`)).toMatchObject(
      failsWith("doesn't match the provided fingerprints"),
    );
    expect([lab.sim.journal.applies.length, machine.connections > 0]).toEqual([0, true]);
  });

  test('it shows its hardware, and checks selectors and the Kubernetes version against it', async () => {
    const disks = [{ name: 'vda' }, { name: 'sdb', size: 16e9, transport: 'usb' }];
    const lab = await startLab({ machine: { disks, uuid: 'abc', mac: '02:00:00:00:00:AA' } });
    expect(await lab.get(1, 'disks -i')).toMatchObject([
      { transport: 'usb', pretty_size: '16 GB' },
      { dev_path: '/dev/vda', pretty_size: '107 GB' },
    ]);
    expect(await lab.get(1, 'systeminformation -i')).toMatchObject([{ uuid: 'abc' }]);
    expect(await lab.get(1, 'links eth0 -i')).toMatchObject([{ hardwareAddr: '02:00:00:00:00:aa' }]);
    expect(await lab.get(1, 'systemdisk -i')).toEqual([]);
    const patched = (machine: object): string => lab.config(1, { patch: { machine } });
    expect(await lab.apply(1, '-i', patched({ install: { diskSelector: { size: '> 1TB' } } }))).toMatchObject(
      failsWith('no disks matched'),
    );
    expect(await lab.apply(1, '-i', patched({ kubelet: { image: 'kubelet:v1.29.0' } }))).toMatchObject(
      failsWith('is too old'),
    );
    await lab.apply(1, '-i', patched({ install: { diskSelector: { size: '>= 100GB' } } }));
    await lab.sim.until(() => lab.sim.machine(lab.at(1)).converged);
    expect(await lab.get(1, 'systemdisk')).toEqual([{ diskID: 'vda', devPath: '/dev/vda' }]);
  });
});

describe('the install', () => {
  test('Talos 1.12 has no API meanwhile, and returns to maintenance mode when the disk is missing', async () => {
    const lab = await startLab({ machine: { disks: [{ name: 'vda' }], faults: { installHeld: true } } });
    expect((await lab.apply(1, '-i')).code).toBe(0);
    expect(await lab.on(1, 'version')).toMatchObject(failsWith('connect: connection refused'));
    lab.sim.machine(lab.at(1)).setFaults({ installHeld: false });
    await lab.sim.until(() => lab.sim.machine(lab.at(1)).stage === 'maintenance');
    expect(lab.sim.journal.eventsOf('install-failed')).toHaveLength(1);
  });

  test.each([
    ['boots-iso', 'halted'],
    ['never-returns', 'off'],
  ] as const)('with the fault %s it ends as %s', async (install, stage) => {
    const { sim, at, config } = await startLab({ machine: { faults: { install } } });
    sim.machine(at(1)).configure(config(1));
    await sim.until(() => sim.machine(at(1)).stage === stage);
    expect(sim.journal.eventsOf('installed')).toHaveLength(1);
  });

  test('Talos 1.13 serves the matching config while it still installs', async () => {
    const lab = await startLab({ version: '1.13', machine: { faults: { installHeld: true } } });
    expect((await lab.on(1, 'version -i')).stdout).toContain('v1.13.9');
    expect((await lab.apply(1, '-i')).stderr).toBe('Applied configuration without a reboot\n');
    expect(await lab.get(1, 'mc v1alpha1')).toEqual([lab.config(1)]);
    expect(await lab.get(1, 'machinestatus')).toMatchObject([{ stage: 'installing' }]);
    expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('bootstrap is not available yet'));
  });

  test('Talos 1.14 boots beside its unattended install', async () => {
    const lab = await startLab({
      version: '1.14',
      machine: { faults: { installHeld: true } },
      node: () => ({ unattended: true }),
    });
    const machine = lab.sim.machine(lab.at(1));
    await lab.apply(1, '-i');
    await lab.sim.until(() => lab.sim.journal.eventsOf('services-up').length > 0);
    expect(await lab.get(1, 'machinestatus')).toMatchObject([{ stage: 'booting' }]);
    expect(await lab.get(1, 'unattendedinstallstatus')).toEqual([{ phase: 'installing' }]);
    expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('bootstrap is not available yet'));
    machine.setFaults({ installHeld: false });
    await lab.sim.until(() => machine.converged);
    expect(await lab.get(1, 'unattendedinstallstatus')).toEqual([{ phase: 'installed' }]);
    expect(await lab.get(1, 'bootid')).toEqual([{ bootID: machine.bootId }]);
  });
});

describe('addresses', () => {
  test.each(['interfaces', 'LinkConfig'])(
    'a static address from %s frees the lease for another machine',
    async (form) => {
      const lab = await startLab({
        node: (_, at) =>
          form === 'LinkConfig'
            ? { documents: [{ kind: form, name: 'eth0', addresses: [{ address: `${at(50)}/24` }] }] }
            : { patch: { machine: { network: { interfaces: [{ interface: 'eth0', addresses: [`${at(50)}/24`] }] } } } },
      });
      lab.sim.machine(lab.at(1)).configure(lab.config(1));
      await lab.sim.addMachine({ address: lab.at(1), uuid: 'newcomer' });
      await lab.sim.until(() => lab.sim.machine(lab.at(1)).converged);
      expect(await lab.get(50, 'hostname')).toMatchObject([{ hostname: 'cp1' }]);
      expect(await lab.get(1, 'systeminformation -i')).toMatchObject([{ uuid: 'newcomer' }]);
    },
  );

  test('two machines can swap their leases', async () => {
    const lab = await startLab({ workers: 1 });
    lab.sim.machine(lab.at(1)).setLease(lab.at(2));
    lab.sim.machine(lab.at(2)).setLease(lab.at(1));
    expect(await lab.get(1, 'systeminformation -i')).toMatchObject([{ uuid: lab.sim.machine(lab.at(2)).uuid }]);
  });

  test('behind a VIP and without discovery, a worker has no API until after the bootstrap', async () => {
    const { sim, at } = await startLab({
      workers: 1,
      configured: true,
      cluster: () => ({ patch: { cluster: { discovery: { enabled: false } } } }),
      node: (n, at) => (n === 1 ? { documents: [{ kind: 'Layer2VIPConfig', name: at(100), link: 'eth0' }] } : {}),
    });
    expect(sim.machines.map((machine) => machine.converged)).toEqual([true, false]);
    sim.machine(at(1)).bootstrap();
    await sim.until(() => sim.machine(at(2)).converged);
    expect(sim.machine(at(1)).etcd.healthy).toBe(true);
  });

  test('an address that is not loopback is refused', async () => {
    await expect(startSimulator({ machines: [{ address: '192.0.2.11' }] })).rejects.toThrow('loopback only');
  });
});

describe('a configured machine', () => {
  test('it wants a valid client certificate from its own CA, with the right role', async () => {
    const lab = await startLab({ configured: true });
    const as = (talosconfig: string, ...words: string[]): Promise<Output> =>
      talosctl([...words, '-e', lab.at(1), '-n', lab.at(1), '--talosconfig', { secret: talosconfig }]);
    expect(await untilAlert(() => lab.on(1, 'get ms -i'))).toMatchObject(
      failsWith('remote error: tls: certificate required'),
    );
    const expired = lab.configs.talosconfigFor({ lifetimeMs: -1000 });
    expect(await untilAlert(() => as(expired, 'version'))).toMatchObject(
      failsWith('remote error: tls: expired certificate'),
    );
    const foreign = clusterConfigs({ endpoint: lab.at(100) }).talosconfig;
    expect(await as(foreign, 'version')).toMatchObject(failsWith('unknown authority (possibly because of'));
    const reader = lab.configs.talosconfigFor({ roles: ['os:reader'] });
    expect((await as(reader, 'get', 'timestatus')).stdout).toContain('true');
    expect(await as(reader, 'bootstrap')).toMatchObject(
      failsWith('rpc error: code = PermissionDenied desc = not authorized'),
    );
  });

  test('a control plane forwards calls, and a worker answers only for itself', async () => {
    const lab = await startLab({ workers: 2, configured: true });
    const { at } = lab;
    expect(await lab.on(2, `version -n ${at(1)}`)).toMatchObject(
      failsWith('PermissionDenied desc = no request forwarding'),
    );
    expect(await lab.on(2, 'ls /var/lib/etcd')).toMatchObject(
      failsWith('lstat /var/lib/etcd: no such file or directory'),
    );
    expect(await lab.on(2, 'kubeconfig -')).toMatchObject(
      failsWith('kubeconfig is only available on control plane nodes'),
    );
    lab.sim.machine(at(3)).powerOff();
    const partial = await lab.on(1, `version -n ${at(2)},${at(3)}`);
    // From 1.14, talosctl fails where one of several nodes does.
    const strict = isAtLeast(await createTalos().checkTool(), 14);
    const complaint = strict ? /from node [^]*connection refused/ : /WARNING: [^]*connection refused/;
    expect(partial).toMatchObject({
      code: strict ? 1 : 0,
      stdout: expect.stringContaining(at(2)),
      stderr: expect.stringMatching(complaint),
    });
    expect(lab.sim.journal.calls.at(-1)).toMatchObject({ machine: at(2), address: at(1), method: 'Version' });
  });

  test('a silent one takes the connection and never answers', async () => {
    const lab = await startLab({ machine: { faults: { silent: true } } });
    const pending = lab.on(1, 'get ms -i');
    await lab.sim.until(() => lab.sim.journal.totalConnections > 0);
    expect(lab.sim.journal.calls).toEqual([]);
    lab.sim.machine(lab.at(1)).powerOff();
    expect(await pending).toMatchObject(failsWith('code = Unavailable'));
  });
});
