// What each node's config is made from: its patches, or the config that another tool has rendered.
import { digestOf } from '../adapters/digest.js';
import { DISK_REQUIRED } from '../cluster-file/early-rules.js';
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { type FileNode, isRendered } from '../cluster-file/schema.js';
import { itemsOf } from '../cluster-file/tree.js';
import { factsOf } from '../domain/config/facts.js';
import { throwIfAny } from '../domain/problems.js';
import { type Input, InputReader, type NodeInputs, parsed } from './inputs.js';
import { keyName, type Keys, readKey, textIn } from './keys.js';
import { NO_STORE } from './memory-store.js';
import { PatchReader } from './patch-reader.js';

async function storedConfig(
  reader: InputReader,
  context: Keys,
  { node, field, key }: Pick<NodeInputs, 'node' | 'field' | 'key'>,
): Promise<NodeInputs['given']> {
  const place = [...field, 'configDigest'];
  const read = await readKey(context, key, node.configVersion);
  const text = textIn(read, 'config');
  if (read.state !== 'present' || text === undefined) {
    return reader.refuse(place, `pins ${keyName(context, key)}, which holds no config`, 'SecretMissing');
  }
  if (digestOf(text) !== node.configDigest) {
    return reader.refuse(
      place,
      `is not the digest of ${keyName(context, key)}, which is ${digestOf(text)}`,
      'ConfigDigestMismatch',
    );
  }
  const loaded = parsed(text);
  if (typeof loaded === 'string') return reader.refuse(place, `pins a config that ${loaded}`, 'InvalidConfig');
  return { field: place, ...loaded, version: read.version };
}

export async function readNodeInputs(
  context: Keys,
  patches: PatchReader,
  wanted: (node: FileNode) => boolean = () => true,
): Promise<NodeInputs[]> {
  const { file } = context;
  const { content } = file;
  const { reader } = patches;
  const inputs: NodeInputs[] = [];
  for (const [index, node] of content.nodes.entries()) {
    if (!wanted(node)) continue;
    const place = { node, field: ['nodes', index], key: file.configKeys.get(node.name) ?? '' };
    const given = node.configDigest
      ? await storedConfig(reader, context, place)
      : await reader.file([...place.field, 'config'], node.config);
    const lists = [
      ...(Array.isArray(content.patches)
        ? [['patches']]
        : [
            ['patches', 'all'],
            ['patches', node.role],
          ]),
      ...file.scopes
        .levelsOf(index)
        .slice(1, -1)
        .map(({ path }) => [...path, 'patches']),
    ];
    const sharedPatches: Input[] = [];
    for (const list of isRendered(node) ? lists : []) sharedPatches.push(...(await patches.ofNode(list, index)));
    const ownPatches = await patches.ofNode([...place.field, 'patches'], index);
    const hasSharedPatches = lists.some((list) => itemsOf(file.treeAt(list)).length > 0);
    inputs.push({ ...place, sharedPatches, ownPatches, hasSharedPatches, given });
  }
  // A patch that could not be read may be the one that names the disk.
  for (const { node, field, sharedPatches, ownPatches } of reader.problems.length > 0 ? [] : inputs) {
    const { installDisk, installDiskSelector } = declaredDisk(content, node);
    if (!isRendered(node) || platformOf(content, node).mode !== 'metal' || (installDisk ?? installDiskSelector))
      continue;
    const namesDisk = ({ documents, unread }: Input): boolean =>
      unread === 'opaque' || documents.some((it) => factsOf([it]).install.by !== 'nothing');
    if (![...sharedPatches, ...ownPatches].some(namesDisk)) reader.refuse([...field, 'installDisk'], DISK_REQUIRED);
  }
  return inputs;
}

/** With no store and no key: each secret has a stand-in, and a config that is only in the store is left out. */
export async function readWithoutSecrets(
  file: ClusterFile,
  wanted: (node: FileNode) => boolean = () => true,
): Promise<{ nodes: NodeInputs[]; patches: PatchReader; warnings: Set<string> }> {
  const reader = new InputReader(file, undefined, { keyless: true });
  const warnings = new Set<string>();
  const patches = await PatchReader.open({ file, warnings }, reader);
  const nodes = await readNodeInputs({ file, store: NO_STORE }, patches, (node) => !node.configDigest && wanted(node));
  throwIfAny(reader.problems);
  return { nodes, patches, warnings };
}
