// The entries of a list of patches as each node gets them: files and folders read, `when` decided, expressions filled in.
import { readdirSync, statSync } from 'node:fs';
import { isTemplate, partsOf } from '../cluster-file/expressions.js';
import { besideFile, parseMapFile, sealed, unsealed } from '../cluster-file/named-files.js';
import { parseTrees } from '../cluster-file/parse-tree.js';
import { FillError, hasExpression, hasSecret, hasUnread, type Scope } from '../cluster-file/scope.js';
import { flawProblem } from '../cluster-file/source.js';
import { asTyped, shownPath } from '../cluster-file/text.js';
import { childOf, type Flaw, isEmpty, itemsOf, type Tree, withValues, yamlOf } from '../cluster-file/tree.js';
import { type Scopes, textOf } from '../cluster-file/values.js';
import { at, isMap } from '../domain/config/tree.js';
import { listOf, type Problem, throwIfAny } from '../domain/problems.js';
import { fieldName } from '../domain/spec/parse.js';
import type { Context } from './context.js';
import { distinct } from './decrypted.js';
import { freeTextAsWritten, secretFields, textOfDocuments, withoutFilled } from './filled-patch.js';
import { type Field, type Input, type InputReader, parsed } from './inputs.js';

const PATCH_FILE = /^[^.].*\.(ya?ml|json|patch)$/i;

/** A patch as it was written. It has `trees` only where it has an expression or a `when`, and is otherwise sent as it is. */
interface Source {
  input: Input;
  trees?: Tree[] | undefined;
  /** By their text, so that nodes which get the same patch share one. */
  results: Map<string, Input>;
}

interface Use {
  scope: Scope;
  /** Undefined for a chart's values, whose files are Helm's and not filled in. */
  node: string | undefined;
}

