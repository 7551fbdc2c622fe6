// Takes nodes out of service in Kubernetes and in the applied record, and puts them back.
import { mapBounded } from '../../adapters/each.js';
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { type NodeObject, readNode, setCordon } from '../../adapters/kubernetes/drain.js';
import { readAwakeDatabases, setHibernation, stopVolumeUsers } from '../../adapters/kubernetes/quiesce.js';
import { readClusterUid, readNodes } from '../../adapters/kubernetes/reads.js';
import { appliedRecord } from '../../adapters/store/catalog.js';
import type { AppliedRecord } from '../../domain/applied.js';
import { toMs } from '../../domain/duration.js';
import {
  adviceOnAbsence,
  holdOf,
  kubernetesNamesOf,
  notStartedProblem,
  withoutHold,
  withReleased,
} from '../../domain/hold.js';
import { type HoldStep, type KnownNode, type StepOf, stepsOf } from '../../domain/plan/steps.js';
import { listOf, nodeProblem } from '../../domain/problems.js';
import { shellWord } from '../../domain/shell-word.js';
import { askKubernetes, type Cluster, dial, type PlannedCluster, withNewBudget } from '../cluster.js';
import { drain, guardQuorum } from '../guard.js';
import { awaitedReport } from '../health/nodes.js';
import { confirmLock } from '../lock.js';
import { amendApplied } from '../records.js';
import { findNode } from '../roll/turn.js';
import { despiteOutages, type Look, poll, type Wait } from '../runtime/poll.js';
import { readKubeconfig } from '../secrets.js';
import { atApiServer } from '../upgrade/expected.js';
import { pollNodes, votersOf } from './machines.js';

const CALLS_AT_ONCE = 8;

function readOwnNode(
  cluster: Cluster,
  api: KubernetesApi,
  node: KnownNode,
): Promise<KubernetesAnswer<NodeObject | undefined>> {
  return findNode(cluster, api, { ...node, clusterAddress: node.address }, node.kubernetesName);
}

/** From here on every guard counts the node as absent, so this is itself held to the guard. */
export function recordHold(cluster: PlannedCluster, { node, running }: HoldStep): Promise<void> {
  const { name, address, role, hardware, kubernetesName } = node;
  return poll(cluster, { budget: cluster.spec.timeouts.reach }, async (): Promise<Look<void>> => {
    const risk = running && role === 'controlplane' && (await guardQuorum(cluster, node, votersOf(cluster), true));
    if (risk) return risk;
    await amendApplied(cluster, (record) => {
      const { since = new Date(cluster.now()).toISOString() } = holdOf(record.held, node) ?? {};
      const { held = [] } = withoutHold(record, node);
      return { ...record, held: [...held, { name, address, role, hardware, kubernetesName, since }] };
    });
    return { done: undefined };
  });
}

/** A node that is down is held also where Kubernetes does not answer, as in a cluster that cannot start without it. */
export function drainHeld(cluster: PlannedCluster, { node, running, drain: evicts }: HoldStep): Promise<void> {
  const wait = (reason: string): Wait => ({
    phase: 'draining',
    reason,
    timeout: (waited) =>
      nodeProblem(
        'DrainTimeout',
        node,
        `is held and cordoned, and not drained: waited ${waited} for ${reason}`,
        `Let its pods move, then run the command again. To give up, run: firstboot release ${shellWord(node.name)}`,
      ),
  });
  if (!running && cluster.plan.gates.apiDown) return Promise.resolve();
  return poll(cluster, { budget: cluster.spec.roll.drainTimeout }, () =>
    askKubernetes(cluster, async (api) =>
      drain(cluster, api, { node, found: await readOwnNode(cluster, api, node), evicts }, wait),
    ),
  );
}

/** Returns the reason for each that has failed. */
async function forEach(
  items: readonly string[],
  change: (item: string) => Promise<KubernetesAnswer<unknown>>,
): Promise<string[]> {
  const answers = await mapBounded([...items], CALLS_AT_ONCE, async (item) => ({ item, answer: await change(item) }));
  return answers.flatMap(({ item, answer }) => (answer.ok ? [] : `${item} (${answer.reason})`));
}

async function cordon(api: KubernetesApi, name: string, cordoned: boolean): Promise<KubernetesAnswer<unknown>> {
  const found = await readNode(api, name);
  return found.ok && found.value && found.value.cordoned !== cordoned ? setCordon(api, found.value, cordoned) : found;
}

