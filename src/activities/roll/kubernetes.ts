import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { evictPods, type NodeObject, readNode, setCordon } from '../../adapters/kubernetes/drain.js';
import { readNodes } from '../../adapters/kubernetes/reads.js';
import { listOf } from '../../domain/problems.js';
import { matchNodes } from '../../domain/readiness.js';
import type { RollNode } from '../../domain/roll/types.js';
import type { Member } from '../../domain/spec/views.js';
import { withKubernetes } from '../node/calls.js';
import { despiteOutages } from '../runtime/poll.js';
import type { KubeconfigAccess } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { type Turn, type Wait, waitFor } from './turn.js';

export interface KubernetesNames {
  names: [node: string, kubernetesName: string][];
  /** Kubernetes answers, and none of its nodes is Ready, as before a cluster has its CNI. */
  noneReady: boolean;
}

/** Lists the Nodes once for the whole roll. An API that is down is no failure yet: the change may be what mends it. */
export function findKubernetesNames(
  step: Step,
  { access, members }: { access: KubeconfigAccess; members: Member[] },
): Promise<KubernetesNames> {
  return despiteOutages(step, access.timeouts.reach, async () => {
    const nodes = await withKubernetes(step, access, readNodes);
    if (!nodes.ok) return { names: [], noneReady: false };
    const { declared } = matchNodes(members, nodes.value);
    const names = declared.flatMap(({ member, node }): KubernetesNames['names'] =>
      node ? [[member.name, node.name]] : [],
    );
    return { names, noneReady: !nodes.value.some(({ ready }) => ready) };
  });
}

async function findNode(
  api: KubernetesApi,
  node: RollNode,
  afresh: boolean,
): Promise<KubernetesAnswer<NodeObject | undefined>> {
  if (node.kubernetesName !== undefined && !afresh) {
    const known = await readNode(api, node.kubernetesName);
    if (!known.ok || known.value) return known;
  }
  const all = await readNodes(api);
  if (!all.ok) return all;
  const name = matchNodes([node], all.value).declared[0]?.node?.name;
  return name === undefined ? { ok: true, value: undefined } : readNode(api, name);
}

/** Cordons a worker and evicts its pods. Undefined once it is empty. */
export function drain({ step, access, node }: Turn): Promise<Wait | undefined> {
  return withKubernetes(step, access, async (api) => {
    const next =
      'It stays cordoned until a roll finishes it. Let its pods move, or raise roll.drainTimeout, then run: firstboot up';
    const waiting = (reason: string): Wait => waitFor(node, 'drain', 'draining', reason, next);
    const found = await findNode(api, node, false);
    if (!found.ok)
      return waitFor(
        node,
        'drain',
        'draining',
        `the Kubernetes API: ${found.reason}`,
        'Check that the worker reaches the API, then run: firstboot up',
      );
    if (!found.value) return undefined;
    if (!found.value.cordoned) {
      const cordon = await setCordon(api, found.value, true);
      if (!cordon.ok) return waiting(`Kubernetes to cordon it: ${cordon.reason}`);
    }
    const left = await evictPods(api, found.value.name, step.memo);
    if (!left.ok) return waiting(`the list of its pods: ${left.reason}`);
    return left.value.length > 0 ? waiting(`its pods to leave: ${listOf(left.value, 5)}`) : undefined;
  });
}

/** Waits for a Ready Node if `ready` is asked for, and then lifts firstboot's own cordon. Undefined once both hold. */
export function readmit({ step, access, node, seen }: Turn, ready: boolean): Promise<Wait | undefined> {
  return withKubernetes(step, access, async (api) => {
    const waiting = (reason: string): Wait => waitFor(node, 'converge', 'rejoining', reason);
    // A Node stays Ready for a while after its machine has gone down, and only its boot id tells.
    const isBack = (it: NodeObject | undefined): boolean =>
      it?.ready === true && (seen.bootId === undefined || it.bootId === seen.bootId);
    const known = await findNode(api, node, false);
    if (!known.ok) return waiting(`the Kubernetes API: ${known.reason}`);
    if (ready && !isBack(known.value)) {
      // A new hostname is a new Node, which only the list of all shows.
      const renamed = known.value && node.mayBeRenamed ? await findNode(api, node, true) : undefined;
      if (!renamed?.ok || !isBack(renamed.value)) {
        return waiting(
          !known.value
            ? 'its Node to register'
            : known.value.ready
              ? 'its Node to report the new boot'
              : 'its Node to be Ready',
        );
      }
    }
    if (!known.value?.cordonedByUs) return undefined;
    const lifted = await setCordon(api, known.value, false);
    return lifted.ok ? undefined : waiting(`Kubernetes to uncordon it: ${lifted.reason}`);
  });
}
