import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { randomBytes } from 'node:crypto';
import { expect, jest, test } from '@jest/globals';
import { publicKeyOf } from '../../src/adapters/wireguard.js';
import { newPrivateKey } from '../support/wireguard.js';
import { adopted } from '../workflows/verify/support.js';
import { type Watched, watching } from './watched.js';

const watch = watching();
// The first test is a story of four watched runs.
jest.setTimeout(600_000);

/** Pins a mesh with new private and preshared keys, all marked. */
async function pinMesh({ lab, secrets }: Watched, patch?: Record<string, unknown>): Promise<void> {
  lab.spec.mesh = { type: 'wireguard' };
  const presharedKey = secrets.mark('the preshared key', randomBytes(32).toString('base64'));
  const privateKeys = lab.spec.nodes.map((node, index) => {
    const privateKey = secrets.mark(`the mesh key of ${node.name}`, newPrivateKey());
    node.mesh = {
      address: `10.210.0.${index + 1}`,
      publicKey: publicKeyOf(privateKey),
      endpoint: `${node.address}:51820`,
    };
    return privateKey;
  });
  for (const [index, node] of lab.spec.nodes.entries()) {
    const peers = lab.spec.nodes
      .filter((it) => it !== node)
      .map(({ mesh }) => ({
        publicKey: mesh!.publicKey,
        presharedKey,
        endpoint: mesh!.endpoint,
        allowedIPs: [`${mesh!.address}/32`],
      }));
    const link = {
      kind: 'WireguardConfig',
      name: 'wg0',
      privateKey: privateKeys[index],
      listenPort: 51_820,
      up: true,
      addresses: [{ address: `${node.mesh!.address}/16` }],
      peers,
    };
    const machine = {
      kubelet: { nodeIP: { validSubnets: [lab.range.cidr] } },
      network: { interfaces: [{ interface: 'eth0', dhcp: true }] },
      ...patch,
    };
    const cluster = node.role === 'controlplane' ? { etcd: { advertisedSubnets: [lab.range.cidr] } } : {};
    await lab.pin(node.name, lab.config(node.name, { documents: [link], patch: { machine, cluster } }));
  }
}

test.concurrent(
  'a roll of mesh keys and of a file, its plan, its refusal and a verify of its drift leak nothing',
  async () => {
    const it = await watch(() => ({ workers: 1, running: true, spec: { roll: { allowDowntime: true } } }));
    const { lab, secrets } = it;
    await adopted(lab);
    await pinMesh(it);
    for (const [name, config] of lab.texts) lab.machine(name).editConfig(() => config);

    await pinMesh(it, {
      files: [{ path: '/var/a', op: 'create', permissions: 0o600, content: secrets.mark('the new file content') }],
    });
    expect(await it.run('verifyCluster')).toMatchObject({
      type: 'ClusterDegraded',
      message: expect.stringContaining('privateKey'),
    });
    expect(await it.run('planCluster')).toMatchObject({ problems: [] });
    const quoted = lab.texts
      .get('cp1')!
      .split('\n')
      .filter((line) => /Key:|content:/.test(line))
      .join(' ');
    for (const message of [
      `this config change can't be applied in immediate mode\ndiff:\n${quoted}`,
      `configuration validation failed: ${quoted}`,
    ]) {
      lab.sim.intercept({
        method: 'ApplyConfiguration',
        times: 1,
        before: () => ({ code: 'InvalidArgument', message }),
      });
    }
    expect(await it.run('rollConfig')).toMatchObject({ type: 'ConfigDrift' });
    expect(await it.run('rollConfig')).toMatchObject({ type: 'InvalidConfig' });
    expect(await it.run('rollConfig')).toMatchObject({ converged: true });
    expect(await it.leaks()).toEqual([]);
  },
);

test.concurrent(
  "an alert about drift leaks neither the edit nor the webhook's URL, also when the webhook quotes it",
  async () => {
    const it = await watch(() => ({ running: true, spec: { alerts: {} } }));
    const { lab, secrets, exposure } = it;
    let status = 400;
    const server = createServer((request, response) => {
      void text(request).then((body) => {
        exposure.add('alert', body);
        response.writeHead(status).end(`no such hook: ${request.url}`);
      });
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    try {
      const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
      await lab.put('webhook', {
        url: `http://a:${secrets.mark('the webhook login')}@${host}/${secrets.mark('the webhook path')}`,
      });
      await adopted(lab);
      lab.machine('cp1').editConfig((config) => config.replace(/content: \w+/, `content: ${secrets.mark('the edit')}`));
      for (status of [400, 200])
        expect(await it.run('verifyCluster')).toMatchObject({
          type: 'ClusterDegraded',
          message: expect.stringContaining('machine.files'),
        });
      await lab.put('webhook', { url: secrets.mark('the URL that is none') });
      await it.run('verifyCluster');
    } finally {
      server.close();
    }
    expect([exposure.text('alert'), exposure.text('history')]).toEqual([
      expect.stringContaining('machine.files'),
      expect.stringContaining('did not take an alert'),
    ]);
    expect(await it.leaks()).toEqual([]);
  },
);

test.concurrent(
  'the recovery of an expired talosconfig leaks neither the bundle nor the old or the new key',
  async () => {
    const it = await watch(() => ({ running: true }));
    const { lab, secrets } = it;
    await adopted(lab);
    const expired = lab.configs.talosconfigFor({ lifetimeMs: -3_600_000 });
    secrets.markFields('the expired talosconfig', expired);
    await lab.put('talosconfig', { talosconfig: expired });
    await lab.put('secrets', { secrets: `certs: "${secrets.mark('the broken bundle')}\n\t` });
    await it.run('renewCredentials');
    await lab.put('talosconfig', { talosconfig: expired });
    await lab.put('secrets', { secrets: lab.configs.secrets });
    expect(await it.run('renewCredentials')).toMatchObject({ talosconfig: { action: 'recovered' } });
    expect(await it.leaks()).toEqual([]);
  },
);
