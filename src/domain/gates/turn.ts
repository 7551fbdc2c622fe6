// What the cluster had before the last turn, which it must have again before the next.
import { z } from 'zod';
import type { Workload } from './health.js';

const inventorySchema = z.object({
  bootId: z.string().optional(),
  /** Links, extension services, extended resources and CSI drivers that work, each as a message names it. */
  parts: z.array(z.string()),
  disks: z.array(z.string()),
  /** The volumes that Kubernetes has attached. Each may show as a disk, which goes with its pod. */
  attached: z.int(),
  /** Those of them that are not attached yet. */
  unattached: z.array(z.string()),
  /** By DaemonSet, the containers of its ready pod. */
  daemons: z.record(z.string(), z.string()),
});

/** It is in the store, so that a run which starts after a failure or a crash is held as this one was. */
export const turnRecordSchema = z.object({
  formatVersion: z.literal(1),
  /** `closed` once all was seen to be back. */
  state: z.enum(['open', 'closed']),
  /** The run, plan and step whose gates were passed. */
  passedFor: z.string(),
  kubeSystemUid: z.string(),
  /** By workload. */
  available: z.record(z.string(), z.int()),
  /** By name in the spec. `talos` is the version that it had, where the turn gives it another. */
  nodes: z.record(z.string(), z.object({ before: inventorySchema.optional(), talos: z.string().optional() })),
  soakMs: z.number(),
});

export type Inventory = z.output<typeof inventorySchema>;
export type TurnRecord = z.output<typeof turnRecordSchema>;

/** What a node had and has no longer. A DaemonSet that has all its pods is no longer meant for this node. */
export function lostSince(before: Inventory, now: Inventory, workloads: readonly Workload[]): string[] {
  const short = new Set(workloads.flatMap(({ id, wanted, available }) => (available < wanted ? id : [])));
  const disks = before.disks.filter((it) => !now.disks.includes(it));
  const daemons = Object.entries(before.daemons).flatMap(([id, containers]) => {
    // A pod shows as ready after a reboot until the kubelet has reported on it.
    const stale = now.bootId !== before.bootId && containers !== '' && now.daemons[id] === containers;
    return stale || (now.daemons[id] === undefined && short.has(id)) ? `its pod of ${id}` : [];
  });
  return [
    ...before.parts.filter((it) => !now.parts.includes(it)),
    ...(disks.length > before.attached ? disks : []),
    ...daemons,
    ...now.unattached
      .filter((it) => !before.unattached.includes(it))
      .map((name) => `the volume ${name}, which does not attach`),
  ];
}
