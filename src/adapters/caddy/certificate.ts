import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { isWildcard } from '../../domain/ingress/names.js';
import type { Certificate } from '../../domain/ingress/plan.js';
import { certificatesIn, fingerprintOf, toPem, validityOf } from '../credentials/certificates.js';

/** Ours, a Kubernetes TLS Secret's, and those of the store's own PKI engine. */
const CHAIN_FIELDS = ['certificate', 'cert', 'tls.crt'];
const KEY_FIELDS = ['key', 'private_key', 'tls.key'];

/** Undoes an editor's byte order mark, line ends and indentation. */
function cleanPem(text: string): string {
  return toPem(text).replace(/^[ \t\ufeff]+|\r/gm, '');
}

function privateKeyIn(text: string): KeyObject | undefined {
  try {
    return createPrivateKey(cleanPem(text));
  } catch {
    return undefined;
  }
}

function isFor(leaf: X509Certificate, host: string): boolean {
  if (isWildcard(host)) return (leaf.subjectAltName ?? '').toLowerCase().split(', ').includes(`dns:${host}`);
  return leaf.checkHost(host, { subject: 'never', partialWildcards: false }) !== undefined;
}

/**
 * A stored certificate, written out afresh so that nothing but PEM reaches Caddy. Text in place of a result completes
 * "its certificate ...", and is safe to show.
 */
export function certificateFor(host: string, fields: Record<string, unknown>, now: number): Certificate | string {
  const [chainText, keyText] = [CHAIN_FIELDS, KEY_FIELDS].map((names) =>
    names.map((name) => fields[name]).find((value) => typeof value === 'string'),
  );
  if (chainText === undefined || keyText === undefined) return 'needs the text fields "certificate" and "key"';
  const chain = certificatesIn(cleanPem(chainText));
  if (chain.length === 0) return 'is not a PEM certificate';
  const key = privateKeyIn(keyText);
  if (!key) return 'has a key that is not a PEM private key, or that needs a passphrase';
  const leaf = chain.find((certificate) => certificate.checkPrivateKey(key));
  if (!leaf) return 'does not match its key';
  if (!isFor(leaf, host)) return `is not for ${host}`;
  const { notBefore, notAfter } = validityOf(leaf);
  if (now > notAfter) return `expired at ${new Date(notAfter).toISOString()}`;
  if (now < notBefore) return `is not valid until ${new Date(notBefore).toISOString()}`;
  return {
    chain: [leaf, ...chain.filter((certificate) => certificate !== leaf)].join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    fingerprint: fingerprintOf(leaf),
    notAfter,
  };
}
