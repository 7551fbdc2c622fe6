// The fields of cluster.yaml. They come from the nodes' configs, since those are what runs.
import { schematicOf } from '../../cluster-file/schematic.js';
import { same } from '../../domain/config/diff.js';
import { factsOf } from '../../domain/config/facts.js';
import { at, documentsOfKind, isMap, listAt } from '../../domain/config/tree.js';
import { PLATFORMS } from '../../domain/platform.js';
import { ProblemError } from '../../domain/problems.js';
import { isAtLeast, TALOS_RANGE } from '../../domain/talos-range.js';
import { parseInstaller, PLAIN_SCHEMATIC, releaseOf, releaseOfImage } from '../../domain/upgrade/installer.js';
import { refusal } from '../files.js';
import { meaningOf } from './compare.js';
import type { Fields, NodeSetup, OldNode, Setup, Translation } from './setup.js';

const PUBLIC_FACTORY = 'factory.talos.dev';

const installerOf = ({ reference }: OldNode): string | undefined => factsOf(meaningOf(reference.documents)).installer;
const factoryOf = (node: OldNode): string | undefined =>
  /^([^/]+)\/[^/]+\/[0-9a-f]{64}:/.exec(installerOf(node) ?? '')?.[1];

export interface ClusterFields extends Fields {
  endpoint: string | undefined;
  talosVersion: string;
  kubernetesVersion: string | undefined;
  imageFactory: string | undefined;
}

export function clusterFields({ inventory, nodes, notes }: Translation): ClusterFields {
  const first = nodes.find(({ role }) => role === 'controlplane') ?? nodes[0];
  const documents = first?.reference.documents ?? [];
  const facts = factsOf(documents);
  const talosVersion = [releaseOfImage(facts.installer), releaseOf(inventory.talosVersion), first?.running].find(
    (it) => it && isAtLeast(it, 12),
  );
  if (!talosVersion) {
    throw new ProblemError(
      refusal(
        `firstboot renders for Talos ${TALOS_RANGE}, and the configs name no such version.`,
        'If the nodes run one, add --live. Otherwise upgrade Talos with your present tool first.',
      ),
    );
  }
  const kubernetesVersion = facts.kubernetesVersions['kubelet'] ?? inventory.kubernetesVersion;
  for (const [field, value] of [
    ['talosVersion', talosVersion],
    ['kubernetesVersion', kubernetesVersion],
  ] as const) {
    const named = releaseOf(inventory[field]);
    if (named && named !== releaseOf(value))
      notes.add(`${inventory.source} has the ${field} ${named}. The configs have ${value}, which was taken.`);
  }
  if (nodes.some((node) => node.running && node.running !== releaseOfImage(installerOf(node))))
    notes.add('A node runs another Talos than the installer in its config names. Set the one that you want before up.');
  const factory = nodes.map(factoryOf).find(Boolean) ?? PUBLIC_FACTORY;
  const hasNewLayout = documentsOfKind(documents, 'KubeletConfig').length > 0;
  return {
    endpoint: facts.endpoint,
    talosVersion,
    kubernetesVersion,
    imageFactory: factory === PUBLIC_FACTORY ? undefined : `https://${factory}`,
    configLayout: isAtLeast(talosVersion, 14) ? (hasNewLayout ? 'v1.14' : 'v1.13') : undefined,
  };
}

/** A field keeps its variable, unless that is a secret or has another value than the configs. */
export function withVariables(fields: Fields, { spelled = {} }: Setup, { inventory, values }: Translation): Fields {
  return Object.fromEntries(
    Object.entries(fields).map(([field, value]) => {
      const text = spelled[field];
      const named = String(at(inventory, field)).replace(/^v?(?=\d)/, 'v');
      const keeps = typeof text === 'string' && named === value && !values.readsSecret(text);
      return [field, keeps && text.includes('${{') ? text : value];
    }),
  );
}

function schematicFields(
  schematic: NodeSetup['schematic'],
  id: string,
  fromFile: (path: string) => string,
): Fields | undefined {
  const content = schematic?.content;
  if (!isMap(content)) return undefined;
  try {
    if (schematicOf(content).id !== id) return undefined;
  } catch {
    return undefined;
  }
  if (schematic?.file) return { schematic: fromFile(schematic.file) };
  const extensions = listAt(content, 'customization.systemExtensions.officialExtensions');
  const kernelArgs = listAt(content, 'customization.extraKernelArgs');
  const { overlay } = content;
  const short = {
    overlay,
    customization: { extraKernelArgs: kernelArgs, systemExtensions: { officialExtensions: extensions } },
  };
  if (!same(meaningOf([short]), meaningOf([content]))) return { schematic: content };
  if (id === PLAIN_SCHEMATIC) return { schematic: id };
  return {
    extensions: extensions[0] ? extensions : undefined,
    kernelArgs: kernelArgs[0] ? kernelArgs : undefined,
    overlay,
  };
}

export function imageFields(
  node: OldNode,
  { schematic }: NodeSetup,
  cluster: ClusterFields,
  { values, notes, fromFile }: Translation & { fromFile: (path: string) => string },
): Fields {
  const image = installerOf(node);
  if (!image) notes.add('A config names no installer. To upgrade its node, remove the patch that deletes the image.');
  if (!image || values.isHidden(image.replace(/:[^/]*$/, ''))) return {};
  if (image === `ghcr.io/siderolabs/installer:${cluster.talosVersion}` && !isAtLeast(cluster.talosVersion, 14))
    return {};
  const build = parseInstaller(image)?.build;
  const platform = PLATFORMS.find((it) => it !== 'metal' && `${it.toLowerCase()}-installer` === build?.name);
  const boot = { platform, secureBoot: build?.secureBoot || undefined };
  const tag = `:${cluster.talosVersion}`;
  const isOfFactory = `https://${factoryOf(node)}` === (cluster.imageFactory ?? `https://${PUBLIC_FACTORY}`);
  if (!build || !isOfFactory || !image.endsWith(tag))
    return { ...boot, installImage: image.endsWith(tag) ? image.slice(0, -tag.length) : image };
  const isSecret = values.isHidden(JSON.stringify(schematic?.content ?? ''));
  const fields = isSecret ? undefined : schematicFields(schematic, build.schematic, fromFile);
  if (schematic && !fields && !isSecret)
    notes.add("A schematic in your files does not give the id in its node's config, so that id was taken.");
  return { ...boot, ...(fields ?? { schematic: build.schematic }) };
}

/** A disk that a patch names is not named again, and one that the user keeps secret goes into a patch. */
export function diskFields({ reference }: OldNode, { patches }: NodeSetup, { values }: Translation): Fields {
  const { install } = factsOf(reference.documents);
  const isPatched = patches.some(({ documents }) => factsOf(documents).install.by !== 'nothing');
  const fields =
    install.by === 'path'
      ? { installDisk: install.path }
      : install.by === 'selector'
        ? { installDiskSelector: install.selector }
        : {};
  return isPatched || !same(values.protect(fields), fields) ? {} : fields;
}
