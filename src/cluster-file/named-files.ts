// The files without which a cluster.yaml cannot be understood: its values and its schematics. Reading them takes no key.
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { isSopsEncrypted } from '../adapters/sops.js';
import { isTemplate } from './expressions.js';
import { parseTrees } from './parse-tree.js';
import { isSchematicPath } from './schematic.js';
import { standIn } from './scope.js';
import { asTyped, MIB, pathFrom, readText, shownPath } from './text.js';
import { childOf, type Flaw, itemsOf, listTree, mapTree, scalarTree, type Tree, withValues } from './tree.js';
import { sharedLevels, textOf } from './values.js';

export interface NamedFiles {
  /** By the path as it is written. What sops encrypted has a stand-in. */
  trees: Map<string, Tree>;
  /** The text of each file of values that sops encrypted. */
  encrypted: Map<string, string>;
  flaws: Flaw[];
}

/** For messages: the path from where the command runs. */
export function besideFile(clusterPath: string, written: string): string {
  return isAbsolute(written) || written.startsWith('~') ? written : join(dirname(clusterPath), written);
}

/** Without sops's own record, and with a stand-in for each encrypted value. sops keeps the text of one that is not edited. */
export function sealed(tree: Tree): Tree {
  const seal = (it: Tree): Tree => {
    if (it.kind === 'map') return withValues(it, seal);
    if (it.kind === 'list')
      return listTree(it.items.filter((item) => !textOf(item)?.endsWith('type:comment]')).map(seal), it.at);
    const type = /^ENC\[.*,type:(\w+)\]$/.exec(it.text)?.[1];
    if (type === undefined) return it;
    const text = standIn(it.text, it.at);
    const number = 1024 + (parseInt(textOf(text)?.slice(-3) ?? '', 16) % 3000);
    return { ...text, ...(type === 'int' && scalarTree(number, it.at)) };
  };
  return withValues(tree, (value, key) => (key === 'sops' ? undefined : seal(value)));
}

/** Marks each value that is not the same in the encrypted file. */
export function unsealed(tree: Tree, twin: Tree | undefined): Tree {
  if (tree.kind === 'map') return withValues(tree, (value, key) => unsealed(value, childOf(twin, key)));
  if (tree.kind === 'list')
    return listTree(
      tree.items.map((item, index) => unsealed(item, twin?.kind === 'list' ? twin.items[index] : undefined)),
      tree.at,
    );
  return tree.value === null || (twin?.kind === 'scalar' && !twin.secret && twin.text === tree.text)
    ? tree
    : { ...tree, secret: true };
}

/** The one map that a file of values or a schematic holds. */
export function parseMapFile(text: string, file: string): { tree?: Tree; flaws: Flaw[] } {
  const { trees, flaws } = parseTrees(text, file);
  if (!trees) return { flaws };
  const [tree = mapTree(new Map(), { line: 1, col: 1, file }), second] = trees;
  if (second) return { flaws: [{ at: second.at, message: 'a second document starts here; the file holds one' }] };
  return tree.kind === 'map'
    ? { tree, flaws }
    : { flaws: [{ at: tree.at, message: 'the file must be a map, as in "name: value"' }] };
}

export async function readNamedFiles(file: Tree, path: string): Promise<NamedFiles> {
  const named: NamedFiles = { trees: new Map(), encrypted: new Map(), flaws: [] };
  const seen = new Set<string>();
  const read = async (field: 'varsFiles' | 'schematic', item: Tree): Promise<unknown> => {
    const written = textOf(item);
    if (!written || seen.has(written) || (field === 'schematic' && (!isSchematicPath(written) || isTemplate(written))))
      return;
    seen.add(written);
    const refuse = (why: string): unknown =>
      named.flaws.push({ at: item.at, message: `${field} names ${shownPath(written)}, which ${why}` });
    if (isTemplate(written)) return refuse('must be written out, with no expression');
    const found = await readText(pathFrom(resolve(dirname(path)), written), MIB);
    if (!found.read) return refuse(found.why);
    const encrypted = isSopsEncrypted(found.text);
    if (encrypted && field === 'schematic')
      return refuse('is encrypted. Anyone can read a schematic from the factory, so it holds no secret');
    if (encrypted && /^sops_mac=|^\s*\{\s*"data":\s*"ENC\[[^"]*",\s*"sops":/m.test(found.text))
      return refuse('sops did not encrypt as YAML or JSON: end its name in .yaml, and encrypt it again');
    const { tree, flaws } = parseMapFile(asTyped(found.text), besideFile(path, written));
    named.flaws.push(...flaws);
    if (encrypted) named.encrypted.set(written, found.text);
    return tree && named.trees.set(written, encrypted ? sealed(tree) : tree);
  };
  for (const level of [file, ...sharedLevels(file).map(({ tree }) => tree), ...itemsOf(childOf(file, 'nodes'))])
    for (const field of ['varsFiles', 'schematic'] as const)
      for (const item of itemsOf(childOf(level, field))) await read(field, item);
  return named;
}
