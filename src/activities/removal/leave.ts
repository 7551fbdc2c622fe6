// One machine's way out of Kubernetes and etcd. Each activity goes by the machines alone, so it resumes anywhere.
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readNode } from '../../adapters/kubernetes/drain.js';
import { readClusterUid, readNodes } from '../../adapters/kubernetes/reads.js';
import { deleteNode } from '../../adapters/kubernetes/removal.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { ChangeResult } from '../../adapters/talos/change.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { hostAndPort } from '../../domain/address.js';
import type { AppliedMember } from '../../domain/applied.js';
import { stalePlanProblem } from '../../domain/plan/held.js';
import type { RemovalPlan } from '../../domain/plan/plan.js';
import type { LeaveStep } from '../../domain/plan/steps.js';
import { label, nodeProblem, ProblemError, type ProblemType } from '../../domain/problems.js';
import { declaredMembers } from '../../domain/removal/candidates.js';
import { nodesOf } from '../../domain/removal/presence.js';
import { decideLeave, type LeaveDecision } from '../../domain/removal/quorum.js';
import type { Departure, Presence } from '../../domain/removal/types.js';
import type { RollRecord } from '../../domain/roll/record.js';
import { askKubernetes, type Cluster, dial, type PlannedCluster, withShortCalls } from '../cluster.js';
import { countVotes, drain, guardedCall } from '../guard.js';
import { confirmLock } from '../lock.js';
import { locate } from '../machine.js';
import { stopwatch } from '../runtime/context.js';
import { type Look, poll, type Wait } from '../runtime/poll.js';

export interface LeaveJob
  extends Pick<Departure, 'member' | 'action' | 'wipeDisks'>, Pick<RemovalPlan, 'isEndpoint' | 'again'> {
  cluster: Cluster;
  /** Missing where the whole cluster goes, so that there is no quorum to keep. */
  survivors: AppliedMember[] | undefined;
  /** The nodes that stay, whose Nodes are never taken for this machine's. */
  neighbours: AppliedMember[];
  /** A new member follows, which etcd takes only while every voter is up. */
  replacing: boolean;
  /** How many machines are waited for at once. */
  atOnce?: number;
}

export function leaveJob(cluster: PlannedCluster, { kind, node }: LeaveStep): LeaveJob {
  const { spec, plan } = cluster;
  const departure =
    'departures' in plan ? plan.departures.find(({ member }) => member.address === node.address) : undefined;
  if (!departure || !('departures' in plan)) throw new ProblemError(stalePlanProblem('approved'));
  const { isEndpoint, again, survivors, departures } = plan;
  const replacing = plan.command === 'replace';
  const staying = kind === 'reset' ? [] : declaredMembers(spec, { members: [] });
  const neighbours = staying.filter(({ name }) => !replacing || name !== node.name);
  return {
    cluster,
    ...departure,
    isEndpoint,
    again,
    replacing,
    neighbours,
    survivors: kind === 'reset' ? undefined : survivors,
    atOnce: departures.length,
  };
}

export interface LeaveContext extends LeaveJob {
  target: AuthenticatedTarget;
  /** How old this look has grown. */
  age: () => number;
}

export function pollLeave<T>(job: LeaveJob, look: (context: LeaveContext) => Promise<Look<T>>): Promise<T> {
  const { cluster, member, atOnce = 1 } = job;
  return poll(cluster, { budget: cluster.spec.timeouts.reach, leastMs: Math.max(200, 3 * atOnce) }, async () =>
    look({ ...job, target: await dial(cluster, member.address, member.role), age: stopwatch(cluster) }),
  );
}

/** `reason` completes "waiting for". */
export function notOutYet(
  { member, again }: LeaveJob,
  type: ProblemType,
  phase: string,
  reason: string,
  advice: string,
): Wait {
  const next = `${advice}, then run: ${again}`;
  return {
    phase,
    reason,
    timeout: (waited) => nodeProblem(type, member, `is not out yet: waited ${waited} for ${reason}`, next),
  };
}

