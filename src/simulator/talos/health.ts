import { fields, texts } from '../data.js';
import type { Machine } from '../machine.js';
import { bare } from '../network.js';
import { CHECKS, quoted, type Cluster } from './health-checks.js';
import { milliseconds } from './messages.js';
import { controlPlaneConfig, READER, type Context, type Method } from './method.js';
import { discovered } from './network-resources.js';
import { Status } from './status.js';

/** Without lists, the nodes come from discovery, or else from Kubernetes. */
function clusterOf({ machine, request, roles }: Context): Cluster {
  const listed = (key: string): string[] => texts(request, `cluster.${key}`).map(bare);
  let [controlPlanes, workers] = [listed('controlPlanes'), listed('workers')];
  const addresses = new Map([...controlPlanes, ...workers].map((address) => [address, [address]]));
  if (addresses.size === 0) {
    const registered = [...(machine.etcd.data?.cluster.kubernetes.nodes.values() ?? [])].flatMap(
      (node) => node.machine ?? [],
    );
    const found: Machine[] = machine.config?.discovery ? discovered(machine) : registered;
    const withRole = (controlPlane: boolean): string[] =>
      found
        .filter((peer) => peer.stored.config?.controlPlane === controlPlane)
        .map((peer) => (machine.config?.discovery ? peer.addresses : peer.kubeletAddresses))
        .flatMap(([first, ...rest]) => (first && addresses.set(first, [first, ...rest]) ? [first] : []));
    [controlPlanes, workers] = [withRole(true), withRole(false)];
  }
  return { machine, controlPlanes, all: [...controlPlanes, ...workers], addresses, admin: roles.includes('os:admin') };
}

export const healthCheck: Method = {
  name: 'HealthCheck',
  shape: 'stream',
  request: 'HealthRequest',
  reply: 'Text',
  roles: READER,
  async handle(context) {
    const { machine, request, send, sleep } = context;
    if (machine.version !== '1.12') controlPlaneConfig(machine, 'cluster health check');
    const cluster = clusterOf(context);
    const end = Date.now() + (milliseconds(fields(request, 'timeout')) || 20 * 60_000);
    send({ text: `discovered nodes: ${quoted(cluster.all)}` });
    for (const { name, check, limitMinutes = 5, slow } of CHECKS) {
      const limit = machine.version === '1.12' ? Math.min(end, Date.now() + limitMinutes * 60_000) : end;
      let shown = '...';
      send({ text: `waiting for ${name}: ${shown}` });
      for (;;) {
        if (machine.times.healthCheck > 0) await sleep(machine.times.healthCheck);
        const result = check(cluster) ?? 'OK';
        if (result !== shown) send({ text: `waiting for ${name}: ${result}` });
        shown = result;
        if (result === 'OK' || result === 'SKIP') break;
        const pause = machine.times.healthPoll * (slow ? 6 : 1);
        const left = limit - Date.now();
        await sleep(Math.max(0, Math.min(pause, left)));
        if (left <= pause) throw new Status('DeadlineExceeded', 'context deadline exceeded');
      }
    }
  },
};
