// What comes before a node's change and after it: its drain, its return and its uncordon.
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { type NodeObject, readNode, setCordon } from '../../adapters/kubernetes/drain.js';
import { nodesBehind } from '../../domain/etcd.js';
import { matchNodes } from '../../domain/readiness.js';
import { expectedFor, owedInstaller, pendingAction, sentFor } from '../../domain/roll/record.js';
import type { Member } from '../../domain/spec/views.js';
import { releaseOf } from '../../domain/upgrade/installer.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { askKubernetes, type Cluster } from '../cluster.js';
import { gatherEvidence } from '../evidence.js';
import { drain } from '../guard.js';
import { readNodesOf } from '../health/nodes.js';
import { confirmLock } from '../lock.js';
import type { Look, Wait } from '../runtime/poll.js';
import { awaitStaticPods } from '../upgrade/expected.js';
import { callIsDue, checkApproval, checkMachine, type NodeContext, pollNode, waitFor, writeRecord } from './context.js';
import type { ChangeJob } from './job.js';
import { awaitMovedVolumes } from './inventory.js';
import { checkOnlyReboots, wrongConfigAfterReboot } from './send.js';

/** A node's Node, by the name that it is `known` to have had, or else by its address. */
export async function findNode(
  cluster: Cluster,
  api: KubernetesApi,
  node: Member,
  known?: string,
): Promise<KubernetesAnswer<NodeObject | undefined>> {
  const named = known === undefined ? undefined : await readNode(api, known);
  if (named && (!named.ok || named.value)) return named;
  const all = await readNodesOf(cluster, cluster.spec, api, [node]);
  if (!all.ok) return all;
  const name = matchNodes([node], all.value).declared[0]?.node?.name;
  return name === undefined ? { ok: true, value: undefined } : readNode(api, name);
}

/** Cordons a node and evicts its pods. Its record is opened first, so that a later run lifts the cordon. */
export function drainNode(job: ChangeJob): Promise<void> {
  return pollNode(job, async (context) => {
    const { cluster, node, state, stored } = context;
    const wrong = await checkMachine(context);
    if (wrong) return wrong;
    if (job.call.kind === 'config' && job.call.rebootOnly) checkOnlyReboots(context);
    else if (job.call.kind === 'config' && pendingAction(state, job.to) === 'none') return { done: undefined };
    checkApproval(context, job.reboot);
    const owed = owedInstaller(state);
    const installed = owed ? `It has ${owed} installed and owes its reboot, so any reboot upgrades it. ` : '';
    const wait = (reason: string, advice: string): Wait =>
      waitFor(context, 'drain', 'draining', reason, `${installed}${advice}, then run: firstboot up`);
    return (
      (stored.value?.state === 'open' ? undefined : await writeRecord(context, undefined)) ??
      askKubernetes(cluster, async (api) => {
        const drained = await drain(
          cluster,
          api,
          { node, found: await findNode(job.cluster, api, job.node, job.kubernetesName) },
          wait,
        );
        return 'done' in drained ? awaitMovedVolumes(job, api) : drained;
      })
    );
  });
}

