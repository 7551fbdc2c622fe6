// YAML as a tree with its aliases and merge keys resolved, which remembers where and how each value was written.
import { isAlias, isMap, isScalar, isSeq, LineCounter, parseAllDocuments, type YAMLMap } from 'yaml';

export interface Position {
  line: number;
  col: number;
}

export interface Entry {
  at: Position;
  value: Tree;
}

export type Tree = { at: Position; weight: number } & (
  | { kind: 'map'; entries: Map<string, Entry> }
  | { kind: 'list'; items: Tree[] }
  | { kind: 'scalar'; value: unknown; text: string; plain: boolean }
);

/** `message` is a whole sentence without its full stop, and quotes no value. */
export interface Flaw {
  at: Position;
  message: string;
}

/** About the bytes that the file would take with every alias written out. */
const MOST_WEIGHT = 16 * 1024 * 1024;
const WEIGHT_OF_A_VALUE = 16;
const MOST_DEPTH = 100;

// The parser's own messages quote the source, which may hold a secret.
const SYNTAX: Record<string, string> = {
  TAB_AS_INDENT: 'a tab indents this line: use spaces',
  BAD_INDENT: 'the indentation does not line up, or a bracket is not closed',
  MISSING_CHAR: 'a closing quote, a bracket, a "-" or a ": " is missing',
  BLOCK_AS_IMPLICIT_KEY: 'the indentation does not line up, or a value that holds ": " needs quotes',
  MULTILINE_IMPLICIT_KEY: 'a key needs ": " after it, with the space',
  BAD_SCALAR_START: 'a value that starts with @, ` or % needs quotes',
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape: use single quotes',
  TAG_RESOLVE_FAILED: 'a tag that starts with ! is not known: this file has no template language',
  UNEXPECTED_TOKEN: 'this is out of place: check the indentation, and quote a value that starts with [, { or >',
  RESOURCE_EXHAUSTION: 'it is nested too deeply',
};

/** A key is shown only if it reads as a word, since a secret may have been pasted in its place. */
export function shownKey(key: string): string {
  return /^[\p{L}_$<][\p{L}_ <-]{0,30}\d{0,2}[\p{L}]{0,12}$/u.test(key) && key.length <= 40 ? `"${key}"` : 'this key';
}

class TooLarge extends Error {
  constructor(readonly flaw: Flaw) {
    super(flaw.message);
  }
}

class Builder {
  readonly flaws: Flaw[] = [];
  private readonly anchors = new Map<string, Tree | 'open'>();
  private expanded = 0;

  constructor(private readonly lines: LineCounter) {}

  build(node: unknown, near: Position, depth: number): Tree {
    const known = isAlias(node) || isMap(node) || isSeq(node) || isScalar(node);
    const at = known && node.range ? this.lines.linePos(node.range[0]) : near;
    if (depth > MOST_DEPTH) throw new TooLarge({ at, message: `the file is nested more than ${MOST_DEPTH} deep` });
    if (isAlias(node)) return this.alias(node.source, at);
    const anchor = known ? node.anchor : undefined;
    if (anchor) this.anchors.set(anchor, 'open');
    const tree = this.value(node, at, depth + 1);
    if (anchor) this.anchors.set(anchor, tree);
    return tree;
  }

  private value(node: unknown, at: Position, depth: number): Tree {
    if (isMap(node)) return this.map(node, at, depth);
    if (isSeq(node)) {
      const items = node.items.map((item) => this.build(item, at, depth));
      return { kind: 'list', items, at, weight: weightOf(items) };
    }
    const text = isScalar(node) ? (node.source ?? '') : '';
    const plain = !isScalar(node) || (node.type === 'PLAIN' && node.tag !== 'tag:yaml.org,2002:str');
    return {
      kind: 'scalar',
      value: isScalar(node) ? node.value : null,
      text,
      plain,
      at,
      weight: WEIGHT_OF_A_VALUE + text.length,
    };
  }