/** What `start` has to undo is on record before it is done. */
async function recordShutdown(
  cluster: PlannedCluster,
  cordoned: readonly string[],
  hibernated: readonly string[],
): Promise<void> {
  const running = stepsOf(cluster.plan.steps, 'powerOff').flatMap(({ nodes }) => nodes.map((it) => ({ ...it })));
  await amendApplied(cluster, ({ shutdown: earlier, ...record }) => ({
    ...record,
    shutdown: {
      since: earlier?.since ?? new Date(cluster.now()).toISOString(),
      nodes: [...(earlier?.nodes ?? []).filter((it) => !holdOf(running, it)), ...running],
      cordoned: [...new Set([...(earlier?.cordoned ?? []), ...cordoned])],
      hibernated: [...new Set([...(earlier?.hibernated ?? []), ...hibernated])],
    },
  }));
}

/** Undefined once no pod uses a volume, and otherwise what is waited for. */
async function stopWorkloads(cluster: PlannedCluster, api: KubernetesApi): Promise<string | undefined> {
  const [nodes, databases] = await Promise.all([readNodes(api), readAwakeDatabases(api)]);
  if (!nodes.ok || !databases.ok) return `the Kubernetes API: ${[nodes, databases].find((it) => !it.ok)?.reason}`;
  const open = nodes.value.flatMap(({ name, cordoned }) => (cordoned ? [] : name));
  if (open.length + databases.value.length > 0) await recordShutdown(cluster, open, databases.value);
  const refused = [
    ...(await forEach(databases.value, (it) => setHibernation(api, it, true))),
    ...(await forEach(open, (it) => cordon(api, it, true))),
  ];
  if (refused.length > 0) return `Kubernetes to change ${listOf(refused, 5)}`;
  await confirmLock(cluster);
  const ready = new Set(nodes.value.flatMap(({ name, ready: is }) => (is ? name : [])));
  const left = await stopVolumeUsers(api, ready);
  if (!left.ok) return `the list of pods: ${left.reason}`;
  return left.value.length > 0 ? `the pods that use volumes to end: ${listOf(left.value, 5)}` : undefined;
}

/** A shutdown goes ahead whatever is still running after `roll.drainTimeout`. Returns a warning where something is. */
export async function quiesce(cluster: PlannedCluster, { inKubernetes }: StepOf<'quiesce'>): Promise<string[]> {
  const { timeouts, roll } = cluster.spec;
  await despiteOutages(cluster, timeouts.reach, () => recordShutdown(cluster, [], []));
  if (!inKubernetes) return ['Kubernetes did not answer, so its pods were stopped only by their kubelets.'];
  for (;;) {
    const reason = await despiteOutages(withNewBudget(cluster), timeouts.reach, () =>
      askKubernetes(cluster, (api) => stopWorkloads(cluster, api)),
    );
    if (!reason) return [];
    if (cluster.now() >= cluster.startedAt + toMs(roll.drainTimeout))
      return [`The shutdown went on after waiting ${roll.drainTimeout} for ${reason}.`];
    cluster.waiting({ reason });
    await cluster.sleep(1000);
  }
}

/** Returns the names of the Nodes. */
async function awaitKubelets(
  cluster: PlannedCluster,
  nodes: readonly KnownNode[],
  { ready }: { ready: boolean },
): Promise<string[]> {
  const names = new Set<string>();
  const look = async (api: KubernetesApi, node: KnownNode): Promise<string | undefined> => {
    const target = await dial(cluster, node.address, node.role);
    const [found, boot] = await Promise.all([readOwnNode(cluster, api, node), cluster.talos.bootId(target)]);
    if (boot.ok && !found.ok) return `the Kubernetes API: ${found.reason}`;
    const own = found.ok ? found.value : undefined;
    const awaited = awaitedReport(boot, own);
    if (awaited || !own) return awaited;
    names.add(own.name);
    return ready && !own.ready ? 'its Node to be Ready' : undefined;
  };
  await askKubernetes(cluster, (api) =>
    pollNodes(
      cluster,
      nodes,
      (node) => look(api, node),
      (node) => adviceOnAbsence(cluster.plan.command, node),
    ),
  );
  return [...names];
}

