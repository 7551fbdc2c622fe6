import { expect } from '@jest/globals';
import { at } from '../../../src/domain/config/tree.js';
import type { EtcdMember } from '../../../src/domain/etcd.js';
import { talosctlReader } from '../../support/talosctl-reader.js';
import type { Facts } from '../fact.js';
import type { Node } from '../nodes-file.js';
import { type Site, valueOf } from '../site.js';

export function etcd(site: Site, { fact, step }: Facts): void {
  const { talos } = site;
  const { controlPlanes } = site.file;
  const [first, second] = controlPlanes;
  const members = async (node: Node): Promise<EtcdMember[]> =>
    valueOf(await talos.etcdMembers(site.target(node))).toSorted((a, b) => a.hostname.localeCompare(b.hostname));

  step('before it, etcd is "Preparing" on every control plane, with an empty directory', async () => {
    for (const node of controlPlanes) {
      await site.etcdIs(node, 'Preparing');
      expect(await talos.etcdDirectory(site.target(node))).toEqual({ ok: true, value: 'empty' });
    }
  });

  fact('before it, a control plane stays in the stage "booting" and has no member resource', async () => {
    expect(await site.stage(site.target(first))).toBe('booting');
    expect(await site.resources(site.target(first), 'etcdMember')).toEqual([]);
  });

  fact('before it, a question about the members gets no answer', async () => {
    expect(await talos.etcdMembers({ ...site.target(first), timeoutMs: 1000 })).toMatchObject({ ok: false });
  });

  fact('before it, a control plane already issues a kubeconfig', async () => {
    expect((await talos.kubeconfig(site.target(first))).ok).toBe(true);
  });

  fact(
    'a worker has no etcd service, and refuses the call',
    async () => {
      expect(await talos.etcdService(site.target(site.worker))).toMatchObject({ kind: 'not-found' });
      expect(await talos.bootstrap(site.target(site.worker))).toMatchObject({ outcome: 'refused' });
    },
    'a worker',
  );

  step('a control plane accepts the call, and then holds data', async () => {
    expect(await talos.bootstrap(site.target(first))).toMatchObject({ outcome: 'accepted' });
    await site.until(async () => valueOf(await talos.etcdDirectory(site.target(first))) === 'data');
  });

  fact('a second call to it is refused, since it holds data', async () => {
    expect(await talos.bootstrap(site.target(first))).toMatchObject({ outcome: 'exists' });
  });

  step('the others join with no call, and become voters', async () => {
    for (const node of controlPlanes) await site.isMember(node, true);
    expect((await members(first)).map(({ learner }) => learner)).toEqual([false, false, false]);
  });

  fact('a node that only joined refuses the call in the same words', async () => {
    expect(await talos.bootstrap(site.target(second))).toMatchObject({ outcome: 'exists' });
  });

  fact("a member has the first label of its node's hostname, and its address", async () => {
    const expected = controlPlanes.map(({ name, address }) => ({ hostname: name, peerAddresses: [address] }));
    expect(await members(first)).toMatchObject(expected.toSorted((a, b) => a.hostname.localeCompare(b.hostname)));
  });

  fact('every member lists the same members', async () => {
    for (const node of controlPlanes) expect(await members(node)).toEqual(await members(first));
  });

  fact("the member resource, the status and the list agree on a node's member id", async () => {
    const [resource] = await site.resources(site.target(second), 'etcdMember');
    const { memberId } = valueOf(await talos.etcdStatus(site.target(second)));
    expect(String(at(resource?.spec, 'memberID')).padStart(16, '0')).toBe(memberId);
    expect((await members(first)).find(({ id }) => id === memberId)?.hostname).toBe(second.name);
  });

  fact('all members name one of them as the leader', async () => {
    const ids = (await members(first)).map(({ id }) => id);
    await site.until(async () => {
      const statuses = await Promise.all(controlPlanes.map((node) => talos.etcdStatus(site.target(node))));
      const [leader = '', ...others] = new Set(statuses.map((status) => valueOf(status).leaderId));
      return others.length === 0 && ids.includes(leader);
    });
  });

  fact('talosctl prints what gRPC answers', async () => {
    const printed = talosctlReader();
    const target = site.target(first);
    for (const call of ['bootId', 'etcdService', 'etcdDirectory', 'etcdMembers'] as const)
      expect(await printed[call](target)).toEqual({ ok: true, value: valueOf<unknown>(await talos[call](target)) });
    const names = ['version', 'etcdMember', 'unattendedInstall'] as const;
    expect(await printed.read(target, names)).toEqual({ ok: true, value: valueOf(await talos.read(target, names)) });
  });
}
