// What a cluster is told of the rendering and the Talos version that it keeps.
import { listOf, ProblemError } from '../domain/problems.js';
import { isAtLeast, isNewerTalos, mayChangeTalos, TALOS_RANGE } from '../domain/talos-range.js';
import type { Context } from './context.js';
import type { NodeInputs } from './inputs.js';
import { patchedNode } from './patches.js';
import { addressPatches, flannelLinkOf } from './patches/cluster-network.js';
import { linkPatches } from './patches/links.js';
import type { PatchedNode, Rendering } from './patches/node.js';
import { type EarlierConfigs, movedFieldIn } from './rendering.js';

function gainsOf(it: PatchedNode): string[] {
  const corrected: PatchedNode = { ...it, rendering: { ...it.rendering, edition: 2 } };
  const differs = (patches: (node: PatchedNode) => object[]): boolean =>
    JSON.stringify(patches(it)) !== JSON.stringify(patches(corrected));
  const gains: [unknown, string][] = [
    [differs(addressPatches), 'etcd and the kubelet would keep to the declared address, where a node has several'],
    [differs(linkPatches), 'DHCP would identify the machine as it does in maintenance mode'],
    [flannelLinkOf(it), 'Flannel would carry pod traffic over the mesh'],
  ];
  return gains.filter(([applies]) => applies).map(([, gain]) => gain);
}

export function adviseOnRendering(
  { file, warnings }: Context,
  nodes: readonly NodeInputs[],
  renderingOf: (inputs: NodeInputs) => Rendering,
): void {
  const { content } = file;
  if (content.talosVersion && !isAtLeast(content.talosVersion, 12)) return;
  const kept = nodes
    .filter((inputs) => renderingOf(inputs).edition === 1 && !(inputs.node.rendering ?? content.rendering))
    .map((inputs) => ({ name: inputs.node.name, gains: gainsOf(patchedNode(content, inputs, renderingOf(inputs))) }))
    .filter(({ gains }) => gains.length > 0);
  if (kept.length > 0) {
    warnings.add(
      `An earlier firstboot or another tool rendered ${listOf(kept.map(({ name }) => name))}, so rendering 1 is kept. With the ` +
        `corrected one, ${[...new Set(kept.flatMap(({ gains }) => gains))].join('; ')}. To take it, add ` +
        `"rendering: 2" to ${file.path} or to a node, and look at the plan. "rendering: 1" keeps the old one without this note.`,
    );
  }
  const oldLayout = nodes.some((inputs) => !inputs.given && !renderingOf(inputs).newLayout);
  if (!oldLayout || !isAtLeast(content.talosVersion, 14) || content.configLayout) return;
  const moved = movedFieldIn(nodes);
  warnings.add(
    `The configs have the layout of Talos 1.13${moved ? `, since a patch sets ${moved}` : ''}, and so no workload ` +
      `isolation. For the layout of 1.14, ${moved ? 'write the patches as its documents and ' : ''}add "configLayout: v1.14". ` +
      '"configLayout: v1.13" keeps this one without this note.',
  );
}

/** A cluster that was prepared with another version keeps working. Only a new node with an older one is refused. */
export function holdToTalosRange(
  { file, warnings }: Context,
  nodes: readonly NodeInputs[],
  earlier: EarlierConfigs,
): void {
  const { talosVersion } = file.content;
  const rendered = nodes.filter(({ given }) => !given);
  if (rendered.length === 0 || mayChangeTalos(talosVersion, file.content.acknowledge)) return;
  if (!isNewerTalos(talosVersion) && rendered.some((inputs) => !earlier.has(inputs)))
    throw new ProblemError(file.problemAt({ path: ['talosVersion'], message: `must be Talos ${TALOS_RANGE}` }));
  warnings.add(`firstboot installs and changes Talos ${TALOS_RANGE}, and talosVersion is ${talosVersion}.`);
}
