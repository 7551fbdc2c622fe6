// Reading from parsed YAML of any shape. `talosctl validate` judges the shape; these only look things up.

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function valueOf(map: unknown, key: string): unknown {
  return isMap(map) && Object.hasOwn(map, key) ? map[key] : undefined;
}

export function at(value: unknown, path: string): unknown {
  return path.includes('.') ? path.split('.').reduce(valueOf, value) : valueOf(value, path);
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

export function documentsOfKind(documents: readonly unknown[], kind: string | undefined): unknown[] {
  return documents.filter((document) => valueOf(document, 'kind') === kind);
}
