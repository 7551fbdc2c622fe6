// Talos's ingress firewall, against the ports that a cluster needs.
import { addressWithin } from '../../address.js';
import { contains, parseRange } from '../../mesh/range.js';
import { listOf } from '../../problems.js';
import type { FirewallRule } from '../config-settings.js';
import { manifestsOf } from './cni.js';
import { clusterAddressOf, controlPlanesOf, type Fault, rule, type RuleCluster, type RuleNode, when } from './rule.js';

function portsOf(text: string): [low: number, high: number] {
  const [low = 0, high = low] = text.split('-').map(Number);
  return [low, high];
}

function rulesFor({ settings }: RuleNode, port: number, protocol = 'tcp'): FirewallRule[] {
  return settings.firewall.filter(
    (it) => it.protocol === protocol && it.ports.map(portsOf).some(([low, high]) => low <= port && port <= high),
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

const blocksTalosApi = rule('firewall-blocks-talos-api', 'confirm', (node) => {
  const rules = rulesFor(node, 50000);
  const admitsNobody = ({ sources }: FirewallRule): boolean => sources.length === 0;
  return when(blocksByDefault(node) && rules.every(admitsNobody), {
    what: 'blocks ingress and admits nobody to port 50000, so neither firstboot nor talosctl would reach the node again',
    remedy: 'Add a NetworkRuleConfig for TCP port 50000',
    ...node.settings.firewallDefault[0],
  });
});

/** The UDP port on which the CNI carries pods' traffic between nodes, where that is known. */
function tunnelPortOf(cluster: RuleCluster): number | undefined {
  const settings = cluster.reference?.settings;
  if (!settings?.flannel.value) return manifestsOf(cluster).find(({ tunnelPort }) => tunnelPort)?.tunnelPort;
  const isVxlan = (settings.flannelBackend[0]?.value ?? 'vxlan') === 'vxlan';
  return isVxlan ? Number(settings.flannelPort[0]?.value ?? (settings.flannelBackend[0] ? 8472 : 4789)) : undefined;
}

const blocksCluster = rule('firewall-blocks-cluster', 'confirm', (node, cluster) => {
  const { firewall, firewallDefault, kubeSpan, apiPort } = node.settings;
  // The firewall trusts all that comes over KubeSpan.
  if ((firewall.length === 0 && !blocksByDefault(node)) || kubeSpan[0]?.value === 'true') return [];
  const controlPlanes = controlPlanesOf(cluster);
  const needs: [string, number, readonly RuleNode[], protocol?: string][] = [['the kubelet', 10250, controlPlanes]];
  const tunnelPort = tunnelPortOf(cluster);
  // A few nodes stand for the rest, which keeps the cost linear.
  const some = [...new Set([...controlPlanes, ...cluster.nodes.slice(-4)])];
  if (tunnelPort) needs.push(["the CNI's tunnel", tunnelPort, some, 'udp']);
  if (node.role === 'controlplane') {
    const workers = cluster.nodes.filter(({ role }) => role === 'worker');
    needs.push(['etcd', 2379, controlPlanes], ['etcd', 2380, controlPlanes], ['trustd', 50001, workers]);
    needs.push(['the Kubernetes API', Number(apiPort[0]?.value ?? 6443), cluster.nodes]);
  }
  const addressesOf = (peer: RuleNode): string[] => [
    clusterAddressOf(peer, cluster),
    ...peer.settings.network.links.flatMap((link) => link.addresses.flatMap(({ value }) => addressWithin(value) ?? [])),
  ];
  return needs.flatMap(([service, port, peers, protocol = 'tcp']): Fault[] => {
    const rules = rulesFor(node, port, protocol);
    if (rules.length === 0 && !blocksByDefault(node)) return [];
    const blocked = peers.filter((peer) => peer !== node && !addressesOf(peer).some((it) => admits(node, rules, it)));
    return when(blocked.length > 0, {
      what: `has a firewall that keeps ${listOf(blocked.map(({ name }) => name))} from ${service} on port ${port}`,
      remedy: `Admit the nodes' subnet to ${protocol.toUpperCase()} port ${port} in a NetworkRuleConfig`,
      ...(rules[0] ? { field: 'NetworkRuleConfig.name', value: rules[0].name } : firewallDefault[0]),
    });
  });
});

/** Linux takes the source port of a connection from this range. */
const SOURCE_PORTS = [32_768, 60_999] as const;

const dropsReplies = rule('firewall-drops-replies', 'confirm', (node) =>
  (blocksByDefault(node) ? [] : node.settings.firewall).flatMap(({ name, ports, sources }) => {
    const covered = ports
      .map(portsOf)
      .reduce(
        (sum, [low, high]) => sum + Math.max(0, Math.min(high, SOURCE_PORTS[1]) - Math.max(low, SOURCE_PORTS[0])),
        0,
      );
    return when(covered > 1000 && !sources.some(({ subnet, except }) => subnet.endsWith('/0') && !except), {
      what: `has a firewall rule over the ports from ${SOURCE_PORTS[0]}, and accepts by default. Talos then tracks no connections, and drops the answers to the node's own requests`,
      remedy: 'Narrow the ports, or block by default in a NetworkDefaultActionConfig',
      field: 'NetworkRuleConfig.name',
      value: name,
    });
  }),
);

export const FIREWALL_RULES = [blocksTalosApi, blocksCluster, dropsReplies];
