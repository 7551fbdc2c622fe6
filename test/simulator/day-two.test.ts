import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { text } from '../../src/simulator/data.js';
import { fromBase64 } from '../../src/simulator/pki.js';
import { failsWith, startLab, talosctl } from './lab.js';

const live = { patch: { machine: { nodeLabels: { rack: 'a' } } } };
const rebooting = { patch: { machine: { env: { PASSWORD: 'hunter2' } } } };

test('a live change needs no reboot, and any other reboots or is refused with its diff in clear', async () => {
  const lab = await startLab({ running: true });
  const machine = lab.sim.machine(lab.at(1));
  const { bootId } = machine;
  const commented = `# Zürich\r\n${lab.config(1, live)}\n\n`;
  expect((await lab.apply(1, '', commented)).stderr).toBe('Applied configuration without a reboot\n');
  expect(await lab.get(1, 'mc v1alpha1')).toEqual([commented]);
  const next = lab.config(1, rebooting);
  expect((await lab.apply(1, '-m no-reboot', next)).stderr).toMatch(
    /can't be applied in immediate mode\ndiff:\n[^]*\+ +PASSWORD: hunter2/,
  );
  expect((await lab.apply(1, '--dry-run', next)).stderr).toMatch(
    /^Dry run summary:\nApplied configuration with a reboot/,
  );
  expect([machine.bootId, machine.savedConfig]).toEqual([bootId, commented]);
  expect((await lab.apply(1, '', next)).stderr).toContain('Applied configuration with a reboot: ');
  await lab.sim.until(() => machine.bootId !== bootId && machine.nodeReady);
  expect(await lab.get(1, 'mc')).toEqual([next]);
});

test('staged changes only the persistent config, until a reboot', async () => {
  const lab = await startLab({ running: true });
  const next = lab.config(1, rebooting);
  expect((await lab.apply(1, '-m staged', next)).stderr).toContain('Staged configuration');
  expect(await lab.get(1, 'mc')).toEqual([next, lab.config(1)]);
  expect((await lab.on(1, 'reboot --wait=false')).code).toBe(0);
  await lab.sim.until(() => lab.sim.machine(lab.at(1)).config === next);
});

test('try is rolled back after its timeout', async () => {
  const lab = await startLab({ running: true });
  expect((await lab.apply(1, '-m try --timeout 200ms', lab.config(1, live))).stderr).toContain(
    'automatically reverted',
  );
  await lab.sim.until(() => lab.sim.journal.eventsOf('rolled-back').length > 0);
  expect([lab.sim.journal.eventsOf('config-changed').length, lab.sim.machine(lab.at(1)).config]).toEqual([
    1,
    lab.config(1),
  ]);
});

test('Talos 1.14 applies every change live and has no reboot mode', async () => {
  const lab = await startLab({ running: true, version: '1.14' });
  expect((await lab.apply(1, '', lab.config(1, rebooting))).stderr).toBe('Applied configuration without a reboot\n');
  expect(await lab.apply(1, '-m reboot')).toMatchObject(failsWith('the REBOOT mode is not supported'));
});

test('a graceful reset leaves etcd and returns to maintenance mode', async () => {
  const lab = await startLab({ controlPlanes: 3, running: true });
  expect((await lab.on(3, 'reset --wait=false --reboot --system-labels-to-wipe STATE,EPHEMERAL')).code).toBe(0);
  await lab.sim.until(() => lab.sim.machine(lab.at(3)).stage === 'maintenance');
  expect(lab.sim.machine(lab.at(1)).etcd.members).toEqual(['cp1', 'cp2']);
});

test('config new gives a working talosconfig with the roles and lifetime asked for', async () => {
  const lab = await startLab({ configured: true });
  const folder = mkdtempSync(join(tmpdir(), 'config-new-'));
  try {
    const path = join(folder, 'talosconfig');
    expect((await lab.on(1, 'config new --roles os:reader --crt-ttl 1h', path)).code).toBe(0);
    const certificate = new X509Certificate(
      fromBase64(text(parse(readFileSync(path, 'utf8')), 'contexts.reader@lab.crt')),
    );
    expect([certificate.subject, Date.parse(certificate.validTo) - Date.parse(certificate.validFrom)]).toEqual([
      'O=os:reader',
      3_600_000,
    ]);
    expect((await talosctl(['version', '--talosconfig', path, '-e', lab.at(1), '-n', lab.at(1)])).code).toBe(0);
  } finally {
    rmSync(folder, { recursive: true });
  }
});

