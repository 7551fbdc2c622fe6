// The gates between two turns: what the last one has left undone, and whether the next may begin.
import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readHealth } from '../../adapters/kubernetes/health.js';
import { readClusterUid } from '../../adapters/kubernetes/reads.js';
import { turnRecord } from '../../adapters/store/catalog.js';
import { formatDuration, toMs } from '../../domain/duration.js';
import type { Objection } from '../../domain/gates/health.js';
import {
  DEFAULT_GATE_TIMEOUT,
  DEFAULT_SOAK,
  describeObjections,
  type GateLook,
  gateProblems,
  isDown,
  isSkipped,
  lastCopyProblems,
  type NextNode,
  type NodeObjection,
  objections,
} from '../../domain/gates/judge.js';
import { type GatedStep, gatedWith, isGated, nextNode } from '../../domain/gates/steps.js';
import type { TurnRecord } from '../../domain/gates/turn.js';
import { groupsOf } from '../../domain/group.js';
import { holdOf, kubernetesNamesOf } from '../../domain/hold.js';
import { unreachableProblem } from '../../domain/plan/nodes.js';
import { type PlanStep, stepNode, stepsOf } from '../../domain/plan/steps.js';
import { label, listOf, type Problem, throwIfAny } from '../../domain/problems.js';
import { type KubernetesNode, matchNodes } from '../../domain/readiness.js';
import { membersOf, type NodeRef } from '../../domain/spec/views.js';
import { UPGRADE_RULES } from '../../domain/upgrade/talos-guards.js';
import type { StepRef } from '../authority.js';
import { askKubernetes, type Cluster, type PlannedCluster } from '../cluster.js';
import { readNodesOf } from '../health/nodes.js';
import { confirmLock } from '../lock.js';
import { despiteOutages, type Look, poll, type Wait } from '../runtime/poll.js';
import { readInventories } from './inventory.js';

/** A look lists every workload and volume. */
const LOOK_EVERY_MS = 1000;

/** A record of an earlier cluster under this name says nothing of the one that runs. */
export async function lookAtGates(
  cluster: Cluster,
  api: KubernetesApi,
  { uid, nodes }: { uid: string; nodes: readonly KubernetesNode[] },
  record: TurnRecord | undefined,
): Promise<GateLook> {
  const { spec } = cluster;
  const last = record?.state === 'open' && record.kubeSystemUid === uid ? record : undefined;
  const { declared } = matchNodes(
    membersOf(spec).filter((it) => last?.nodes[it.name]?.before && !holdOf(cluster.held, it)),
    nodes,
  );
  const [health, returned] = await Promise.all([
    readHealth(api, spec.roll.gates),
    readInventories(
      cluster,
      api,
      declared.map(({ member, node }) => ({ node: stepNode(member), own: node })),
    ),
  ]);
  return { health, held: kubernetesNamesOf(cluster.held), last, returned };
}

/** The Ceph clusters whose status is no newer than this activity's first look, which came after the last turn. */
function staleCeph({ memo, spec }: Cluster, { health }: GateLook, next: readonly NextNode[]): Objection[] {
  if (isSkipped(spec.roll, 'ceph') || (next.length > 0 && next.every(isDown))) return [];
  return health.ceph.flatMap(({ id, health: state, lastChecked = '' }): Objection[] => {
    const stale = state !== 'HEALTH_ERR' && (memo[id] ??= lastChecked) === lastChecked;
    return stale ? [{ gate: 'ceph', reason: `${id} has not been checked again by Rook`, unknown: true }] : [];
  });
}

/** A node that has its turn again is still held to what it had before its first. */
function nextRecord(
  cluster: PlannedCluster,
  { health, last }: GateLook,
  found: GateLook['returned'],
  turn: readonly (NextNode & { step: GatedStep })[],
): Pick<TurnRecord, 'available' | 'nodes' | 'soakMs'> {
  const { spec, plan } = cluster;
  const staying = turn.flatMap(({ step, own }) => (step.kind === 'update' ? { step, node: step.node, own } : []));
  // The extensions that a plan takes away take their services, devices and drivers with them.
  const stripped = spec.acknowledge?.includes(UPGRADE_RULES.extensions)
    ? stepsOf(plan.steps, 'pull').flatMap(({ nodes, talos }) => (talos?.schematics ? nodes : []))
    : [];
  const nodes = staying.map(({ node: { name }, step }) => {
    const now = found.find(({ node }) => node.name === name)?.now;
    const before = last?.nodes[name]?.before ?? (typeof now === 'object' ? now : undefined);
    const talos = last?.nodes[name]?.talos ?? step.talos?.from;
    return [
      name,
      { before: before && stripped.includes(name) ? { ...before, parts: [], daemons: {} } : before, talos },
    ] as const;
  });
  const firsts = groupsOf(
    stepsOf(plan.steps, 'update').filter(({ talos }) => talos),
    ({ node }) => node.role,
  );
  const soaks = firsts.some(([first]) => staying.some(({ step }) => step === first));
  return {
    available: Object.fromEntries(
      health.workloads.map(({ id, available, wanted }) => [
        id,
        Math.max(available, Math.min(wanted, last?.available[id] ?? 0)),
      ]),
    ),
    nodes: Object.fromEntries(nodes),
    soakMs: soaks ? toMs(spec.roll.soak ?? DEFAULT_SOAK) : 0,
  };
}

function knownName({ plan }: PlannedCluster, { address }: NodeRef): string | undefined {
  const leaving = 'departures' in plan ? plan.departures.find(({ member }) => member.address === address) : undefined;
  if (!leaving) return plan.nodes.find((it) => it.address === address)?.kubernetesName;
  return ('kubernetesName' in leaving.presence && leaving.presence.kubernetesName) || leaving.member.kubernetesName;
}

