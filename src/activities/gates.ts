// The closing checks on etcd, the Kubernetes API and the cluster's health.
import { readClusterUid } from '../adapters/kubernetes/reads.js';
import type { HealthCheck } from '../adapters/talos/port.js';
import { recordOf } from '../domain/bootstrap/record.js';
import { refusalProblem } from '../domain/bootstrap/refusals.js';
import { toMs } from '../domain/duration.js';
import { type NodeBehind, nodesBehind, separateClusters } from '../domain/etcd.js';
import { label, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import { coreOf, type Member, membersOf, type NodeRef } from '../domain/spec/views.js';
import { askKubernetes, type Cluster, type PlannedCluster } from './cluster.js';
import { countMembers, gatherEvidence, pauseForMembers } from './evidence.js';
import { readNodesOf } from './health/nodes.js';
import { describeCheck, membersMentioned, runHealth } from './health/talosctl.js';
import { amendLedger, ledgerKey, readLedger } from './ledger.js';
import { type Look, poll } from './runtime/poll.js';

function etcdProblem({ name, reason, remedy }: NodeBehind, after = ''): Problem {
  return {
    type: 'EtcdUnresolved',
    node: name,
    message: `${reason}${after}. The cluster is not healthy, and was left as it is.`,
    next: `${remedy}. Then start again.`,
  };
}

/** Waits until each of these control planes is a voting member, and all report the same members. */
export function awaitEtcd(cluster: Cluster, voters: readonly string[] | undefined): Promise<void> {
  const controlPlanes = membersOf(cluster.spec).filter(
    ({ name, role }) => role === 'controlplane' && (voters?.includes(name) ?? true),
  );
  const clusterAddresses = new Map(controlPlanes.map(({ address, clusterAddress }) => [address, clusterAddress]));
  let begun = false;
  const pause = (ms: number): Promise<void> =>
    begun ? pauseForMembers(cluster, { controlPlanes, wanted: controlPlanes.length, ms }) : cluster.sleep(ms);
  return poll(cluster, { budget: cluster.spec.timeouts.etcd, pause }, async (): Promise<Look<void>> => {
    // Just after a bootstrap the others are still joining, and a full look would only find that out at more cost.
    const joining = !begun && (await countMembers(cluster, controlPlanes)) < controlPlanes.length;
    begun = true;
    if (joining) await pause(0);
    const evidence = await gatherEvidence(cluster, controlPlanes);
    const split = separateClusters(evidence);
    if (split) {
      const reason = `the control planes form separate etcd clusters: ${split}`;
      throw new ProblemError(
        refusalProblem({ row: 3, action: 'refuse', type: 'SplitBrain', reason }, { state: 'absent', version: 0 }),
      );
    }
    const [first, ...rest] = nodesBehind(evidence, clusterAddresses);
    if (!first) return { done: undefined };
    const all = [first, ...rest];
    throwIfAny(all.filter(({ final }) => final).map((it) => etcdProblem(it)));
    return {
      reason: `every control plane to vote in etcd: ${all.map(({ reason }) => reason).join('; ')}`,
      nodes: all.map(({ name, reason }) => [name, `its vote in etcd: ${reason}`]),
      timeout: (waited) => [
        etcdProblem(first, ` after ${waited}`),
        ...rest.map((it) => etcdProblem(it, ` after ${waited}`)),
      ],
    };
  });
}

export const KUBECONFIG_IS_STORED = 'The kubeconfig is stored.';

/** Waits for the Kubernetes API, and records which cluster it is. Returns warnings. */
export function awaitKubernetes(cluster: PlannedCluster): Promise<string[]> {
  const { spec, identity } = cluster;
  return poll(cluster, { budget: spec.timeouts.cni }, async (): Promise<Look<string[]>> => {
    const uid = await askKubernetes(cluster, readClusterUid);
    if (!uid.ok) {
      const reason = `the Kubernetes API at ${identity.endpoint}: ${uid.reason}`;
      const next =
        'Check that the service reaches that endpoint and that it leads to the control planes, then start again.';
      return {
        reason,
        timeout: (waited) => ({
          type: 'CniTimeout',
          message: `Waited ${waited} for ${reason}. ${KUBECONFIG_IS_STORED}`,
          next,
        }),
      };
    }
    const key = ledgerKey(cluster);
    await amendLedger(cluster, key, (record) =>
      record.state === 'confirmed' && !record.kubeSystemUid ? { ...record, kubeSystemUid: uid.value } : undefined,
    );
    const recorded = recordOf(await readLedger(cluster, key))?.kubeSystemUid ?? uid.value;
    if (recorded === uid.value) return { done: [] };
    return {
      done: [
        `This is not the cluster that the ledger records: its kube-system UID is ${uid.value}, not ${recorded}. It was replaced under the same secrets.`,
      ],
    };
  });
}

/** Talos looks every 5 s, so a shorter run could end before its first answer. */
const LEAST_WAIT_MS = 6000;

function unhealthy(check: HealthCheck, members: readonly Member[], through: NodeRef, waited: string): Problem {
  const [first] = membersMentioned(check, members);
  return {
    type: 'ClusterUnhealthy',
    ...(first && { node: first.name }),
    message: `talosctl health waited ${waited} for ${describeCheck(check, members)}. The kubeconfig is stored.`,
    next: `See its full reason with: talosctl health -e ${through.address} -n ${through.address}. Then start again.`,
  };
}

/** Runs `talosctl health` until it passes. Only a check that Talos reports as failing makes the cluster unhealthy. */
export function checkHealth(cluster: Cluster, undeclared: readonly Member[]): Promise<void> {
  const core = coreOf(cluster.spec);
  // It fails unless its lists hold every Kubernetes node, declared or not.
  const members = [...membersOf(cluster.spec), ...undeclared];
  let turn = core.controlPlanes.findIndex(({ name }) => name === core.bootstrapNode);
  // Talos 1.12 ends a check at its own limit, whatever the time allowed, so the command may have to run again.
  return poll(cluster, { budget: core.timeouts.health, leastMs: 1000 }, async (): Promise<Look<void>> => {
    const credentials = await cluster.credentials();
    const through = core.controlPlanes[turn % core.controlPlanes.length] ?? { name: core.bootstrapNode, address: '' };
    const listed = await askKubernetes(cluster, (api) => readNodesOf(cluster, core, api, members));
    const nodes = listed.ok ? listed.value : [];
    const waitMs = Math.max(LEAST_WAIT_MS, cluster.startedAt + toMs(core.timeouts.health) - cluster.now());
    const result = await runHealth(cluster, core, credentials, { through, members, nodes, waitMs });
    if (result.verdict === 'healthy') return { done: undefined };
    if (result.verdict === 'unhealthy') {
      return {
        reason: describeCheck(result, members),
        timeout: (waited) => unhealthy(result, members, through, waited),
      };
    }
    turn += 1;
    const reason = `a verdict from talosctl health through ${label(through)}: ${result.reason}`;
    const next =
      'That says nothing about the cluster. Check that the service reaches the control planes, then start again.';
    return {
      reason,
      timeout: (waited) => ({ type: 'HealthInconclusive', message: `Waited ${waited} for ${reason}.`, next }),
    };
  });
}