/**
 * The record that a roll keeps of this address. Open, it has `up` lift the cordon if the file is reverted. With a
 * `call` it has every other guard count this member as on its way down: in that boot, or in any if it names none.
 */
export async function writeRollRecord(
  { cluster, member }: Pick<LeaveJob, 'cluster' | 'member'>,
  state: RollRecord['state'],
  call?: { bootId?: string },
): Promise<void> {
  const sent = call && ({ what: 'reboot', at: cluster.now(), ...call } as const);
  await rollRecord(cluster.store, cluster.spec, member).update((stored) =>
    state === (stored?.state ?? 'closed') && !sent
      ? undefined
      : { formatVersion: 1, state, digest: '', runId: cluster.runId, ailing: false, sent },
  );
}

/** Undefined where the look has grown too old. */
export async function callLeaving<T>(
  context: LeaveContext,
  running: boolean,
  call: () => Promise<T>,
): Promise<T | undefined> {
  const { cluster, member, survivors, target, age } = context;
  // One that is taken for gone may answer the next run. The record of an address that was handed on is not its own.
  const handedOn = !running && context.neighbours.some(({ address }) => address === member.address);
  const hasVote = survivors && member.role === 'controlplane' && !handedOn;
  const bootId = hasVote && running ? await cluster.talos.bootId(target) : undefined;
  if (bootId && !bootId.ok) return undefined;
  const record = async (): Promise<boolean> => {
    if (hasVote) await writeRollRecord(context, 'open', { ...(bootId && { bootId: bootId.value }) });
    return true;
  };
  const result = await guardedCall(cluster, { age, record, call });
  return 'sent' in result ? result.sent : undefined;
}

/** The next call that takes the member out, and what it is called. One that has been tried gives way to the next. */
async function nextCall(
  { cluster, target }: LeaveContext,
  { entry, through, healthy, othersHealthy }: LeaveDecision & { action: 'remove' },
): Promise<[name: string, call: () => Promise<ChangeResult<string>>]> {
  const { talos, memo } = cluster;
  // Talos hands over to the first other member that it lists, healthy or not.
  if (healthy && othersHealthy && !memo['forfeit']) {
    const status = await talos.etcdStatus(target);
    if (status.ok && status.value.leaderId === entry.id) return ['forfeit', () => talos.forfeitLeadership(target)];
  }
  if (healthy && !memo['leave']) return ['leave', () => talos.leaveEtcd(target)];
  const voter = await dial(cluster, through.address);
  return ['remove', () => talos.removeMember(voter, entry.id)];
}

/**
 * Undefined once etcd has a quorum and does not list the member. Until then, each look may make one call. The machine's
 * own word counts only where `presence` shows that it is the right one.
 */
export async function keepOutOfEtcd(context: LeaveContext, presence: Presence | undefined): Promise<Wait | undefined> {
  const { cluster, member, survivors, replacing } = context;
  if (!survivors || member.role !== 'controlplane') return undefined;
  const running = presence?.state === 'running';
  const { evidence, budget } = await countVotes(withShortCalls(cluster), member, [
    ...survivors,
    ...(running ? [member] : []),
  ]);
  const decision = decideLeave({ member, survivors, evidence, replacing });
  if (decision.action === 'done') return undefined;
  if (decision.action === 'refuse') {
    if (decision.final) throw new ProblemError(decision.problem);
    return { budget, phase: 'guarding', reason: decision.reason, timeout: () => decision.problem };
  }
  const [name, call] = await nextCall(context, decision);
  const result = await callLeaving(context, running, call);
  if (result) cluster.memo[name] = true;
  const why = !result
    ? ' (the look at the control planes grew too old)'
    : 'reason' in result
      ? ` (${result.reason})`
      : '';
  const reason = `etcd to let the member ${decision.entry.id} go${why}`;
  const wait = notOutYet(
    context,
    'EtcdUnresolved',
    'leaving etcd',
    reason,
    'See the state of etcd with firstboot verify',
  );
  return { ...wait, pauseMs: result?.outcome === 'accepted' ? 0 : 1000 };
}

