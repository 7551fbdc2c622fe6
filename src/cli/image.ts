import { PUBLIC_FACTORY } from '../adapters/image-factory.js';
import { platformOf } from '../cluster-file/platform.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { isRendered } from '../cluster-file/schema.js';
import { factsOf } from '../domain/config/facts.js';
import { groupsOf } from '../domain/group.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { parseInstaller } from '../domain/upgrade/installer.js';
import { tellFactory } from '../prepare/factory.js';
import type { NodeInputs } from '../prepare/inputs.js';
import { readWithoutSecrets } from '../prepare/node-inputs.js';
import { writtenFor } from '../prepare/patches.js';
import { installImage } from '../prepare/patches/install.js';
import { type Call, UsageError } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { loadClusterFile, nodeNamed } from './session/target.js';
import { columns, type Line, paint } from './terminal/text.js';

function installerOf({ content }: ClusterFile, inputs: NodeInputs): string | undefined {
  const { node } = inputs;
  const byPatch = writtenFor(inputs)
    .flatMap((it) => factsOf([it]).installer ?? [])
    .at(-1);
  if (byPatch ?? !isRendered(node)) return byPatch;
  return installImage({ content, node }, (node.installImage ?? node.schematic) ? node : content);
}

function imageOf(file: ClusterFile, inputs: NodeInputs, arch: string | undefined): Record<string, string | undefined> {
  const installer = installerOf(file, inputs);
  const { build, version } = parseInstaller(installer) ?? {};
  const { name, secureBoot } = platformOf(file.content, inputs.node);
  if (!build || name === 'container') return { installer };
  const overlay = file.schematics.get(build.schematic)?.definition.overlay;
  const asset = `${build.schematic}/${version}/${name}-${arch ?? (overlay ? 'arm64' : 'amd64')}${secureBoot ? '-secureboot' : ''}`;
  const factory = file.content.imageFactory ?? PUBLIC_FACTORY;
  // A board boots from its own disk image, which has its firmware.
  const boot = overlay
    ? { disk: `${factory}/image/${asset}.raw.xz` }
    : {
        iso: `${factory}/image/${asset}.iso`,
        pxe: `${factory.replace(PUBLIC_FACTORY, 'https://pxe.factory.talos.dev')}/pxe/${asset}`,
      };
  return { schematic: build.schematic, ...boot, installer };
}

export async function image(call: Call<{ arch?: string }>): Promise<Outcome> {
  const { arch } = call.options;
  if (arch !== undefined && arch !== 'amd64' && arch !== 'arm64')
    throw new UsageError('--arch is neither amd64 nor arm64.', 'Give one of them.');
  const [first, second] = call.args;
  // One argument is a node of this folder's cluster, or else a cluster.
  const here =
    second === undefined && first !== undefined ? await loadClusterFile(undefined).catch(() => undefined) : undefined;
  const isNode = second !== undefined || (here?.content.nodes.some(({ name }) => name === first) ?? false);
  const file = isNode
    ? (here ?? (await loadClusterFile(second)))
    : await loadClusterFile(first).catch((error: unknown) => {
        if (here && !/[./]/.test(first ?? '')) nodeNamed(here.content.nodes, first, here.path);
        throw error;
      });
  const only = isNode ? nodeNamed(file.content.nodes, first, file.path) : undefined;
  const { nodes } = await readWithoutSecrets(file, (node) => (only ?? node) === node);
  const all = nodes.map((inputs) => ({ name: inputs.node.name, image: imageOf(file, inputs, arch) }));
  const images = groupsOf(all, (it) => JSON.stringify(it.image)).map((group) => ({
    nodes: group.map(({ name }) => name),
    addresses: group[0].image,
  }));

  const warnings = new Set<string>();
  let told = true;
  await tellFactory(
    { file, signal: call.signal, warnings },
    images.flatMap(({ addresses }) => addresses['installer'] ?? []),
  ).catch((error: unknown) => {
    if (!(error instanceof ProblemError) || error.type !== 'ToolMissing') throw error;
    told = false;
    warnings.add(`${error.problems[0]?.message} These addresses work only once it has been told: run this again.`);
  });
  call.out.warn(...warnings);
  return {
    code: told ? EXIT.done : EXIT.unknown,
    json: { cluster: file.access.cluster, images: images.map((it) => ({ nodes: it.nodes, ...it.addresses })) },
    lines: images.flatMap(({ nodes: names, addresses }): Line[] => [
      paint('bold', listOf(names)),
      ...columns(Object.entries(addresses).map(([what, address]) => [`  ${what}`, address ?? 'not known'])),
    ]),
  };
}
