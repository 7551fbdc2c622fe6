// Turns another tool's files into a cluster.yaml that firstboot renders, and proves it on each node's config.
import { join } from 'node:path';
import { mapBounded } from '../../adapters/each.js';
import { isSopsEncrypted } from '../../adapters/sops.js';
import { ConfigGenerator } from '../../adapters/talos/generate.js';
import { createTalos } from '../../adapters/talos/talos.js';
import { listOf } from '../../domain/problems.js';
import { createFile, oneLine, refuseExisting } from '../../init/new-file.js';
import { isFile, rawText } from '../files.js';
import { type Imported, type ImportRequest, revealed } from '../import.js';
import type { Inventory } from '../inventory.js';
import { resolveInventory } from '../resolve.js';
import { nameOf, readSource } from '../source.js';
import { differingFields } from './compare.js';
import { Conversion } from './conversion.js';
import { clusterFields } from './fields.js';
import { Folder } from './folder.js';
import { bundleOf, liveReferences, refuseOtherKeys, renderedReferences, talosVersionOf } from './references.js';
import type { Setup, Translation } from './setup.js';
import { convertTalhelper } from './talhelper.js';
import { convertTalosctl } from './talosctl.js';
import { convertTopf } from './topf.js';
import { Values } from './values.js';

export interface ConvertRequest extends ImportRequest {
  /** Compares with what the nodes run, in place of the rendered configs. */
  live?: boolean | undefined;
  /** For talosctl: folders of patches, in place of `patches` in and beside the configs' folder. */
  patches?: readonly string[] | undefined;
  /** The path of a talosctl that knows this Talos. Default: the one on PATH. */
  talosctlFor?: ((talosVersion: string | undefined) => Promise<string>) | undefined;
}

export interface Converted extends Omit<Imported, 'nodes'> {
  comparedWith: 'rendered' | 'live';
  /** `differences` is null for a node that could not be rendered. */
  nodes: { name: string; role: string; address: string; differences: string[] | null }[];
  /** What was written beside the file. */
  files: string[];
  /** The user's files that the converted file still needs. */
  keep: string[];
}

async function translate(translation: Translation, { env, patches }: ConvertRequest): Promise<Setup> {
  const { kind, source, variables, nodes } = translation.inventory;
  if (variables) return convertTalhelper(translation, variables);
  if (kind === 'topf') return convertTopf(translation, env);
  if (kind === 'talosctl')
    return convertTalosctl(translation, patches ?? ['patches', '../patches'].map((it) => join(source, it)));
  // A node file of talm is kept in git, unless it is a whole config.
  for (const text of await Promise.all(nodes.map(({ nodeFile }) => rawText(nodeFile ?? ''))))
    if (!/^\s+ca:/m.test(text)) translation.values.show(text);
  return { nodes: new Map() };
}

async function valuesOf({ hidden, nodes }: Inventory, secrets: string | undefined): Promise<Values> {
  const values = new Values();
  for (const value of hidden) values.hide(value);
  const files = [secrets ?? '', ...nodes.map(({ config }) => config)].filter(isFile);
  values.encryptedSample = (await mapBounded(files, 4, rawText)).find(isSopsEncrypted);
  return values;
}

export async function convertCluster(request: ConvertRequest): Promise<Converted> {
  const { path, talosctlFor = () => Promise.resolve('talosctl') } = request;
  await refuseExisting(path);
  const inventory = await readSource(request.source, request);
  const cluster = nameOf(inventory, request.cluster);
  const resolved = await resolveInventory(inventory, request.addresses ?? []);
  const generator = new ConfigGenerator(await talosctlFor(await talosVersionOf(resolved, inventory)));
  const bundle = await bundleOf(resolved, inventory, generator);
  const nodes = request.live
    ? await liveReferences(resolved, bundle, createTalos())
    : await renderedReferences(resolved, inventory, { secrets: bundle, generator });
  refuseOtherKeys(nodes, bundle, resolved.secrets);

  const values = await valuesOf(inventory, resolved.secrets);
  const translation: Translation = { inventory, nodes, values, notes: new Set(inventory.notes) };
  const fields = clusterFields(translation);
  const setup = await translate(translation, request);
  const talosctl = await talosctlFor(fields.talosVersion);
  const folder = new Folder(path);
  const conversion = new Conversion(translation, { path, cluster, fields, resolved, bundle, setup, talosctl }, folder);
  const { written, trial } = await conversion
    .run()
    .then(async (last) => {
      await createFile(path, last.written.text);
      return last;
    })
    .catch(async (error: unknown) => {
      await folder.remove();
      throw error;
    });

  const results = nodes.map(({ name, role, address, reference }) => {
    const made = trial.configs.get(name);
    return { name, role, address, differences: made ? differingFields(made, reference.documents) : null };
  });
  const unequal = results.filter(({ differences }) => differences?.length !== 0).map(({ name }) => oneLine(name));
  const exposed = listOf([...folder.exposed]);
  const patches = [...written.places.values()].flat();
  const schematics = [...setup.nodes.values()].flatMap(({ schematic }) => schematic?.file ?? []);
  return {
    path,
    from: inventory.kind,
    source: inventory.source,
    cluster,
    comparedWith: request.live ? 'live' : 'rendered',
    nodes: results,
    secrets: resolved.secrets,
    files: folder.files,
    keep: [
      ...new Set(
        [resolved.secrets ?? [], ...values.files, ...schematics, ...patches.flatMap(({ file }) => file ?? [])].flat(),
      ),
    ],
    notes: [
      ...translation.notes,
      ...conversion.remarks(),
      ...revealed((text) => values.wouldReveal(text), { cluster, nodes, endpoint: fields.endpoint }),
      ...(exposed
        ? [`Secrets are in clear in ${exposed}, which git ignores. Encrypt with sops before you share it.`]
        : []),
    ],
    toDo: [
      ...inventory.toDo,
      ...trial.problems.map(({ message, next }) => `${message} ${next}`.replace(/ Nothing was \w+\./g, '')),
      ...(unequal.length > 0
        ? [
            `firstboot does not render the same config for ${listOf(unequal)}. Do not run up before you have read: firstboot plan --diff`,
          ]
        : []),
    ],
  };
}