/** Done once the node's Node is Ready, where the roll asks for that. It says whether firstboot's cordon is on it. */
function lookForReady(context: NodeContext): Promise<Look<{ cordoned: boolean }>> {
  const { cluster, node, state, gates, drain, mayBeRenamed } = context;
  return askKubernetes(cluster, async (api) => {
    const waiting = (reason: string): Wait => waitFor(context, 'converge', 'rejoining', reason);
    // A Node stays Ready for a while after its machine has gone down, and only its boot id tells.
    const kubelet = expectedFor(context.stored.value, context.to)?.kubelet;
    const lags = (it: NodeObject): boolean => kubelet !== undefined && releaseOf(it.kubeletVersion) !== kubelet;
    const isBack = (it: NodeObject | undefined): boolean =>
      it?.ready === true && !lags(it) && (state.bootId === undefined || it.bootId === state.bootId);
    const known = await findNode(cluster, api, node, context.kubernetesName);
    if (!known.ok) {
      const mayBeCordoned = node.role === 'worker' || drain;
      return gates.apiDown && !mayBeCordoned
        ? { done: { cordoned: false } }
        : waiting(`the Kubernetes API: ${known.reason}`);
    }
    if (gates.ready && !isBack(known.value)) {
      // A new hostname is a new Node, which only the list of all shows.
      const renamed = known.value && mayBeRenamed ? await findNode(cluster, api, node) : undefined;
      if (!known.value) return waiting('its Node to register');
      const news = lags(known.value) ? `the kubelet ${kubelet}` : 'the new boot';
      if (!renamed?.ok || !isBack(renamed.value))
        return waiting(known.value.ready ? `its Node to report ${news}` : 'its Node to be Ready');
    }
    return { done: { cordoned: known.value?.cordonedByUs ?? false } };
  });
}

async function awaitVote(context: NodeContext): Promise<Wait | undefined> {
  const { cluster, node, state } = context;
  if (node.role !== 'controlplane') return undefined;
  const rejoining = (reason: string, remedy: string): Wait =>
    waitFor(context, 'converge', 'rejoining', reason, `${remedy}. Then run: firstboot up`);
  if (!state.etcdMember)
    return rejoining('its etcd to be healthy', `See why with: ${talosctlOn('service etcd', node)}`);
  const evidence = await gatherEvidence(cluster, [node]);
  const [behind] = nodesBehind(evidence, new Map([[node.address, node.clusterAddress]]));
  return behind && rejoining(`its vote in etcd: ${behind.reason}`, behind.remedy);
}

/** Done once the node votes, runs its static pods and is Ready. */
export async function awaitReturn(context: NodeContext): Promise<Look<{ cordoned: boolean }>> {
  return (await awaitVote(context)) ?? (await awaitStaticPods(context)) ?? lookForReady(context);
}

/** Waits until a changed node runs its pin, votes and is Ready. Its record is closed here unless it is still cordoned. */
export function awaitNode(job: ChangeJob): Promise<{ cordoned: boolean }> {
  return pollNode(job, async (context): Promise<Look<{ cordoned: boolean }>> => {
    const { state, gates, stored } = context;
    const record = stored.value;
    if (record?.state !== 'open') return { done: { cordoned: false } };
    // Closing the record would hide another run's reboot from every guard.
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
    const sent = sentFor(record, context.to);
    if (sent?.what === 'reboot' && record.runId === job.cluster.runId) {
      if (state.bootId === sent.bootId) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
      if (state.active !== context.to) throw wrongConfigAfterReboot(context);
    }
    if (state.convergence.state === 'waiting') return waitFor(job, 'converge', 'booting', state.convergence.reason);

    if (gates.etcd && (!record.ailing || record.sent?.what === 'reboot')) {
      const ready = await awaitReturn(context);
      if (!('done' in ready) || ready.done.cordoned) return ready;
    }
    await confirmLock(job.cluster);
    return (await writeRecord(context, sent, 'closed')) ?? { done: { cordoned: false } };
  });
}

/** Lifts firstboot's own cordon, and closes the node's record. */
export function uncordonNode(job: ChangeJob): Promise<void> {
  return pollNode(job, (context) =>
    askKubernetes(job.cluster, async (api): Promise<Look<void>> => {
      const found = await findNode(job.cluster, api, job.node, job.kubernetesName);
      await confirmLock(job.cluster);
      const lifted = found.ok && found.value?.cordonedByUs ? await setCordon(api, found.value, false) : found;
      if (!lifted.ok) return waitFor(job, 'converge', 'uncordoning', `Kubernetes to uncordon it: ${lifted.reason}`);
      const sent = sentFor(context.stored.value, context.to);
      return (await writeRecord(context, sent, 'closed')) ?? { done: undefined };
    }),
  );
}
