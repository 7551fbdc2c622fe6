// talhelper's fields, variables and patches. Its order is fields, role, node, and the top-level patches last.
import { dirname, isAbsolute, join } from 'node:path';
import { stringify } from 'yaml';
import { byIdentity } from '../../domain/config/diff.js';
import { at, isMap, listAt, mainDocument, textAt } from '../../domain/config/tree.js';
import { ProblemError } from '../../domain/problems.js';
import { hasKind } from '../../prepare/patches/node.js';
import { refusal } from '../files.js';
import { type Variable, UnsetVariable, type Variables } from '../variables.js';
import { parseAll, readAsGo } from './blanks.js';
import { type Context, expandTemplate } from './go-template.js';
import { PatchReader, type Source } from './patch-source.js';
import { type Fields, type OldNode, type Patch, type Setup, type Translation, Untranslatable } from './setup.js';
import { CLUSTER_FIELDS, type Field, NODE_FIELDS } from './talhelper-fields.js';
import { braced, mapText, member, withExpressions } from './values.js';

const LINK_KIND = /^(LinkAlias|Link|Bond|Bridge|VLAN|Wireguard|DHCPv[46]|Layer2VIP)Config$/;

const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

const TEMPLATE_FIELDS: Context = {
  field() {
    throw new Untranslatable("reads talhelper's own config in a template");
  },
  env() {
    throw new Untranslatable('reads the environment in a template');
  },
};

/** A part of talconfig.yaml, three ways. */
interface Block {
  /** With a mark for each variable, with its value, and with an expression for it. */
  marked: unknown;
  filled: unknown;
  translated: unknown;
}

function below({ marked, filled, translated }: Block, key: string | number): Block {
  const inner = (value: unknown): unknown =>
    Array.isArray(value) && typeof key === 'number' ? value[key] : at(value, String(key));
  return { marked: inner(marked), filled: inner(filled), translated: inner(translated) };
}

class Talhelper {
  readonly #reader: PatchReader;
  /** The variables that links may have used, by value. */
  readonly #used = new Map<string, string>();

  constructor(
    private readonly translation: Translation,
    private readonly variables: Variables,
  ) {
    this.#reader = new PatchReader(translation);
  }

