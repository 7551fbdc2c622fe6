// What firstboot changes of Kubernetes's Nodes.
import { mapBounded } from '../adapters/each.js';
import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import { patchNodeLabels, readNodeLabels } from '../adapters/kubernetes/labels.js';
import { readNodes } from '../adapters/kubernetes/reads.js';
import { deleteNode } from '../adapters/kubernetes/removal.js';
import { textAt } from '../domain/config/tree.js';
import { labelsOf, patchFor } from '../domain/labels.js';
import type { StepOf } from '../domain/plan/steps.js';
import { listOf, nodeProblem } from '../domain/problems.js';
import { matchNodes } from '../domain/readiness.js';
import type { NodeLabels } from '../domain/spec/labels.js';
import { type Member, memberOf } from '../domain/spec/views.js';
import { askKubernetes, type Cluster, dial } from './cluster.js';
import { readNodesOf } from './health/nodes.js';
import { confirmLock } from './lock.js';
import { type Look, poll, type Wait } from './runtime/poll.js';

const PATCHES_AT_ONCE = 8;

function waiting(reason: string): Look<never> {
  const next = 'See whether an admission policy refuses changes to Nodes, then start again.';
  return { reason, timeout: (waited) => ({ type: 'LabelsNotSet', message: `Waited ${waited} for ${reason}.`, next }) };
}

async function look(
  cluster: Cluster,
  api: KubernetesApi,
  members: readonly (Member & NodeLabels)[],
): Promise<Look<void>> {
  const [nodes, labeled] = await Promise.all([readNodesOf(cluster, cluster.spec, api, members), readNodeLabels(api)]);
  if (!nodes.ok) return waiting(`Kubernetes to list its nodes: ${nodes.reason}`);
  if (!labeled.ok) return waiting(`Kubernetes to list its nodes: ${labeled.reason}`);
  const byName = new Map(labeled.value.map((node) => [node.name, node]));
  const { declared } = matchNodes(members, nodes.value);
  const pending = await mapBounded([...members.entries()], PATCHES_AT_ONCE, async ([index, member]) => {
    const node = byName.get(declared[index]?.node?.name ?? '');
    if (!node) return [`${member.name} (it has not registered)`];
    const patch = patchFor(node, member);
    if (!patch) return [];
    const answer = await patchNodeLabels(api, node, patch);
    return [answer.ok ? member.name : `${member.name} (${answer.reason})`];
  });
  const names = pending.flat();
  return names.length === 0
    ? { done: undefined }
    : waiting(`the labels, annotations and taints of ${listOf(names)} to read back`);
}

/** Gives each Node what the spec declares, and removes what firstboot set and the spec no longer has. */
export function setLabels(cluster: Cluster, { nodes, only }: StepOf<'labels'>): Promise<void> {
  const { spec } = cluster;
  const members = spec.nodes.flatMap((node) =>
    only && !nodes.includes(node.name) ? [] : { ...memberOf(spec, node), ...labelsOf(node) },
  );
  return poll(cluster, { budget: spec.timeouts.cni }, () =>
    askKubernetes(cluster, (api) => look(cluster, api, members)),
  );
}

/** Deletes a Node once its machine has registered another, and reads that back. */
export function deleteStaleNode(cluster: Cluster, { name, node }: StepOf<'deleteNode'>): Promise<void> {
  const { spec } = cluster;
  const wait = (reason: string): Wait => ({
    reason,
    timeout: (waited) =>
      nodeProblem(
        'ConvergenceTimeout',
        node,
        `still has the Node ${name}: waited ${waited} for ${reason}`,
        'See why with: talosctl logs kubelet. Then start again.',
      ),
  });
  return poll(cluster, { budget: spec.timeouts.converge }, () =>
    askKubernetes(cluster, async (api): Promise<Look<void>> => {
      const all = await readNodes(api);
      if (!all.ok) return wait(`the Kubernetes API: ${all.reason}`);
      if (!all.value.some((it) => it.name === name)) return { done: undefined };
      const own = await cluster.talos.read(await dial(cluster, node.address, node.role), ['nodename']);
      const current = own.ok ? textAt(own.value.resources.nodename[0]?.spec, 'nodename') : undefined;
      if (current === name || !all.value.some((it) => it.name === current))
        return wait('it to register under its new name');
      await confirmLock(cluster);
      const deleted = await deleteNode(api, name);
      return wait(deleted.ok ? 'that Node to go' : `Kubernetes to delete that Node: ${deleted.reason}`);
    }),
  );
}