/** Makes changes through the Kubernetes API until none is refused, and then takes them out of the record. */
function undo(
  cluster: PlannedCluster,
  changes: (api: KubernetesApi) => Promise<string[]>,
  amend: (record: AppliedRecord) => AppliedRecord,
): Promise<void> {
  return poll(withNewBudget(cluster), { budget: cluster.spec.timeouts.cni }, async (): Promise<Look<void>> => {
    await confirmLock(cluster);
    const refused = await askKubernetes(cluster, changes);
    if (refused.length === 0) return { done: await amendApplied(cluster, amend) };
    const reason = `Kubernetes to change ${listOf(refused, 5)}`;
    const next = 'See whether an admission policy or a webhook refuses that, then run the command again.';
    return {
      reason,
      timeout: (waited) => ({ type: 'ConvergenceTimeout', message: `Waited ${waited} for ${reason}.`, next }),
    };
  });
}

async function askOwnServer<T>(
  cluster: Cluster,
  { address }: KnownNode,
  ask: (api: KubernetesApi) => Promise<KubernetesAnswer<T>>,
): Promise<KubernetesAnswer<T>> {
  return atApiServer(cluster, await readKubeconfig(cluster, cluster.spec), address, ask);
}

/** Waits for the endpoint or for a control plane's own API server. True where only its own answers. */
function isOnlyWayIn(cluster: Cluster, node: KnownNode): Promise<boolean> {
  return poll(cluster, { budget: cluster.spec.timeouts.converge }, async (): Promise<Look<boolean>> => {
    const own = await askOwnServer(cluster, node, readClusterUid);
    if ((await askKubernetes(cluster, readClusterUid)).ok) return { done: false };
    if (own.ok) return { done: true };
    const reason = `its Kubernetes API: ${own.reason}`;
    const next = adviceOnAbsence('release', node);
    return {
      reason,
      timeout: (waited) => nodeProblem('ConvergenceTimeout', node, `was awaited for ${waited}: ${reason}`, next),
    };
  });
}

export async function release(cluster: PlannedCluster, { nodes, untilStart }: StepOf<'release'>): Promise<void> {
  const amend = (record: AppliedRecord): AppliedRecord => nodes.reduce(withReleased, record);
  if (untilStart) return despiteOutages(cluster, cluster.spec.timeouts.reach, () => amendApplied(cluster, amend));
  const server = cluster.plan.gates.apiDown && nodes.find(({ role }) => role === 'controlplane');
  // The endpoint may be a dead control plane, which cannot be replaced without this one's vote. No Node need be Ready then.
  if (server && (await isOnlyWayIn(cluster, server))) {
    const uncordon = (name: string) => askOwnServer(cluster, server, (api) => cordon(api, name, false));
    return undo(cluster, () => forEach(kubernetesNamesOf(nodes), uncordon), amend);
  }
  const names = await awaitKubelets(withNewBudget(cluster), nodes, { ready: true });
  return undo(cluster, (api) => forEach(names, (it) => cordon(api, it, false)), amend);
}

/** The cordons go together, so that the first node back does not get every pod. No Node need be Ready, as a CNI may need a pod for that. */
export async function resume(cluster: PlannedCluster, { nodes }: StepOf<'resume'>): Promise<void> {
  await poll(cluster, { budget: cluster.spec.timeouts.etcd }, async (): Promise<Look<void>> => {
    const answer = await askKubernetes(cluster, readClusterUid);
    if (answer.ok) return { done: undefined };
    const reason = `the Kubernetes API: ${answer.reason}`;
    return { reason, timeout: (waited) => notStartedProblem(`Waited ${waited} for ${reason}.`) };
  });
  await awaitKubelets(withNewBudget(cluster), nodes, { ready: false });
  const held = kubernetesNamesOf(cluster.held);
  const changes = async (api: KubernetesApi): Promise<string[]> => {
    const { cordoned = [], hibernated = [] } =
      (await appliedRecord(cluster.store, cluster.spec).read()).value?.shutdown ?? {};
    // The operator's webhook answers only once its pod has been given a Node.
    return [
      ...(await forEach(
        cordoned.filter((it) => !held.includes(it)),
        (it) => cordon(api, it, false),
      )),
      ...(await forEach(hibernated, (it) => setHibernation(api, it, false))),
    ];
  };
  await undo(cluster, changes, (record) => ({ ...record, shutdown: undefined }));
}
