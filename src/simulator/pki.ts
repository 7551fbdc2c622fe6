// Certificates are encoded here because a boot needs one synchronously, and a thousand boots need them cheaply.
import {
  createHash,
  createPrivateKey,
  generateKeyPairSync,
  randomBytes,
  sign,
  X509Certificate,
  type KeyObject,
} from 'node:crypto';
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { remembering } from './data.js';

/** A certificate and its key, in PEM as Talos writes them. */
export interface Pair {
  crt: string;
  key: string;
}

export interface CertificateRequest {
  commonName?: string;
  organizations?: string[];
  names?: string[];
  usage: 'server' | 'client' | 'authority';
  lifetimeMs?: number;
  notBefore?: number;
  /** 20 bytes that name the authority's key, as Go adds them. */
  authorityKeyId?: Buffer;
}

export const YEAR_MS = 365 * 24 * 3_600_000;

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const hex = (digits: string): Buffer => Buffer.from(digits, 'hex');
const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const oid = (digits: string): Buffer => der(6, hex(digits));
const extension = (id: string, value: Buffer): Buffer => sequence(oid(id), der(4, value));
const attribute = (id: string, value: string): Buffer => der(0x31, sequence(oid(id), der(12, Buffer.from(value))));

function time(ms: number): Buffer {
  const digits = `${new Date(ms).toISOString().replace(/\D/g, '').slice(0, 14)}Z`;
  return digits < '2050' ? der(0x17, Buffer.from(digits.slice(2))) : der(0x18, Buffer.from(digits));
}

function children(element: Buffer): Buffer[] {
  const header = (of: Buffer): [number, number] => {
    const first = of.readUInt8(1);
    return first < 128 ? [2, first] : [2 + first - 128, of.readUIntBE(2, first - 128)];
  };
  const found: Buffer[] = [];
  for (let rest = element.subarray(header(element)[0]); rest.length > 0;) {
    const [start, size] = header(rest);
    found.push(rest.subarray(0, start + size));
    rest = rest.subarray(start + size);
  }
  return found;
}

/** The subject's own bytes, since Go compares an issuer with it byte for byte. */
const subjectOf = remembering((crt) => children(children(new X509Certificate(crt).raw)[0] ?? hex('3000'))[5]);
const KEY_ID = hex('0603551d0e04160414');
/** OpenSSL tells two authorities with one subject apart only by this. */
const keyIdOf = remembering((crt) => {
  const { raw } = new X509Certificate(crt);
  const at = raw.indexOf(KEY_ID) + KEY_ID.length;
  return at < KEY_ID.length ? undefined : raw.subarray(at, at + 20);
});
const signingKey = remembering((key) => createPrivateKey(standardKey(key)));

const SIGNATURES: Record<string, Buffer> = {
  ed25519: sequence(oid('2b6570')),
  ec: sequence(oid('2a8648ce3d040302')),
  rsa: sequence(oid('2a864886f70d01010b'), hex('0500')),
};
const SERVER_AUTH = oid('2b06010505070301');
const CLIENT_AUTH = oid('2b06010505070302');

function pem(label: string, bytes: Buffer): string {
  return `-----BEGIN ${label}-----\n${bytes.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;
}

/** Talos labels Ed25519 keys in a way that OpenSSL rejects. */
export function standardKey(key: string): string {
  return key.replaceAll('ED25519 PRIVATE KEY', 'PRIVATE KEY');
}

function newKey(type: string | undefined): { privateKey: KeyObject; spki: Buffer; key: string } {
  if (type === 'ed25519') {
    // OpenSSL's DER encoders cost several times the key itself, so the fixed prefixes are written out.
    const pkcs8 = Buffer.concat([hex('302e020100300506032b657004220420'), randomBytes(32)]);
    // Node 20 can deadlock where a key from generateKeyPairSync is exported as a JWK during a garbage collection.
    const privateKey = createPrivateKey({ key: pkcs8, format: 'der', type: 'pkcs8' });
    const { x = '' } = privateKey.export({ format: 'jwk' });
    const spki = Buffer.concat([hex('302a300506032b6570032100'), Buffer.from(x, 'base64url')]);
    return { privateKey, spki, key: pem('ED25519 PRIVATE KEY', pkcs8) };
  }
  const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'sec1', format: 'pem' }).toString();
  return { privateKey, spki: publicKey.export({ type: 'spki', format: 'der' }), key };
}

function extensions({ usage, names = [], authorityKeyId }: CertificateRequest, spki: Buffer): Buffer[] {
  if (usage === 'authority') {
    return [
      extension('551d0f', hex('03020284')),
      extension('551d25', sequence(SERVER_AUTH, CLIENT_AUTH)),
      extension('551d13', sequence(hex('0101ff'))),
      extension('551d0e', der(4, createHash('sha1').update(spki).digest())),
    ];
  }
  const alternatives = names.map((name) =>
    isIP(name) ? der(0x87, Buffer.from(ipaddr.parse(name).toByteArray())) : der(0x82, Buffer.from(name)),
  );
  return [
    extension('551d0f', hex('03020780')),
    extension('551d25', sequence(usage === 'server' ? SERVER_AUTH : CLIENT_AUTH)),
    ...(authorityKeyId ? [extension('551d23', sequence(der(0x80, authorityKeyId)))] : []),
    ...(names.length > 0 ? [extension('551d11', sequence(...alternatives))] : []),
  ];
}

/** Issues a certificate with a new key. Given a key type in place of an authority, it signs itself. */
export function issue(authority: Pair | 'ed25519' | 'ec', request: CertificateRequest): Pair & { fingerprint: string } {
  const issuerKey = typeof authority === 'string' ? undefined : signingKey(authority.key);
  const { privateKey, spki, key } = newKey(typeof authority === 'string' ? authority : issuerKey?.asymmetricKeyType);
  const signer = issuerKey ?? privateKey;
  const algorithm = SIGNATURES[signer.asymmetricKeyType ?? ''];
  const subject = sequence(
    ...(request.organizations ?? []).map((name) => attribute('55040a', name)),
    ...(request.commonName ? [attribute('550403', request.commonName)] : []),
  );
  const issuer = typeof authority === 'string' ? subject : subjectOf(authority.crt);
  if (!algorithm || !issuer) throw new Error('unsupported certificate authority');
  const authorityKeyId = typeof authority === 'string' ? undefined : keyIdOf(authority.crt);
  const start = request.notBefore ?? Date.now();
  const body = sequence(
    der(0xa0, hex('020102')),
    der(2, hex('01'), randomBytes(15)),
    algorithm,
    issuer,
    sequence(time(start), time(start + (request.lifetimeMs ?? YEAR_MS))),
    subject,
    spki,
    der(0xa3, sequence(...extensions({ authorityKeyId, ...request }, spki))),
  );
  const signature = sign(signer.asymmetricKeyType === 'ed25519' ? null : 'sha256', body, signer);
  const crt = pem('CERTIFICATE', sequence(body, algorithm, der(3, hex('00'), signature)));
  return { crt, key, fingerprint: createHash('sha256').update(spki).digest('base64') };
}

export const toBase64 = (value: string): string => Buffer.from(value).toString('base64');
export const fromBase64 = (value: string): string => Buffer.from(value, 'base64').toString();
