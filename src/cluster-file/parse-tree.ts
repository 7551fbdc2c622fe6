import { isAlias, isMap, isScalar, isSeq, LineCounter, parseAllDocuments, type YAMLMap } from 'yaml';
import { type Entry, type Flaw, listTree, mapTree, type Position, scalarTree, shownKey, type Tree } from './tree.js';

/** About the bytes that the file would take with every alias written out. */
const MOST_WEIGHT = 16 * 1024 * 1024;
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
  TAG_RESOLVE_FAILED:
    'a value that starts with ! needs quotes, since no tag is known: for a variable, write ${{ vars.name }}',
  UNEXPECTED_TOKEN: 'this is out of place: check the indentation, and quote a value that starts with [, { or >',
  RESOURCE_EXHAUSTION: 'it is nested too deeply',
};

export const QUOTE_EXPRESSION = 'a value with ${{ }} needs quotes inside [ ] or { }, and where it holds ": "';

class TooLarge extends Error {
  constructor(readonly flaw: Flaw) {
    super(flaw.message);
  }
}

class Builder {
  readonly flaws: Flaw[] = [];
  private readonly anchors = new Map<string, Tree | 'open'>();
  private expanded = 0;

  constructor(private readonly positionAt: (offset: number) => Position) {}

  build(node: unknown, near: Position, depth: number): Tree {
    const known = isAlias(node) || isMap(node) || isSeq(node) || isScalar(node);
    const at = known && node.range ? this.positionAt(node.range[0]) : near;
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
      return listTree(items, at);
    }
    const text = isScalar(node) ? (node.source ?? '') : '';
    const plain = !isScalar(node) || (node.type === 'PLAIN' && node.tag !== 'tag:yaml.org,2002:str');
    return { ...scalarTree(text, at), kind: 'scalar', value: isScalar(node) ? node.value : null, text, plain };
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
        this.flaws.push({ at: key.at, message: 'a key must be plain text: for a variable, write ${{ vars.name }}' });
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
    return mapTree(entries, at);
  }
}

/** Each document that is not empty. There are none where the text is not YAML; other flaws leave the rest readable. */
export function parseTrees(text: string, file?: string): { trees?: Tree[]; starts?: Position[]; flaws: Flaw[] } {
  const lines = new LineCounter();
  const positionAt = (offset: number): Position => ({ ...lines.linePos(offset), ...(file && { file }) });
  const documents = parseAllDocuments(text, {
    lineCounter: lines,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'silent',
  });
  // A conflict's markers can pass for YAML.
  const conflict = text.search(/^<{7} /m);
  if (conflict >= 0) return { flaws: [{ at: positionAt(conflict), message: 'a merge conflict starts here' }] };
  const errors = documents.flatMap((it) => [
    ...it.errors,
    ...it.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED'),
  ]);
  if (errors.length > 0) {
    // The parser blames a tab on the lines around it.
    const tabs = [...text.matchAll(/^ *\t[ \t]*[^\s#]/gm)].map(({ index }) => positionAt(index));
    const nearTab = (line: number): boolean => tabs.some((tab) => Math.abs(tab.line - line) <= 1);
    if (nearTab(positionAt(errors[0]?.pos[0] ?? 0).line)) {
      return { flaws: tabs.map((at) => ({ at, message: `this is not valid YAML: ${SYNTAX['TAB_AS_INDENT']}` })) };
    }
    const written = text.split('\n');
    const flaws = errors.map(({ code, pos }) => {
      const at = positionAt(pos[0]);
      const cause = written[at.line - 1]?.includes('${{') ? QUOTE_EXPRESSION : SYNTAX[code];
      return { at, message: `this is not valid YAML: ${cause ?? code.toLowerCase().replaceAll('_', ' ')}` };
    });
    return { flaws: flaws.filter((flaw, index) => flaw.at.line !== flaws[index - 1]?.at.line) };
  }
  const filled = documents.filter(({ contents }) => contents && !(isScalar(contents) && contents.value === null));
  const builder = new Builder(positionAt);
  try {
    const trees = filled.map(({ contents }) => builder.build(contents, positionAt(0), 0));
    return { trees, starts: filled.map(({ range }) => positionAt(range[0])), flaws: builder.flaws };
  } catch (error) {
    if (error instanceof TooLarge) return { flaws: [...builder.flaws, error.flaw] };
    throw error;
  }
}

/** For a file that holds one document. */
export function parseTree(text: string, file?: string): { tree?: Tree; flaws: Flaw[] } {
  const { trees, starts: [, second] = [], flaws } = parseTrees(text, file);
  if (second) return { flaws: [{ at: second, message: 'a second document starts here; the file holds one' }] };
  if (trees?.length === 0) return { flaws: [{ at: { line: 1, col: 1, file }, message: 'the file is empty' }] };
  return { tree: trees?.[0], flaws };
}
