import type { X509Certificate } from 'node:crypto';
import type { Expiry } from '../../domain/verify/lifetimes.js';
import { validityOf } from './certificates.js';

export function expiryOf(credential: Expiry['credential'], certificate: X509Certificate): Expiry {
  const { notBefore, notAfter } = validityOf(certificate);
  return { credential, notBefore: new Date(notBefore).toISOString(), notAfter: new Date(notAfter).toISOString() };
}
