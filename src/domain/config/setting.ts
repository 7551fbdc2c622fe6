// A value of a config together with the field that holds it, so that a message can name the field and its patch.
import { at, documentsOfKind, isMap, valueOf } from './tree.js';

/** `field` is `machine.files.path` in the v1alpha1 document, or `LinkConfig.name` in another. It leaves out indexes. */
export interface Setting<Value = string> {
  field: string;
  value: Value;
}

function start(documents: readonly unknown[], field: string): { roots: unknown[]; keys: string[] } {
  const keys = field.split('.');
  return { roots: documentsOfKind(documents, /^[A-Z]/.test(field) ? keys.shift() : undefined), keys };
}

/** The rules come here some hundred times for each node, and `flatMap` takes several times as long as this loop. */
function below(values: unknown[], key: string): unknown[] {
  const found: unknown[] = [];
  for (const value of values) {
    const inner = valueOf(value, key) ?? [];
    if (Array.isArray(inner)) for (const item of inner) found.push(item);
    else found.push(inner);
  }
  return found;
}

/** Every value of a field, through the lists on the way to it. */
export function valuesAt(documents: readonly unknown[], field: string): unknown[] {
  const { roots, keys } = start(documents, field);
  return keys.reduce(below, roots);
}

/** The values of these fields, as they are. */
export function treesAt(documents: readonly unknown[], ...fields: string[]): Setting<unknown>[] {
  return fields.flatMap((field) => valuesAt(documents, field).map((value) => ({ field, value })));
}

export function isScalar(value: unknown): value is string | number | boolean {
  return ['string', 'number', 'boolean'].includes(typeof value);
}

/** The values of these fields, as text. */
export function settingsAt(documents: readonly unknown[], ...fields: string[]): Setting[] {
  return fields.flatMap((field) =>
    valuesAt(documents, field)
      .filter((value) => isScalar(value) && value !== '')
      .map((value) => ({ field, value: String(value) })),
  );
}

/** One key of a map. An argument may have several values. */
export interface Entry extends Setting {
  values: string[];
}

/** The keys of the maps at these fields. */
export function entriesAt(documents: readonly unknown[], ...fields: string[]): Entry[] {
  return fields.flatMap((field) =>
    valuesAt(documents, field)
      .filter(isMap)
      .flatMap((map) => Object.entries(map))
      .map(([key, inner]) => ({ field, value: key, values: [inner].flat().filter(isScalar).map(String) })),
  );
}

/** Whether a patch sets the field (to this value or key, where one is given), or deletes what holds it. */
export function setsField(patch: readonly unknown[], field: string, value?: string): boolean {
  const { roots, keys } = start(patch, field);
  const deletes = (values: unknown[]): boolean => values.some((it) => at(it, '$patch') === 'delete');
  let values = roots;
  for (const key of keys) {
    if (value === undefined && deletes(values)) return true;
    values = below(values, key);
  }
  const holds = (it: unknown, wanted: string): boolean =>
    isMap(it) ? Object.hasOwn(it, wanted) : isScalar(it) && String(it) === wanted;
  return values.some((it) => value === undefined || holds(it, value));
}
