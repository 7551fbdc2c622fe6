// From a patch of the old tool to one for cluster.yaml.
import { relative, dirname } from 'node:path';
import { type Document, isMap as isYamlMap } from 'yaml';
import { decryptSops, isSopsEncrypted } from '../../adapters/sops.js';
import { byIdentity } from '../../domain/config/diff.js';
import { at, isMap, textAt } from '../../domain/config/tree.js';
import { leavesOf } from '../../domain/diff/decrypted.js';
import { oneLine } from '../../init/new-file.js';
import { rawText } from '../files.js';
import { Blanks, parseAll, readAsGo } from './blanks.js';
import { settingsOf } from './compare.js';
import { type Fields, type Patch, type Translation, Untranslatable } from './setup.js';
import { OUR_EXPRESSION } from './values.js';

export interface Source {
  origin: string;
  text: string;
  file?: string;
  isEncrypted?: boolean;
}

/** A list's index has no counterpart in a merge patch. */
function mergePatchOf(operation: unknown): unknown[] {
  const keys = (textAt(operation, 'path') ?? '')
    .split('/')
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
  const op = textAt(operation, 'op') ?? '';
  const appends = keys.at(-1) === '-';
  if (!['add', 'replace', 'remove'].includes(op) || keys.length < 3 || keys.some((key) => /^\d+$/.test(key)))
    throw new Untranslatable('is a JSON patch that no merge patch can stand for');
  const value = op === 'remove' ? { $patch: 'delete' } : at(operation, 'value');
  return [keys.slice(1, appends ? -1 : undefined).reduceRight((it, key) => ({ [key]: it }), appends ? [value] : value)];
}

/** The hostname and the installer are fields of cluster.yaml, and a patch beside them would set them twice. */
function withoutFields(documents: Document[]): Document[] {
  const remove = (document: Document, path: string[]): void => {
    if (!document.hasIn(path)) return;
    document.deleteIn(path);
    const above = document.getIn(path.slice(0, -1));
    if (path.length > 1 && isYamlMap(above) && above.items.length === 0) remove(document, path.slice(0, -1));
  };
  for (const document of documents) remove(document, ['machine', 'install', 'image']);
  return documents.filter((it) => it.get('kind') !== 'HostnameConfig' && Object.keys(it.toJS() as object).length > 0);
}

export class PatchReader {
  readonly blanks: Blanks;
  readonly #sources = new Map<string, Promise<Source>>();

  constructor(private readonly translation: Translation) {
    this.blanks = new Blanks(translation.values);
  }

  /** Each file is decrypted once. */
  source(file: string): Promise<Source> {
    const source = this.#sources.get(file) ?? this.#read(file);
    this.#sources.set(file, source);
    return source;
  }

  /** `mark` fills in the old tool's variables. What cannot be translated gives no patch, and a note. */
  patches(source: Source, scope: Patch['scope'], mark: (text: string) => string = (text) => text): Patch[] {
    try {
      return this.#translate(source, mark(source.text)).map((patch) => ({ origin: source.origin, scope, ...patch }));
    } catch (error) {
      if (!(error instanceof Untranslatable)) throw error;
      this.leave(source, error.message);
      return [];
    }
  }

  leave({ origin, text, isEncrypted }: Source, why: string): void {
    const { values, notes } = this.translation;
    const computes = /\{\{[^}]*\b(b64\w+|sha\w+|printf|replace|split\w*|trim\w*|upper|lower)\b/.test(text);
    values.distrustsAll ||= isEncrypted || /ref\+\w+:|\{\{[^}]*env\b/.test(text) || (computes && values.hasSecrets);
    notes.add(`${oneLine(origin)} ${why}, so what it gives each node is written out as a literal patch.`);
  }

  /** For what the old tool makes from a field of its own. */
  settings(origin: string, scope: Patch['scope'], documents: readonly Fields[]): Patch[] {
    return documents.flatMap(settingsOf).map((document) => ({ origin, scope, documents: [document] }));
  }

  #translate({ text, file, isEncrypted }: Source, marked: string): Pick<Patch, 'documents' | 'file' | 'text'>[] {
    if (marked.match(OUR_EXPRESSION)) throw new Untranslatable('has text that firstboot would fill in');
    const parsed = this.blanks.translate(marked);
    const all = parsed.map(readAsGo);
    if (leavesOf(all).some(({ value }) => /\b(secret)?ref\+\w+:\/\//.test(String(value))))
      throw new Untranslatable('has a reference for vals');
    const merging = all.every(isMap);
    const kept = merging ? withoutFields(parsed) : [];
    const documents = kept.map(readAsGo);
    // topf takes a file's documents one at a time, where talosctl refuses two of one kind.
    const repeats = [...byIdentity(documents).keys()].some((identity) => identity.endsWith('+'));
    const isSame = marked === text && !repeats && JSON.stringify(documents) === JSON.stringify(all);
    if (isSame && file) return documents.length > 0 ? [{ documents, file }] : [];
    if (isEncrypted) throw new Untranslatable('is encrypted and needs changes');
    if (!merging) return all.flat().map((operation) => ({ documents: mergePatchOf(operation) }));
    const keepsText = file ?? /^\s*#/m.test(text);
    return (repeats || !keepsText ? kept.map((it) => [it]) : [kept])
      .filter((some) => some.length > 0)
      .map((some) => ({ documents: some.map(readAsGo), text: keepsText ? this.blanks.textOf(some) : undefined }));
  }

  async #read(file: string): Promise<Source> {
    const { inventory, values } = this.translation;
    const origin = relative(inventory.kind === 'talosctl' ? inventory.source : dirname(inventory.source), file);
    const stored = await rawText(file);
    values.show(stored);
    if (!isSopsEncrypted(stored)) return { origin, file, text: stored };
    values.encryptedSample ??= stored;
    const text = await decryptSops(stored, file);
    for (const { value } of leavesOf(parseAll(text)?.map(readAsGo) ?? []))
      if (typeof value === 'string' && !stored.includes(value)) values.hide(value);
    return { origin, file, text, isEncrypted: true };
  }
}