  async setup(): Promise<Setup> {
    const { inventory, nodes, values } = this.translation;
    const { blanks } = this.#reader;
    // A plain file of variables is often kept out of git, so its values do not count as shown.
    values.encryptedSample ??= this.variables.files.find(({ isEncrypted }) => isEncrypted)?.stored;
    const text = this.#mark((await this.#reader.source(inventory.source)).text);
    const [marked, filled, translated] = [parseAll(text), parseAll(blanks.filled(text)), blanks.translate(text)].map(
      (documents) => documents?.[0] && readAsGo(documents[0]),
    );
    const top = { marked, filled, translated };
    const first = await this.#fields(CLUSTER_FIELDS, 'all', () => top, nodes[0]?.reference.documents ?? []);
    const last = await this.#patches(top, 'all');
    const setup: Setup = { nodes: new Map(), spelled: isMap(translated) ? translated : {} };
    for (const node of nodes) {
      const index = inventory.nodes.find(({ name }) => name === node.name)?.index ?? 0;
      const role = below(top, node.role === 'worker' ? 'worker' : 'controlPlane');
      const own = below(below(top, 'nodes'), index);
      const patches = await this.#ofNode(role, own, node, last);
      const forRole = first.filter((patch) => node.role !== 'worker' || !isForControlPlanes(patch));
      const schematic = [own, role].map((it) => at(it.filled, 'schematic')).find(isMap);
      setup.nodes.set(node.name, { patches: [...forRole, ...patches], schematic: schematic && { content: schematic } });
    }
    if (!nodes.some(({ role }) => role === 'worker')) {
      const role = below(top, 'worker');
      const fields = await this.#fields(NODE_FIELDS, 'role', () => role, nodes[0]?.reference.documents ?? []);
      setup.workerPatches = [...fields, ...(await this.#patches(role, 'role'))];
    }
    // The later file wins in both tools.
    for (const { path } of this.variables.files) if (values.files.delete(path)) values.files.add(path);
    return setup;
  }

  async #ofNode(role: Block, own: Block, node: OldNode, last: Patch[]): Promise<Patch[]> {
    const { documents } = node.reference;
    // A node's value replaces the whole of its role's, but for these lists, which add up.
    const blockOf = (key: string): Block => (isSet(at(own.filled, key)) ? own : role);
    const both = (flag: string, key: string): Block[] =>
      at(own.filled, flag) === true && isSet(at(own.filled, key)) ? [own] : [role, own];
    const scopeOf = (block: Block): Patch['scope'] => (block === role ? 'role' : undefined);
    const patches: Patch[] = [];
    for (const block of both('overridePatches', 'patches'))
      patches.push(...(await this.#patches(block, scopeOf(block))));
    const manifests: Patch[] = [];
    for (const block of both('overrideExtraManifests', 'extraManifests').toReversed())
      for (const name of listAt(block.filled, 'extraManifests'))
        manifests.push(...this.#reader.patches(await this.#source(String(name)), scopeOf(block)));
    const names = both('overrideMachineCertSANs', 'certSANs')
      .toReversed()
      .filter((block) => isSet(at(block.filled, 'certSANs')))
      .flatMap((block) =>
        this.#reader.settings('certSANs', scopeOf(block), [
          { machine: { certSANs: at(block.translated, 'certSANs') } },
        ]),
      );
    // nodeLabels replaces the label that Talos gives a control plane.
    const replacesLabel =
      node.role === 'controlplane' &&
      at(blockOf('nodeLabels').filled, 'nodeLabels') &&
      !hasKind(documents, 'KubeNodeConfig');
    return [
      ...this.#reader.settings(
        'nodeLabels',
        undefined,
        replacesLabel ? [{ machine: { nodeLabels: { $patch: 'delete' } } }] : [],
      ),
      ...(await this.#fields(NODE_FIELDS, (key) => scopeOf(blockOf(key)), blockOf, documents)),
      ...names,
      ...this.#links(blockOf('networkInterfaces'), node, [...patches, ...last, ...manifests]),
      ...patches,
      ...last,
      ...manifests,
    ];
  }

  async #fields(
    fields: Record<string, Field>,
    scope: Patch['scope'] | ((key: string) => Patch['scope']),
    blockOf: (key: string) => Block,
    reference: readonly unknown[],
  ): Promise<Patch[]> {
    const patches: Patch[] = [];
    for (const [key, field] of Object.entries(fields)) {
      const block = below(blockOf(key), key);
      if (!isSet(block.filled)) continue;
      const value = Array.isArray(block.translated) ? await this.#withFiles(block) : block.translated;
      const made = this.#reader.settings(
        key,
        typeof scope === 'function' ? scope(key) : scope,
        field(value, reference),
      );
      patches.push(...made.map((patch) => (isForControlPlanes(patch) ? { ...patch, scope: 'role' as const } : patch)));
    }
    return patches;
  }

