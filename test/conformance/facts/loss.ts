// The third control plane leaves, the second goes down, and a snapshot is restored on the third.
import { buffer } from 'node:stream/consumers';
import { expect } from '@jest/globals';
import { readClusterUid } from '../../../src/adapters/kubernetes/reads.js';
import { faultOfStatus } from '../../../src/adapters/talos/faults.js';
import type { SystemLabel } from '../../../src/adapters/talos/removal.js';
import type { Facts } from '../fact.js';
import type { Node } from '../nodes-file.js';
import { type Site, valueOf } from '../site.js';

export function loss(site: Site, { fact, step }: Facts): void {
  const { talos } = site;
  const [first, second, third] = site.file.controlPlanes;
  const idOf = async (node: Node): Promise<string> => valueOf(await talos.etcdStatus(site.target(node))).memberId;
  const directory = async (node: Node): Promise<string> => valueOf(await talos.etcdDirectory(site.target(node)));
  const namesSeenBy = async (node: Node): Promise<string[]> =>
    valueOf(await talos.etcdMembers(site.target(node)))
      .map(({ hostname }) => hostname)
      .toSorted();
  const names = (...nodes: Node[]): string[] => nodes.map(({ name }) => name).toSorted();
  // etcd refuses a change of members for some seconds after one of them has connected.
  const remove = async (id: string): Promise<unknown> =>
    site.until(async () => (await talos.removeMember(site.target(first), id)).outcome === 'accepted');
  const reset = async (node: Node, ...labels: [SystemLabel, ...SystemLabel[]]): Promise<void> => {
    const options = { graceful: false, reboot: true, system: site.isContainer ? 'whole' : labels } as const;
    expect(await talos.reset(site.target(node), options)).toEqual({ outcome: 'accepted' });
  };
  const leave = async (): Promise<void> => {
    expect(await talos.leaveEtcd({ ...site.target(third), timeoutMs: 8 * 60_000 })).toEqual({ outcome: 'accepted' });
    expect(await namesSeenBy(first)).toEqual(names(first, second));
  };
  let before: { id: string; uid: string; snapshot: Buffer };

  step('a member that leaves is no longer listed', async () => {
    const taken = await talos.snapshot(site.target(first), buffer);
    if (taken.outcome !== 'whole') throw new Error(taken.reason);
    const uid = valueOf(await site.kubernetes(first, readClusterUid));
    before = { id: await idOf(third), uid, snapshot: taken.value };
    await leave();
  });

  fact(
    'after leaving, its etcd is "Finished" and its directory is gone, which is not "empty"',
    async () => {
      expect(valueOf(await talos.etcdService(site.target(third)))).toMatchObject({ state: 'Finished' });
      expect(await talos.etcdDirectory(site.target(third))).toMatchObject({ ok: false });
    },
    'Talos 1.13 or older',
  );

  step('it joins again at its next boot, as another member', async () => {
    await site.reboot(third);
    await site.isMember(third, true);
    expect(await idOf(third)).not.toBe(before.id);
  });

  step(
    'a machine that is removed keeps its data, and joins again once EPHEMERAL is wiped',
    async () => {
      await remove(await idOf(third));
      await site.isMember(third, false);
      expect(await directory(third)).toBe('data');
      await reset(third, 'EPHEMERAL');
      await site.isMember(third, true);
    },
    'a machine',
  );

  step('when one of two members is reset ungracefully, the other has no leader', async () => {
    await leave();
    await reset(second, 'STATE', 'EPHEMERAL');
    await site.until(async () => valueOf(await talos.etcdStatus(site.target(first))).leaderId === undefined);
  });

  fact('without quorum the member resource goes, though etcd runs and holds data', async () => {
    await site.isMember(first, false);
    expect(valueOf(await talos.etcdService(site.target(first)))).toMatchObject({ state: 'Running' });
    expect(await directory(first)).toBe('data');
    expect(await talos.bootstrap(site.target(first))).toMatchObject({ outcome: 'exists' });
  });

  fact('without quorum the members cannot be listed, and none can be removed', async () => {
    expect(await talos.etcdMembers(site.target(first))).toMatchObject({ ok: false });
    const result = await talos.removeMember(site.target(first), before.id);
    expect(result).toMatchObject({ outcome: 'refused', why: 'no-quorum' });
  });

  fact('without quorum a member still gives a snapshot', async () => {
    expect((await talos.snapshot(site.target(first), buffer)).outcome).toBe('whole');
  });

  step('without quorum nobody joins, so a former member looks as it did before the bootstrap', async () => {
    await site.reboot(third);
    await site.etcdIs(third, 'Preparing');
    expect(await directory(third)).toBe('empty');
  });

  step('an empty node takes a recovery whatever its peers hold, and forms a cluster of one', async () => {
    expect(await talos.uploadSnapshot(site.target(third), [before.snapshot])).toMatchObject({ outcome: 'accepted' });
    expect(await talos.recover(site.target(third))).toMatchObject({ outcome: 'accepted' });
    await site.isMember(third, true);
    expect(await namesSeenBy(third)).toEqual(names(third));
  });

  fact("the restored cluster has the snapshot's kube-system UID", async () => {
    expect(await site.until(async () => valueOf(await site.kubernetes(third, readClusterUid)))).toBe(before.uid);
  });

  fact("without discovery it asks the endpoint's etcd to hand over, which is the old cluster's", async () => {
    const { reason } = faultOfStatus('Unknown', 'etcdserver: no leader');
    expect(await talos.forfeitLeadership(site.target(third))).toEqual({ outcome: 'unknown', reason });
  });

  step(
    'a reset only stopped the container: it returns with its data, and two clusters run under one CA',
    async () => {
      await site.reboot(second);
      await site.isMember(second, true);
      expect([await namesSeenBy(second), await namesSeenBy(third)]).toEqual([names(first, second), names(third)]);
    },
    'a container',
  );

  fact(
    'a container that is removed keeps its data, and refuses a bootstrap',
    async () => {
      await remove(await idOf(second));
      await site.isMember(second, false);
      expect(await talos.bootstrap(site.target(second))).toMatchObject({ outcome: 'exists' });
    },
    'a container',
  );

  fact(
    'a reset of STATE and EPHEMERAL returns a machine to maintenance mode, with Talos on its disk',
    async () => {
      for (const node of site.nodes) if (node !== second) await reset(node, 'STATE', 'EPHEMERAL');
      for (const node of site.nodes) {
        await site.until(async () => (await site.stage(site.insecure(node))) === 'maintenance');
        expect(await site.resources(site.insecure(node), 'systemDisk')).toHaveLength(1);
      }
    },
    'a machine',
  );

  fact(
    'a reset stops a container, even when it asks for a reboot',
    async () => {
      for (const node of site.nodes) await reset(node, 'STATE', 'EPHEMERAL');
      for (const node of site.nodes) await site.down(node);
    },
    'a container',
  );
}
