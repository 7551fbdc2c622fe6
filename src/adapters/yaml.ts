import { type Document, isScalar, parseAllDocuments, visit } from 'yaml';

export type ParsedYaml = { parsed: true; documents: unknown[] } | { parsed: false; where: string };

const BAD_ALIAS: ParsedYaml = { parsed: false, where: 'an alias that is unresolved or expands too far' };

/** More than a config of the largest size has without aliases. */
const MOST_VALUES = 2 ** 21;

/** An alias shares its value, and may hold itself. Whoever walks the documents would pay for that. */
export function withinBounds(documents: unknown[]): ParsedYaml {
  const values = [...documents];
  for (const value of values) {
    if (values.length > MOST_VALUES) return BAD_ALIAS;
    if (typeof value === 'object' && value !== null) for (const inner of Object.values(value)) values.push(inner);
  }
  return { parsed: true, documents: documents.filter((it) => it !== null) };
}

/** Go writes text such as the serial 1234e567 without quotes, since it fits no number type of Go's. */
function withOverflowsAsText(document: Document): Document {
  visit(document, {
    Scalar(_, node) {
      const { value, source = '' } = node;
      if (typeof value !== 'number' || !/\d/.test(source)) return;
      if (!Number.isFinite(value) || (/^0[xo]/.test(source) && value > 2 ** 64)) node.value = source;
    },
  });
  return document;
}

/** Where a key is repeated. The parser's own check compares each key with all before it, which takes quadratic time. */
function repeatedKeyAt(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value)) offset ??= key.range?.[0] ?? 0;
        seen.add(key.value);
      }
    },
  });
  return offset;
}

/** Parses a file that people write, and that may hold secrets. The parser's own messages quote the source, so only a position is passed on. */
export function parseSecretYaml(text: string): ParsedYaml {
  const documents = parseAllDocuments(text, { merge: true, uniqueKeys: false, logLevel: 'silent' });
  const [error] = documents.flatMap((document) => document.errors);
  if (error) {
    const cause = error.code.toLowerCase().replaceAll('_', ' ');
    return { parsed: false, where: `line ${error.linePos?.[0].line ?? 1}: ${cause}` };
  }
  try {
    const repeated = documents.map(repeatedKeyAt).find((offset) => offset !== undefined);
    if (repeated !== undefined)
      return { parsed: false, where: `line ${text.slice(0, repeated).split('\n').length}: duplicate key` };
    return withinBounds(documents.map((document): unknown => withOverflowsAsText(document).toJS()));
  } catch {
    return BAD_ALIAS;
  }
}