  /** A manifest or a machine's file may be `@path`. A patch cannot name a file, so it gets the text. */
  async #withFiles(list: Block): Promise<unknown[]> {
    const items: unknown[] = [];
    for (const [index, item] of (Array.isArray(list.translated) ? list.translated : []).entries()) {
      if (!isMap(item)) items.push(item);
      if (!isMap(item)) continue;
      const { skipEnvsubst, ...rest } = item;
      for (const key of ['content', 'contents']) {
        const name = textAt(below(list, index).filled, key);
        if (!name?.startsWith('@')) continue;
        const source = await this.#source(name);
        rest[key] = this.#content(source, skipEnvsubst !== true);
        this.translation.notes.add(`A patch cannot name a file, so the text of ${source.origin} is now in a patch.`);
      }
      items.push(rest);
    }
    return items;
  }

  /** talhelper lays the text out anew where it fills it in, so the rendered config has the very bytes. */
  #content({ text, isEncrypted }: Source, fills: boolean): string {
    const { values, nodes } = this.translation;
    const meaning = (it: string): string => JSON.stringify(parseAll(it)?.map(readAsGo) ?? it);
    const marked = fills ? this.#mark(text) : text;
    const filled = this.#reader.blanks.filled(marked);
    let rendered = filled;
    mapText(fills ? nodes.map(({ reference }) => reference.documents) : [], (it, path) => {
      if (path.at(-1)?.startsWith('content') && meaning(it) === meaning(filled)) rendered = it;
    });
    if (isEncrypted) return braced(values.seal(rendered, 'secret_file'));
    if (rendered === filled) return this.#reader.blanks.expressed(marked);
    const expressed = withExpressions(rendered, this.#used);
    return values.isHidden(expressed) ? braced(values.seal(rendered, 'secret_file')) : expressed;
  }

  /** What talhelper makes of networkInterfaces depends on its version, so the documents come from its config. */
  #links(block: Block, node: OldNode, patches: readonly Patch[]): Patch[] {
    const interfaces = listAt(block.translated, 'networkInterfaces');
    if (interfaces.length === 0) return [];
    const patched = byIdentity(patches.flatMap(({ documents }) => documents));
    const documents = [...byIdentity(node.reference.documents)]
      .filter(([identity, it]) => LINK_KIND.test(textAt(it, 'kind') ?? '') && !patched.has(identity))
      .map(([, document]) => document);
    if (documents.length === 0 && at(mainDocument(node.reference.documents), 'machine.network.interfaces'))
      return this.#reader.settings('networkInterfaces', undefined, [{ machine: { network: { interfaces } } }]);
    const spelled = JSON.stringify(interfaces);
    const expressions = new Map([...this.#used].filter(([, expression]) => spelled.includes(braced(expression))));
    expressions.set(node.address, 'node.address');
    const general = mapText(documents, (text) => withExpressions(text, expressions));
    const kept = (general as Fields[]).map((it) => this.translation.values.protect(it) as Fields);
    return this.#reader.settings('networkInterfaces', undefined, kept);
  }

  async #patches(block: Block, scope: Patch['scope']): Promise<Patch[]> {
    const { blanks } = this.#reader;
    const patches: Patch[] = [];
    for (const entry of listAt(block.marked, 'patches')) {
      const text = typeof entry === 'string' ? entry : stringify(entry);
      const source = text.startsWith('@')
        ? await this.#source(blanks.filled(text))
        : { origin: 'A patch in talconfig.yaml', text };
      const mark = (it: string): string => {
        const expanded = expandTemplate(it, TEMPLATE_FIELDS, blanks);
        return source.file ? this.#mark(expanded) : expanded;
      };
      patches.push(...this.#reader.patches(source, scope, mark));
    }
    return patches;
  }

  #source(written: string): Promise<Source> {
    const name = written.replace(/^@/, '').trim();
    const file = isAbsolute(name) ? name : join(dirname(this.translation.inventory.source), name);
    return this.#reader.source(file);
  }

  #mark(text: string): string {
    return this.variables.substitute(text, (spelling, name, variable) =>
      this.#reader.blanks.mark(
        variable instanceof UnsetVariable
          ? { spelling, failure: this.#unset(variable) }
          : { spelling, text: variable.value, ...this.#expressionOf(name, variable) },
      ),
    );
  }

  #unset({ variable, locked }: UnsetVariable): ProblemError {
    const message = `${this.translation.inventory.source} or a patch uses $${variable}, which is unset or empty.`;
    return new ProblemError(locked ?? refusal(message, 'Export it, or name its file with --env-file PATH.'));
  }

  /** Its own file serves where YAML reads from it what talhelper does. */
  #expressionOf(name: string, { value: text, encrypted, file }: Variable): { value: unknown; expression(): string } {
    const { values } = this.translation;
    const inYaml = file && at(file.yaml, name);
    const serves = ['string', 'number', 'boolean'].includes(typeof inYaml) && String(inYaml as string) === text;
    const spelled = member(file ? 'vars' : 'env', name);
    const expression = (): string => {
      if (file && serves) values.files.add(file.path);
      else if (file) values.sealed[name] = text;
      else this.translation.notes.add(`${name} comes from the environment, so firstboot needs it there too.`);
      this.#used.set(text, spelled);
      if (encrypted) values.encryptedNames.add(name);
      if (encrypted || !file) values.hide(text, spelled);
      return spelled;
    };
    if (encrypted || !file) values.hide(text);
    return { value: serves ? inYaml : text, expression };
  }
}

function isForControlPlanes({ documents: [document] }: Patch): boolean {
  return ['cluster.apiServer', 'cluster.allowSchedulingOnControlPlanes'].some((path) => at(document, path));
}

export function convertTalhelper(translation: Translation, variables: Variables): Promise<Setup> {
  return new Talhelper(translation, variables).setup();
}
