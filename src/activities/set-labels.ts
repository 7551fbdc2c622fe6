import { mapBounded } from '../adapters/each.js';
import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import { patchNodeLabels, readNodeLabels } from '../adapters/kubernetes/labels.js';
import { patchFor } from '../domain/labels.js';
import { listOf } from '../domain/problems.js';
import { matchNodes } from '../domain/readiness.js';
import type { NodeLabels } from '../domain/spec/labels.js';
import type { Core, Member } from '../domain/spec/views.js';
import { readNodesOf } from './health/nodes.js';
import { withKubernetes } from './node/calls.js';
import { type Look, poll } from './runtime/poll.js';
import type { Step } from './runtime/step.js';

export interface LabelsInput {
  core: Core;
  /** Every declared node, since one that declares nothing may have something left to remove. */
  members: (Member & NodeLabels)[];
}

const PATCHES_AT_ONCE = 8;

function waiting(reason: string): Look<never> {
  const next = 'See whether an admission policy refuses changes to Nodes, then start again.';
  return { reason, timeout: (waited) => ({ type: 'LabelsNotSet', message: `Waited ${waited} for ${reason}.`, next }) };
}

async function look(step: Step, api: KubernetesApi, { core, members }: LabelsInput): Promise<Look<void>> {
  const [nodes, labeled] = await Promise.all([readNodesOf(step, core, api, members), readNodeLabels(api)]);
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
export function setLabels(step: Step, input: LabelsInput): Promise<void> {
  return poll(step, { budget: input.core.timeouts.cni }, () =>
    withKubernetes(step, input.core, (api) => look(step, api, input)),
  );
}
