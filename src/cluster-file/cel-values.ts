// Between parsed YAML and the values of CEL.
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';
import { ExpressionError } from './expressions.js';
import { type Entry, listTree, mapTree, type Position, scalarTree, type Tree } from './tree.js';

const converted = new WeakMap<Tree, unknown>();

function celValueOf(tree: Tree): unknown {
  if (tree.kind === 'scalar') {
    if (typeof tree.value !== 'number')
      return typeof tree.value === 'boolean' || tree.value === null ? tree.value : tree.text;
    // A serial or a version that only looks like a number would lose digits as one.
    if (/^-?(0|[1-9]\d{0,17})$/.test(tree.text)) return BigInt(tree.text);
    return String(tree.value) === tree.text ? tree.value : tree.text;
  }
  if (!converted.has(tree)) {
    const value =
      tree.kind === 'list'
        ? tree.items.map(celValueOf)
        : new Map([...tree.entries].map(([key, it]) => [key, celValueOf(it.value)]));
    converted.set(tree, value);
  }
  return converted.get(tree);
}

interface Read {
  path: readonly string[];
  /** Undefined where the last key is not there. */
  tree?: Tree | undefined;
  presence?: boolean | undefined;
}

/** Holds only what an expression reads, so that its cost does not grow with the file. */
export function contextOf(reads: readonly Read[]): Map<string, unknown> {
  const context = new Map<string, unknown>();
  const partial = new Set<unknown>([context]);
  for (const { path, tree, presence } of reads) {
    let owner: unknown = context;
    for (const [index, key] of path.entries()) {
      if (!(owner instanceof Map) || !partial.has(owner)) break;
      const last = index === path.length - 1;
      if (last && tree && (!presence || tree.kind !== 'map' || tree.entries.size > 0)) owner.set(key, celValueOf(tree));
      else if (!owner.has(key) && (!last || tree)) partial.add(owner.set(key, new Map()).get(key));
      owner = owner.get(key);
    }
  }
  return context;
}

export function treeOfCel(result: unknown, at: Position): Tree {
  let weight = 0;
  const treeOf = (value: unknown): Tree => {
    weight += 16 + (typeof value === 'string' ? value.length : 0);
    if (weight > MAX_CONFIG_BYTES) throw new ExpressionError('gives more than 4 MiB');
    if (value === null || typeof value === 'string' || typeof value === 'bigint' || typeof value === 'boolean')
      return scalarTree(value, at);
    if (typeof value === 'number' && Number.isFinite(value)) return scalarTree(value, at);
    if (Array.isArray(value)) return listTree(value.map(treeOf), at);
    const plain = typeof value === 'object' && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {}) === null;
    if (!(value instanceof Map) && !plain)
      throw new ExpressionError('must give text, a number, a boolean, a list or a map');
    const pairs: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
    return mapTree(new Map(pairs.map(([key, it]): [string, Entry] => [String(key), { at, value: treeOf(it) }])), at);
  };
  return treeOf(result);
}