/** Text for another program is passed on byte for byte, so a patch that may have a block of it is mended only if it must be. */
function patchAsTyped(text: string): string {
  const typed = asTyped(text);
  return typed === text || !/ [|>][\d+-]{0,2} *(#.*)?$/m.test(text) || typeof parsed(text) === 'string' ? typed : text;
}

function isBlank({ documents }: Input): boolean {
  return documents.every((document) => isMap(document) && Object.keys(document).length === 0);
}

export class PatchReader {
  readonly #sources = new Map<string, Promise<Source[]>>();
  readonly #flaws = new Map<string, { index: number; nodes: Set<string> }>();

  private constructor(
    private readonly context: Pick<Context, 'file' | 'warnings'>,
    readonly reader: InputReader,
    readonly scopes: Scopes,
  ) {}

  /** Decrypts the files of values, unless the reader is keyless, and throws where one cannot be. */
  static async open(context: Pick<Context, 'file' | 'warnings'>, reader: InputReader): Promise<PatchReader> {
    const { file } = context;
    if (reader.unread) {
      for (const written of file.named.encrypted.keys()) reader.unread.add(shownPath(written));
      return new PatchReader(context, reader, file.scopes);
    }
    const files = new Map<string, Tree>();
    for (const [written, encrypted] of file.named.encrypted) {
      const text = await reader.decrypt(encrypted, shownPath(written));
      const { tree, flaws } = parseMapFile(text ?? '', besideFile(file.path, written));
      reader.problems.push(...flaws.map((flaw) => flawProblem(file.path, flaw)));
      if (tree) files.set(written, unsealed(tree, file.named.trees.get(written)));
    }
    throwIfAny(reader.problems);
    return new PatchReader(context, reader, file.scopes.withSecrets({ env: process.env, files }));
  }

  ofNode(list: Field, index: number): Promise<Input[]> {
    const node = this.context.file.content.nodes[index]?.name ?? '';
    return this.#list(list, true, { scope: this.scopes.ofNode(index), node });
  }

  chartValues(isList: boolean): Promise<Input[]> {
    return this.#list(['cni', 'values'], isList, { scope: this.scopes.cluster, node: undefined });
  }

  async #list(list: Field, isList: boolean, use: Use): Promise<Input[]> {
    const inputs: Input[] = [];
    for (const [index, entry] of itemsOf(this.context.file.treeAt(list)).entries()) {
      try {
        inputs.push(...(await this.#entry(isList ? [...list, index] : list, entry, use)));
      } catch (error) {
        if (!(error instanceof FillError)) throw error;
        this.#refuse(error.flaw, use.node);
      }
    }
    return inputs.filter((input) => !isBlank(input));
  }

  /** An entry is YAML in place, YAML in a string, or the path of a file or a folder, with or without talosctl's `@`. */
  async #entry(field: Field, entry: Tree, use: Use): Promise<Input[]> {
    const inner = use.node === undefined ? undefined : childOf(entry, 'patch');
    if (inner && entry.kind === 'map') {
      if ([...entry.entries.keys()].some((key) => key !== 'when' && key !== 'patch'))
        throw new FillError({ at: entry.at, message: `${fieldName(field)} takes only when beside patch` });
      const when = entry.entries.get('when')?.value;
      return when && !use.scope.holds(when) ? [] : this.#entry(field, inner, use);
    }
    const written = entry.kind === 'scalar' && !entry.text.includes('\n') ? entry.text.trim() : undefined;
    const isPath =
      written !== undefined &&
      !/^[[{]|: /.test(
        partsOf(written)
          .map((it) => (typeof it === 'string' ? it : '*'))
          .join(''),
      );
    const path = isPath ? use.scope.fill(entry) : undefined;
    if (path?.kind === 'scalar' && hasSecret(path))
      throw new FillError({ at: entry.at, message: 'a path cannot hold a secret' });
    if (path && isEmpty(path)) return [];
    const name = textOf(path)?.replace(/^@/, '');
    const key = `${fieldName(field)} ${name}`;
    if (!this.#sources.has(key)) {
      const inPlace = entry.kind === 'scalar' && !isPath ? undefined : entry;
      const sources =
        name === undefined ? Promise.resolve(this.#inline(field, inPlace, entry, use)) : this.#files(field, name, use);
      this.#sources.set(key, sources);
    }
    return ((await this.#sources.get(key)) ?? []).flatMap((source) => this.#filled(source, use));
  }

  #inline(field: Field, inPlace: Tree | undefined, entry: Tree, { node }: Use): Source[] {
    const text =
      inPlace || entry.kind !== 'scalar' ? yamlOf(entry) : entry.text.includes('\n') ? entry.text : entry.text.trim();
    const loaded = parsed(text);
    if (typeof loaded === 'string') return this.reader.refuse(field, loaded) ?? [];
    // The lines of YAML in a string are counted from where the string starts.
    const trees = (): Tree[] =>
      inPlace ? [inPlace] : this.#treesOf(`${'\n'.repeat(entry.at.line)}${text}`, undefined);
    return [this.#source({ field, ...loaded }, trees, node === undefined)];
  }

  async #files(field: Field, written: string, { node }: Use): Promise<Source[]> {
    const path = this.reader.pathOf(written);
    let names = [written];
    if (node !== undefined && isFolder(path)) {
      const found = readdirSync(path).filter((name) => PATCH_FILE.test(name) && !isFolder(`${path}/${name}`));
      if (found.length === 0)
        this.reader.refuse(field, 'names a folder with no .yaml, .yml, .json or .patch file in it');
      names = found.toSorted().map((name) => `${written.replace(/[\\/]+$/, '')}/${name}`);
    }
    const sources: Source[] = [];
    for (const name of names) {
      const input = await this.reader.file(field, name, node === undefined ? undefined : patchAsTyped);
      if (!input) continue;
      const trees = (): Tree[] => {
        const plain = this.#treesOf(input.text, besideFile(this.context.file.path, name));
        if (input.encrypted === undefined) return plain;
        const twins = parseTrees(input.encrypted).trees?.map(sealed);
        return plain.map((tree, index) => unsealed(tree, twins?.[index]));
      };
      sources.push(node === undefined ? { input, results: new Map() } : this.#source(input, trees));
    }
    return sources;
  }

  #treesOf(text: string, file: string | undefined): Tree[] {
    const { trees = [], flaws } = parseTrees(text, file);
    for (const flaw of flaws) this.#refuse(flaw, undefined);
    return trees;
  }

  #source(input: Input, read: () => Tree[], isForHelm = false): Source {
    const { file, warnings } = this.context;
    const conditional = input.documents.some((document) => at(document, 'when') !== undefined);
    const written = conditional || hasTemplate(input.documents) ? read() : [];
    const everywhere = isForHelm || (!conditional && file.content.acknowledge?.includes('patch-template') === true);
    const trees = file.hasVariables ? written : written.map((tree) => freeTextAsWritten(tree, everywhere));
    if (trees.some((tree, index) => tree !== written[index]))
      warnings.add(
        `A \${{ }} in ${fieldName(input.field)} is not filled in, since it may be another program's and ${file.path} has no vars. To have it filled in, add: vars: {}`,
      );
    return { input, trees: conditional || trees.some(hasExpression) ? trees : undefined, results: new Map() };
  }

  #filled({ input, trees, results }: Source, { scope, node }: Use): Input[] {
    if (!trees) return [input];
    const documents = trees.flatMap((tree) => {
      const when = node !== undefined && tree.kind === 'map' ? tree.entries.get('when')?.value : undefined;
      if (!when) return [scope.fill(tree)];
      return scope.holds(when)
        ? [scope.fill(withValues(tree, (value, key) => (key === 'when' ? undefined : value)))]
        : [];
    });
    const text = textOfDocuments(documents);
    const decrypted = distinct([...(input.decrypted ?? []), ...documents.flatMap(secretFields)]);
    const key = JSON.stringify([text, decrypted]);
    if (!results.has(key)) {
      const loaded = parsed(text);
      if (typeof loaded === 'string') return this.reader.refuse(input.field, `${loaded}, once it is filled in`) ?? [];
      const unread = input.unread ?? (documents.some(hasUnread) ? 'values' : undefined);
      results.set(key, {
        ...input,
        ...loaded,
        decrypted,
        unread,
        written: documents.map(withoutFilled),
        filled: documents,
      });
    }
    return [results.get(key) ?? []].flat();
  }

  /** One problem for all the nodes that it is true of. */
  #refuse(flaw: Flaw, node: string | undefined): void {
    const { file } = this.context;
    const { problems } = this.reader;
    const problem: Problem = flawProblem(
      file.path,
      flaw,
      flaw.message.startsWith('env.') ? 'SecretMissing' : 'InvalidSpec',
    );
    const known = this.#flaws.get(problem.message) ?? { index: problems.length, nodes: new Set<string>() };
    this.#flaws.set(problem.message, known);
    if (node !== undefined && known.nodes.size < 20) known.nodes.add(node);
    const some = known.nodes.size > 0 && known.nodes.size < Math.min(20, file.content.nodes.length);
    problems[known.index] = some
      ? { ...problem, message: `${problem.message} This is for ${listOf([...known.nodes])}.` }
      : problem;
  }
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function hasTemplate(value: unknown): boolean {
  if (typeof value === 'string') return isTemplate(value);
  return (isMap(value) ? Object.entries(value).flat() : Array.isArray(value) ? value : []).some(hasTemplate);
}
