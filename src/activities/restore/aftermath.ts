// What follows once etcd runs from the snapshot.
import { mapBounded } from '../../adapters/each.js';
import { readClusterUid, readNodes } from '../../adapters/kubernetes/reads.js';
import { deleteNode } from '../../adapters/kubernetes/removal.js';
import { appliedRecord } from '../../adapters/store/catalog.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import type { ServiceStatus } from '../../adapters/talos/services.js';
import { toMs } from '../../domain/duration.js';
import { label, listOf, ProblemError } from '../../domain/problems.js';
import { restoreCommand, restoreFailed } from '../../domain/restore/decision.js';
import type { Member, NodeRef } from '../../domain/spec/views.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget, target as nodeTarget, withKubernetes } from '../node/calls.js';
import { despiteOutages, type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import { endRestore } from './recover.js';
import type { RestoreJob } from './situation.js';

const NODES_AT_ONCE = 32;

/** A control plane tries to join for 30 minutes, and again only after a reboot. Whoever is left is awaitEtcd's to name. */
export function wakeControlPlanes(step: Step, { core }: RestoreJob): Promise<void> {
  const rebooted = new Set<string>();
  return despiteOutages(step, core.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, core);
    for (const end = step.now() + toMs(core.timeouts.reach); step.now() < end; await step.sleep(500)) {
      const evidence = await gatherEvidence(step, core, credentials, core.controlPlanes);
      const asleep = evidence.filter((it) => it.state === 'empty' && it.gaveUpJoining);
      if (asleep.length === 0) return;
      step.waiting({ reason: `${listOf(asleep.map(label))} to reboot, having given up joining etcd` });
      for (const { address } of asleep.filter((it) => !rebooted.has(it.address))) {
        await confirmLock(step);
        if (!(await step.talos.reboot(controlTarget(step, core, address, credentials))).ok) return;
        rebooted.add(address);
      }
    }
  });
}

/** The addresses of the machines that are members now. Those that are gone leave the applied record. */
async function dropGone(step: Step, { core, identity, order }: RestoreJob): Promise<string[] | undefined> {
  const isGone = ({ address }: NodeRef): boolean => order.gone.includes(address);
  const { value } = await appliedRecord(step.store, core).update((stored) =>
    stored?.members.some(isGone) ? { ...stored, members: stored.members.filter((it) => !isGone(it)) } : undefined,
  );
  return value?.idHash === identity.idHash ? value.members.map(({ address }) => address) : undefined;
}

export interface ReadBack {
  kubeSystemUid: string;
  warnings: string[];
}

/**
 * Proves that Kubernetes is the snapshot's, and deletes the Nodes that came back with it although their machines have
 * left the cluster since.
 */
export function readBackCluster(step: Step, job: RestoreJob & { members: Member[] }): Promise<ReadBack> {
  const { core, order, members } = job;
  const { id, kubeSystemUid: expected } = order.snapshot;
  const waitFor = (cause: string): Look<never> => ({
    reason: `the Kubernetes API: ${cause}`,
    timeout: (waited) =>
      restoreFailed(
        `etcd runs from the snapshot. Waited ${waited} for the Kubernetes API: ${cause}.`,
        `Check that the worker reaches the cluster's endpoint, then run: ${restoreCommand(id)}`,
      ),
  });
  return poll(step, { budget: core.timeouts.cni }, () =>
    withKubernetes(step, core, async (api): Promise<Look<ReadBack>> => {
      const [uid, nodes] = await Promise.all([readClusterUid(api), readNodes(api)]);
      if (!uid.ok) return waitFor(uid.reason);
      if (!nodes.ok) return waitFor(nodes.reason);
      if (expected !== undefined && uid.value !== expected) {
        await endRestore(step, job);
        const message = `etcd runs, but not from the snapshot: its kube-system UID is ${uid.value}, and the snapshot's is ${expected}.`;
        throw new ProblemError(
          restoreFailed(
            message,
            `Make sure that nothing else bootstraps it, then run: ${restoreCommand(id)} --replace-running`,
          ),
        );
      }
      await confirmLock(step);
      const { credentials } = await readTalosconfig(step, core);
      const recorded = await dropGone(step, job);
      const known = [...members.flatMap((it) => [it.address, it.clusterAddress]), ...(recorded ?? [])];
      const strangers = nodes.value.filter(({ addresses }) => !addresses.some((it) => known.includes(it)));
      const deleted: string[] = [];
      for (const { name, addresses } of strangers) {
        if (!recorded && !addresses.some((it) => order.gone.includes(it))) continue;
        // A machine that still answers as ours is a member, whatever the record says.
        const answers = await Promise.all(
          addresses.map((it) => step.talos.read(nodeTarget(step, core, it, credentials), ['machineStatus'])),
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

async function kubeletOf(step: Step, target: AuthenticatedTarget): Promise<ServiceStatus | string> {
  const services = await step.talos.services(target);
  return services.ok
    ? (services.value.find(({ id }) => id === 'kubelet') ?? 'it has not started its kubelet')
    : services.reason;
}

/** Returns why not, unless the kubelet has been seen to start again. */
async function restartKubelet(step: Step, target: AuthenticatedTarget, budgetMs: number): Promise<string | undefined> {
  let before: number | undefined;
  let reason = '';
  for (const end = step.now() + budgetMs; step.now() < end; await step.sleep(250)) {
    const kubelet = await kubeletOf(step, target);
    if (typeof kubelet === 'string') reason = kubelet;
    else if (before !== undefined) {
      if (kubelet.changedAt !== before && kubelet.state === 'Running') return undefined;
      reason = `its kubelet is not back: ${kubelet.reason}`;
    } else {
      await confirmLock(step, 1000);
      const result = await step.talos.restartKubelet(target);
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
  step: Step,
  job: RestoreJob & { workers: NodeRef[] },
): Promise<{ restarted: string[]; warnings: string[] }> {
  const { core, workers } = job;
  return despiteOutages(step, core.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, core);
    const failures = await mapBounded(workers, NODES_AT_ONCE, ({ address }) =>
      restartKubelet(step, nodeTarget(step, core, address, credentials), toMs(core.timeouts.reach)),
    );
    await endRestore(step, job);
    const missed = workers.flatMap((node, index) =>
      failures[index] === undefined ? [] : [`${label(node)}: ${failures[index]}`],
    );
    return {
      restarted: workers.filter((_, index) => failures[index] === undefined).map(({ name }) => name),
      warnings:
        missed.length > 0 ? [`These kubelets were not restarted, so reboot their nodes: ${listOf(missed)}.`] : [],
    };
  });
}
