import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { evictPods, type NodeObject, readNode, setCordon } from '../../adapters/kubernetes/drain.js';
import { listOf } from '../../domain/problems.js';
import { matchNodes } from '../../domain/readiness.js';
import type { ChangeJob } from '../../domain/roll/job.js';
import { expectedFor, owedInstaller, pendingAction, sentFor } from '../../domain/roll/record.js';
import type { Member } from '../../domain/spec/views.js';
import { releaseOf } from '../../domain/upgrade/installer.js';
import { readNodesOf } from '../health/nodes.js';
import { confirmLock } from '../lock/renew.js';
import { withKubernetes } from '../node/calls.js';
import { despiteOutages, type Look, type Wait } from '../runtime/poll.js';
import type { KubeconfigAccess } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { checkApproval } from './apply-change.js';
import { type NodeContext, pollNode, waitFor, writeRecord } from './context.js';
import { checkMachine } from './guard.js';

export interface KubernetesNames {
  names: [node: string, kubernetesName: string][];
  /** Kubernetes answers, and none of its nodes is Ready, as before a cluster has its CNI. */
  noneReady: boolean;
  apiDown?: boolean;
}

/** Lists the Nodes once for the whole roll. An API that is down is no failure yet: the change may be what mends it. */
export function findKubernetesNames(
  step: Step,
  { access, members }: { access: KubeconfigAccess; members: Member[] },
): Promise<KubernetesNames> {
  return despiteOutages(step, access.timeouts.reach, async () => {
    const nodes = await withKubernetes(step, access, (api) => readNodesOf(step, access, api, members));
    if (!nodes.ok) return { names: [], noneReady: false, apiDown: true };
    const { declared } = matchNodes(members, nodes.value);
    const names = declared.flatMap(({ member, node }): KubernetesNames['names'] =>
      node ? [[member.name, node.name]] : [],
    );
    return { names, noneReady: !nodes.value.some(({ ready }) => ready) };
  });
}

async function findNode(
  api: KubernetesApi,
  { step, access, node, kubernetesName }: NodeContext,
  afresh: boolean,
): Promise<KubernetesAnswer<NodeObject | undefined>> {
  if (kubernetesName !== undefined && !afresh) {
    const known = await readNode(api, kubernetesName);
    if (!known.ok || known.value) return known;
  }
  const all = await readNodesOf(step, access, api, [node]);
  if (!all.ok) return all;
  const name = matchNodes([node], all.value).declared[0]?.node?.name;
  return name === undefined ? { ok: true, value: undefined } : readNode(api, name);
}

/** Each look evicts again, so a drain looks less often than other waits, and takes a proof of the lock this old. */
const EVICT_EVERY_MS = 1000;
const RECENT_LOCK_MS = 5000;

async function evict(context: NodeContext, api: KubernetesApi): Promise<Look<void>> {
  const waiting = (reason: string, next: string): Wait => ({
    ...waitFor(context, 'drain', 'draining', reason, `${next}, then run: firstboot up`),
    pauseMs: EVICT_EVERY_MS,
  });
  const owed = owedInstaller(context.state);
  const installed = owed ? `It has ${owed} installed and owes its reboot, so any reboot upgrades it. ` : '';
  const stays = `${installed}It stays cordoned until a roll finishes it. Let its pods move, or raise roll.drainTimeout`;
  const found = await findNode(api, context, false);
  if (!found.ok) return waiting(`the Kubernetes API: ${found.reason}`, 'Check that the worker reaches the API');
  if (!found.value) return { done: undefined };
  await confirmLock(context.step, found.value.cordoned ? RECENT_LOCK_MS : 0);
  const cordon = found.value.cordoned ? undefined : await setCordon(api, found.value, true);
  if (cordon && !cordon.ok) return waiting(`Kubernetes to cordon it: ${cordon.reason}`, stays);
  const left = await evictPods(api, found.value.name, context.step.memo);
  if (!left.ok) return waiting(`the list of its pods: ${left.reason}`, stays);
  return left.value.length > 0 ? waiting(`its pods to leave: ${listOf(left.value, 5)}`, stays) : { done: undefined };
}

/** Cordons a node and evicts its pods. Its record is opened first, so that a later run lifts the cordon. */
export function drainNode(step: Step, job: ChangeJob): Promise<void> {
  return pollNode(step, job, async (context) => {
    const { access, node, state, stored } = context;
    const wrong = await checkMachine(context);
    if (wrong) return wrong;
    if (job.call.kind === 'config' && pendingAction(state, node.configDigest) === 'none') return { done: undefined };
    checkApproval(context, true);
    const open = stored.value?.state === 'open';
    return (
      (open ? undefined : await writeRecord(context, undefined)) ??
      withKubernetes(step, access, (api) => evict(context, api))
    );
  });
}

/** Done once the node's Node is Ready, where the roll asks for that. It says whether firstboot's cordon is on it. */
export function lookForReady(context: NodeContext): Promise<Look<{ cordoned: boolean }>> {
  const { step, access, node, state, gates, drain, mayBeRenamed } = context;
  return withKubernetes(step, access, async (api) => {
    const waiting = (reason: string): Wait => waitFor(context, 'converge', 'rejoining', reason);
    // A Node stays Ready for a while after its machine has gone down, and only its boot id tells.
    const kubelet = expectedFor(context.stored.value, node.configDigest)?.kubelet;
    const lags = (it: NodeObject): boolean => kubelet !== undefined && releaseOf(it.kubeletVersion) !== kubelet;
    const isBack = (it: NodeObject | undefined): boolean =>
      it?.ready === true && !lags(it) && (state.bootId === undefined || it.bootId === state.bootId);
    const known = await findNode(api, context, false);
    if (!known.ok) {
      const mayBeCordoned = node.role === 'worker' || drain;
      return gates.apiDown && !mayBeCordoned
        ? { done: { cordoned: false } }
        : waiting(`the Kubernetes API: ${known.reason}`);
    }
    if (gates.ready && !isBack(known.value)) {
      // A new hostname is a new Node, which only the list of all shows.
      const renamed = known.value && mayBeRenamed ? await findNode(api, context, true) : undefined;
      if (!known.value) return waiting('its Node to register');
      const news = lags(known.value) ? `the kubelet ${kubelet}` : 'the new boot';
      if (!renamed?.ok || !isBack(renamed.value))
        return waiting(known.value.ready ? `its Node to report ${news}` : 'its Node to be Ready');
    }
    return { done: { cordoned: known.value?.cordonedByUs ?? false } };
  });
}

/** Lifts firstboot's own cordon, and closes the node's record. */
export function uncordonNode(step: Step, job: ChangeJob): Promise<void> {
  return pollNode(step, job, (context) =>
    withKubernetes(step, job.access, async (api): Promise<Look<void>> => {
      const found = await findNode(api, context, false);
      await confirmLock(step);
      const lifted = found.ok && found.value?.cordonedByUs ? await setCordon(api, found.value, false) : found;
      if (!lifted.ok) return waitFor(job, 'converge', 'uncordoning', `Kubernetes to uncordon it: ${lifted.reason}`);
      const sent = sentFor(context.stored.value, job.node.configDigest);
      return (await writeRecord(context, sent, 'closed')) ?? { done: undefined };
    }),
  );
}
