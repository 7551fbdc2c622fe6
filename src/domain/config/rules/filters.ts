// The subnet filters by which the kubelet and etcd choose among a node's addresses.
import { addressWithin } from '../../address.js';
import { contains, hostRange, overlaps, parseRange, type Range, rangeOf } from '../../mesh/range.js';
import { listOf } from '../../problems.js';
import { holdsAddress } from '../links.js';
import type { Setting } from '../setting.js';
import { argumentOf } from '../config-settings.js';
import { clusterRanges } from './ranges.js';
import { type Fault, rule, type RuleNode, when } from './rule.js';

const TAILSCALE = rangeOf('100.64.0.0/10');

interface Step {
  range: Range;
  admits: boolean;
}

function stepsOf(filter: readonly Setting[]): Step[] {
  return filter.flatMap(({ value }) => {
    const text = value.replace(/^!/, '');
    const range = parseRange(text.includes('/') ? text : hostRange(text));
    return range ? [{ range, admits: !value.startsWith('!') }] : [];
  });
}

/** Talos starts with no address and goes through the entries in order, so the last that holds an address decides. */
export function admitted(filter: readonly Setting[], addresses: readonly string[]): string[] {
  const steps = stepsOf(filter).toReversed();
  return addresses.filter((address) => steps.find(({ range }) => contains(range, address))?.admits);
}

function knownAddresses({ address, meshAddress, settings, facts, machine }: RuleNode): string[] {
  const all = [
    address,
    ...(meshAddress ? [meshAddress] : []),
    ...settings.network.links.flatMap((link) => link.addresses.flatMap(({ value }) => addressWithin(value) ?? [])),
    ...(machine?.links.flatMap((link) => link.addresses.flatMap((it) => addressWithin(it) ?? [])) ?? []),
  ];
  return [...new Set(all)].filter((it) => !facts.vips.includes(it));
}

/** Whether the node may come to have an address in this range that firstboot does not know of. */
function mayGetAddress(node: RuleNode, range: Range): boolean {
  const { links, endDefaultDhcp } = node.settings.network;
  // Router advertisements, KubeSpan and Tailscale give addresses that no config shows.
  if (range.bits === 128 && (!node.machine || node.settings.kubeSpan.length > 0)) return true;
  if (range.prefixLength >= 10 && overlaps(range, TAILSCALE)) return true;
  const leases = links.filter((link) => (range.bits === 32 ? link.dhcp4 : link.dhcp6));
  if (node.machine) return leases.some(({ name }) => links.some((it) => it.creates && it.name === name));
  return leases.length > 0 || (endDefaultDhcp.length === 0 && !links.some((link) => holdsAddress(link, node.address)));
}

function emptyFilterFaults(node: RuleNode, filter: readonly Setting[], who: string, remedy: string): Fault[] {
  if (filter.length === 0) return [];
  const ranges = clusterRanges(node.settings);
  const isUsable = (address: string): boolean => !ranges.some(({ range }) => contains(range, address));
  const addresses = knownAddresses(node);
  // A declared address that is the VIP, or inside a cluster range, has a rule of its own.
  if (!addresses.includes(node.address) || !isUsable(node.address)) return [];
  if (admitted(filter, addresses).some(isUsable)) return [];
  const open = stepsOf(filter).filter(({ admits }) => admits);
  return [
    {
      what:
        open.length === 0
          ? `leaves ${who} no address: its filter only excludes subnets, and admits none`
          : `leaves ${who} no address: its filter admits none of ${listOf(addresses, 4)}`,
      remedy: open.length === 0 ? 'Put 0.0.0.0/0 or ::/0 before the entries that start with !' : remedy,
      field: filter[0]?.field,
      unsure: open.some(({ range }) => mayGetAddress(node, range)),
    },
  ];
}

const ADMIT = "Admit the node's subnet, after any entry that excludes it";

const kubeletFilter = rule('kubelet-no-address', 'refuse', (node) => {
  const { kubeletSubnets, serviceSubnets } = node.settings;
  if (argumentOf(node.settings, 'kubelet', 'node-ip')) return [];
  if (kubeletSubnets.length > 0) return emptyFilterFaults(node, kubeletSubnets, 'the kubelet', ADMIT);
  // With no filter, Talos admits the IP versions of the service ranges.
  const families = serviceSubnets.map(({ field, value }) => ({
    field,
    value: value.includes(':') ? '::/0' : '0.0.0.0/0',
  }));
  return emptyFilterFaults(node, families, 'the kubelet', "Give the pod and service ranges the node's IP version");
});

const etcdFilter = rule('etcd-no-address', 'refuse', (node) => {
  if (node.role !== 'controlplane') return [];
  const { etcdAdvertised, etcdListen } = node.settings;
  const faults = [etcdAdvertised, etcdListen].flatMap((filter) => emptyFilterFaults(node, filter, 'etcd', ADMIT));
  if (faults.length > 0 || etcdListen.length === 0) return faults;
  const advertised = admitted(etcdAdvertised, knownAddresses(node));
  return when(advertised.length > 0 && admitted(etcdListen, advertised).length === 0, {
    what: `has etcd advertise ${listOf(advertised, 4)}, where it does not listen`,
    remedy: 'Add the advertised subnets to listenSubnets, or leave listenSubnets out',
    field: etcdListen[0]?.field,
  });
});

export const FILTER_RULES = [kubeletFilter, etcdFilter];
