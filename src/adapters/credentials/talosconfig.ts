import type { X509Certificate } from 'node:crypto';
import { stringify } from 'yaml';
import type { ConfigFacts } from '../../domain/config/facts.js';
import { at, isMap, textAt } from '../../domain/config/tree.js';
import type { TalosCredentials } from '../talos/port.js';
import { parseSecretYaml } from '../yaml.js';
import {
  caFingerprint,
  certificatesIn,
  fingerprintOf,
  isKeyOf,
  isSignedBy,
  toBase64,
  toPem,
  validityOf,
} from './certificates.js';

export interface Talosconfig {
  context: string;
  credentials: TalosCredentials;
  authorities: X509Certificate[];
  client: X509Certificate;
  roles: string[];
}

/** Every node's activities read the same text, and the same credentials object spares each a TLS context of its own. */
let last: { text: string; parsed: Talosconfig | string } | undefined;

/** Reads the current context. Text in place of a result says what is wrong, and is safe to show. */
export function parseTalosconfig(text: string): Talosconfig | string {
  if (last?.text !== text) last = { text, parsed: currentContextOf(text) };
  return last.parsed;
}

function currentContextOf(text: string): Talosconfig | string {
  const yaml = parseSecretYaml(text);
  if (!yaml.parsed) return `is not YAML (${yaml.where})`;
  const context = textAt(yaml.documents[0], 'context');
  const contexts = at(yaml.documents[0], 'contexts');
  const current = context !== undefined && isMap(contexts) ? contexts[context] : undefined;
  if (context === undefined || !isMap(current)) return 'has no current context';
  const [ca = '', crt = '', key = ''] = ['ca', 'crt', 'key'].map((field) => toPem(textAt(current, field) ?? ''));
  const authorities = certificatesIn(ca);
  const [client] = certificatesIn(crt);
  if (authorities.length === 0 || !client) return 'has no CA or no client certificate in its current context';
  if (!isKeyOf(client, key)) return 'has a key that does not belong to its certificate';
  const roles = [...(client.subject ?? '').matchAll(/\bO=(os:[a-z:]+)/g)].map(([, role = '']) => role);
  return { context, credentials: { ca, crt, key }, authorities, client, roles };
}

export interface TalosconfigFault {
  /** Completes "The talosconfig ...". */
  evidence: string;
  /** A renewal mends it. */
  expired?: true;
}

/** Why this talosconfig cannot administer machines with this config. */
export function judgeTalosconfig(
  talosconfig: Talosconfig,
  config: Pick<ConfigFacts, 'machineCa' | 'acceptedCas'>,
  now: number,
): TalosconfigFault[] {
  const accepted = [config.machineCa, ...config.acceptedCas].flatMap(certificatesIn);
  const trusts = talosconfig.authorities.some(
    (authority) => fingerprintOf(authority) === caFingerprint(config.machineCa),
  );
  if (!trusts || !isSignedBy(talosconfig.client, accepted))
    return [{ evidence: "belongs to another cluster: its CA is not the config's machine.ca" }];
  const { notBefore, notAfter } = validityOf(talosconfig.client);
  return [
    ...(notAfter <= now
      ? [{ evidence: `expired on ${new Date(notAfter).toISOString()}`, expired: true as const }]
      : []),
    ...(notBefore > now + 60_000 ? [{ evidence: `is not valid before ${new Date(notBefore).toISOString()}` }] : []),
    ...(talosconfig.roles.includes('os:admin') ? [] : [{ evidence: 'lacks the role os:admin' }]),
  ];
}

export function talosconfigFaults(...args: Parameters<typeof judgeTalosconfig>): string[] {
  return judgeTalosconfig(...args).map(({ evidence }) => evidence);
}

export function renderTalosconfig(
  context: string,
  { ca, crt, key }: TalosCredentials,
  endpoints: string[] = [],
): string {
  const entry = { endpoints, ca: toBase64(ca), crt: toBase64(crt), key: toBase64(key) };
  return stringify({ context, contexts: { [context]: entry } }, { lineWidth: 0 });
}
