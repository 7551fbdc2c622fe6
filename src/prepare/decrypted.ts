// Which fields of an input sops decrypted. It encrypts values and leaves their keys, unless it wraps the file whole.
import { parseSecretYaml } from '../adapters/yaml.js';
import { FIELD_NAME } from '../domain/config/diff.js';
import { at } from '../domain/config/tree.js';
import { type FieldPath, leavesOf } from '../domain/diff/decrypted.js';

export function distinct(fields: readonly FieldPath[]): FieldPath[] {
  return [...new Map(fields.map((field) => [JSON.stringify(field), field])).values()];
}

/** Ends above the keys that the user may have chosen. */
function aboveKeys(field: FieldPath): FieldPath {
  const chosen = field.findIndex((key, index) => index > 0 && !FIELD_NAME.test(key));
  return field.slice(0, chosen < 0 ? Math.max(field[0] === '' ? 3 : 2, field.length - 1) : chosen);
}

export function decryptedFields(documents: readonly unknown[], encryptedText: string): FieldPath[] {
  // A JSON patch is a list of operations, which may put a value anywhere.
  if (documents.some(Array.isArray)) return [['']];
  const yaml = parseSecretYaml(encryptedText);
  const encrypted = yaml.parsed ? yaml.documents : [];
  const wrapped = typeof at(encrypted[0], 'data') === 'string';
  return distinct(
    leavesOf(documents, encrypted)
      .filter(({ value, twin }) => value !== twin)
      .map(({ field }) => (wrapped ? aboveKeys(field) : field)),
  );
}
