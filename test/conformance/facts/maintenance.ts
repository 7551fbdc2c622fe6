import { expect } from '@jest/globals';
import { NETWORK, networkOf, platformNameOf, versionOf } from '../../../src/activities/resources.js';
import { type ResourceName, RESOURCES } from '../../../src/adapters/talos/port.js';
import { Talosctl } from '../../../src/adapters/talos/talosctl.js';
import { at } from '../../../src/domain/config/tree.js';
import type { MachineNetwork } from '../../../src/domain/preflight/machine.js';
import type { Facts } from '../fact.js';
import { type Site, valueOf } from '../site.js';

export function maintenance(site: Site, { fact, step }: Facts): void {
  const { talos, file } = site;
  const [node] = file.controlPlanes;
  const target = site.insecure(node);
  const specs = async (name: ResourceName): Promise<unknown[]> =>
    (await site.resources(target, name)).map(({ spec }) => spec);
  const network = async (): Promise<MachineNetwork> => networkOf(valueOf(await talos.read(target, NETWORK)).resources);
  const ownLink = async (): Promise<unknown> =>
    (await network()).links.find(({ addresses }) => addresses.some((it) => it.startsWith(`${node.address}/`)));

  // Nothing is sent to any node unless all of them are free, and are what the file says.
  step('every node answers without credentials, in the stage "maintenance"', async () => {
    for (const each of site.nodes) expect(await site.stage(site.insecure(each))).toBe('maintenance');
    await site.generate();
  });

  step('every node names its Talos version and its platform', async () => {
    for (const each of site.nodes) {
      const { resources } = valueOf(await talos.read(site.insecure(each), ['version', 'platform']));
      expect([versionOf(resources.version), platformNameOf(resources.platform)]).toEqual([
        file.talosVersion,
        file.platform,
      ]);
    }
  });

  fact('it calls itself ready, though it runs nothing', async () => {
    expect(await specs('machineStatus')).toMatchObject([{ status: { ready: true } }]);
  });

  fact("its certificate is not from the cluster's CA", async () => {
    expect(await talos.read(site.target(node), ['version'])).toMatchObject({ kind: 'unknown-authority' });
  });

  fact('each node has a certificate of its own', async () => {
    const readings = await Promise.all(site.nodes.map((each) => talos.read(site.insecure(each), ['version'])));
    expect(new Set(readings.map((it) => valueOf(it).certificate?.fingerprint)).size).toBe(site.nodes.length);
  });

  fact('every resource that firstboot reads but the config can be asked for', async () => {
    const names = (Object.keys(RESOURCES) as ResourceName[]).filter((name) => !name.endsWith('Config'));
    expect(await talos.read(target, names)).toMatchObject({ ok: true });
  });

  fact('the config cannot be read', async () => {
    expect(await talos.read(target, ['activeConfig'])).toMatchObject({ kind: 'denied' });
  });

  fact('it says whether its clock is in sync', async () => {
    expect(await specs('timeStatus')).toMatchObject([{ synced: expect.any(Boolean) }]);
  });

  fact('it lists its resolvers', async () => {
    expect((await network()).resolvers).not.toEqual([]);
  });

  fact('its address is on a link that has a carrier and a MAC', async () => {
    expect(await ownLink()).toMatchObject({ carrier: true, mac: expect.any(String) });
  });

  fact(
    "a machine's link is physical",
    async () => expect(await ownLink()).toMatchObject({ physical: true }),
    'a machine',
  );

  fact(
    "a container's link is virtual",
    async () => expect(await ownLink()).toMatchObject({ physical: false, kind: 'veth' }),
    'a container',
  );

  fact(
    'a machine has a UUID and says whether it booted with SecureBoot',
    async () => {
      expect(await specs('systemInformation')).toMatchObject([{ uuid: expect.any(String) }]);
      expect(await specs('securityState')).toMatchObject([{ secureBoot: expect.any(Boolean) }]);
    },
    'a machine',
  );

  fact(
    'a container has no disk, UUID or serial',
    async () => {
      for (const name of ['disks', 'systemDisk', 'volumes', 'systemInformation'] as const)
        expect([name, await specs(name)]).toEqual([name, []]);
    },
    'a container',
  );

  fact(
    "a container's clock counts as in sync, since it is the host's",
    async () => expect(await specs('timeStatus')).toMatchObject([{ synced: true, syncDisabled: true }]),
    'a container',
  );

  fact(
    'the install disk is listed by its path, with its size',
    async () => {
      const disk = (await specs('disks')).find((it) => at(it, 'dev_path') === file.install?.disk);
      expect(disk).toMatchObject({ size: expect.any(Number), readonly: false });
    },
    'an install',
  );

  fact('a config that is not YAML is refused as invalid', async () => {
    expect(await talos.apply(target, '{[', { mode: 'auto' })).toMatchObject({ outcome: 'refused', why: 'invalid' });
  });

  fact('a config for a Kubernetes that it does not support is refused, though talosctl finds it valid', async () => {
    const config = site.config(node, { 'machine.kubelet.image': 'kubelet.test/kubelet:v1.20.0' });
    const mode = site.isContainer ? 'container' : 'cloud';
    expect(await talos.validate(config, { lane: target.lane, mode })).toEqual({ verdict: 'valid' });
    expect(await talos.apply(target, config, { mode: 'auto' })).toMatchObject({
      why: 'invalid',
      reason: expect.stringContaining('too old'),
    });
  });

  fact(
    'a container refuses a config without the host DNS',
    async () => {
      const config = site.config(node, { 'machine.features.hostDNS': { enabled: false } });
      expect(await talos.apply(target, config, { mode: 'auto' })).toMatchObject({ why: 'invalid' });
    },
    'a container',
  );

  fact('a config that is pinned to another certificate does not reach it', async () => {
    const certFingerprint = Buffer.alloc(32).toString('base64');
    const result = await talos.apply(target, site.config(node), { mode: 'auto', certFingerprint });
    expect(result).toMatchObject({ outcome: 'refused', why: 'not-reached' });
  });

  fact('an apply and talosctl both take the fingerprint that a read saw, in a dry run', async () => {
    const certFingerprint = valueOf(await talos.read(target, ['version'])).certificate?.fingerprint ?? 'none';
    const result = await talos.apply(target, site.config(node), { mode: 'auto', certFingerprint, dryRun: true });
    expect(result).toMatchObject({ outcome: 'accepted' });
    const flags = ['--file', { secret: site.config(node) }, '--dry-run', `--cert-fingerprint=${certFingerprint}`];
    expect(await new Talosctl('talosctl').ask(target, ['apply-config', ...flags], () => true)).toMatchObject({
      ok: true,
    });
  });

  fact(
    'Talos 1.12 refuses the mode "no-reboot"',
    async () =>
      expect(await talos.apply(target, site.config(node), { mode: 'no-reboot' })).toMatchObject({ why: 'mode' }),
    'Talos 1.12',
  );

  step('refusals and dry runs leave it in maintenance mode', async () => {
    expect(await site.stage(target)).toBe('maintenance');
  });
}
