// A patch whose expressions have been filled in, or whose secrets have stand-ins.
import { sealed } from '../cluster-file/named-files.js';
import { parseTrees } from '../cluster-file/parse-tree.js';
import { hasExpression, hasSecret, standIn } from '../cluster-file/scope.js';
import { childOf, childrenOf, listTree, scalarTree, type Tree, withValues, yamlOf } from '../cluster-file/tree.js';
import { textOf } from '../cluster-file/values.js';
import { FREE_TEXT } from '../domain/config/rules/templates.js';
import { type FieldPath, STRUCTURE } from '../domain/diff/decrypted.js';

/** JSON leaves these as they are, and Go's YAML refuses them or reads them as line ends. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function textOfDocuments(documents: readonly Tree[]): string {
  const text = documents.map(yamlOf).join('\n---\n');
  return text.replace(UNPRINTABLE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A file that sops encrypted, as far as it can be read with no key. */
export function sealedPatch(encrypted: string): { text: string; unread: 'values' | 'opaque' } {
  const trees = parseTrees(encrypted).trees?.map(sealed) ?? [];
  const isOpaque = (tree: Tree): boolean =>
    tree.kind !== 'map' || ['kind', 'when', 'data'].some((key) => childOf(tree, key)?.unread);
  const known: Record<string, string> = { version: 'v1alpha1', apiVersion: 'v1alpha1' };
  const documents = trees.map((tree) =>
    withValues(tree, (value, key) => {
      if (!value.unread) return value;
      // No node can be left out on a condition that is not known.
      return key === 'when' ? undefined : Object.hasOwn(known, key) ? scalarTree(known[key] ?? '', value.at) : value;
    }),
  );
  const text = trees.length > 0 ? documents : [standIn(encrypted, { line: 1, col: 1 })];
  return { text: textOfDocuments(text), unread: trees.length === 0 || trees.some(isOpaque) ? 'opaque' : 'values' };
}

export function secretFields(document: Tree): FieldPath[] {
  const below = (field: FieldPath, tree: Tree): FieldPath[] => {
    if (tree.secret) return [field];
    if (!hasSecret(tree)) return [];
    if (tree.kind !== 'map') return childrenOf(tree).flatMap((item) => below(field, item));
    // Talos's own words for a document's type are no secret, though sops encrypts them.
    const entries = [...tree.entries].filter(([key]) => field.length > 1 || !STRUCTURE.has(key));
    return entries.flatMap(([key, { value }]) => below([...field, key], value));
  };
  return below([textOf(childOf(document, 'kind')) ?? ''], document);
}

export function withoutFilled(tree: Tree): unknown {
  if (tree.filled) return null;
  if (tree.kind !== 'map') return tree.kind === 'list' ? tree.items.map(withoutFilled) : tree.value;
  return Object.fromEntries([...tree.entries].map(([key, { value }]) => [key, withoutFilled(value)]));
}

/** With `change` applied to each text that an expression gave, alone or within a list or a map. */
export function withFilledTexts(tree: Tree, change: (text: string) => string, within = false): Tree {
  const filled = within || tree.filled === true;
  if (tree.kind === 'map') return withValues(tree, (value) => withFilledTexts(value, change, filled));
  if (tree.kind === 'list')
    return listTree(
      tree.items.map((item) => withFilledTexts(item, change, filled)),
      tree.at,
    );
  const text = filled && typeof tree.value === 'string' ? change(tree.text) : tree.text;
  return text === tree.text ? tree : scalarTree(text, tree.at);
}

/**
 * Text for another program may be a workflow for GitHub, which has `env` and `vars` too. A file with no variables is what
 * earlier versions took, so such text stays as it is: all text, with `everywhere`. Returns the same tree where there is
 * nothing to keep.
 */
export function freeTextAsWritten(tree: Tree, everywhere: boolean): Tree {
  if (!hasExpression(tree)) return tree;
  if (everywhere) return { ...tree, verbatim: true };
  const kept =
    tree.kind === 'list'
      ? listTree(
          tree.items.map((item) => freeTextAsWritten(item, false)),
          tree.at,
        )
      : withValues(tree, (value, key) => freeTextAsWritten(value, FREE_TEXT.has(key)));
  const before = childrenOf(tree);
  return childrenOf(kept).every((child, index) => child === before[index]) ? tree : kept;
}
