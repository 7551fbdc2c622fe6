// topf's data, templates and folders of patches.
import { readdir } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { at, isMap, listAt, textAt } from '../../domain/config/tree.js';
import { listOf } from '../../domain/problems.js';
import { oneLine } from '../../init/new-file.js';
import { isFile, isFolder, rawText } from '../files.js';
import { parseAll, readAsGo } from './blanks.js';
import { type Context, expandTemplate, type Term } from './go-template.js';
import { PatchReader } from './patch-source.js';
import {
  type Fields,
  type NodeSetup,
  type OldNode,
  type Patch,
  type Setup,
  type Translation,
  Untranslatable,
} from './setup.js';
import { member } from './values.js';

const MOST_DEPTH = 8;

/** In topf's order, which is by name at each level. */
async function patchFilesIn(folder: string, depth = 0): Promise<string[]> {
  const files: string[] = [];
  for (const name of (await readdir(folder).catch((): string[] => [])).toSorted()) {
    const path = join(folder, name);
    if (isFolder(path) && depth < MOST_DEPTH) files.push(...(await patchFilesIn(path, depth + 1)));
    else if (/\.ya?ml/.test(name) && isFile(path)) files.push(path);
  }
  return files;
}

const fieldsAt = (value: unknown, key: string): Fields => [at(value, key)].find(isMap) ?? {};
const isSecret = (stored: unknown): boolean => /"ENC\[|\b(secret)?ref\+\w+:\/\//.test(JSON.stringify(stored) ?? '');

class Topf {
  readonly #reader: PatchReader;
  readonly #conditional = new Set<string>();

  constructor(
    private readonly translation: Translation,
    private readonly env: Readonly<Record<string, string | undefined>>,
  ) {
    this.#reader = new PatchReader(translation);
  }