/**
 * Waits until the cluster has all that it had before the last turn, and then until the step's nodes may go down, and
 * records what it has then. With `closing`, no turn follows.
 */
export function passGates(
  cluster: PlannedCluster,
  step: PlanStep,
  input: StepRef & { closing?: boolean },
): Promise<void> {
  const { spec, plan, store } = cluster;
  const steps = isGated(step) && !input.closing ? gatedWith(plan.steps, step) : [];
  const passedFor = `${cluster.runId} ${cluster.lock?.plan} ${input.step}`;
  const names = listOf(steps.map(({ node }) => label(node)));
  const stored = turnRecord(store, spec);
  const budget = spec.timeouts.gate ?? DEFAULT_GATE_TIMEOUT;
  const waitFor = (held: readonly NodeObjection[], last: TurnRecord | undefined, within?: string): Wait => ({
    phase: 'gates',
    reason: `the gates: ${describeObjections(held)}`,
    budget: within,
    timeout: (waited) => {
      const lead = `Waited ${waited} for the gates${names ? `, which hold ${names}` : ' after the last node'}`;
      return gateProblems(held, last, lead) as [Problem, ...Problem[]];
    },
  });

  const look = async (api: KubernetesApi): Promise<Look<void>> => {
    const { value: record, version } = await stored.read();
    if (steps.length > 0 ? record?.passedFor === passedFor : record?.state !== 'open') return { done: undefined };
    const [uid, listed] = await Promise.all([readClusterUid(api), readNodesOf(cluster, spec, api, membersOf(spec))]);
    if (!uid.ok || !listed.ok) {
      // Kubernetes was down before the run, and a control plane's turn may be what brings it back.
      if (plan.gates.apiDown && steps.every(({ node }) => node.role === 'controlplane')) return { done: undefined };
      const reason = `the Kubernetes API cannot be read: ${!uid.ok ? uid.reason : !listed.ok && listed.reason}`;
      const next = 'Check that the service reaches the API, then run the command again.';
      const timeout = (waited: string): Problem => ({
        type: 'GateTimeout',
        message: `Waited ${waited} for the gates: ${reason}.`,
        next,
      });
      return { phase: 'gates', reason: `the gates: ${reason}`, budget: spec.roll.drainTimeout, timeout };
    }
    const seen = await lookAtGates(cluster, api, { uid: uid.value, nodes: listed.value }, record);
    const { last } = seen;
    const turn = steps.map((it) => ({ ...nextNode(it, knownName(cluster, it.node), listed.value), step: it }));
    throwIfAny(lastCopyProblems(seen.health, spec.roll, turn));
    const held = [...objections(seen, spec.roll, turn), ...staleCeph(cluster, seen, turn)];
    // A node that goes back has nothing to prove first.
    const soakMs = last && !turn.some(({ node, downgrades }) => downgrades || last.nodes[node.name]) ? last.soakMs : 0;
    const regressed = held.some(({ gate, unknown }) => gate === 'regressions' && !unknown);
    if (held.length > 0) return waitFor(held, last, regressed ? `${soakMs + toMs(spec.timeouts.cni)}ms` : undefined);
    const soakLeft = cluster.startedAt + soakMs - cluster.now();
    if (soakLeft > 0) {
      const reason = `${listOf(Object.keys(last?.nodes ?? {}))} to run its new Talos for ${formatDuration(soakMs)}`;
      return { ...waitFor([], last, `${soakMs + toMs(budget)}ms`), phase: 'soak', reason, pauseMs: soakLeft };
    }
    const compared = turn.flatMap(({ step: it, own }) =>
      it.kind === 'update' && !it.movesFrom && own?.ready ? { node: it.node, own } : [],
    );
    const found = await readInventories(cluster, api, compared);
    // Without what it has now, nothing could tell what its turn has cost it.
    const [unread] = found.flatMap(({ node, now }) => (typeof now === 'string' ? { node, now } : []));
    if (unread) {
      const since = Number((cluster.memo['unreadAt'] ??= cluster.now())) - cluster.startedAt;
      const reason = `${label(unread.node)} to tell what works on it: ${unread.now}`;
      const within = `${since + toMs(spec.timeouts.reach)}ms`;
      return { phase: 'gates', reason, budget: within, timeout: () => unreachableProblem(unread.node, unread.now) };
    }
    const next = nextRecord(cluster, seen, found, turn);
    const state = Object.keys(next.nodes).length > 0 ? 'open' : 'closed';
    const kept = state === 'open' ? next : { ...next, available: {} };
    await confirmLock(cluster);
    const written = await stored.write(
      { formatVersion: 1, state, passedFor, kubeSystemUid: uid.value, ...kept },
      version,
    );
    return written ? { done: undefined } : look(api);
  };

  if (!plan.gates.etcd) return Promise.resolve();
  return poll(cluster, { budget, leastMs: LOOK_EVERY_MS }, () => askKubernetes(cluster, look));
}

/** The machine that takes a node's place is not held to what the old one had, nor the cluster to what ran on it. */
export async function forgetTurnOf(cluster: Cluster, name: string): Promise<void> {
  await despiteOutages(cluster, cluster.spec.timeouts.reach, () =>
    turnRecord(cluster.store, cluster.spec).update((record) => {
      if (record?.state !== 'open') return undefined;
      const { [name]: _, ...nodes } = record.nodes;
      return { ...record, nodes, available: {}, state: Object.keys(nodes).length > 0 ? 'open' : 'closed' };
    }),
  );
}
