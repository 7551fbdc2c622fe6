// What follows once etcd runs from the snapshot.
import { mapBounded, NODES_AT_ONCE } from '../../adapters/each.js';
import { readClusterUid, readNodes } from '../../adapters/kubernetes/reads.js';
import { deleteNode } from '../../adapters/kubernetes/removal.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import type { ServiceStatus } from '../../adapters/talos/services.js';
import { toMs } from '../../domain/duration.js';
import { label, listOf, ProblemError } from '../../domain/problems.js';
import { restoreCommand, restoreFailed } from '../../domain/restore/decision.js';
import { controlPlanesOf, membersOf } from '../../domain/spec/views.js';
import { askKubernetes, type Cluster, dial } from '../cluster.js';
import { gatherEvidence } from '../evidence.js';
import { confirmLock } from '../lock.js';
import { dropGone } from '../records.js';
import { despiteOutages, type Look, poll } from '../runtime/poll.js';
import { endRestore } from './recover.js';
import type { Restoring } from './wipe.js';

const STALE_CONTROLLERS =
  'Pods that watch Kubernetes, such as operators and the CNI, may still hold state from after the snapshot. Restart them, or reboot the workers.';

/** A control plane tries to join for 30 minutes, and again only after a reboot. Whoever is left is awaitEtcd's to name. */
export function wakeControlPlanes(cluster: Restoring): Promise<void> {
  const { spec } = cluster;
  const rebooted = new Set<string>();
  return despiteOutages(cluster, spec.timeouts.reach, async () => {
    for (const end = cluster.now() + toMs(spec.timeouts.reach); cluster.now() < end; await cluster.sleep(500)) {
      const evidence = await gatherEvidence(cluster, controlPlanesOf(spec));
      const asleep = evidence.filter((it) => it.state === 'empty' && it.gaveUpJoining);
      if (asleep.length === 0) return;
      cluster.waiting({ reason: `${listOf(asleep.map(label))} to reboot, having given up joining etcd` });
      for (const { address } of asleep.filter((it) => !rebooted.has(it.address))) {
        await confirmLock(cluster);
        if (!(await cluster.talos.reboot(await dial(cluster, address))).ok) return;
        rebooted.add(address);
      }
    }
  });
}

export interface ReadBack {
  kubeSystemUid: string;
  warnings: string[];
}

/**
 * Proves that Kubernetes is the snapshot's, and deletes the Nodes that came back with it although their machines have
 * left the cluster since.
 */
export function readBackCluster(cluster: Restoring): Promise<ReadBack> {
  const { spec, order } = cluster;
  const members = membersOf(spec);
  const { id, kubeSystemUid: expected } = order.snapshot;
  const waitFor = (cause: string): Look<never> => ({
    reason: `the Kubernetes API: ${cause}`,
    timeout: (waited) =>
      restoreFailed(
        `etcd runs from the snapshot. Waited ${waited} for the Kubernetes API: ${cause}.`,
        `Check that the service reaches the cluster's endpoint, then run: ${restoreCommand(id)}`,
      ),
  });
  return poll(cluster, { budget: spec.timeouts.cni }, () =>
    askKubernetes(cluster, async (api): Promise<Look<ReadBack>> => {
      const [uid, nodes] = await Promise.all([readClusterUid(api), readNodes(api)]);
      if (!uid.ok) return waitFor(uid.reason);
      if (!nodes.ok) return waitFor(nodes.reason);
      if (expected !== undefined && uid.value !== expected) {
        await endRestore(cluster);
        const message = `etcd runs, but not from the snapshot: its kube-system UID is ${uid.value}, and the snapshot's is ${expected}.`;
        throw new ProblemError(
          restoreFailed(
            message,
            `Make sure that nothing else bootstraps it, then run: ${restoreCommand(id)} --replace-running`,
          ),
        );
      }
      await confirmLock(cluster);
      const recorded = await dropGone(cluster, order.gone);
      const known = [...members.flatMap((it) => [it.address, it.clusterAddress]), ...(recorded ?? [])];
      const strangers = nodes.value.filter(({ addresses }) => !addresses.some((it) => known.includes(it)));
      const deleted: string[] = [];
      for (const { name, addresses } of strangers) {
        if (!recorded && !addresses.some((it) => order.gone.includes(it))) continue;
        // A machine that still answers as ours is a member, whatever the record says.
        const answers = await Promise.all(
          addresses.map(async (it) => cluster.talos.read(await dial(cluster, it, 'worker'), ['machineStatus'])),
        );
        if (addresses.length === 0 || answers.some(({ ok }) => ok)) continue;
        const answer = await deleteNode(api, name);
        if (!answer.ok) return waitFor(answer.reason);
        deleted.push(name);
      }
      const cordoned = nodes.value.filter((it) => it.cordoned && !deleted.includes(it.name)).map(({ name }) => name);
      const warnings = [
        expected === undefined && 'The backup records no kube-system UID, so that could not be compared.',
        deleted.length > 0 &&
          `The snapshot had Nodes whose machines have left the cluster, which were deleted: ${listOf(deleted)}.`,
        cordoned.length > 0 &&
          `Cordoned in the snapshot, and so now: ${listOf(cordoned)}. Undo that with: kubectl uncordon`,
      ];
      return { done: { kubeSystemUid: uid.value, warnings: warnings.filter((it) => typeof it === 'string') } };
    }),
  );
}

