// Signs a client certificate in this process: talosctl writes a new one only to a named file.
import { createPrivateKey, type KeyObject, randomBytes, webcrypto } from 'node:crypto';
import type { JsonNameParams } from '@peculiar/x509';
import type { TalosCredentials } from '../talos/port.js';
import { certificatesIn, isKeyOf, TALOS_KEY_LABEL, toPem, withStandardLabel } from './certificates.js';

/** A CA's certificate and key, as PEM. */
export interface Authority {
  crt: string;
  key: string;
}

/** A node whose clock is a little behind the worker's must still take a new certificate. */
export const BACKDATING_MS = 60_000;

const CURVES: Record<string, string> = { prime256v1: 'P-256', secp384r1: 'P-384', secp521r1: 'P-521' };

/** Takes PEM or its base64. Undefined unless the key is that of the certificate. */
export function authorityOf(crt: string | undefined, key: string | undefined): Authority | undefined {
  const authority = { crt: toPem(crt ?? ''), key: toPem(key ?? '') };
  const [certificate] = certificatesIn(authority.crt);
  return certificate && isKeyOf(certificate, authority.key) ? authority : undefined;
}

function algorithmOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): {
  name: string;
  hash?: string;
  namedCurve?: string;
} {
  if (asymmetricKeyType === 'ed25519') return { name: 'Ed25519' };
  if (asymmetricKeyType === 'rsa') return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  return { name: 'ECDSA', hash: 'SHA-256', namedCurve: CURVES[asymmetricKeyDetails?.namedCurve ?? ''] };
}

/** A new key, and a certificate for it: with Talos's `roles`, or for Kubernetes's `user` with those as its groups. */
export async function issueCredentials(
  authority: Authority,
  request: { user?: string | undefined; roles: readonly string[]; ttlMs: number; now: number },
): Promise<TalosCredentials> {
  // It is slow to load, and most commands sign nothing.
  const { default: x509 } = await import('@peculiar/x509');
  const { subtle } = webcrypto;
  const caKey = createPrivateKey(withStandardLabel(authority.key));
  const signingAlgorithm = algorithmOf(caKey);
  const signingKey = await subtle.importKey(
    'pkcs8',
    caKey.export({ type: 'pkcs8', format: 'der' }),
    signingAlgorithm,
    false,
    ['sign'],
  );
  const { user } = request;
  // Not every client of Kubernetes takes an Ed25519 key.
  const keyAlgorithm = user === undefined ? { name: 'Ed25519' } : { name: 'ECDSA', namedCurve: 'P-256' };
  const named = (type: string, value: string): JsonNameParams[number] => ({ [type]: [{ utf8String: value }] });
  const pair = (await subtle.generateKey(keyAlgorithm, true, ['sign', 'verify'])) as webcrypto.CryptoKeyPair;
  const issuer = new x509.X509Certificate(authority.crt);
  // During a rotation two CAs have one subject.
  const keyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString('hex')}`,
    subject: new x509.Name([
      ...request.roles.map((role) => named('O', role)),
      ...(user === undefined ? [] : [named('CN', user)]),
    ]),
    issuer: issuer.subjectName,
    notBefore: new Date(request.now - BACKDATING_MS),
    notAfter: new Date(request.now + request.ttlMs),
    publicKey: pair.publicKey,
    signingKey,
    signingAlgorithm,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
      ...(keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : []),
    ],
  });
  const key = x509.PemConverter.encode(
    await subtle.exportKey('pkcs8', pair.privateKey),
    user === undefined ? TALOS_KEY_LABEL : 'PRIVATE KEY',
  );
  return { ca: authority.crt, crt: `${certificate.toString('pem')}\n`, key: `${key}\n` };
}