test('a kubeconfig stops working when its lifetime ends', async () => {
  const patch = { cluster: { adminKubeconfig: { certLifetime: '1s' } } };
  const lab = await startLab({ running: true, cluster: () => ({ patch }) });
  const kubernetes = await lab.kubernetes();
  const end = Date.now() + 1100;
  await lab.sim.until(() => Date.now() > end);
  expect((await kubernetes('/readyz')).status).toBe(401);
});

// The key pair is Alice's in RFC 7748.
const privateKey = Buffer.from('77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a', 'hex').toString(
  'base64',
);
const publicKey = Buffer.from('8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a', 'hex').toString(
  'base64',
);
const peers = [{ publicKey, presharedKey: privateKey, endpoint: '192.0.2.2:51820', allowedIPs: ['10.210.0.2/32'] }];
const documents = [
  {
    kind: 'WireguardConfig',
    name: 'wg0',
    privateKey,
    listenPort: 51820,
    peers,
    addresses: [{ address: '10.210.0.1/16' }],
  },
  { kind: 'DHCPv4Config', name: 'eth0' },
];

test('a WireGuard link shows its key and live peers, and etcd moves onto it unless subnets are pinned', async () => {
  const lab = await startLab({ running: true, node: () => ({ documents }) });
  lab.sim.machine(lab.at(1)).editWireguard((link) => Object.assign(link.peers[0] ?? {}, { endpoint: '192.0.2.9:1' }));
  expect(await lab.get(1, 'links wg0')).toMatchObject([
    {
      kind: 'wireguard',
      wireguard: { publicKey, listenPort: 51820, peers: [{ ...peers[0], endpoint: '192.0.2.9:1' }] },
    },
  ]);
  expect(await lab.stuckHealth()).toMatchObject(failsWith('etcd member ips ["10.210.0.1"] are not subset'));
  const subnets = [`${lab.at(1)}/32`];
  const patch = {
    cluster: { etcd: { advertisedSubnets: subnets } },
    machine: { kubelet: { nodeIP: { validSubnets: subnets } } },
  };
  await lab.apply(1, '', lab.config(1, { patch }));
  expect((await lab.health()).code).toBe(0);
});

test('KubeSpan reports a peer that is down', async () => {
  const patch = { machine: { network: { kubespan: { enabled: true } } } };
  const lab = await startLab({ workers: 2, running: true, cluster: () => ({ patch }) });
  lab.sim.machine(lab.at(3)).setFaults({ kubespanDown: true });
  const states = (await lab.get(1, 'kubespanpeerstatuses')).map(
    (peer) => `${text(peer, 'label')} ${text(peer, 'state')}`,
  );
  expect(states.sort()).toEqual(['w2 up', 'w3 down']);
});

test('a WireGuard link in the v1alpha1 form shows its key and address too', async () => {
  const interfaces = [{ interface: 'wg0', addresses: ['10.210.0.1/16'], wireguard: { privateKey } }];
  const lab = await startLab({ configured: true, node: () => ({ patch: { machine: { network: { interfaces } } } }) });
  expect(await lab.get(1, 'links wg0')).toMatchObject([{ wireguard: { publicKey } }]);
  expect(await lab.get(1, 'addresses')).toContainEqual(
    expect.objectContaining({ address: '10.210.0.1/16', linkName: 'wg0' }),
  );
});

test('a dead member can be removed by its id', async () => {
  const lab = await startLab({ controlPlanes: 3, running: true });
  const id = text((await lab.get(3, 'etcdmembers'))[0], 'memberID');
  lab.sim.machine(lab.at(3)).powerOff();
  expect((await lab.on(1, `etcd remove-member ${id}`)).code).toBe(0);
  expect(lab.sim.machine(lab.at(1)).etcd.members).toEqual(['cp1', 'cp2']);
});
