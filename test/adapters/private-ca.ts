import { webcrypto, KeyObject } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as x509 from '@peculiar/x509';

export interface PrivateCa {
  /** PEM: the CA, and a certificate for 127.0.0.1 and `internal.test` that serves a server and a client alike. */
  pem: { ca: string; cert: string; key: string };
  files: { ca: string; cert: string; key: string };
}

export async function privateCa(folder: string): Promise<PrivateCa> {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const newKeys = () => webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const [caKeys, keys] = [await newKeys(), await newKeys()];
  const issue = async (subject: string, publicKey: webcrypto.CryptoKey, extension: x509.Extension): Promise<string> => {
    const notBefore = new Date(Date.now() - 60_000);
    const signing = { issuer: 'CN=test CA', signingKey: caKeys.privateKey, signingAlgorithm: algorithm, notBefore };
    const request = { ...signing, subject, publicKey, extensions: [extension] };
    return (await x509.X509CertificateGenerator.create(request, webcrypto as Crypto)).toString();
  };
  const names = new x509.SubjectAlternativeNameExtension([
    { type: 'ip', value: '127.0.0.1' },
    { type: 'dns', value: 'internal.test' },
  ]);
  const pem = {
    ca: await issue('CN=test CA', caKeys.publicKey, new x509.BasicConstraintsExtension(true, undefined, true)),
    cert: await issue('CN=leaf', keys.publicKey, names),
    key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
  const files = { ca: join(folder, 'ca.pem'), cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  for (const name of ['ca', 'cert', 'key'] as const) writeFileSync(files[name], pem[name]);
  return { pem, files };
}
