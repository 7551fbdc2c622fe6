import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import { readDaemonSet, readNodes } from '../adapters/kubernetes/reads.js';
import { listOf } from '../domain/problems.js';
import { matchNodes, rolloutShortfall } from '../domain/readiness.js';
import type { Core, Member } from '../domain/spec/views.js';
import type { Waiting } from '../domain/status.js';
import { KUBECONFIG_IS_STORED } from './await-kubernetes.js';
import { withKubernetes } from './node/calls.js';
import { type Look, MOST_NAMED, poll } from './runtime/poll.js';
import type { Step } from './runtime/step.js';

export interface GateInput {
  core: Core;
  members: Member[];
}

function waiting(reason: string, nodes?: Waiting['nodes']): Look<never> {
  const next =
    'Install a CNI (firstboot kubeconfig prints the credentials), or see why its pods do not run. Then start again.';
  return {
    reason,
    nodes,
    timeout: (waited) => ({
      type: 'CniTimeout',
      message: `Waited ${waited} for ${reason}. ${KUBECONFIG_IS_STORED}`,
      next,
    }),
  };
}

async function look(api: KubernetesApi, { core, members }: GateInput): Promise<Look<Member[]>> {
  const { daemonSet } = core.cni;
  const [nodes, rollout] = await Promise.all([
    readNodes(api),
    daemonSet === undefined ? undefined : readDaemonSet(api, daemonSet),
  ]);
  if (!nodes.ok) return waiting(`Kubernetes to list its nodes: ${nodes.reason}`);
  const shortfall = rollout && (rollout.ok ? rolloutShortfall(rollout.value) : `it cannot be read: ${rollout.reason}`);
  const { declared, undeclared } = matchNodes(members, nodes.value);
  const notReady = declared.filter(({ node }) => !node?.ready);
  if (!shortfall && notReady.length === 0) {
    return {
      done: undeclared.map(({ name, controlPlane, addresses: [address = ''] }) => ({
        name,
        address,
        clusterAddress: address,
        role: controlPlane ? 'controlplane' : 'worker',
      })),
    };
  }
  const reasons = [
    ...(shortfall ? [`the DaemonSet ${daemonSet} to roll out (${shortfall})`] : []),
    ...(notReady.length > 0 ? [`${listOf(notReady.map(({ member }) => member.name))} to be Ready`] : []),
  ];
  const byNode = notReady
    .slice(0, MOST_NAMED)
    .map(({ member, node }): [string, string] => [
      member.name,
      node ? 'Kubernetes to report it Ready, which needs a CNI' : 'it to register with Kubernetes',
    ]);
  return waiting(reasons.join(', and for '), byNode);
}

/**
 * Waits until the CNI has rolled out and every declared node is Ready. It asks Kubernetes itself, since from Talos 1.13
 * `talosctl health` passes without a CNI. Returns the nodes that Kubernetes has and the spec does not declare.
 */
export function awaitCni(step: Step, input: GateInput): Promise<Member[]> {
  const polling = { budget: input.core.timeouts.cni, leastMs: Math.max(200, 2 * input.members.length) };
  return poll(step, polling, () => withKubernetes(step, input.core, (api) => look(api, input)));
}
