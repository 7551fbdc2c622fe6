// YAML as a tree with its aliases and merge keys resolved, which remembers where and how each value was written.

export interface Position {
  line: number;
  col: number;
  /** Where that is not the file that is being checked. */
  file?: string | undefined;
}

export interface Entry {
  at: Position;
  value: Tree;
}

interface Marks {
  /** It came from the environment or from sops. On a map or a list, this holds for its keys and all below it. */
  secret?: boolean;
  /** It stands in for a secret that was not read. */
  unread?: boolean;
  /** An expression gave it. */
  filled?: boolean;
  /** Each `${{ }}` in it is another program's. */
  verbatim?: boolean;
}

export type Tree = Marks & { at: Position; weight: number } & (
    | { kind: 'map'; entries: Map<string, Entry> }
    | { kind: 'list'; items: Tree[] }
    | { kind: 'scalar'; value: unknown; text: string; plain: boolean }
  );

/** `message` is a whole sentence without its full stop, and quotes no value. */
export interface Flaw {
  at: Position;
  message: string;
}

const WEIGHT_OF_A_VALUE = 16;

/** A key is shown only if it reads as a word, since a secret may have been pasted in its place. */
export function shownKey(key: string): string {
  return /^[\p{L}_$<][\p{L}_ <-]{0,30}\d{0,2}[\p{L}]{0,12}$/u.test(key) && key.length <= 40 ? `"${key}"` : 'this key';
}

function weightOf(trees: Tree[]): number {
  return trees.reduce((sum, tree) => sum + tree.weight, WEIGHT_OF_A_VALUE);
}

export function mapTree(entries: Map<string, Entry>, at: Position): Tree {
  const weight = weightOf([...entries.values()].map((entry) => entry.value)) + [...entries.keys()].join('').length;
  return { kind: 'map', entries, at, weight };
}

export function listTree(items: Tree[], at: Position): Tree {
  return { kind: 'list', items, at, weight: weightOf(items) };
}

export function scalarTree(value: string | number | bigint | boolean | null, at: Position): Tree {
  const text = String(value);
  const plain = typeof value !== 'string';
  const weight = WEIGHT_OF_A_VALUE + text.length;
  return { kind: 'scalar', value: typeof value === 'bigint' ? Number(value) : value, text, plain, at, weight };
}

export function isEmpty(tree: Tree): boolean {
  return tree.kind === 'scalar' && tree.value === null;
}

/** The value of a key. An empty one counts as none. */
export function childOf(tree: Tree | undefined, key: string): Tree | undefined {
  const child = tree?.kind === 'map' ? tree.entries.get(key)?.value : undefined;
  return child && !isEmpty(child) ? child : undefined;
}

/** One item may stand for a list of it. */
export function itemsOf(tree: Tree | undefined): Tree[] {
  return (tree?.kind === 'list' ? tree.items : tree ? [tree] : []).filter((item) => !isEmpty(item));
}

export function childrenOf(tree: Tree): Tree[] {
  return tree.kind === 'map'
    ? [...tree.entries.values()].map(({ value }) => value)
    : itemsOf(tree.kind === 'list' ? tree : undefined);
}

/** The same map with other values. A key for which `change` gives none is left out. */
export function withValues(tree: Tree, change: (value: Tree, key: string) => Tree | undefined): Tree {
  if (tree.kind !== 'map') return tree;
  const entries = [...tree.entries].flatMap(([key, entry]): [string, Entry][] => {
    const value = change(entry.value, key);
    return value ? [[key, { at: entry.at, value }]] : [];
  });
  return { ...tree, ...mapTree(new Map(entries), tree.at) };
}

/** Returns what tells whether a tree or anything in it passes the test, and looks at each tree once. */
export function anywhere(test: (tree: Tree) => unknown, skips?: (tree: Tree) => unknown): (tree: Tree) => boolean {
  const known = new WeakMap<Tree, boolean>();
  return function holds(tree): boolean {
    if (!known.has(tree)) known.set(tree, !skips?.(tree) && (Boolean(test(tree)) || childrenOf(tree).some(holds)));
    return known.get(tree) === true;
  };
}

export function plainValue(tree: Tree): unknown {
  if (tree.kind === 'scalar') return tree.value;
  if (tree.kind === 'list') return tree.items.map(plainValue);
  return Object.fromEntries([...tree.entries].map(([key, entry]) => [key, plainValue(entry.value)]));
}

/** YAML for another program. Numbers keep their spelling, since Go reads 0644 as octal and 1.30 may be text. */
export function yamlOf(tree: Tree): string {
  if (tree.kind === 'list') return `[${tree.items.map(yamlOf).join(', ')}]`;
  if (tree.kind === 'map') {
    return `{${[...tree.entries].map(([key, entry]) => `${JSON.stringify(key)}: ${yamlOf(entry.value)}`).join(', ')}}`;
  }
  if (tree.value === null) return 'null';
  return tree.plain && /^[+-]?[\w.][\w.+-]*$/.test(tree.text) ? tree.text : JSON.stringify(tree.text);
}
