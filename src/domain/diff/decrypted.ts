// What sops decrypted or the environment gave is a secret, even in a field that is otherwise shown.
import { z } from 'zod';
import { isMap, textAt } from '../config/tree.js';
import type { Problem } from '../problems.js';

export const MASK = '(masked)';

/** A document's kind, or '' for the v1alpha1 document, and then keys. It leaves out indexes, and covers all below it. */
export type FieldPath = string[];

/** Where a config holds what sops decrypted. `unknown` where nothing recorded that, so that any value may be a secret. */
export type Decrypted = readonly FieldPath[] | 'unknown';

/** What `prepare` adds to the record of a spec. */
export const recordedSchema = z.object({
  decrypted: z.object({ fields: z.array(z.array(z.string())), cniNames: z.boolean() }),
});

/** Talos's own words for a document's type, and for a deletion. */
export const STRUCTURE = new Set(['apiVersion', 'kind', 'version', '$patch']);

interface Leaf {
  field: FieldPath;
  value: unknown;
  /** What stands at the same place of the other documents. */
  twin: unknown;
}

function leavesBelow(field: FieldPath, value: unknown, twin: unknown): Leaf[] {
  if (Array.isArray(value))
    return value.flatMap((item, index) => leavesBelow(field, item, Array.isArray(twin) ? twin[index] : undefined));
  if (!isMap(value)) return value === null ? [] : [{ field, value, twin }];
  return Object.entries(value)
    .filter(([key]) => field.length > 1 || !STRUCTURE.has(key))
    .flatMap(([key, inner]) => leavesBelow([...field, key], inner, isMap(twin) ? twin[key] : undefined));
}

export function leavesOf(documents: readonly unknown[], twins: readonly unknown[] = []): Leaf[] {
  return documents.flatMap((document, index) => leavesBelow([textAt(document, 'kind') ?? ''], document, twins[index]));
}

export function covers(decrypted: Decrypted, field: FieldPath): boolean {
  return decrypted === 'unknown' || decrypted.some((path) => path.every((key, index) => field[index] === key));
}

/** Whether a secret may be anywhere in a field. */
export function touches(decrypted: Decrypted, field: FieldPath): boolean {
  return covers(decrypted, field) || (decrypted !== 'unknown' && decrypted.some((path) => covers([field], path)));
}

/** Of the config that a node runs, and of its pin. */
export interface Sides {
  live: Decrypted;
  pinned: Decrypted;
}

/** Returns what masks the secret names of documents in a text that has paths such as `RegistryAuthConfig/<name>`. */
export function documentNameMask(
  live: readonly unknown[],
  pinned: readonly unknown[],
  sides: Sides,
): (text: string) => string {
  const titles = (documents: readonly unknown[], decrypted: Decrypted): string[] =>
    documents.flatMap((document) => {
      const [kind, name] = [textAt(document, 'kind'), textAt(document, 'name')];
      return kind && name && covers(decrypted, [kind, 'name']) ? `${kind}/${name}` : [];
    });
  const kept = new Set(sides.live === 'unknown' ? titles(pinned, 'unknown') : []);
  const secret = [...titles(pinned, sides.pinned), ...titles(live, sides.live).filter((title) => !kept.has(title))];
  const longestFirst = secret.toSorted((a, b) => b.length - a.length);
  return (text) => longestFirst.reduce((rest, title) => rest.replaceAll(title, `${title.split('/')[0]}/${MASK}`), text);
}

/** They come from the finished config, since talosctl respells some of a patch's values. */
export function decryptedValues(documents: readonly unknown[], decrypted: Decrypted): string[] {
  if (decrypted.length === 0) return [];
  return leavesOf(documents)
    .filter(({ field }) => covers(decrypted, field))
    .map(({ value }) => String(value));
}

const WORD = /[\w@+-]+(?:[.:]+[\w@+-]+)*/g;
const ADDRESS = /\b\d{1,3}(?:\.\d{1,3}){3}(?:\/\d+)?|(?<![\w:])[\da-f]{1,4}(?::[\da-f]{0,4}){2,7}(?:\/\d+)?/gi;
/** Words that the messages themselves are made of. */
const COMMON = new Set(
  'a an and as at config controlplane default false for has in is it no node not of off on or the to true worker'.split(
    ' ',
  ),
);

/**
 * Returns what masks these values in a message, but for the words in `known`. A message may quote a part of a value, so
 * each word of one is masked. It may also respell an address or a range, so one secret address masks all.
 */
export function maskOf(values: readonly string[], known: readonly string[] = []): (text: string) => string {
  if (values.length === 0) return (text) => text;
  // No message quotes a text of several lines, whose words would mask most of any sentence.
  const lines = [...new Set(values)].filter((value) => !value.trim().includes('\n'));
  const words = new Set(lines.flatMap((value) => [value.match(WORD) ?? [], value.split(/[:=]/)].flat()));
  const shown = new Set([...COMMON, ...known]);
  const hasAddress = lines.some((value) => value.match(ADDRESS)?.some((address) => !shown.has(address)));
  const isSecret = (word: string): boolean =>
    !shown.has(word) && [word, ...word.split(':')].some((it) => words.has(it));
  return (text) =>
    (hasAddress ? text.replace(ADDRESS, (address) => (shown.has(address) ? address : MASK)) : text).replace(
      WORD,
      (word) => (isSecret(word) ? MASK : word),
    );
}

/** Returns what masks a problem that compares two configs. Such a one names documents, volumes and their sizes. */
export function problemMask(
  live: readonly unknown[],
  pinned: readonly unknown[],
  sides: Sides,
): (problem: Problem) => Problem {
  const maskNames = documentNameMask(live, pinned, sides);
  return (problem) => {
    const volumes = (documents: readonly unknown[], decrypted: Decrypted): string[] =>
      decrypted === 'unknown'
        ? []
        : decryptedValues(
            documents.filter((it) => textAt(it, 'kind')?.endsWith('VolumeConfig')),
            decrypted,
          );
    const values = [...volumes(live, sides.live), ...volumes(pinned, sides.pinned)];
    // Talos puts a letter before a volume's name in its id.
    const mask = maskOf(
      values.flatMap((it) => [it, ...['u', 'r', 's', 'e'].map((letter) => `${letter}-${it}`)]),
      [problem.node ?? ''],
    );
    return { ...problem, message: mask(maskNames(problem.message)), next: mask(problem.next) };
  };
}
