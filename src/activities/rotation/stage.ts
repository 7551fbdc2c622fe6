// One stage of a rotation: the store first, then each node, which has to show that the stage is in effect.
import { certificatesIn, isSignedBy } from '../../adapters/credentials/certificates.js';
import { mapBounded } from '../../adapters/each.js';
import { progressRecord } from '../../adapters/store/rotation.js';
import { stalePlanProblem } from '../../domain/plan/held.js';
import { type KeysStep, type StepOf, stepsOf } from '../../domain/plan/steps.js';
import { label, listOf, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { declaredNode } from '../../domain/removal/candidates.js';
import { afterStages, type Rotation } from '../../domain/rotation/record.js';
import { authorityIn, type Stage, stagesFor, trustedFrom } from '../../domain/rotation/stages.js';
import type { Waiting } from '../../domain/status.js';
import { dial, type PlannedCluster, withNewBudget } from '../cluster.js';
import { confirmLock } from '../lock.js';
import { readNodeState } from '../machine.js';
import { type ChangeJob, changeJob } from '../roll/job.js';
import { applyChange } from '../roll/send.js';
import { awaitNode } from '../roll/turn.js';
import { collecting, despiteOutages, poll } from '../runtime/poll.js';
import { readKubeconfig } from '../secrets.js';
import { atApiServer } from '../upgrade/expected.js';
import { kubernetesVerdict, moveCredential, talosVerdict, unlessItDoes } from './credentials.js';
import { type Authorities, authoritiesOf, liveDigests, plannedRotation, waitInRotation } from './state.js';

const CHANGES_AT_ONCE = 50;

/** A node that is two stages behind another would be locked out, whatever order a workflow asks for. */
function awaitAllAfter(cluster: PlannedCluster, rotation: Rotation, count: number): Promise<void> {
  const { nodes } = afterStages(cluster.spec, rotation, count);
  return poll(cluster, { budget: cluster.spec.timeouts.reach, leastMs: 1000 }, async () => {
    const live = await liveDigests(cluster);
    const behind = nodes.filter(({ name, configDigest }) => live.get(name) !== configDigest);
    return behind.length > 0
      ? waitInRotation(`${listOf(behind.map(label))} to show the stage before`)
      : { done: undefined };
  });
}

/** Each node accepts what is stored here, whether it is in this stage or in the one before. */
export async function beginStage(cluster: PlannedCluster, { stage }: KeysStep): Promise<void> {
  const { store, spec } = cluster;
  const rotation = await plannedRotation(cluster);
  const begun = stagesFor(rotation.replaces).indexOf(stage) + 1;
  if (begun > Math.max(1, rotation.begun)) await awaitAllAfter(cluster, rotation, begun - 1);
  const of = authorityIn(stage);
  const authorities = await authoritiesOf(cluster, rotation, of);
  const trusted = trustedFrom(stage)?.map((it) => authorities[it]);
  await despiteOutages(cluster, spec.timeouts.reach, async () => {
    await confirmLock(cluster);
    // It is written each time, since only a write proves that no later stage has begun.
    await progressRecord(store, spec).update((stored) => {
      const last = stored?.id === rotation.id ? stored : undefined;
      if (last && (last.done || last.begun > begun)) throw new ProblemError(stalePlanProblem('approved'));
      const since = last?.begun === begun ? last.since : cluster.now();
      return { formatVersion: 1, id: rotation.id, begun, since, done: false };
    });
    if (trusted) await moveCredential(cluster, spec, of, authorities.next, trusted);
  });
}

/** What a kubelet trusts, and its own certificate. */
const KUBELET_FILES = { ca: '/etc/kubernetes/pki/ca.crt', client: '/var/lib/kubelet/pki/kubelet-client-current.pem' };

async function kubeletShortfall(
  { cluster, node }: ChangeJob,
  stage: Stage,
  { next }: Authorities,
): Promise<string | undefined> {
  const target = await dial(cluster, node.address, node.role);
  const dropped = stage === 'drop-kubernetes';
  const [file, services] = await Promise.all([
    cluster.talos.certificates(target, dropped ? KUBELET_FILES.client : KUBELET_FILES.ca),
    cluster.talos.services(target),
  ]);
  const wanted = `${node.name}'s kubelet to ${dropped ? 'get a certificate from' : 'trust'} the new CA`;
  if (!file.ok) return `${wanted}${file.kind === 'not-found' ? '' : `: ${file.reason}`}`;
  if (!file.value.some((it) => isSignedBy(it, certificatesIn(next.crt)))) return wanted;
  const kubelet = services.ok ? services.value.find(({ id }) => id === 'kubelet') : undefined;
  return kubelet?.healthy ? undefined : `${node.name}'s kubelet to be healthy${kubelet ? `: ${kubelet.reason}` : ''}`;
}

/** Completes "waiting for", until the node shows by what it does, and not by its config, that the stage is in effect. */
async function shortfall(job: ChangeJob, stage: Stage, authorities: Authorities): Promise<string | undefined> {
  const [{ cluster, node }, { old, next }] = [job, authorities];
  const trusted = stage.startsWith('accept-') ? old.crt : next.crt;
  const [verdict, who] =
    authorityIn(stage) === 'Talos' ? [talosVerdict, node.name] : [kubernetesVerdict, `${node.name}'s API server`];
  const kubelet = stage.endsWith('-kubernetes') ? await kubeletShortfall(job, stage, authorities) : undefined;
  if (verdict === kubernetesVerdict && node.role === 'worker') return kubelet;
  return (
    kubelet ??
    unlessItDoes('takes', await verdict(cluster, node, next, trusted), who, `the new ${authorityIn(stage)} CA`)
  );
}

function stageJob(cluster: PlannedCluster, rotation: Rotation, { stage }: KeysStep, name: string): ChangeJob {
  const declared = declaredNode({ spec: cluster.spec, node: name });
  const count = stagesFor(rotation.replaces).indexOf(stage) + 1;
  const [before = '', to = ''] =
    rotation.chains.find((it) => it.includes(declared.configDigest))?.slice(count - 1) ?? [];
  const { liveDigest = '', hardware } = cluster.plan.nodes.find((it) => it.name === name) ?? {};
  const from =
    stepsOf(cluster.plan.steps, 'keys').find((it) => it.batches.flat().includes(name))?.stage === stage
      ? liveDigest
      : before;
  const step = {
    kind: 'update',
    node: declared,
    hardware,
    from,
    to,
    effect: 'live',
    drain: false,
    reboot: false,
  } as const;
  const job = changeJob(cluster, step, { step: 0, reach: cluster.spec.timeouts.reach });
  // A node that reboots by itself then has the token that the control planes are about to demand.
  return {
    ...job,
    rotates: true,
    node: { ...job.node, configDigest: to, mode: stage === 'restart' ? 'staged' : 'no-reboot' },
  };
}

export async function sendStage(cluster: PlannedCluster, step: KeysStep, batch: number): Promise<void> {
  const { stage, batches } = step;
  const rotation = await plannedRotation(cluster, stage);
  const authorities = await authoritiesOf(cluster, rotation, authorityIn(stage));
  const problems: Problem[] = [];
  await mapBounded(batches[batch] ?? [], CHANGES_AT_ONCE, (name) =>
    collecting(problems, async () => {
      const waiting = ({ reason }: Waiting): void =>
        cluster.waiting({
          reason: reason.replace(/^it(s?) /, (_, own) => `${name}${own && "'s"} `),
          nodes: [[name, reason]],
        });
      const job = stageJob({ ...withNewBudget(cluster), waiting }, rotation, step, name);
      await applyChange(job);
      if (stage === 'restart') return;
      await awaitNode(job);
      await poll(job.cluster, { budget: cluster.spec.timeouts.converge }, async () => {
        const reason = await shortfall(job, stage, authorities);
        return reason === undefined ? { done: undefined } : waitInRotation(reason);
      });
    }),
  );
  throwIfAny(problems);
}

export function awaitRestart(cluster: PlannedCluster, { node, to }: StepOf<'awaitRestart'>): Promise<void> {
  return poll(cluster, { budget: cluster.spec.timeouts.converge }, async () => {
    const state = await readNodeState(cluster, await dial(cluster, node.address, node.role), to, undefined);
    if (state.state !== 'running' || state.active !== to)
      return waitInRotation(`you to restart the container ${label(node)}`);
    if (node.role === 'worker') return { done: undefined };
    if (!state.etcdMember) return waitInRotation(`${node.name}'s etcd`);
    const kubeconfig = await readKubeconfig(cluster, cluster.spec);
    const ready = await atApiServer(cluster, kubeconfig, node.address, (api) => api.request('/readyz'));
    return ready.ok ? { done: undefined } : waitInRotation(`${node.name}'s API server: ${ready.reason}`);
  });
}
