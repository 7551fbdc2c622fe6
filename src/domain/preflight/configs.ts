import type { ConfigFacts } from '../config/facts.js';
import { label, nodeProblem, type Problem } from '../problems.js';
import type { SpecNode } from '../spec/schema.js';

export interface ConfiguredNode {
  node: SpecNode;
  facts: ConfigFacts;
}

export const FIX_CONFIG = 'Correct the config and pin it again (firstboot prepare does both), then start again.';

function ownFaults({ node, facts }: ConfiguredNode): string[] {
  const faults: string[] = [];
  if (facts.type === 'init') faults.push('has machine.type init, which bootstraps etcd by itself: write controlplane');
  else if ((facts.type === 'join' ? 'worker' : facts.type) !== node.role) {
    const found =
      facts.type === 'worker' || facts.type === 'controlplane' ? `a ${facts.type} config` : 'no valid machine.type';
    faults.push(`is declared as ${node.role}, but has ${found}`);
  }
  if (facts.etcdArguments.some((name) => /^-*(initial-cluster|force-new-cluster)/.test(name))) {
    faults.push(
      'sets initial-cluster or force-new-cluster in cluster.etcd.extraArgs, which can form a second etcd cluster',
    );
  }
  if (facts.clusterId === undefined) faults.push('has no cluster id in its config');
  if (node.role === 'controlplane' && facts.endpoint === undefined)
    faults.push('has no cluster endpoint in its config');
  return faults;
}

function disagreements({ node, facts }: ConfiguredNode, reference: ConfiguredNode): string[] {
  const differs = (field: 'clusterId' | 'machineCa'): boolean =>
    [facts, reference.facts].every((it) => it[field] !== undefined) &&
    facts[field]?.trim() !== reference.facts[field]?.trim();
  const what = differs('clusterId') ? 'cluster id' : differs('machineCa') ? 'machine CA' : undefined;
  return what && node !== reference.node
    ? [`has another ${what} than ${label(reference.node)}: they come from different secrets`]
    : [];
}

function repeatedHostname({ node, facts }: ConfiguredNode, controlPlanes: readonly ConfiguredNode[]): string[] {
  if (node.role !== 'controlplane' || facts.hostname === undefined) return [];
  // etcd knows a member by the first label of its hostname.
  const short = (hostname: string | undefined): string | undefined => hostname?.toLowerCase().split('.')[0];
  const first = controlPlanes.find((other) => short(other.facts.hostname) === short(facts.hostname));
  return first && first.node !== node
    ? [`has the same hostname as ${label(first.node)}, and would evict it from etcd`]
    : [];
}

function addressProblems({ node }: ConfiguredNode, vips: ReadonlySet<string>): Problem[] {
  return [node.address, node.maintenanceAddress]
    .filter((address) => address !== undefined && vips.has(address))
    .map((address) =>
      nodeProblem(
        'InvalidConfig',
        node,
        `is declared at ${address}, which the configs use as the VIP. A VIP moves between machines, and is down until etcd runs`,
        "Write the machine's own address in the spec, and keep the VIP for the endpoint. Then start again.",
      ),
    );
}

/** What is wrong with the configs as a set, beyond what `talosctl validate` finds in each. */
export function configProblems(nodes: readonly ConfiguredNode[], reference: ConfiguredNode | undefined): Problem[] {
  const controlPlanes = nodes.filter(({ node }) => node.role === 'controlplane');
  const vips = new Set(nodes.flatMap(({ facts }) => facts.vips));
  return nodes.flatMap((it) => [
    ...[
      ...ownFaults(it),
      ...(reference ? disagreements(it, reference) : []),
      ...repeatedHostname(it, controlPlanes),
    ].map((fault) => nodeProblem('InvalidConfig', it.node, fault, FIX_CONFIG)),
    ...addressProblems(it, vips),
  ]);
}

/** A hint, since a machine may have a static address on one link and be declared by its lease on another. */
export function addressWarning({ node, facts }: ConfiguredNode): string | undefined {
  if (facts.staticAddresses.length === 0 || facts.staticAddresses.includes(node.address)) return undefined;
  return `${label(node)} has a config whose static addresses do not include it. If it moves, declare its lease as maintenanceAddress.`;
}
