import { mapBounded, NODES_AT_ONCE } from '../../adapters/each.js';
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readNodes } from '../../adapters/kubernetes/reads.js';
import type { Answer, Resource } from '../../adapters/talos/port.js';
import { addressWithin } from '../../domain/address.js';
import { textAt } from '../../domain/config/tree.js';
import { type KubernetesNode, matchNodes } from '../../domain/readiness.js';
import type { ClusterAccess, Member } from '../../domain/spec/views.js';
import { nodeTarget } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import { readTalosconfig } from '../secrets.js';

export function addressesIn(statuses: readonly Resource[]): string[] {
  return statuses.flatMap(({ spec }) => addressWithin(textAt(spec, 'address') ?? '') ?? []);
}

/**
 * A Node reads as it did before a reboot, or as a snapshot had it, until its kubelet reports the machine's present boot.
 * Says what is waited for until then.
 */
export function awaitedReport(
  boot: Answer<string>,
  node: Pick<KubernetesNode, 'bootId'> | undefined,
): string | undefined {
  if (!boot.ok) return `its Talos API: ${boot.reason}`;
  return node?.bootId === boot.value ? undefined : 'its kubelet to report this boot';
}

/**
 * Kubernetes's Nodes, ready for `matchNodes`. A kubelet takes its machine's lowest address, which need not be the
 * declared one, so a member without a Node is asked for its node name and its addresses. `known` keeps the declared
 * address of each Node that was found so, for a caller that looks many times.
 */
export async function readNodesOf(
  step: ActivityContext,
  access: ClusterAccess,
  api: KubernetesApi,
  members: readonly Member[],
  known = new Map<string, string>(),
): Promise<KubernetesAnswer<KubernetesNode[]>> {
  const listed = await readNodes(api);
  if (!listed.ok) return listed;
  const nodes = (): KubernetesNode[] => listed.value.map((node) => ({ ...node, declaredAt: known.get(node.name) }));
  const { declared, undeclared } = matchNodes(members, nodes());
  const unmatched = declared.flatMap(({ member, node }) => (node ? [] : [member]));
  if (unmatched.length > 0 && undeclared.length > 0) {
    const { credentials } = await readTalosconfig(step, access);
    await mapBounded(unmatched, NODES_AT_ONCE, async ({ role, address }) => {
      const seen = await step.talos.read(nodeTarget(step, access, role, address, credentials), [
        'nodename',
        'addresses',
      ]);
      if (!seen.ok) return;
      const { nodename, addresses } = seen.value.resources;
      const node = undeclared.find(({ name }) => name === textAt(nodename[0]?.spec, 'nodename'));
      if (node?.addresses.some((it) => addressesIn(addresses).includes(it))) known.set(node.name, address);
    });
  }
  return { ok: true, value: nodes() };
}
