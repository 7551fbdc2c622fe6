// Fills in the expressions of parsed YAML, so that no value is ever read as YAML, and keeps track of what is secret.
import { sha256 } from '../adapters/digest.js';
import { listOf } from '../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';
import { contextOf, treeOfCel } from './cel-values.js';
import {
  compile,
  type Expression,
  ExpressionError,
  isTemplate,
  partsOf,
  type Reference,
  summaryOf,
} from './expressions.js';
import { nearest } from './spelling.js';
import {
  anywhere,
  childOf,
  type Entry,
  type Flaw,
  isEmpty,
  listTree,
  mapTree,
  type Position,
  scalarTree,
  shownKey,
  type Tree,
  yamlOf,
} from './tree.js';

const MOST_DEPTH = 50;

export class FillError extends Error {
  constructor(readonly flaw: Flaw) {
    super(flaw.message);
  }
}

function refuse(at: Position, message: string): never {
  throw new FillError({ at, message });
}

export const hasSecret = anywhere((tree) => tree.secret);
export const hasUnread = anywhere((tree) => tree.unread);
export const hasExpression = anywhere(
  (tree) =>
    tree.kind === 'scalar' ? isTemplate(tree.text) : tree.kind === 'map' && [...tree.entries.keys()].some(isTemplate),
  (tree) => tree.verbatim,
);

export const STAND_IN = /unread[0-9a-f]{18}/g;

/** Equal for equal `origin`s, so that a review sees whether a secret that it cannot read has changed. */
export function standIn(origin: string, at: Position): Tree {
  return { ...scalarTree(`unread${sha256(origin).slice(0, 18)}`, at), secret: true, unread: true };
}

/** A map of values. Only those of cluster.yaml itself may hold expressions. */
export interface Values {
  tree: Tree;
  literal: boolean;
}

/** Each is worked out when an expression reads it. */
export type Facts = Record<string, () => Tree | undefined>;

export interface Names {
  /** Later ones win. */
  vars: readonly Values[];
  node: Facts | undefined;
  cluster: Facts;
  /** Undefined where secrets are not read. */
  env: Record<string, string | undefined> | undefined;
}

type Found = { path: string[]; tree: Tree } | { path: string[]; tree?: undefined; known: () => string[] };

export class Scope {
  /** The variables of the environment that were asked for and not read. */
  readonly unreadEnv = new Set<string>();
  readonly #filled = new Map<Tree, Tree>();
  readonly #open = new Set<Tree>();

  constructor(private readonly names: Names) {}

  /** Throws a FillError. */
  fill(tree: Tree): Tree {
    if (!hasExpression(tree)) return tree;
    const known = this.#filled.get(tree);
    if (known) return known;
    if (this.#open.has(tree)) refuse(tree.at, 'this value depends on itself');
    if (this.#open.size > MOST_DEPTH) refuse(tree.at, `this value is more than ${MOST_DEPTH} levels or variables deep`);
    this.#open.add(tree);
    try {
      const filled = this.#fillNew(tree);
      if (filled.weight > MAX_CONFIG_BYTES) refuse(tree.at, 'this is past the limit of 4 MiB once it is filled in');
      this.#filled.set(tree, tree.secret ? { ...filled, secret: true } : filled);
      return this.fill(tree);
    } finally {
      this.#open.delete(tree);
    }
  }

  /** A `when`, with or without its braces. */
  holds(condition: Tree): boolean {
    const bare = condition.kind === 'scalar' && !isEmpty(condition) && !condition.text.includes('${{');
    const result = bare ? this.#evaluate(compile(condition.text), condition.at) : this.fill(condition);
    if (hasSecret(result) && !condition.secret)
      refuse(condition.at, 'when must not depend on a secret, which a review cannot read');
    if (result.kind === 'scalar' && typeof result.value === 'boolean') return result.value;
    return refuse(condition.at, "when must give true or false, as in: node.role == 'worker'");
  }

  #fillNew(tree: Tree): Tree {
    if (tree.kind === 'scalar') return this.#text(tree.text, tree.at);
    if (tree.kind === 'list')
      return listTree(
        tree.items.map((item) => this.fill(item)),
        tree.at,
      );
    const entries = new Map<string, Entry>();
    const keys: Tree[] = [];
    for (const [written, { at, value }] of tree.entries) {
      const key = this.#text(written, at);
      if (key.kind !== 'scalar' || isEmpty(key)) refuse(at, 'this key must give text');
      if (entries.has(key.text)) refuse(at, 'this key is repeated once it is filled in');
      entries.set(key.text, { at, value: this.fill(value) });
      keys.push(key);
    }
    return { ...mapTree(entries, tree.at), secret: keys.some(hasSecret), unread: keys.some(hasUnread) };
  }

  #text(text: string, at: Position): Tree {
    const parts = partsOf(text).map((it) =>
      typeof it === 'string' ? scalarTree(it, at) : this.#evaluate(it.expression, at),
    );
    if (parts.length === 1 && parts[0]) return parts[0];
    if (parts.reduce((sum, part) => sum + part.weight, 0) > MAX_CONFIG_BYTES)
      refuse(at, 'this is past the limit of 4 MiB once it is filled in');
    const texts = parts.map((part) =>
      part.kind === 'scalar' && !isEmpty(part)
        ? part.text
        : refuse(at, 'an expression inside a text must give text, a number or a boolean: join a list with .join(",")'),
    );
    return {
      ...scalarTree(texts.join(''), at),
      filled: true,
      secret: parts.some(hasSecret),
      unread: parts.some(hasUnread),
    };
  }