async function kubeletOf(cluster: Cluster, target: AuthenticatedTarget): Promise<ServiceStatus | string> {
  const services = await cluster.talos.services(target);
  return services.ok
    ? (services.value.find(({ id }) => id === 'kubelet') ?? 'it has not started its kubelet')
    : services.reason;
}

/** Returns why not, unless the kubelet has been seen to start again. */
async function restartKubelet(
  cluster: Cluster,
  target: AuthenticatedTarget,
  budgetMs: number,
): Promise<string | undefined> {
  let before: number | undefined;
  let reason = '';
  for (const end = cluster.now() + budgetMs; cluster.now() < end; await cluster.sleep(250)) {
    const kubelet = await kubeletOf(cluster, target);
    if (typeof kubelet === 'string') reason = kubelet;
    else if (before !== undefined) {
      if (kubelet.changedAt !== before && kubelet.state === 'Running') return undefined;
      reason = `its kubelet is not back: ${kubelet.reason}`;
    } else {
      await confirmLock(cluster, 1000);
      const result = await cluster.talos.restartKubelet(target);
      if (result.outcome === 'accepted') before = kubelet.changedAt;
      else reason = result.reason;
    }
  }
  return reason;
}

/**
 * A snapshot takes etcd's revision back, so a watcher keeps what it saw after it. This restarts the workers' kubelets,
 * and ends the restore. The control planes have all booted since they held etcd.
 */
export function restartKubelets(
  cluster: Restoring,
  names: readonly string[],
): Promise<{ restarted: string[]; warnings: string[] }> {
  const { spec } = cluster;
  const workers = spec.nodes.filter(({ name }) => names.includes(name));
  return despiteOutages(cluster, spec.timeouts.reach, async () => {
    const failures = await mapBounded(workers, NODES_AT_ONCE, async ({ address }) =>
      restartKubelet(cluster, await dial(cluster, address, 'worker'), toMs(spec.timeouts.reach)),
    );
    await endRestore(cluster);
    const missed = workers.flatMap((node, index) =>
      failures[index] === undefined ? [] : [`${label(node)}: ${failures[index]}`],
    );
    return {
      restarted: workers.filter((_, index) => failures[index] === undefined).map(({ name }) => name),
      warnings: [
        ...(missed.length > 0 ? [`These kubelets were not restarted, so reboot their nodes: ${listOf(missed)}.`] : []),
        ...(workers.length > 0 ? [STALE_CONTROLLERS] : []),
      ],
    };
  });
}
