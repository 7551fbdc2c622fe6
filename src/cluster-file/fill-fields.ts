// The expressions in the fields of cluster.yaml. Those in patches and in a chart's values wait until they are rendered.
import { FillError, hasExpression, hasSecret, type Scope } from './scope.js';
import { groupSchema } from './schema.js';
import { childrenOf, type Flaw, itemsOf, listTree, type Position, type Tree, withValues } from './tree.js';
import type { Scopes } from './values.js';

const LATER = new Set(['patches', 'vars', 'varsFiles']);
const PUBLIC =
  'this field cannot hold a secret, since plans, the lock file and Temporal show it. Values from env and from sops belong in patches and cni.values';

function isLeft(key: string): boolean {
  return LATER.has(key) || key.startsWith('x-');
}

/** A default for nodes that has an expression is worked out for each node, so that the node's own values count. */
function isPerNode(value: Tree, key: string): boolean {
  return Object.hasOwn(groupSchema.shape, key) && !isLeft(key) && hasExpression(value);
}

function firstSecret(tree: Tree): Tree {
  const inner = tree.secret || tree.filled ? undefined : childrenOf(tree).find(hasSecret);
  return inner ? firstSecret(inner) : tree;
}

export class FieldFiller {
  readonly flaws: Flaw[] = [];
  /** The places of the values that could not be filled in. */
  readonly failed = new Set<Position>();
  readonly #perNode = new Map<Tree, Tree>();

  constructor(private readonly scopes: Scopes) {}

  /** The file with its fields filled in, and without the defaults that are worked out for each node. */
  file(tree: Tree): Tree {
    const { cluster } = this.scopes;
    const shared = (level: Tree): Tree =>
      withValues(level, (value, key) => (isPerNode(value, key) ? undefined : value));
    return withValues(shared(tree), (value, key) => {
      if (isLeft(key)) return value;
      if (key === 'roles' || key === 'groups') return withValues(value, shared);
      if (key === 'nodes')
        return value.kind === 'list'
          ? listTree(
              itemsOf(value).map((it, index) => this.#node(it, index)),
              value.at,
            )
          : this.#node(value, 0);
      if (key === 'cni' && value.kind === 'map')
        return withValues(value, (it, name) => (name === 'values' ? it : this.#fill(cluster, it)));
      return this.#fill(cluster, value);
    });
  }

  hasDefaults(level: Tree): boolean {
    return level.kind === 'map' && [...level.entries].some(([key, { value }]) => isPerNode(value, key));
  }

  /** Those defaults of one level, for one node. Undefined where the level has none. */
  defaults(level: Tree, index: number): Tree | undefined {
    const written =
      this.#perNode.get(level) ?? withValues(level, (value, key) => (isPerNode(value, key) ? value : undefined));
    this.#perNode.set(level, written);
    if (written.kind !== 'map' || written.entries.size === 0) return undefined;
    return withValues(written, (value) => this.#fill(this.scopes.ofNode(index), value));
  }

  #node(node: Tree, index: number): Tree {
    return withValues(node, (value, key) => {
      if ((key === 'role' || key === 'groups') && hasExpression(value))
        this.flaws.push({
          at: value.at,
          message: `${key} must be written out, since it decides which values the node has`,
        });
      return isLeft(key) ? value : this.#fill(this.scopes.ofNode(index), value);
    });
  }

  #fill(scope: Scope, tree: Tree): Tree {
    try {
      const filled = scope.fill(tree);
      if (!hasSecret(filled)) return filled;
      this.flaws.push({ at: firstSecret(filled).at, message: PUBLIC });
    } catch (error) {
      if (!(error instanceof FillError)) throw error;
      this.flaws.push(error.flaw);
    }
    this.#markFailed(tree);
    return tree;
  }

  #markFailed(tree: Tree): void {
    if (tree.kind === 'scalar') this.failed.add(tree.at);
    for (const child of childrenOf(tree).filter(hasExpression)) this.#markFailed(child);
  }
}