  async setup(): Promise<Setup> {
    const { inventory, nodes, values } = this.translation;
    const source = await this.#reader.source(inventory.source);
    const [content, stored] = [source.text, await rawText(inventory.source)].map(
      (it) => parseAll(it)?.map(readAsGo)[0],
    );
    const shared = fieldsAt(content, 'data');
    const secret = (place: unknown): string[] =>
      Object.entries(fieldsAt(place, 'data')).flatMap(([key, value]) => (isSecret(value) ? [key] : []));
    const [sharedSecrets, ownSecrets] = [secret(stored), listAt(stored, 'nodes').flatMap(secret)];
    for (const [key, value] of Object.entries(shared)) if (!sharedSecrets.includes(key)) values.vars[key] = value;

    const data = (own: Fields | undefined, name: string, [key, ...keys]: string[]): Term => {
      const from = own ?? shared;
      if (key === undefined) return { value: from, expression: () => this.#refuse('uses all of its data at once') };
      const value = keys.reduce(
        (inner, it) => (Array.isArray(inner) ? inner[Number(it)] : isMap(inner) ? inner[it] : undefined),
        from[key],
      );
      const expression = (): string => {
        if (/\bref\+\w+:\/\/|secretref\+/.test(JSON.stringify(value))) this.#refuse('uses a reference for vals', true);
        let start = member('vars', own ? ownName(key) : key);
        if (!own && sharedSecrets.includes(key)) values.sealed[key] = from[key];
        if (own && ownSecrets.includes(key)) {
          const byNode = fieldsAt(values.sealed, 'byNode');
          values.sealed['byNode'] = { ...byNode, [name]: { ...(byNode[name] as Fields), [key]: from[key] } };
          start = member('vars.byNode[node.name]', key);
        }
        return keys.reduce((of, it) => (/^\d+$/.test(it) ? `${of}[${it}]` : member(of, it)), start);
      };
      return { value, expression };
    };
    // A node's vars override the cluster's, where topf keeps the two apart.
    const ownName = (key: string): string => (Object.hasOwn(shared, key) ? `node_${key}` : key);

    const folder = this.#path(textAt(content, 'patchesDir') ?? '.');
    const setup: Setup = { nodes: new Map() };
    for (const node of nodes) {
      const entry = listAt(content, 'nodes').find((it) => textAt(it, 'host') === node.name);
      const own = fieldsAt(entry, 'data');
      const context = this.#context(content, entry, node, (ofNode, keys) =>
        data(ofNode ? own : undefined, node.name, keys),
      );
      const clear = Object.entries(own).filter(([key]) => !ownSecrets.includes(key));
      setup.nodes.set(node.name, {
        patches: [
          ...(await this.#folder(join(folder, 'all'), 'all', context)),
          ...(await this.#folder(join(folder, node.role === 'worker' ? 'worker' : 'control-plane'), 'role', context)),
          ...(await this.#folder(join(folder, 'node', node.name), undefined, context)),
        ],
        vars: Object.fromEntries(clear.map(([key, value]) => [ownName(key), value])),
        schematic: await this.#schematic(textAt(entry, 'schematicId') ?? textAt(content, 'schematicId'), context),
      });
    }
    if (!nodes.some(({ role }) => role === 'worker')) {
      const files = await patchFilesIn(join(folder, 'worker'));
      setup.workerPatches = [];
      for (const file of files) {
        const patch = await this.#reader.source(file);
        if (file.endsWith('.tpl')) this.translation.notes.add(`${patch.origin} serves no node, and was left out.`);
        else setup.workerPatches.push(...this.#reader.patches(patch, 'role'));
      }
    }
    if (this.#conditional.size > 0)
      this.translation.notes.add(
        `Of the conditions in ${listOf([...this.#conditional])}, only the branches that your nodes take are kept.`,
      );
    return setup;
  }

  #refuse(why: string, readsSecrets = false): never {
    this.translation.values.distrustsAll ||= readsSecrets;
    throw new Untranslatable(why);
  }

  #path(name: string): string {
    return isAbsolute(name) ? name : join(dirname(this.translation.inventory.source), name);
  }

  #context(content: unknown, entry: unknown, node: OldNode, data: (ofNode: boolean, keys: string[]) => Term): Context {
    const named = (value: unknown, expression: string, fits = true): Term => ({
      value,
      expression: fits ? () => expression : undefined,
    });
    const version = (key: string): Term => named(at(content, key), `cluster.${key}`, textAt(content, key)?.[0] === 'v');
    const id = /\/([0-9a-f]{64}):/.exec(node.reference.text)?.[1];
    const fields: Record<string, Term> = {
      ClusterName: named(at(content, 'clusterName'), 'cluster.name'),
      ClusterEndpoint: named(at(content, 'clusterEndpoint'), 'cluster.endpoint'),
      KubernetesVersion: version('kubernetesVersion'),
      TalosVersion: version('talosVersion'),
      SchematicID: { value: id },
      Node: { value: entry },
      'Node.Host': named(node.name, 'node.name'),
      'Node.IP': named(at(entry, 'ip'), 'node.address', at(entry, 'ip') === node.address),
      'Node.Role': { value: at(entry, 'role') },
      'Node.TalosVersion': { value: at(entry, 'talosVersion') ?? '' },
      'Node.Platform': { value: at(entry, 'platform') ?? '' },
    };
    fields['Node.IP.String'] = fields['Node.IP'] ?? { value: undefined };
    return {
      field: (path) => {
        if (path[0] === 'Data') return data(false, path.slice(1));
        if (path[0] === 'Node' && path[1] === 'Data') return data(true, path.slice(2));
        const key = path.join('.');
        return (Object.hasOwn(fields, key) ? fields[key] : undefined) ?? this.#refuse('reads a field of topf itself');
      },
      env: (name) => {
        const [value, expression] = [this.env[name], member('env', name)];
        if (!value) return this.#refuse('reads a variable that is not set', true);
        this.translation.values.hide(value, expression);
        this.translation.notes.add(`${name} comes from the environment, so firstboot needs it there too.`);
        return named(value, expression);
      },
    };
  }

  async #folder(folder: string, scope: Patch['scope'], context: Context): Promise<Patch[]> {
    const patches: Patch[] = [];
    for (const file of await patchFilesIn(folder)) {
      const source = await this.#reader.source(file);
      const expand = (text: string): string => expandTemplate(text, context, this.#reader.blanks);
      const isTemplate = file.endsWith('.tpl');
      patches.push(...this.#reader.patches(source, scope, isTemplate ? expand : undefined));
      if (isTemplate && /\{\{-?\s*(if|with)\b/.test(source.text)) this.#conditional.add(oneLine(source.origin));
    }
    return patches;
  }

  /** One that cannot be read is still known by its id, from the node's config. */
  async #schematic(written: string | undefined, context: Context): Promise<NodeSetup['schematic']> {
    if (!written?.startsWith('@')) return undefined;
    const { file = '', text } = await this.#reader.source(this.#path(written.slice(1)));
    const { blanks } = this.#reader;
    try {
      const isTemplate = file.endsWith('.tpl');
      const content = parseAll(isTemplate ? blanks.filled(expandTemplate(text, context, blanks)) : text)?.map(
        readAsGo,
      )[0];
      return { content, file: isTemplate ? undefined : file };
    } catch (error) {
      if (error instanceof Untranslatable) return { content: undefined };
      throw error;
    }
  }
}

export function convertTopf(
  translation: Translation,
  env: Readonly<Record<string, string | undefined>>,
): Promise<Setup> {
  return new Topf(translation, env).setup();
}
