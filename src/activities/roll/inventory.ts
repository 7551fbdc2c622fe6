// What works on a node, to be compared across its turn.
import { mapBounded } from '../../adapters/each.js';
import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import {
  type Attachment,
  readAttachments,
  readNodeParts,
  readNodesAwaitingVolumes,
} from '../../adapters/kubernetes/health.js';
import { readNodes } from '../../adapters/kubernetes/reads.js';
import { SharedConnection } from '../../adapters/talos/shared-connection.js';
import { toMs } from '../../domain/duration.js';
import { adviceAfterRegression, type GateLook, isSkipped } from '../../domain/gates/judge.js';
import type { Inventory } from '../../domain/gates/turn.js';
import type { StepNode } from '../../domain/plan/steps.js';
import { listOf, nodeProblem, type Problem } from '../../domain/problems.js';
import type { KubernetesNode } from '../../domain/readiness.js';
import { compareReleases } from '../../domain/upgrade/installer.js';
import { type Cluster, dial } from '../cluster.js';
import { disksOf, NETWORK, networkOf } from '../resources.js';
import type { Look, Wait } from '../runtime/poll.js';
import type { ChangeJob } from './job.js';

const INVENTORIES_AT_ONCE = 8;

/** Disks that come and go by themselves are left out, and so are those that a storage driver makes. */
const FIXED_DISK = /^(nvme|sata|ata|ide|scsi|sas|virtio|mmc|xenblk|ibmvscsi)$/;

/** Text in place of a result says why it is not known. */
async function readInventory(
  cluster: Cluster,
  api: KubernetesApi,
  { node, own, attachments }: { node: StepNode; own: KubernetesNode | undefined; attachments: readonly Attachment[] },
): Promise<Inventory | string> {
  if (!own) return 'it has no Node';
  const target = await dial(cluster, node.address, node.role);
  const [[machine, services], inKubernetes] = await Promise.all([
    SharedConnection.during((connection) =>
      Promise.all([
        cluster.talos.read({ ...target, connection }, [...NETWORK, 'disks', 'volumes']),
        cluster.talos.services({ ...target, connection }),
      ]),
    ),
    readNodeParts(api, own.name),
  ]);
  if (!machine.ok) return machine.reason;
  if (!services.ok) return services.reason;
  if (!inKubernetes.ok) return inKubernetes.reason;
  const { resources } = machine.value;
  const links = networkOf(resources).links.filter(({ physical, carrier }) => physical && carrier);
  const attached = attachments.filter((it) => it.node === own.name);
  return {
    bootId: own.bootId,
    parts: [
      ...links.map(({ name, mac, permanentMac }) => `the link ${permanentMac || mac || name}`),
      ...services.value.flatMap(({ id, state }) =>
        id.startsWith('ext-') && state === 'Running' ? `the service ${id}` : [],
      ),
      ...inKubernetes.value.parts,
    ],
    disks: (disksOf(resources) ?? []).flatMap(({ cdrom, transport, serial, wwid, dev_path }) =>
      !cdrom && FIXED_DISK.test(transport) ? `the disk ${serial || wwid || dev_path}` : [],
    ),
    attached: attached.length,
    unattached: attached.flatMap(({ volume, pending }) => (pending ? volume : [])),
    daemons: inKubernetes.value.daemons,
  };
}

export async function readInventories(
  cluster: Cluster,
  api: KubernetesApi,
  nodes: readonly { node: StepNode; own: KubernetesNode | undefined }[],
): Promise<GateLook['returned']> {
  if (nodes.length === 0 || isSkipped(cluster.spec.roll, 'regressions')) return [];
  const attachments = await readAttachments(api);
  return mapBounded([...nodes], INVENTORIES_AT_ONCE, async (it) => ({
    node: it.node,
    now: attachments.ok
      ? await readInventory(cluster, api, { ...it, attachments: attachments.value })
      : attachments.reason,
  }));
}

/** A volume is asked for only once it has left the node that had it. */
const DETACH_MS = 30_000;

/**
 * No volume may come to an upgraded node until the next one is drained. So that one gets its Talos only once the
 * volumes of the pods that have moved are attached.
 */
export async function awaitMovedVolumes(
  { cluster, spec, node, call }: ChangeJob,
  api: KubernetesApi,
): Promise<Look<void>> {
  const done = { done: undefined };
  if (call.kind !== 'talos' || compareReleases(call.to, call.from) <= 0 || isSkipped(spec.roll, 'regressions'))
    return done;
  const [nodes, attachments, waiting] = await Promise.all([
    readNodes(api),
    readAttachments(api),
    readNodesAwaitingVolumes(api),
  ]);
  const since = Number((cluster.memo['drainedAt'] ??= cluster.now()));
  const wait = (reason: string, problem: Problem): Wait => ({
    reason,
    budget: `${since - cluster.startedAt + toMs(spec.timeouts.cni)}ms`,
    pauseMs: 1000,
    timeout: () => problem,
  });
  if (!nodes.ok || !attachments.ok || !waiting.ok) {
    const next = 'Check that the service reaches the API, then run: firstboot up';
    return wait(
      'Kubernetes to list its volumes',
      nodeProblem('GateTimeout', node, 'was not upgraded: Kubernetes does not list its volumes', next),
    );
  }
  const upgraded = nodes.value.flatMap(({ name, osImage }) => (osImage?.includes(`(${call.to})`) ? name : []));
  const stuck = attachments.value.filter((it) => it.pending && upgraded.includes(it.node));
  const coming = cluster.now() < since + DETACH_MS && waiting.value.some((name) => upgraded.includes(name));
  if (stuck.length === 0 && !coming) return done;
  const which =
    listOf(
      stuck.map((it) => `${it.volume} to ${it.node}`),
      5,
    ) || 'the volumes of its pods';
  const evidence = `was drained and not upgraded, since Talos ${call.to} does not attach ${which}`;
  return wait(
    `Kubernetes to attach ${which}`,
    nodeProblem('NodeRegressed', node, evidence, adviceAfterRegression(call.from)),
  );
}
