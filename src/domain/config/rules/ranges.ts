// The pod and service ranges.
import { addressWithin } from '../../address.js';
import { contains, formatRange, overlaps, parseRange, type Range } from '../../mesh/range.js';
import type { Setting } from '../setting.js';
import { argumentOf, type ConfigSettings } from '../config-settings.js';
import { compareVersions, parseVersion } from '../versions.js';
import { type Fault, rule, type RuleNode, when } from './rule.js';

export interface ClusterRange extends Setting {
  kind: 'pod' | 'service';
  range: Range;
  /** Such as "the pod range 10.244.0.0/16". */
  title: string;
}

const parsed = new WeakMap<ConfigSettings, ClusterRange[]>();

export function clusterRanges(settings: ConfigSettings): ClusterRange[] {
  const ranges =
    parsed.get(settings) ??
    (['pod', 'service'] as const).flatMap((kind) =>
      settings[`${kind}Subnets`].flatMap((setting) => {
        const range = parseRange(setting.value);
        return range ? [{ ...setting, kind, range, title: `the ${kind} range ${formatRange(range)}` }] : [];
      }),
    );
  parsed.set(settings, ranges);
  return ranges;
}

const ofKind = ({ settings }: RuleNode, kind: ClusterRange['kind']): ClusterRange[] =>
  clusterRanges(settings).filter((it) => it.kind === kind);

const MOVE = "Choose a range that none of the nodes' networks use";

const addressInRange = rule('address-in-cluster-range', 'refuse', ({ address, settings }) =>
  clusterRanges(settings).flatMap(({ range, title, field, value }) =>
    when(contains(range, address), {
      what: `has the node's address inside ${title}. Talos ignores such an address, for etcd, the kubelet and its own certificate`,
      remedy: MOVE,
      field,
      value,
    }),
  ),
);

const rangeHidesNetwork = rule('cluster-range-hides-network', 'confirm', ({ address, settings, facts }) => {
  const { links } = settings.network;
  const needed: [string, (string | undefined)[]][] = [
    ['the VIP', facts.vips],
    ['the endpoint', [facts.endpoint]],
    ['the gateway', links.flatMap(({ routes }) => routes.map(({ gateway }) => gateway?.value))],
    ['the static address', links.flatMap(({ addresses }) => addresses.map(({ value }) => value))],
  ];
  const places = needed.flatMap(([name, texts]) =>
    texts.flatMap((text) => addressWithin(text ?? '') ?? []).map((it) => ({ name, address: it })),
  );
  return clusterRanges(settings).flatMap(({ range, title, field, value }): Fault[] => {
    const hidden = contains(range, address) ? undefined : places.find((it) => contains(range, it.address));
    if (!hidden) return [];
    const what = `has ${hidden.name} ${hidden.address} inside ${title}, which Kubernetes takes for its own`;
    return [{ what, remedy: MOVE, field, value, unsure: hidden.name === 'the static address' }];
  });
});

const rangesOverlap = rule('cluster-ranges-overlap', 'warn', (node) =>
  ofKind(node, 'pod').flatMap((pods) =>
    ofKind(node, 'service')
      .filter((services) => overlaps(pods.range, services.range))
      .map((services) => ({
        what: `has ${pods.title}, which overlaps ${services.title}`,
        remedy: 'Choose two ranges that share no address',
        field: pods.value === '10.244.0.0/16' ? services.field : pods.field,
      })),
  ),
);

function familyFaults(ranges: ClusterRange[]): Fault[] {
  const [first] = ranges;
  return when(new Set(ranges.map(({ range }) => range.bits)).size < ranges.length, {
    what: `has two ${first?.kind} ranges of one IP version, which Kubernetes refuses`,
    remedy: 'Keep one range, or one for IPv4 and one for IPv6',
    field: first?.field,
  });
}

function serviceSizeFaults(node: RuleNode): Fault[] {
  const version = parseVersion(node.facts.kubernetesVersions['kube-apiserver']);
  // From 1.33 the API server's allocator takes larger ranges.
  if (!version || compareVersions(version, [1, 33, 0]) >= 0) return [];
  return ofKind(node, 'service').flatMap(({ range, title, field, value }) =>
    when(range.bits - range.prefixLength > 20, {
      what: `has ${title}, which is too large for the API server to start`,
      remedy: `Make it /${range.bits - 20} or smaller`,
      field,
      value,
    }),
  );
}

/** The controller manager cuts the pod range into one block for each node. */
function podSizeFaults(node: RuleNode, nodeCount: number): Fault[] {
  const argument = (name: string): string | undefined =>
    argumentOf(node.settings, 'kube-controller-manager', name)?.values[0];
  if (argument('allocate-node-cidrs') === 'false') return [];
  return ofKind(node, 'pod').flatMap(({ range, title, field, value }) => {
    const v4 = range.bits === 32;
    const given =
      argument(`node-cidr-mask-size-ipv${v4 ? 4 : 6}`) ??
      argument('node-cidr-mask-size') ??
      node.settings[v4 ? 'nodeMask4' : 'nodeMask6'][0]?.value;
    const mask = Number(given) || (v4 ? 24 : 64);
    const bits = mask - range.prefixLength;
    const remedy = "Change the range's size, or the controller manager's node-cidr-mask-size";
    const fault = (what: string): Fault => ({ what: `has ${title}, which ${what}`, remedy, field, value });
    if (bits < 0) return [fault(`is smaller than one node's /${mask}, so the controller manager exits`)];
    if (!v4 && bits > 16) return [fault(`holds more than 65,536 blocks of /${mask}, so the controller manager exits`)];
    // A CNI with an allocator of its own does not use the blocks.
    const unsure = !node.settings.flannel.value;
    return when(2 ** bits < nodeCount, {
      ...fault(`has a /${mask} for only ${2 ** bits} of the ${nodeCount} nodes`),
      unsure,
    });
  });
}

const unusableRange = rule('cluster-range-unusable', 'refuse', (node, { nodes }) =>
  node.role === 'controlplane'
    ? [
        ...familyFaults(ofKind(node, 'pod')),
        ...familyFaults(ofKind(node, 'service')),
        ...serviceSizeFaults(node),
        ...podSizeFaults(node, nodes.length),
      ]
    : [],
);

const familiesDiffer = rule('cluster-range-families', 'warn', (node) => {
  const [[pods], [services]] = [ofKind(node, 'pod'), ofKind(node, 'service')];
  if (node.role !== 'controlplane' || !pods || !services) return [];
  return when(pods.range.bits !== services.range.bits, {
    what: `starts with ${pods.title} and ${services.title}, which are of different IP versions, so Services do not reach pods`,
    remedy: 'Give both lists the same IP versions, in the same order',
    field: pods.range.bits === 128 ? pods.field : services.field,
  });
});

export const RANGE_RULES = [addressInRange, rangeHidesNetwork, rangesOverlap, unusableRange, familiesDiffer];
