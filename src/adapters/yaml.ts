import { parseAllDocuments } from 'yaml';

export type ParsedYaml = { parsed: true; documents: unknown[] } | { parsed: false; where: string };

/** Parses text that may hold secrets. The parser's own messages quote the source, so only a position is passed on. */
export function parseSecretYaml(text: string): ParsedYaml {
  const documents = parseAllDocuments(text, { merge: true, logLevel: 'silent' });
  const [error] = documents.flatMap((document) => document.errors);
  if (error) {
    const cause = error.code.toLowerCase().replaceAll('_', ' ');
    return { parsed: false, where: `line ${error.linePos?.[0].line ?? 1}: ${cause}` };
  }
  try {
    return {
      parsed: true,
      documents: documents.map((document): unknown => document.toJS()).filter((it) => it !== null),
    };
  } catch {
    return { parsed: false, where: 'an alias that is unresolved or expands too far' };
  }
}
