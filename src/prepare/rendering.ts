// Which rendering each node gets. A corrected one is for new nodes, and for those whose file asks for it.
import { isDeepStrictEqual } from 'node:util';
import { documentsIn } from '../adapters/talos/yaml.js';
import { type ClusterContent, isRendered } from '../cluster-file/schema.js';
import { flannelOf } from '../domain/config/config-settings.js';
import { at, mainDocument, textAt } from '../domain/config/tree.js';
import { isAtLeast } from '../domain/talos-range.js';
import { UPLINK } from '../domain/uplink.js';
import type { NodeInputs } from './inputs.js';
import { writtenFor } from './patches.js';
import { IPV6_RANGES, serviceRangesIn, usesIpv6 } from './patches/cluster-network.js';
import { hasKind, type Rendering } from './patches/node.js';

/** The first line of a config of edition 2. Talos keeps it, so it is wherever the config is. */
const MARK = '# firstboot rendering 2\n';

/** What 1.14's layout has documents for, and refuses beside them. */
const MOVED_FIELDS = [
  ...['install', 'kubelet', 'controlPlane', 'nodeLabels', 'nodeAnnotations', 'nodeTaints'].map((it) => `machine.${it}`),
  ...['nameservers', 'searchDomains', 'disableSearchDomain'].map((it) => `machine.network.${it}`),
  ...['hostDNS', 'kubePrism'].map((it) => `machine.features.${it}`),
  ...`id secret clusterName controlPlane network ca aggregatorCA serviceAccount secretboxEncryptionSecret apiServer
    controllerManager scheduler proxy coreDNS discovery allowSchedulingOnControlPlanes allowSchedulingOnMasters`
    .split(/\s+/)
    .map((it) => `cluster.${it}`),
];

/** The config that a node was last prepared with. */
export interface Earlier {
  text: string;
  documents: unknown[];
  /** Another tool rendered it, so it has no rendering to keep. */
  imported?: boolean;
}

export function earlierOf(text: string): Earlier {
  return { text, documents: documentsIn(text) };
}

export function isMarked(text: string): boolean {
  return text.startsWith(MARK);
}

export function marked(text: string, { edition }: Rendering): string {
  return edition === 2 && !isMarked(text) ? MARK + text : text;
}

/** Another talosctl may lay the same settings out differently, which is no reason to change a node. */
export function keptIfSame(text: string, earlier: Earlier | undefined): string {
  if (!earlier || earlier.text === text || isMarked(earlier.text) !== isMarked(text)) return text;
  return isDeepStrictEqual(earlierOf(text).documents, earlier.documents) ? earlier.text : text;
}

function hasNewLayout(documents: readonly unknown[]): boolean {
  return hasKind(documents, 'KubeNodeConfig', 'KubeletConfig');
}

/** The first field in any patch that only the layout of 1.13 takes. */
export function movedFieldIn(nodes: readonly NodeInputs[]): string | undefined {
  const written = new Set(nodes.filter(({ given }) => !given).flatMap(writtenFor));
  return MOVED_FIELDS.find((field) => [...written].some((it) => at(it, field) !== undefined));
}

function disklessInstaller(earlier: Earlier | undefined): string | undefined {
  const install = at(mainDocument(earlier?.documents ?? []), 'machine.install');
  return at(install, 'disk') ? undefined : textAt(install, 'image');
}

export type EarlierConfigs = ReadonlyMap<NodeInputs, Earlier>;

export function chooseRenderings(
  content: ClusterContent,
  nodes: readonly NodeInputs[],
  earlier: EarlierConfigs,
): (inputs: NodeInputs) => Rendering {
  const editionOf = (inputs: NodeInputs): 1 | 2 => {
    // Older versions lack the documents of edition 2.
    if (content.talosVersion && !isAtLeast(content.talosVersion, 12)) return 1;
    const before = earlier.get(inputs);
    return inputs.node.rendering ?? content.rendering ?? (before && !before.imported && !isMarked(before.text) ? 1 : 2);
  };
  const members = nodes.flatMap((inputs) => earlier.get(inputs) ?? inputs.given ?? []);
  const rendered = nodes.flatMap((inputs) => (isRendered(inputs.node) && earlier.get(inputs)) || []);
  // A running cluster cannot change its ranges, whatever the file asks for.
  const ipv6Ranges = members[0]
    ? isDeepStrictEqual(serviceRangesIn(members[0].documents), IPV6_RANGES.serviceSubnets)
    : nodes.every((inputs) => usesIpv6(content, inputs.node) && editionOf(inputs) === 2);
  const flannelOnMesh = nodes.every((inputs) => inputs.node.role === 'worker' || editionOf(inputs) === 2);
  // The shared patches are written for one layout, so all rendered nodes have the same.
  const usualLayout = rendered[0]
    ? hasNewLayout(rendered[0].documents)
    : content.rendering !== 1 && !movedFieldIn(nodes);
  const newLayout =
    isAtLeast(content.talosVersion, 14) && (content.configLayout ? content.configLayout === 'v1.14' : usualLayout);
  const [controlPlane] = nodes.flatMap((inputs) => (inputs.node.role === 'controlplane' && earlier.get(inputs)) || []);
  const lacksFlannel = (before: Earlier | undefined): boolean => !!before && !flannelOf(before.documents).value;
  return (inputs) => ({
    edition: editionOf(inputs),
    newLayout: inputs.given ? hasNewLayout(inputs.given.documents) : newLayout,
    ipv6Ranges,
    flannelOnMesh,
    hadUplink: earlier.get(inputs)?.text.includes(UPLINK) ?? false,
    wasWithoutFlannel: lacksFlannel(earlier.get(inputs) ?? controlPlane),
    disklessWith: disklessInstaller(earlier.get(inputs)),
  });
}
