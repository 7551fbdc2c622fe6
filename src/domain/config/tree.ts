// Reading from parsed YAML of any shape. `talosctl validate` judges the shape; these only look things up.

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function at(value: unknown, path: string): unknown {
  return path
    .split('.')
    .reduce((inner, key) => (isMap(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

export function textAt(value: unknown, path: string): string | undefined {
  const found = at(value, path);
  return (typeof found === 'string' && found !== '') || typeof found === 'number' ? String(found) : undefined;
}

export function listAt(value: unknown, path: string): unknown[] {
  const found = at(value, path);
  return Array.isArray(found) ? found : [];
}

/** The `version: v1alpha1` document, which has no kind. */
export function mainDocument(documents: readonly unknown[]): unknown {
  return documents.find((document) => at(document, 'kind') === undefined && isMap(at(document, 'machine')));
}

export function documentsOfKind(documents: readonly unknown[], kind: string): unknown[] {
  return documents.filter((document) => at(document, 'kind') === kind);
}