  private alias(name: string, at: Position): Tree {
    const target = this.anchors.get(name);
    if (target === undefined) {
      this.flaws.push({ at, message: 'this alias has no anchor above it; a value that starts with * needs quotes' });
      return this.value(null, at, 0);
    }
    this.expanded += target === 'open' ? Infinity : target.weight;
    if (target === 'open' || this.expanded > MOST_WEIGHT) {
      throw new TooLarge({ at, message: 'the aliases expand without bound, or past 16 MiB' });
    }
    return target;
  }

  private map(node: YAMLMap, at: Position, depth: number): Tree {
    const entries = new Map<string, Entry>();
    const merged: Tree[] = [];
    for (const pair of node.items) {
      const key = this.build(pair.key, at, depth);
      const value = this.build(pair.value, key.at, depth);
      if (key.kind !== 'scalar') {
        this.flaws.push({ at: key.at, message: 'a key must be plain text: this file has no template language' });
      } else if (key.plain && key.text === '<<') {
        merged.push(...(value.kind === 'list' ? value.items : [value]));
      } else {
        const name = key.text.trim();
        const first = entries.get(name);
        if (first)
          this.flaws.push({
            at: key.at,
            message: `${shownKey(name)} is repeated: it is also on line ${first.at.line}`,
          });
        else entries.set(name, { at: key.at, value });
      }
    }
    for (const source of merged) {
      if (source.kind !== 'map') this.flaws.push({ at, message: '"<<" merges only maps, as in <<: *defaults' });
      else for (const [name, entry] of source.entries) if (!entries.has(name)) entries.set(name, entry);
    }
    const weight = weightOf([...entries.values()].map((entry) => entry.value)) + [...entries.keys()].join('').length;
    return { kind: 'map', entries, at, weight };
  }
}

function weightOf(trees: Tree[]): number {
  return trees.reduce((sum, tree) => sum + tree.weight, WEIGHT_OF_A_VALUE);
}

/** There is no tree where the text is not YAML. With one, the flaws are of a kind that leaves the rest readable. */
export function parseTree(text: string): { tree?: Tree; flaws: Flaw[] } {
  const lines = new LineCounter();
  const documents = parseAllDocuments(text, {
    lineCounter: lines,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'silent',
  });
  // A conflict's markers can pass for YAML.
  const conflict = text.search(/^<{7} /m);
  if (conflict >= 0) return { flaws: [{ at: lines.linePos(conflict), message: 'a merge conflict starts here' }] };
  const errors = documents.flatMap((it) => [
    ...it.errors,
    ...it.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED'),
  ]);
  if (errors.length > 0) {
    // The parser blames a tab on the lines around it.
    const tabs = [...text.matchAll(/^ *\t[ \t]*[^\s#]/gm)].map(({ index }) => lines.linePos(index));
    const nearTab = (line: number): boolean => tabs.some((tab) => Math.abs(tab.line - line) <= 1);
    if (nearTab(lines.linePos(errors[0]?.pos[0] ?? 0).line)) {
      return { flaws: tabs.map((at) => ({ at, message: `this is not valid YAML: ${SYNTAX['TAB_AS_INDENT']}` })) };
    }
    const flaws = errors.map(({ code, pos }) => ({
      at: lines.linePos(pos[0]),
      message: `this is not valid YAML: ${SYNTAX[code] ?? code.toLowerCase().replaceAll('_', ' ')}`,
    }));
    return { flaws: flaws.filter((flaw, index) => flaw.at.line !== flaws[index - 1]?.at.line) };
  }
  const start = { line: 1, col: 1 };
  const [first, second] = documents.filter(
    ({ contents }) => contents && !(isScalar(contents) && contents.value === null),
  );
  if (!first) return { flaws: [{ at: start, message: 'the file is empty' }] };
  if (second)
    return {
      flaws: [{ at: lines.linePos(second.range[0]), message: 'a second document starts here; the file holds one' }],
    };
  const builder = new Builder(lines);
  try {
    return { tree: builder.build(first.contents, start, 0), flaws: builder.flaws };
  } catch (error) {
    if (error instanceof TooLarge) return { flaws: [...builder.flaws, error.flaw] };
    throw error;
  }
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
