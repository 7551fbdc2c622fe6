import { buffer } from 'node:stream/consumers';
import { expect } from '@jest/globals';
import { upgradeFlowOf } from '../../../src/adapters/talos/upgrades.js';
import type { Facts } from '../fact.js';
import { type Site, valueOf } from '../site.js';

export function upkeep(site: Site, { fact }: Facts): void {
  const { talos, file } = site;
  const [first] = file.controlPlanes;
  const leader = async (): Promise<string | undefined> => valueOf(await talos.etcdStatus(site.target(first))).leaderId;
  const nodeThat = async (leads: boolean) => {
    const statuses = await Promise.all(file.controlPlanes.map((node) => talos.etcdStatus(site.target(node))));
    const index = statuses.map(valueOf).findIndex(({ memberId, leaderId }) => (memberId === leaderId) === leads);
    return site.target(file.controlPlanes[index] ?? first);
  };

  fact("a control plane's services say that they are healthy", async () => {
    const services = valueOf(await talos.services(site.target(first)));
    for (const id of ['apid', 'cri', 'etcd', 'kubelet', 'trustd'])
      expect(services.find((service) => service.id === id)).toMatchObject({ state: 'Running', healthy: true });
  });

  fact('the kubelet restarts on request', async () => {
    const kubelet = async () => valueOf(await talos.services(site.target(first))).find(({ id }) => id === 'kubelet');
    const before = (await kubelet())?.changedAt ?? Infinity;
    expect(await talos.restartKubelet(site.target(first))).toEqual({ outcome: 'accepted' });
    await site.until(async () => [await kubelet()].some((it) => it?.healthy && it.changedAt > before));
  });

  fact("a member tells its progress, its size and its storage's version", async () => {
    const progress = valueOf(await talos.etcdProgress(site.target(first)));
    expect(progress).toMatchObject({ alarms: [], storageVersion: expect.stringMatching(/^3\.\d+\.0$/) });
    expect(Math.min(progress.appliedIndex, progress.raftTerm, progress.dbSizeBytes)).toBeGreaterThan(0);
  });

  fact('a snapshot ends in its own hash, and os:etcd:backup may take one', async () => {
    const result = await talos.snapshot(
      site.targetAs(first, 'os:etcd:backup'),
      async (it) => (await buffer(it)).length,
    );
    expect(result).toMatchObject({ outcome: 'whole', bytes: 'value' in result ? result.value : 0 });
  });

  fact('os:reader may not take a snapshot', async () => {
    const result = await talos.snapshot(site.targetAs(first, 'os:reader'), async (it) => (await buffer(it)).length);
    expect(result).toMatchObject({ outcome: 'failed', kind: 'denied' });
  });

  fact('a recovery is refused by a node that holds data', async () => {
    expect(await talos.recover(site.target(first))).toMatchObject({ outcome: 'exists' });
  });

  fact('a follower that is asked to give up the lead does nothing', async () => {
    const before = await leader();
    expect(await talos.forfeitLeadership(await nodeThat(false))).toEqual({ outcome: 'accepted' });
    expect(await leader()).toBe(before);
  });

  fact('the leader hands over on request', async () => {
    const before = await leader();
    expect(await talos.forfeitLeadership(await nodeThat(true))).toEqual({ outcome: 'accepted' });
    await site.until(async () => ![undefined, before].includes(await leader()));
  });

  fact('the removal of a member that does not exist is refused as such', async () => {
    expect(await talos.removeMember(site.target(first), '0123456789abcdef')).toMatchObject({ why: 'not-found' });
  });

  fact('an image that it runs can be pulled again', async () => {
    const image = `registry.k8s.io/kube-scheduler:${file.kubernetesVersion}`;
    const options = { namespace: 'cri', flow: upgradeFlowOf(file.talosVersion) } as const;
    expect(await talos.pullImage(site.target(first), image, options)).toMatchObject({ outcome: 'accepted' });
  });

  fact(
    'a container refuses an upgrade in either flow, and a rollback',
    async () => {
      const [target, image] = [site.target(first), 'installer.test/installer:v1.13.9'];
      const refused = { outcome: 'refused', why: 'unsupported' };
      expect(await talos.upgrade(target, image)).toMatchObject(refused);
      expect(await talos.installUpgrade(target, image)).toMatchObject(refused);
      expect(await talos.rollback(target)).toMatchObject(refused);
    },
    'a container',
  );

  fact(
    'a container refuses a reset by label, since it has no partitions',
    async () => {
      const result = await talos.reset(site.target(first), { graceful: false, reboot: true, system: ['EPHEMERAL'] });
      expect(result).toMatchObject({ outcome: 'refused', why: 'label' });
    },
    'a container',
  );

  fact(
    'a reset by the label ETCD is refused, since that is no partition',
    async () => {
      const result = await talos.reset(site.target(first), { graceful: false, reboot: true, system: ['ETCD'] });
      expect(result).toMatchObject({ outcome: 'refused', why: 'label' });
    },
    'Talos 1.13 or older',
  );
}