/** Takes a control plane out of etcd: a healthy one hands over and leaves, and any other is removed by its id. */
export function leaveEtcd(job: LeaveJob): Promise<void> {
  return pollLeave(job, async (context) => {
    const expected = job.action === 'reset' || job.action === 'stop';
    const presence = expected ? await locate(withShortCalls(job.cluster), job.member) : undefined;
    return (await keepOutOfEtcd(context, presence)) ?? { done: undefined };
  });
}

/** Where the endpoint is the address of the machine that leaves, the others' own API servers stand in for it. */
async function withApi<T>(
  { cluster, isEndpoint, survivors = [] }: LeaveContext,
  use: (api: KubernetesApi) => Promise<T>,
): Promise<T> {
  for (const { address } of isEndpoint ? survivors : []) {
    const kubernetes: Cluster['kubernetes'] = (kubeconfig, call) => {
      const server = `https://${hostAndPort(address, Number(new URL(kubeconfig.server).port || 443))}`;
      return cluster.kubernetes({ ...kubeconfig, server }, call);
    };
    const route = { ...cluster, kubernetes };
    if ((await askKubernetes(withShortCalls(route), readClusterUid)).ok) return askKubernetes(route, use);
  }
  return askKubernetes(cluster, use);
}

export function drainLeaving(job: LeaveJob): Promise<void> {
  const { cluster, member, neighbours } = job;
  const wait = (reason: string, advice: string): Wait =>
    notOutYet(job, 'DrainTimeout', 'draining', reason, `Nothing on it was erased. ${advice}`);
  return pollLeave(job, (context) =>
    withApi(context, async (api) => {
      const all = await readNodes(api);
      const own = all.ok ? nodesOf(member, neighbours, all.value).find(({ ready }) => ready) : undefined;
      if (all.ok && !own) return { done: undefined };
      if (own) await confirmLock(cluster).then(() => writeRollRecord(context, 'open'));
      return drain(cluster, api, { node: member, found: all.ok ? await readNode(api, own?.name ?? '') : all }, wait);
    }),
  );
}

async function deleteOwn(context: LeaveContext, api: KubernetesApi): Promise<KubernetesAnswer<boolean>> {
  const all = await readNodes(api);
  if (!all.ok) return all;
  const own = nodesOf(context.member, context.neighbours, all.value);
  for (const { name } of own) {
    await confirmLock(context.cluster);
    const deleted = await deleteNode(api, name);
    if (!deleted.ok) return deleted;
  }
  return { ok: true, value: own.length === 0 };
}

/** Deletes the Node that a machine leaves behind, and reads that back. Returns warnings. */
export function deleteLeftNode(job: LeaveJob): Promise<string[]> {
  const { member, isEndpoint } = job;
  return pollLeave(job, async (context): Promise<Look<string[]>> => {
    const answer = await withApi(context, (api) => deleteOwn(context, api));
    if (answer.ok && answer.value) return { done: [] };
    if (answer.ok)
      return notOutYet(
        job,
        'ClusterUnhealthy',
        'deleting its Node',
        'its Node to go',
        "Look at that Node's finalizers",
      );
    // The endpoint is down until a machine has this address again.
    if (isEndpoint && job.replacing)
      return {
        done: [
          `Kubernetes is down without ${label(member)}, so the new machine takes over any Node of its name, with its labels and taints.`,
        ],
      };
    return notOutYet(
      job,
      'ClusterUnhealthy',
      'deleting its Node',
      `the Kubernetes API: ${answer.reason}`,
      'Check that the service reaches the API',
    );
  });
}
