import { expect } from '@jest/globals';
import { at } from '../../../src/domain/config/tree.js';
import { clusterConfigs } from '../../support/configs.js';
import type { Facts } from '../fact.js';
import type { Node } from '../nodes-file.js';
import { type Site, valueOf } from '../site.js';

export function configured(site: Site, { fact, step }: Facts): void {
  const { talos, file } = site;
  const [node, other] = file.controlPlanes;
  const configure = async (each: Node): Promise<void> => {
    const result = await talos.apply(site.insecure(each), site.config(each), { mode: 'auto' });
    expect(result).toMatchObject({ outcome: 'accepted' });
  };

  step(
    'a worker that has taken its config serves no API while no control plane can sign its certificate',
    async () => {
      await configure(site.worker);
      await site.until(async () => !(await talos.read(site.insecure(site.worker), ['version'])).ok);
      expect(await talos.read(site.target(site.worker), ['version'])).toMatchObject({ ok: false });
    },
    'a worker',
  );

  step('a control plane takes its config, and comes up with its container runtime healthy', async () => {
    await Promise.all(file.controlPlanes.map(configure));
    await Promise.all(file.controlPlanes.map((each) => site.converged(each)));
  });

  step('a worker comes up before the bootstrap', () => site.converged(site.worker), 'a worker');

  fact('the config reads back byte for byte, with its comments', async () => {
    expect(await site.has(node, 'activeConfig', site.config(node))).toBe(true);
  });

  fact('a read without credentials is told that a certificate is required', async () => {
    expect(await talos.read(site.insecure(node), ['version'])).toMatchObject({ kind: 'certificate-required' });
  });

  fact('the first apply cannot be repeated', async () => {
    const result = await talos.apply(site.insecure(node), site.config(other), { mode: 'auto' });
    expect(result.outcome).not.toBe('accepted');
    expect(await site.has(node, 'activeConfig', site.config(node))).toBe(true);
  });

  fact("another cluster's talosconfig does not trust it", async () => {
    const foreign = site.target(node, clusterConfigs({ endpoint: site.endpoint }).talosconfig);
    expect(await talos.read(foreign, ['version'])).toMatchObject({ kind: 'unknown-authority' });
  });

  fact('it rejects a client certificate that has expired', async () => {
    const expired = site.target(node, site.cluster.talosconfigFor({ lifetimeMs: -3_600_000 }));
    expect(await talos.read(expired, ['version'])).toMatchObject({ kind: 'client-rejected' });
  });

  fact('os:reader reads the status, and not the config', async () => {
    expect(await talos.read(site.targetAs(node, 'os:reader'), ['machineStatus', 'cri', 'links'])).toMatchObject({
      ok: true,
    });
    expect(await talos.read(site.targetAs(node, 'os:reader'), ['activeConfig'])).toMatchObject({ kind: 'denied' });
  });

  fact('os:reader cannot reboot it', async () => {
    expect(await talos.reboot(site.targetAs(node, 'os:reader'))).toMatchObject({ kind: 'denied' });
  });

  fact('os:operator cannot apply, bootstrap, get a kubeconfig or read the boot id', async () => {
    const operator = site.targetAs(node, 'os:operator');
    expect(await talos.apply(operator, site.config(node), { mode: 'auto' })).toMatchObject({ why: 'denied' });
    expect(await talos.bootstrap(operator)).toMatchObject({ outcome: 'refused' });
    expect((await talos.kubeconfig(operator)).ok).toBe(false);
    expect(await talos.bootId(operator)).toMatchObject({ kind: 'denied' });
  });

  fact(
    'the system disk is the install disk',
    async () => {
      const [disk] = await site.resources(site.target(node), 'systemDisk');
      expect(at(disk?.spec, 'devPath')).toBe(file.install?.disk);
    },
    'an install',
  );

  fact(
    "containers on one host have that host's boot id",
    async () =>
      expect(valueOf(await talos.bootId(site.target(node)))).toBe(valueOf(await talos.bootId(site.target(other)))),
    'a container',
  );

  fact(
    'each machine has a boot id of its own',
    async () => expect(await talos.bootId(site.target(node))).not.toEqual(await talos.bootId(site.target(other))),
    'a machine',
  );

  fact(
    'a container refuses to reboot',
    async () => expect(await talos.reboot(site.target(node))).toMatchObject({ ok: false }),
    'a container',
  );
}
