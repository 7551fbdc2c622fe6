// Nothing records which patches went into a config of talosctl, so a node gets those that its config has in full.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { factsOf } from '../../domain/config/facts.js';
import { at, isMap } from '../../domain/config/tree.js';
import { listOf } from '../../domain/problems.js';
import { oneLine } from '../../init/new-file.js';
import { documentsAt, isFile } from '../files.js';
import { hasPatch } from './compare.js';
import { PatchReader } from './patch-source.js';
import type { Patch, Setup, Translation } from './setup.js';

const isPatch = (document: unknown): boolean =>
  isMap(at(document, 'machine') ?? at(document, 'cluster')) || at(document, 'apiVersion') === 'v1alpha1';

async function yamlFilesIn(folder: string, recursive: boolean): Promise<string[]> {
  const names = await readdir(folder, { recursive }).catch(() => []);
  return names
    .filter((name) => /\.(ya?ml|patch)$/i.test(name))
    .toSorted()
    .map((name) => join(folder, name))
    .filter(isFile);
}

/** `folders` are searched with all below them, and the configs' own folder alone. */
export async function convertTalosctl(translation: Translation, folders: readonly string[]): Promise<Setup> {
  const { inventory, nodes, notes } = translation;
  const reader = new PatchReader(translation);
  const files = await Promise.all([
    yamlFilesIn(inventory.source, false),
    ...folders.map((it) => yamlFilesIn(it, true)),
  ]);
  const setup: Setup = { nodes: new Map(nodes.map(({ name }) => [name, { patches: [] as Patch[] }])) };
  const unused: string[] = [];
  for (const file of new Set(files.flat())) {
    const documents = await documentsAt(file);
    if (typeof documents === 'string' || !documents.every(isPatch) || documents.length === 0) continue;
    if (factsOf(documents).machineCa ?? at(documents[0], 'certs')) continue;
    const source = await reader.source(file);
    const owners = nodes.filter(({ reference }) => hasPatch(reference.documents, documents));
    if (owners.length === 0) unused.push(oneLine(source.origin));
    for (const { name } of owners) setup.nodes.get(name)?.patches.push(...reader.patches(source, undefined));
  }
  if (unused.length > 0)
    notes.add(`No config has all of ${listOf(unused)}, so it was left out. If the nodes do, convert with --live.`);
  return setup;
}
