import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { evictPods, readNode, setCordon } from '../../adapters/kubernetes/drain.js';
import { readClusterUid, readNodes } from '../../adapters/kubernetes/reads.js';
import { deleteNode } from '../../adapters/kubernetes/removal.js';
import { hostAndPort } from '../../domain/address.js';
import { label, listOf } from '../../domain/problems.js';
import { nodesOf } from '../../domain/removal/nodes.js';
import type { LeaveJob } from '../../domain/removal/types.js';
import { confirmLock } from '../lock/renew.js';
import { withKubernetes } from '../node/calls.js';
import type { Look, Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { type LeaveContext, writeRollRecord, pollLeave, waitFor } from './guard.js';
import { impatient } from './locate.js';

const EVICT_EVERY_MS = 1000;

/** A step whose Kubernetes calls go to one control plane's own API server. */
function through(step: Step, address: string): Step {
  return {
    ...step,
    kubernetes: (kubeconfig, call) => {
      const port = Number(new URL(kubeconfig.server).port || 443);
      return step.kubernetes({ ...kubeconfig, server: `https://${hostAndPort(address, port)}` }, call);
    },
  };
}

/** Where the endpoint is the address of the machine that leaves, the others' own API servers stand in for it. */
async function withApi<T>(
  { step, access, isEndpoint, survivors = [] }: LeaveContext,
  use: (api: KubernetesApi) => Promise<T>,
): Promise<T> {
  for (const { address } of isEndpoint ? survivors : []) {
    const route = through(step, address);
    if ((await withKubernetes(route, impatient(access), readClusterUid)).ok) return withKubernetes(route, access, use);
  }
  return withKubernetes(step, access, use);
}

async function evict(context: LeaveContext, api: KubernetesApi): Promise<Look<void>> {
  const { step } = context;
  const waiting = (reason: string, advice: string): Wait => ({
    ...waitFor(context, 'DrainTimeout', 'draining', reason, `Nothing on it was erased. ${advice}`),
    budget: context.drainTimeout,
    pauseMs: EVICT_EVERY_MS,
  });
  const unread = ({ reason }: { reason: string }): Wait =>
    waiting(`the Kubernetes API: ${reason}`, 'Check that the worker reaches the API');
  const all = await readNodes(api);
  if (!all.ok) return unread(all);
  // Pods never finish leaving a Node that is not Ready, and serve nobody there.
  const own = nodesOf(context, all.value).find(({ ready }) => ready);
  const node = own && (await readNode(api, own.name));
  if (node && !node.ok) return unread(node);
  if (!node?.value) return { done: undefined };
  await confirmLock(step);
  await writeRollRecord(context, 'open');
  const cordon = node.value.cordoned ? undefined : await setCordon(api, node.value, true);
  if (cordon && !cordon.ok) return unread(cordon);
  const left = await evictPods(api, node.value.name, step.memo);
  if (!left.ok) return unread(left);
  if (left.value.length === 0) return { done: undefined };
  const advice = 'It stays cordoned. Let its pods move, or raise roll.drainTimeout';
  return waiting(`its pods to leave: ${listOf(left.value, 5)}`, advice);
}

/** Cordons a node that leaves, and evicts its pods within their disruption budgets. */
export function drainLeaving(step: Step, job: LeaveJob): Promise<void> {
  return pollLeave(step, job, (context) => withApi(context, (api) => evict(context, api)));
}

async function deleteOwn(context: LeaveContext, api: KubernetesApi): Promise<KubernetesAnswer<boolean>> {
  const all = await readNodes(api);
  if (!all.ok) return all;
  const own = nodesOf(context, all.value);
  for (const { name } of own) {
    await confirmLock(context.step);
    const deleted = await deleteNode(api, name);
    if (!deleted.ok) return deleted;
  }
  return { ok: true, value: own.length === 0 };
}

/** Deletes the Node that a machine leaves behind, and reads that back. Returns warnings. */
export function deleteLeftNode(step: Step, job: LeaveJob): Promise<string[]> {
  const { member, isEndpoint } = job;
  return pollLeave(step, job, async (context): Promise<Look<string[]>> => {
    const answer = await withApi(context, (api) => deleteOwn(context, api));
    if (answer.ok && answer.value) return { done: [] };
    if (answer.ok)
      return waitFor(job, 'ClusterUnhealthy', 'deleting its Node', 'its Node to go', "Look at that Node's finalizers");
    // The endpoint is down until a machine has this address again.
    if (isEndpoint && job.replacing)
      return {
        done: [
          `Kubernetes is down without ${label(member)}, so the new machine takes over any Node of its name, with its labels and taints.`,
        ],
      };
    return waitFor(
      job,
      'ClusterUnhealthy',
      'deleting its Node',
      `the Kubernetes API: ${answer.reason}`,
      'Check that the worker reaches the API',
    );
  });
}
