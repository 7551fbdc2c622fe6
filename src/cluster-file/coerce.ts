// Reads a tree as its schema expects it. The JSON Schema is the guide, so a field added anywhere is covered.
import type { z } from 'zod';
import { fieldName } from '../domain/spec/parse.js';
import { nearest, squashed } from './spelling.js';
import { type Entry, type Flaw, plainValue, shownKey, type Tree } from './tree.js';

type Guide = z.core.JSONSchema.JSONSchema;
type Path = readonly PropertyKey[];

const BOOLEANS = new Map([
  ...['true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', 'no', 'off'].map((word) => [word, false] as const),
]);

function branchesOf(guides: readonly unknown[]): Guide[] {
  return guides
    .filter((guide): guide is Guide => typeof guide === 'object' && guide !== null && !Array.isArray(guide))
    .flatMap((guide) => {
      const branches = guide.anyOf ?? guide.oneOf;
      return branches ? branchesOf(branches) : [guide];
    });
}

function wordsOf(guides: Guide[]): string[] {
  return guides.flatMap((guide) => guide.enum ?? [guide.const]).filter((word) => typeof word === 'string');
}

function keysOf(guides: Guide[]): string[] {
  return [...new Set(guides.flatMap((guide) => Object.keys(guide.properties ?? {})))];
}

function ofType(guides: Guide[], ...types: string[]): Guide[] {
  return guides.filter((guide) => [guide.type].flat().some((type) => types.includes(String(type))));
}

/** One item may stand for a list of it, but a map that has no key of an item is not one. */
function isKeyedByName(tree: Tree, itemSchemas: readonly unknown[]): boolean {
  const guides = branchesOf(itemSchemas);
  if (tree.kind !== 'map' || !guides.every((guide) => guide.properties)) return false;
  const known = keysOf(guides);
  return ![...tree.entries.keys()].some((key) => known.includes(key));
}

export class Coercer {
  readonly flaws: Flaw[] = [];
  /** Where each field was written, by its `fieldName`. */
  readonly fields = new Map<string, Entry>();
  /** The nearest valid spelling of each value that is not one of its field's words. */
  readonly hints = new Map<string, string>();

  read(entry: Entry, schemas: readonly unknown[], path: Path): unknown {
    const guides = branchesOf(schemas);
    const tree = entry.value;
    this.fields.set(fieldName(path), entry);
    if (tree.kind === 'scalar' && tree.value === null) return undefined;
    const lists = ofType(guides, 'array');
    if (lists.length > 0 && (tree.kind === 'list' || lists.length === guides.length)) {
      const itemGuides = lists.map((list) => list.items);
      if (isKeyedByName(tree, itemGuides)) return plainValue(tree);
      const items = (tree.kind === 'list' ? tree.items : [tree]).filter(
        (it) => it.kind !== 'scalar' || it.value !== null,
      );
      return items.map((value, index) => this.read({ at: value.at, value }, itemGuides, [...path, index]));
    }
    if (tree.kind === 'scalar') return this.scalar(tree, guides, path);
    if (tree.kind === 'map' && ofType(branchesOf(guides.map((it) => it.additionalProperties)), 'string').length > 0)
      return this.texts(tree.entries, path);
    const named = ofType(branchesOf(guides.map((it) => it.additionalProperties)), 'object');
    if (tree.kind === 'map' && named.length > 0)
      return Object.fromEntries(
        [...tree.entries].map(([key, it]) => [key, this.read(it, named, [...path, key]) ?? {}]),
      );
    const closed = ofType(guides, 'object').filter((guide) => guide.properties);
    return tree.kind === 'map' && closed.length > 0 ? this.map(tree.entries, closed, path) : plainValue(tree);
  }

  private scalar(tree: Tree & { kind: 'scalar' }, guides: Guide[], path: Path): unknown {
    const text = tree.text.includes('\n') ? tree.text : tree.text.trim();
    const words = wordsOf(guides);
    const word = words.find((option) => squashed(option) === squashed(text));
    if (word !== undefined) return word;
    if (ofType(guides, 'boolean').length > 0 && BOOLEANS.has(text.toLowerCase()))
      return BOOLEANS.get(text.toLowerCase());
    if (ofType(guides, 'integer', 'number').length > 0) {
      if (typeof tree.value === 'number') return tree.value;
      if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
    }
    const hint = nearest(text, words);
    if (hint !== undefined) this.hints.set(fieldName(path), hint);
    // YAML reads 1.30 and 001122334455 as numbers, and drops digits of both.
    return ofType(guides, 'string').length > 0 ? text : tree.value;
  }

  /** A map of any keys to text, in which a key alone, as a role label is written, has the empty text. */
  private texts(entries: Map<string, Entry>, path: Path): unknown {
    return Object.fromEntries(
      [...entries].map(([key, entry]) => {
        const { value } = entry;
        this.fields.set(fieldName([...path, key]), entry);
        return [key, value.kind !== 'scalar' ? plainValue(value) : value.value === null ? '' : value.text];
      }),
    );
  }

  private map(entries: Map<string, Entry>, guides: Guide[], path: Path): unknown {
    const known = keysOf(guides);
    const result = new Map<string, unknown>();
    for (const [written, entry] of entries) {
      if (written.startsWith('x-')) continue;
      const key = squashed(written) === 'controlplane' && known.includes('controlplane') ? 'controlplane' : written;
      const meant = known.includes(key) ? key : nearest(key, known);
      if (meant !== key) {
        const advice = meant ? `Did you mean "${meant}"?` : `The keys here are: ${known.join(', ')}`;
        this.flaws.push({
          at: entry.at,
          message: `${shownKey(key)} is not a key of ${fieldName(path) || 'the file'}. ${advice}`,
        });
      } else if (result.has(key)) {
        this.flaws.push({ at: entry.at, message: `"${key}" is repeated in another spelling` });
      }
      // A misspelled key stands in for the right one, so that one slip gives one error.
      if (meant === undefined || result.has(meant) || (meant !== key && entries.has(meant))) continue;
      const schemas = guides.map((guide) => guide.properties?.[meant]);
      result.set(meant, this.read(entry, schemas, [...path, meant]));
    }
    return Object.fromEntries([...result].filter(([, value]) => value !== undefined));
  }
}
