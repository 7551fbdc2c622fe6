// Talos's ingress firewall, against the ports that a cluster needs.
import { addressWithin } from '../../address.js';
import { contains, parseRange } from '../../mesh/range.js';
import { listOf } from '../../problems.js';
import type { FirewallRule } from '../config-settings.js';
import { clusterAddressOf, controlPlanesOf, type Fault, rule, type RuleNode, when } from './rule.js';

function rulesFor({ settings }: RuleNode, port: number): FirewallRule[] {
  return settings.firewall.filter(({ ports }) =>
    ports.some((text) => {
      const [low = 0, high = low] = text.split('-').map(Number);
      return low <= port && port <= high;
    }),
  );
}

const blocksByDefault = ({ settings }: RuleNode): boolean => settings.firewallDefault[0]?.value === 'block';

function within(subnet: string | undefined, address: string): boolean {
  const range = parseRange(subnet ?? '');
  return range !== undefined && contains(range, address);
}

/** Where the default is to accept, each rule for a port blocks the sources that it does not list. */
function admits(node: RuleNode, rules: FirewallRule[], address: string): boolean {
  const lists = ({ sources }: FirewallRule): boolean =>
    sources.some(({ subnet, except }) => within(subnet, address) && !within(except, address));
  return blocksByDefault(node) ? rules.some(lists) : rules.every(lists);
}

const blocksTalosApi = rule('firewall-blocks-talos-api', 'confirm', (node) =>
  when(blocksByDefault(node) && rulesFor(node, 50000).length === 0, {
    what: 'blocks ingress and has no rule for port 50000, so neither firstboot nor talosctl would reach the node again',
    remedy: 'Add a NetworkRuleConfig for TCP port 50000',
    ...node.settings.firewallDefault[0],
  }),
);

const blocksCluster = rule('firewall-blocks-cluster', 'confirm', (node, cluster) => {
  const { firewall, firewallDefault, kubeSpan, apiPort } = node.settings;
  // The firewall trusts all that comes over KubeSpan.
  if ((firewall.length === 0 && !blocksByDefault(node)) || kubeSpan[0]?.value === 'true') return [];
  const controlPlanes = controlPlanesOf(cluster);
  const needs: [string, number, readonly RuleNode[]][] = [['the kubelet', 10250, controlPlanes]];
  if (node.role === 'controlplane') {
    const workers = cluster.nodes.filter(({ role }) => role === 'worker');
    needs.push(['etcd', 2380, controlPlanes], ['trustd', 50001, workers]);
    needs.push(['the Kubernetes API', Number(apiPort[0]?.value ?? 6443), cluster.nodes]);
  }
  const addressesOf = (peer: RuleNode): string[] => [
    clusterAddressOf(peer, cluster),
    ...peer.settings.network.links.flatMap((link) => link.addresses.flatMap(({ value }) => addressWithin(value) ?? [])),
  ];
  return needs.flatMap(([service, port, peers]): Fault[] => {
    const rules = rulesFor(node, port);
    const blocked = peers.filter((peer) => peer !== node && !addressesOf(peer).some((it) => admits(node, rules, it)));
    return when(blocked.length > 0, {
      what: `has a firewall that keeps ${listOf(blocked.map(({ name }) => name))} from ${service} on port ${port}`,
      remedy: `Admit the nodes' subnet to TCP port ${port} in a NetworkRuleConfig`,
      ...(rules[0] ? { field: 'NetworkRuleConfig.name', value: rules[0].name } : firewallDefault[0]),
    });
  });
});

export const FIREWALL_RULES = [blocksTalosApi, blocksCluster];
