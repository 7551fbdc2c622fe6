import { expect } from '@jest/globals';
import { readClusterUid, readDaemonSet, readNodes } from '../../../src/adapters/kubernetes/reads.js';
import { fault } from '../../../src/adapters/talos/faults.js';
import type { HealthResult } from '../../../src/adapters/talos/port.js';
import { at } from '../../../src/domain/config/tree.js';
import type { Facts } from '../fact.js';
import type { Node } from '../nodes-file.js';
import { type Site, valueOf } from '../site.js';

export function kubernetes(site: Site, { fact, step }: Facts): void {
  const { talos, file } = site;
  const [first] = file.controlPlanes;
  const addresses = (nodes: Node[]): string[] => nodes.map(({ address }) => address);
  const workers = file.worker ? [file.worker] : [];
  const health = (waitMs: number, listed: Node[], talosconfig?: string): Promise<HealthResult> =>
    talos.health(site.target(first, talosconfig), {
      controlPlanes: addresses(listed.filter((node) => node !== file.worker)),
      workers: addresses(listed.filter((node) => node === file.worker)),
      waitMs,
    });

  /** A run that is too short ends before the check that cannot pass, so each is longer than the last. */
  async function healthUntil(listed: Node[], reached: (it: HealthResult) => boolean, talosconfig?: string) {
    let waitMs = 250;
    await site.until(async () => reached(await health((waitMs = Math.min(2 * waitMs, 60_000)), listed, talosconfig)));
  }

  fact('each kubeconfig has a new key, and names the endpoint', async () => {
    const [one, another] = [await site.kubeconfig(first), await site.kubeconfig(first)];
    expect([one.server, one.key === another.key, one.ca === another.ca]).toEqual([site.endpoint, false, true]);
  });

  fact(
    'a worker issues no kubeconfig',
    async () => expect(await talos.kubeconfig(site.target(site.worker))).toMatchObject({ kind: 'unimplemented' }),
    'a worker',
  );

  step('talosctl health passes, given every node', async () => {
    await site.until(async () => (await health(site.timeoutMs / 3, site.nodes)).verdict === 'healthy');
  });

  fact("each Node is Ready, with its hostname's first label, its address and its role", async () => {
    const nodes = valueOf(await site.kubernetes(first, readNodes));
    expect(nodes).toHaveLength(site.nodes.length);
    for (const node of site.nodes) {
      expect(nodes.find(({ name }) => name === node.name)).toMatchObject({
        addresses: expect.arrayContaining([node.address]),
        controlPlane: !workers.includes(node),
        ready: true,
        cordoned: false,
      });
    }
  });

  fact("a Node has its machine's boot id", async () => {
    const nodes = valueOf(await site.kubernetes(first, readNodes));
    expect(nodes.find(({ name }) => name === first.name)?.bootId).toBe(valueOf(await talos.bootId(site.target(first))));
  });

  fact('Flannel is the DaemonSet kube-system/kube-flannel, with a pod on every node', async () => {
    await site.until(async () => {
      const flannel = valueOf(await site.kubernetes(first, (api) => readDaemonSet(api, 'kube-system/kube-flannel')));
      return flannel.exists && flannel.available === site.nodes.length;
    });
  });

  fact('the namespace kube-system has a UID', async () => {
    expect(valueOf(await site.kubernetes(first, readClusterUid))).toMatch(/^[0-9a-f-]{36}$/);
  });

  fact('every node reaches the stage "running", and is ready', async () => {
    for (const node of site.nodes) {
      await site.until(async () => {
        const [status] = await site.resources(site.target(node), 'machineStatus');
        return at(status?.spec, 'stage') === 'running' && at(status?.spec, 'status.ready') === true;
      });
    }
  });

  fact('health fails while a member of etcd is left out of its list', () =>
    healthUntil(
      site.nodes.filter((node) => node !== file.controlPlanes[2]),
      (it) => it.verdict === 'unhealthy' && it.check === 'etcd members to be control plane nodes',
    ),
  );

  fact(
    'health fails while a worker is left out of its list, and names it',
    () =>
      healthUntil(
        file.controlPlanes,
        (it) =>
          it.verdict === 'unhealthy' &&
          it.check === 'all k8s nodes to report' &&
          it.mentions.includes(site.worker.address),
      ),
    'a worker',
  );

  fact('health gives os:reader no verdict', () =>
    healthUntil(
      site.nodes,
      (it) => it.verdict === 'none' && it.reason === fault('denied').reason,
      site.cluster.talosconfigFor({ roles: ['os:reader'] }),
    ),
  );
}
