// The names that each node's expressions have: the values of its levels, and the facts of `node` and `cluster`.
import { addressWithin } from '../domain/address.js';
import { identitySchema } from '../domain/identity.js';
import { roleSchema } from '../domain/spec/fields.js';
import { endpointSchema, versionSchema } from './fields.js';
import { type Facts, type Names, Scope, type Values } from './scope.js';
import { squashed } from './spelling.js';
import { childOf, type Entry, itemsOf, listTree, mapTree, scalarTree, type Tree } from './tree.js';

/** A part of the file that gives fields to nodes: its top, a role, a group or the node itself. */
export interface Level {
  path: PropertyKey[];
  tree: Tree;
}

export interface Secrets {
  env: NonNullable<Names['env']>;
  /** Each encrypted file of values, decrypted, by the path that names it. */
  files: ReadonlyMap<string, Tree>;
}

export function textOf(tree: Tree | undefined): string | undefined {
  return tree?.kind === 'scalar' ? tree.text.trim() : undefined;
}

function roleOf(node: Tree): string | undefined {
  return roleSchema.safeParse(squashed(textOf(childOf(node, 'role')) ?? '')).data;
}

export function groupsOf(node: Tree): string[] {
  return itemsOf(childOf(node, 'groups')).flatMap((item) => textOf(item) ?? []);
}

/** The roles and the groups, under the paths that the schema gives them. */
export function sharedLevels(file: Tree): Level[] {
  return (['roles', 'groups'] as const).flatMap((block) => {
    const map = childOf(file, block);
    return [...(map?.kind === 'map' ? map.entries : [])].map(([name, { value }]) => ({
      path: [block, block === 'roles' ? squashed(name) : name],
      tree: value,
    }));
  });
}

/** The scopes of a file, with its secrets or with stand-ins for them. */
export class Scopes {
  readonly cluster: Scope;
  readonly #nodes: { levels: Level[]; scope: Scope; facts: Facts }[];
  #nodeList: Tree | undefined;

  constructor(
    private readonly file: Tree,
    private readonly files: ReadonlyMap<string, Tree>,
    private readonly secrets?: Secrets,
  ) {
    const top = { path: [], tree: file };
    const shared = new Map(sharedLevels(file).map((level) => [level.path.join('.'), level]));
    const cluster = this.#clusterFacts();
    this.cluster = new Scope({ vars: this.#values([top]), node: undefined, cluster, env: secrets?.env });
    this.#nodes = itemsOf(childOf(file, 'nodes')).map((tree, index) => {
      const names = [`roles.${roleOf(tree)}`, ...new Set(groupsOf(tree).map((name) => `groups.${name}`))];
      const levels = [top, ...names.flatMap((name) => shared.get(name) ?? []), { path: ['nodes', index], tree }];
      const facts = this.#nodeFacts(index, tree, levels);
      return {
        levels,
        facts,
        scope: new Scope({ vars: this.#values(levels), node: facts, cluster, env: secrets?.env }),
      };
    });
  }

  withSecrets(secrets: Secrets): Scopes {
    return new Scopes(this.file, this.files, secrets);
  }

  ofNode(index: number): Scope {
    return this.#nodes[index]?.scope ?? this.cluster;
  }

  /** In the order that they apply. */
  levelsOf(index: number): Level[] {
    return this.#nodes[index]?.levels ?? [];
  }

  unreadEnv(): string[] {
    return [...new Set([this.cluster, ...this.#nodes.map(({ scope }) => scope)].flatMap((it) => [...it.unreadEnv]))];
  }

  #values(levels: readonly Level[]): Values[] {
    return levels.flatMap(({ tree }) => {
      const names = itemsOf(childOf(tree, 'varsFiles')).map((item) => textOf(item) ?? '');
      const files = names.flatMap((name) => this.secrets?.files.get(name) ?? this.files.get(name) ?? []);
      const own = childOf(tree, 'vars');
      return [
        ...files.map((it) => ({ tree: it, literal: true })),
        ...(own?.kind === 'map' ? [{ tree: own, literal: false }] : []),
      ];
    });
  }

  #clusterFacts(): Facts {
    const field = (key: string, read?: (text: string) => string | undefined) => () =>
      fact(this.cluster, childOf(this.file, key), read);
    const version = (text: string): string | undefined => versionSchema('').safeParse(text).data;
    return {
      name: field('cluster'),
      endpoint: field('endpoint', (text) => endpointSchema.safeParse(text).data),
      talosVersion: field('talosVersion', version),
      kubernetesVersion: field('kubernetesVersion', version),
      vip: field('vip'),
      nodes: () =>
        (this.#nodeList ??= listTree(
          this.#nodes.map(({ facts }) => this.#summary(facts)),
          this.file.at,
        )),
    };
  }

  #summary(facts: Facts): Tree {
    const { at } = this.file;
    const entries = ['name', 'role', 'address', 'groups'].map((key): [string, Entry] => [
      key,
      { at, value: facts[key]?.() ?? scalarTree(null, at) },
    ]);
    return mapTree(new Map(entries), at);
  }

  #nodeFacts(index: number, node: Tree, levels: readonly Level[]): Facts {
    const { at } = node;
    const labels = (): [string, Entry][] =>
      levels.flatMap(({ tree }) => {
        const written = childOf(tree, 'labels');
        const map = written && this.ofNode(index).fill(written);
        return [...(map?.kind === 'map' ? map.entries : [])].map(([key, { value }]): [string, Entry] => [
          key,
          { at, value: fact(undefined, value) ?? scalarTree('', at) },
        ]);
      });
    return {
      name: () => fact(this.ofNode(index), childOf(node, 'name')),
      role: () => scalarTree(roleOf(node) ?? null, at),
      address: () => fact(this.ofNode(index), childOf(node, 'address'), addressWithin),
      mac: () =>
        fact(
          this.ofNode(index),
          childOf(childOf(node, 'identity'), 'mac'),
          (mac) => identitySchema.safeParse({ mac }).data?.mac,
        ),
      groups: () =>
        listTree(
          groupsOf(node).map((name) => scalarTree(name, at)),
          at,
        ),
      labels: () => mapTree(new Map(labels()), at),
    };
  }
}

/** A field as text, in the spelling that firstboot itself uses. */
function fact(
  scope: Scope | undefined,
  written: Tree | undefined,
  read?: (text: string) => string | undefined,
): Tree | undefined {
  const filled = written && scope ? scope.fill(written) : written;
  if (filled?.kind !== 'scalar' || filled.value === null) return undefined;
  const text = filled.text.trim();
  return { ...scalarTree(read?.(text) ?? text, filled.at), secret: filled.secret, unread: filled.unread };
}
