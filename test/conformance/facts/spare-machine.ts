// One machine with Talos's ISO first in its boot order. It is a control plane that is never bootstrapped.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { NETWORK, networkOf, versionOf } from '../../../src/activities/resources.js';
import type { KernelReport } from '../../../src/adapters/talos/logs.js';
import type { ResourceName, Target } from '../../../src/adapters/talos/port.js';
import { at } from '../../../src/domain/config/tree.js';
import type { MachineNetwork } from '../../../src/domain/preflight/machine.js';
import type { Facts } from '../fact.js';
import type { SpareFile } from '../nodes-file.js';
import { type Site, valueOf } from '../site.js';

export function spareMachine(site: Site<SpareFile>, { fact, step }: Facts): void {
  const { talos, file, bench } = site;
  const node = file.spare;
  const insecure = site.insecure(node);
  const patient = () => ({ ...site.target(node), timeoutMs: site.timeoutMs });
  const specs = async (target: Target, name: ResourceName): Promise<unknown[]> =>
    (await site.resources(target, name)).map(({ spec }) => spec);
  const network = async (target: Target): Promise<MachineNetwork> =>
    networkOf(valueOf(await talos.read(target, NETWORK)).resources);
  const running = async (): Promise<string | undefined> =>
    versionOf(await site.resources(site.target(node), 'version'));
  const inMaintenance = (): Promise<boolean> => site.until(async () => (await site.stage(insecure)) === 'maintenance');
  const configure = async (config: string): Promise<void> =>
    expect(await talos.apply(insecure, config, { mode: 'auto' })).toMatchObject({ outcome: 'accepted' });
  const installUpgrade = async (image: string): Promise<unknown> => {
    const pulled = await talos.pullImage(patient(), image, { namespace: 'system', flow: 'lifecycle' });
    expect(pulled).toMatchObject({ outcome: 'accepted' });
    return talos.installUpgrade(patient(), image);
  };
  const reboot = async (): Promise<void> => {
    await site.reboot(node);
    await site.converged(node);
  };

  /** What the kernel log has told by the time that the machine reboots. Talos 1.12 serves no API while it installs. */
  async function failToInstall(image: string): Promise<KernelReport> {
    const config = site.config(node, { 'machine.install.image': image });
    await configure(config);
    await site.until(async () => site.minor === 12 || (await site.stage(site.target(node))) === 'installing');
    return talos.kernelLog(patient(), { config, follow: () => undefined });
  }

  /** How long this machine takes from a shutdown, through its firmware, to an API. */
  let bootMs: number;
  async function expectHalt(): Promise<void> {
    await site.down(node);
    await sleep(2 * bootMs);
    for (const target of [insecure, site.target(node)])
      expect(await talos.read(target, ['version'])).toMatchObject({ kind: 'refused' });
  }

  let leased: MachineNetwork;
  step('it is in maintenance mode, with no system disk', async () => {
    expect(await site.stage(insecure)).toBe('maintenance');
    expect(versionOf(await site.resources(insecure, 'version'))).toBe(file.talosVersion);
    expect(await specs(insecure, 'systemDisk')).toEqual([]);
    leased = await network(insecure);
    await site.generate();
  });

  fact('the ISO is listed as a volume, with a label that names Talos', async () => {
    const medium = { name: 'iso9660', label: expect.stringMatching(/^TALOS/) };
    expect(await specs(insecure, 'volumes')).toContainEqual(expect.objectContaining(medium));
  });

  let missing: KernelReport;
  step('an install whose image is missing ends in maintenance mode, with the disk still blank', async () => {
    missing = await failToInstall(`${file.install?.image}-missing`);
    const wentDown = Date.now();
    await inMaintenance();
    bootMs = Date.now() - wentDown;
    expect(await specs(insecure, 'systemDisk')).toEqual([]);
  });

  fact(
    'until that reboot its API was up, and the kernel log named the image',
    () => Promise.resolve(expect(missing.failure).toMatch(/cannot pull .*-missing/)),
    'Talos 1.13 or newer',
  );

  step(
    'an install that fails after partitioning reboots into the ISO, which halts and refuses connections',
    async () => {
      const { failure } = await failToInstall(bench.brokenInstaller(node, 'install'));
      expect(failure).toEqual(expect.not.stringContaining('exit code'));
      await expectHalt();
      await bench.blank(node);
      await inMaintenance();
    },
    'faults',
    'Talos 1.13 or newer',
  );

  step('after an install it starts from its disk, though the ISO is first in its boot order', async () => {
    await configure(site.config(node));
    await site.converged(node);
    expect(await specs(site.target(node), 'systemDisk')).toMatchObject([{ devPath: file.install?.disk }]);
  });

  fact('after an install there is no Talos to roll back to', async () => {
    expect(await talos.rollback(site.target(node))).toMatchObject({ outcome: 'refused', why: 'no-fallback' });
  });

  fact("a static address ends DHCP, and with it the lease's time servers", async () => {
    const addresses = leased.addresses.filter((it) => it.startsWith(`${node.address}/`));
    const link = leased.links.find((it) => it.addresses.includes(addresses[0] ?? ''));
    const config = site.config(node, { 'machine.network': { interfaces: [{ interface: link?.name, addresses }] } });
    const sources = async (): Promise<unknown[]> =>
      (await specs(site.target(node), 'addressSpecs'))
        .filter((it) => at(it, 'address') === addresses[0])
        .map((it) => at(it, 'layer'));
    expect(await sources()).toEqual(['operator']);
    // A trial, since a machine on another subnet cannot be reached without the lease's route.
    await talos.apply(site.target(node), config, { mode: 'try', tryTimeoutMs: site.timeoutMs });
    await site.until(async () => (await sources()).includes('configuration'));
    await site.until(async () => (await network(site.target(node))).timeServers?.join() === 'time.cloudflare.com');
    await talos.apply(site.target(node), site.config(node), { mode: 'no-reboot' });
    await site.until(async () => (await sources()).includes('operator'));
  });

  step('a reboot passes the ISO too, and keeps the config', reboot);

  step(
    'an upgrade is installed with no reboot, and runs after the next',
    async () => {
      expect(await installUpgrade(node.upgradeTo)).toEqual({ outcome: 'accepted' });
      expect(await running()).toBe(file.talosVersion);
      await reboot();
      expect(await running()).toBe(node.upgradeTo.split(':').at(-1));
    },
    'Talos 1.13 or newer',
  );

  step(
    'a rollback reboots into the earlier Talos',
    async () => {
      expect(await talos.rollback(site.target(node))).toEqual({ outcome: 'accepted' });
      await site.until(async () => (await running()) === file.talosVersion);
      await site.converged(node);
    },
    'Talos 1.13 or newer',
  );

  const withoutDisk = (): string => site.config(node, { 'machine.install': { image: file.install?.image } });
  step('after a reset of STATE and EPHEMERAL it passes the ISO, and takes a config that names no disk', async () => {
    const options = { graceful: false, reboot: true, system: ['STATE', 'EPHEMERAL'] } as const;
    expect(await talos.reset(site.target(node), options)).toEqual({ outcome: 'accepted' });
    await inMaintenance();
    expect(await specs(insecure, 'systemDisk')).toHaveLength(1);
    await configure(withoutDisk());
    await site.converged(node, withoutDisk());
  });

  fact(
    'the installer rejects that config in an upgrade',
    async () => {
      expect(await installUpgrade(node.upgradeTo)).toMatchObject({ outcome: 'failed', why: 'config' });
    },
    'Talos 1.13 or newer',
  );

  step('the install disk can be named again, with no reboot', async () => {
    expect(await talos.apply(site.target(node), site.config(node), { mode: 'auto' })).toMatchObject({ effect: 'live' });
  });

  step('after a power cycle the ISO halts over the installed disk, and refuses connections', async () => {
    valueOf(await talos.reboot(site.target(node), 'powercycle'));
    await expectHalt();
  });

  step(
    'with the ISO taken out it starts from its disk, with its config',
    async () => {
      await bench.eject(node);
      await site.converged(node);
    },
    'faults',
  );

  fact(
    'a Talos that fails in its first boot after an upgrade falls back to the earlier one by itself',
    async () => {
      expect(await installUpgrade(bench.brokenInstaller(node, 'boot'))).toEqual({ outcome: 'accepted' });
      await reboot();
      expect(await running()).toBe(file.talosVersion);
    },
    'faults',
    'Talos 1.13 or newer',
  );
}
