// Puts a new certificate and key into a stored file, and leaves its other contexts, settings and comments as they are.
import { parseAllDocuments } from 'yaml';
import { listAt, textAt } from '../../domain/config/tree.js';
import { parseSecretYaml } from '../yaml.js';
import { toBase64 } from './certificates.js';

interface Client {
  crt: string;
  key: string;
}

/** Undefined where the entry cannot be edited by itself, as when it is an alias. */
function withFields(text: string, entry: (string | number)[], fields: Record<string, string>): string | undefined {
  try {
    const documents = parseAllDocuments(text, { merge: true, logLevel: 'silent' });
    const edited = documents.find((document) => document.hasIn(entry));
    for (const [field, pem] of Object.entries(fields)) edited?.setIn([...entry, field], toBase64(pem));
    return edited && documents.map((document) => document.toString({ lineWidth: 0 })).join('');
  } catch {
    return undefined;
  }
}

export function talosconfigWith(text: string, context: string, { crt, key }: Client): string | undefined {
  return withFields(text, ['contexts', context], { crt, key });
}

export function kubeconfigWith(text: string, context: string, { crt, key }: Client): string | undefined {
  const yaml = parseSecretYaml(text);
  const [document] = yaml.parsed ? yaml.documents : [];
  const user = textAt(
    listAt(document, 'contexts').find((entry) => textAt(entry, 'name') === context),
    'context.user',
  );
  const index = listAt(document, 'users').findIndex((entry) => textAt(entry, 'name') === user);
  return withFields(text, ['users', index, 'user'], { 'client-certificate-data': crt, 'client-key-data': key });
}
