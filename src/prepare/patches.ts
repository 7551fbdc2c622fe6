// The patches that the fields of cluster.yaml stand for.
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import type { ClusterContent } from '../cluster-file/schema.js';
import { parseVersion } from '../domain/config/versions.js';
import { isAtLeast } from '../domain/talos-range.js';
import type { Input, NodeInputs } from './inputs.js';
import { addressPatches, cniPatches, kubeSpanPatches, rangePatches } from './patches/cluster-network.js';
import { defaultInstall, ownInstall } from './patches/install.js';
import { labelPatches } from './patches/labels.js';
import { linkPatches } from './patches/links.js';
import { document, type PatchedNode, type Rendering } from './patches/node.js';

export { bringsOwnCni } from './patches/cluster-network.js';
export { isGatewayOffLink } from './patches/links.js';

export type Patch = Pick<Input, 'field' | 'text'>;

/** The Talos version whose layout a config has. Talos 1.14 still takes that of 1.13. */
export function contractOf({ talosVersion }: ClusterContent, newLayout = false): string {
  if (newLayout) return 'v1.14';
  return isAtLeast(talosVersion, 14) ? 'v1.13' : `v${parseVersion(talosVersion)?.slice(0, 2).join('.')}`;
}

export function writtenFor({ given, sharedPatches, ownPatches }: NodeInputs): unknown[] {
  return (given ? [given] : [...sharedPatches, ...ownPatches]).flatMap(({ documents }) => documents);
}

export function patchedNode(
  content: ClusterContent,
  inputs: NodeInputs,
  rendering: Rendering,
  meshAddress?: string,
): PatchedNode {
  return {
    content,
    node: inputs.node,
    rendering,
    meshAddress,
    given: inputs.given !== undefined,
    written: writtenFor(inputs),
  };
}

function resolverPatches({ content, node, rendering }: PatchedNode): object[] {
  // Container mode refuses a config without these.
  const hostDNS =
    platformOf(content, node).name === 'container' ? { enabled: true, forwardKubeDNSToHost: true } : undefined;
  const { nameservers } = content;
  if (!nameservers && !hostDNS) return [];
  return [
    rendering.newLayout
      ? document('ResolverConfig', { nameservers: nameservers?.map((address) => ({ address })), hostDNS })
      : { machine: { network: nameservers && { nameservers }, features: hostDNS && { hostDNS } } },
  ];
}

function hostnamePatch({ content, node }: PatchedNode): object {
  return isAtLeast(content.talosVersion, 12)
    ? document('HostnameConfig', { hostname: node.name, auto: 'off' })
    : { machine: { network: { hostname: node.name } } };
}

/** In the order that they apply. A node's own fields come after the shared patches, so that they win. */
export function patchesOf(
  content: ClusterContent,
  inputs: NodeInputs,
  meshAddress: string | undefined,
  rendering: Rendering,
): Patch[] {
  const it = patchedNode(content, inputs, rendering, meshAddress);
  const from = (field: Input['field'], patches: object[]): Patch[] =>
    patches.map((patch) => ({ field, text: JSON.stringify(patch) }));
  const addresses = from(inputs.field, [...addressPatches(it), ...kubeSpanPatches(it)]);
  const links = from([...inputs.field, 'address'], linkPatches(it));
  const cni = from(['cni'], cniPatches(it));
  if (inputs.given) return [...addresses, ...cni, ...links];
  const diskField = declaredDisk(content, it.node).installDiskSelector ? 'installDiskSelector' : 'installDisk';
  return [
    ...from([], [defaultInstall(it), ...resolverPatches(it), ...rangePatches(it)]),
    ...cni,
    ...addresses,
    ...inputs.sharedPatches,
    ...from([...inputs.field, diskField], [ownInstall(it)]),
    ...from([...inputs.field, 'name'], [hostnamePatch(it)]),
    ...from(inputs.field, labelPatches(it)),
    ...links,
    ...inputs.ownPatches,
  ];
}
