// Puts a new certificate and key into a stored file, and leaves its other contexts, settings and comments as they are.
import { parseAllDocuments } from 'yaml';
import { at, isMap, listAt, textAt } from '../../domain/config/tree.js';
import { parseSecretYaml } from '../yaml.js';
import { toBase64 } from './certificates.js';

export interface Client {
  crt: string;
  key: string;
  /** Replaces the CAs that it trusts. */
  ca?: string;
}

/** Undefined where the entry cannot be edited by itself, as when it is an alias. */
function withFields(
  text: string,
  entry: (string | number)[],
  fields: Record<string, string | string[]>,
): string | undefined {
  try {
    const documents = parseAllDocuments(text, { merge: true, logLevel: 'silent' });
    const edited = documents.find((document) => document.hasIn(entry));
    for (const [field, value] of Object.entries(fields))
      edited?.setIn([...entry, field], typeof value === 'string' ? toBase64(value) : value);
    return edited && documents.map((document) => document.toString({ lineWidth: 0 })).join('');
  } catch {
    return undefined;
  }
}

export function talosconfigWith(text: string, context: string, { crt, key, ca }: Client): string | undefined {
  return withFields(text, ['contexts', context], { crt, key, ...(ca && { ca }) });
}

/** Changes the endpoints of the current context. Undefined where it has none, or they stay as they are. */
export function talosconfigWithEndpoints(text: string, change: (endpoints: string[]) => string[]): string | undefined {
  const yaml = parseSecretYaml(text);
  const [document] = yaml.parsed ? yaml.documents : [];
  const [context = '', contexts] = [textAt(document, 'context'), at(document, 'contexts')];
  const before = listAt(isMap(contexts) ? contexts[context] : undefined, 'endpoints').map(String);
  const endpoints = before.length > 0 ? change(before) : [];
  return endpoints.join() === before.join() ? undefined : withFields(text, ['contexts', context], { endpoints });
}

export function kubeconfigWith(text: string, context: string, { crt, key, ca }: Client): string | undefined {
  const yaml = parseSecretYaml(text);
  const [document] = yaml.parsed ? yaml.documents : [];
  const current = listAt(document, 'contexts').find((entry) => textAt(entry, 'name') === context);
  const entryOf = (kind: string): (string | number)[] => [
    `${kind}s`,
    listAt(document, `${kind}s`).findIndex((entry) => textAt(entry, 'name') === textAt(current, `context.${kind}`)),
    kind,
  ];
  const edited = withFields(text, entryOf('user'), { 'client-certificate-data': crt, 'client-key-data': key });
  return edited && ca ? withFields(edited, entryOf('cluster'), { 'certificate-authority-data': ca }) : edited;
}

/** Whoever reads a copy in another field must not be left with the old one. */
export function withTextReplaced(fields: Record<string, unknown>, old: string, text: string): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).map(([field, value]) => [field, value === old ? text : value]));
}
