import { createPrivateKey, X509Certificate } from 'node:crypto';
import { sha256 } from '../digest.js';

/** Talos and Kubernetes files hold PEM either as it is or in base64. */
export function toPem(text: string): string {
  return text.includes('-----BEGIN') ? text : Buffer.from(text, 'base64').toString();
}

export function toBase64(pem: string): string {
  return Buffer.from(pem).toString('base64');
}

/** Every certificate in a bundle; none if any of them does not parse. */
export function certificatesIn(text: string | undefined): X509Certificate[] {
  const blocks = toPem(text ?? '').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  try {
    return blocks.map((block) => new X509Certificate(block));
  } catch {
    return [];
  }
}

/** The SHA-256 of the certificate, in hex. */
export function fingerprintOf(certificate: X509Certificate): string {
  return sha256(certificate.raw);
}

export function caFingerprint(text: string | undefined): string | undefined {
  return certificatesIn(text).map(fingerprintOf)[0];
}

/** Talos's own label for a PKCS#8 Ed25519 key, which OpenSSL does not know. */
export const TALOS_KEY_LABEL = 'ED25519 PRIVATE KEY';

export function withStandardLabel(keyPem: string): string {
  return keyPem.replaceAll(TALOS_KEY_LABEL, 'PRIVATE KEY');
}

export function isKeyOf(certificate: X509Certificate, keyPem: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(withStandardLabel(keyPem)));
  } catch {
    return false;
  }
}

export function isSignedBy(certificate: X509Certificate, authorities: readonly X509Certificate[]): boolean {
  return authorities.some((authority) => certificate.verify(authority.publicKey));
}

export function validityOf(certificate: X509Certificate): { notBefore: number; notAfter: number } {
  return { notBefore: Date.parse(certificate.validFrom), notAfter: Date.parse(certificate.validTo) };
}