  #evaluate(expression: Expression | string, at: Position): Tree {
    if (typeof expression === 'string') return refuse(at, `this expression ${expression}`);
    const found = expression.references.map((reference) => ({
      ...this.#find(reference, at),
      presence: reference.presence,
    }));
    const read = found.flatMap(({ tree }) => tree ?? []);
    const secret = read.some(hasSecret);
    const [first] = found;
    // A value that is passed on whole keeps its spelling, such as 1.30 or 0644.
    if (expression.whole && first && (!first.tree || first.path.length === expression.whole.path.length))
      return first.tree ? { ...first.tree, at, filled: true } : refuse(at, unknownName(first));
    if (read.some(hasUnread)) return standIn(expression.source + read.map(yamlOf).join(), at);
    try {
      const result = treeOfCel(expression.evaluate(contextOf(found)), at);
      return { ...result, secret, filled: true };
    } catch (error) {
      if (error instanceof ExpressionError) return refuse(at, `this expression ${error.message}`);
      const summary = summaryOf(error);
      const lacking = found.find((it) => !it.tree && summary === `No such key: ${it.path.at(-1)}`);
      if (lacking && !lacking.tree) return refuse(at, unknownName(lacking));
      return refuse(
        at,
        `this expression fails${secret ? '. It reads a secret, so the reason is not shown' : `: ${summary}`}`,
      );
    }
  }

  /** Follows a reference through maps. Its path ends early at a list, at a secret key, or at a key that is not there. */
  #find({ path: written, presence }: Reference, at: Position): Found {
    const keys: string[] = [];
    for (const key of written) {
      const index = typeof key === 'string' ? scalarTree(key, at) : this.#find(key, at).tree;
      if (index?.kind !== 'scalar' || typeof index.value !== 'string' || index.secret) break;
      keys.push(index.text);
    }
    const [root = '', name] = keys;
    if (root === 'env') return { path: keys.slice(0, 2), tree: this.#env(name, at) };
    let layers = root === 'vars' ? this.names.vars : this.#facts(root, name, at);
    const path = [root];
    for (const key of keys.slice(1)) {
      const last = layers.at(-1);
      if (last && last.tree.kind !== 'map') layers = [{ tree: this.#merged([last], at), literal: true }];
      if (layers.some(({ tree }) => tree.kind !== 'map' || tree.secret)) break;
      const owners = layers;
      path.push(key);
      layers = below(layers, key);
      if (layers.length > 0) continue;
      const facts =
        path.length === 2 && root !== 'vars' && Object.keys(this.names[root === 'node' ? root : 'cluster'] ?? {});
      return { path, known: () => facts || owners.flatMap(({ tree }) => keysOf(tree)) };
    }
    return {
      path,
      tree: presence && path.length === written.length ? mapTree(new Map(), at) : this.#merged(layers, at),
    };
  }

  #facts(root: string, only: string | undefined, at: Position): Values[] {
    const facts = root === 'node' ? this.names.node : this.names.cluster;
    if (!facts) refuse(at, "node is not known here, since this field is the whole cluster's");
    const entries = Object.entries(facts).flatMap(([name, fact]): [string, Entry][] => {
      const value = (only ?? name) === name ? fact() : undefined;
      return value ? [[name, { at, value }]] : [];
    });
    return [{ tree: mapTree(new Map(entries), at), literal: true }];
  }

  #env(name: string | undefined, at: Position): Tree {
    if (name === undefined) return refuse(at, 'env must be followed by a name, as in env.TOKEN');
    const { env } = this.names;
    if (!env) {
      this.unreadEnv.add(name);
      return standIn(`env.${name}`, at);
    }
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (value?.startsWith('op://')) refuse(at, `env.${name} is a reference to 1Password: start firstboot with op run`);
    if (value) return { ...scalarTree(value, at), secret: true };
    const meant = nearest(
      name,
      Object.keys(env).filter((it) => env[it]),
    );
    return refuse(
      at,
      `env.${name} is ${value === '' ? 'empty' : 'not set'}${meant ? `. Did you mean "${meant}"?` : ''}`,
    );
  }

  /** Maps merge, and any other value replaces what came before it. */
  #merged(layers: readonly Values[], at: Position): Tree {
    const [only] = layers;
    if (only && layers.length === 1) return only.literal ? only.tree : this.fill(only.tree);
    const entries = [...new Set(layers.flatMap(({ tree }) => keysOf(tree)))].flatMap((key): [string, Entry][] => {
      const inner = below(layers, key);
      return inner.length > 0 ? [[key, { at, value: this.#merged(inner, at) }]] : [];
    });
    return mapTree(new Map(entries), at);
  }
}

function keysOf(tree: Tree): string[] {
  return tree.kind === 'map' ? [...tree.entries.keys()] : [];
}

/** What counts of a key's values: the maps at the end, or else the last value alone. */
function below(layers: readonly Values[], key: string): Values[] {
  const all = layers.flatMap(({ tree, literal }) =>
    [childOf(tree, key) ?? []].flat().map((it) => ({ tree: it, literal })),
  );
  const last = all.findLastIndex(({ tree }) => tree.kind !== 'map');
  return all.slice(last === all.length - 1 ? last : last + 1);
}

function unknownName({ path, known }: Found & { tree?: undefined }): string {
  const [name = '', names] = [path.at(-1), [...new Set(known())]];
  const owner = path.slice(0, -1).join('.');
  if (names.includes(name)) return `${owner}.${name} has no value`;
  const meant = nearest(name, names);
  const shown = names.filter((it) => shownKey(it) !== 'this key');
  const advice = meant ? `. Did you mean "${meant}"?` : shown.length > 0 ? `. It has ${listOf(shown)}` : '';
  return `${owner} has no "${name.slice(0, 60)}"${advice}`;
}
