// A patch whose expressions have been filled in.
import { hasExpression, hasSecret } from '../cluster-file/scope.js';
import { childOf, childrenOf, listTree, type Tree, withValues, yamlOf } from '../cluster-file/tree.js';
import { textOf } from '../cluster-file/values.js';
import { type FieldPath, STRUCTURE } from '../domain/diff/decrypted.js';

/** JSON leaves these as they are, and Go's YAML refuses them or reads them as line ends. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function textOfDocuments(documents: readonly Tree[]): string {
  const text = documents.map(yamlOf).join('\n---\n');
  return text.replace(UNPRINTABLE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, '0')}`);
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

/** The texts that expressions gave, alone or within a list or a map. */
export function filledTexts(document: Tree): string[] {
  const below = (tree: Tree, filled: boolean): string[] => {
    if (tree.kind === 'scalar') return (filled || tree.filled) && typeof tree.value === 'string' ? [tree.text] : [];
    return childrenOf(tree).flatMap((child) => below(child, filled || tree.filled === true));
  };
  return below(document, false);
}

/**
 * An inline manifest may hold a workflow for GitHub, which has `env` and `vars` too. A file with no variables is what
 * earlier versions took, so its manifests stay as they are. Returns the same tree where there is nothing to keep.
 */
export function manifestsAsWritten(document: Tree): Tree {
  const keep = (tree: Tree, keys: readonly string[]): Tree => {
    if (!hasExpression(tree)) return tree;
    if (tree.kind === 'scalar') return keys.length === 0 ? { ...tree, verbatim: true } : tree;
    const kept =
      tree.kind === 'list'
        ? listTree(
            tree.items.map((item) => keep(item, keys)),
            tree.at,
          )
        : withValues(tree, (value, key) => (key === keys[0] ? keep(value, keys.slice(1)) : value));
    const before = childrenOf(tree);
    return childrenOf(kept).every((child, index) => child === before[index]) ? tree : kept;
  };
  const isManifest = textOf(childOf(document, 'kind')) === 'KubeInlineManifestConfig';
  return keep(document, isManifest ? ['manifest'] : ['cluster', 'inlineManifests', 'contents']);
}
