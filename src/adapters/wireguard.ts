import { createHmac, createPrivateKey, createPublicKey, randomBytes } from 'node:crypto';

/** The PKCS#8 header of an X25519 key, which its 32 bytes follow. */
const PKCS8_HEADER = Buffer.from('302e020100300506032b656e04220420', 'hex');

export function newSeed(): string {
  return randomBytes(32).toString('base64');
}

/** In base64, and clamped as RFC 7748 says, like one from `wg genkey`. */
export function privateKeyFrom(seed: string, name: string): string {
  const key = createHmac('sha256', Buffer.from(seed, 'base64')).update(name).digest();
  key.writeUInt8(key.readUInt8(0) & 248, 0);
  key.writeUInt8((key.readUInt8(31) & 127) | 64, 31);
  return key.toString('base64');
}

export function publicKeyOf(privateKey: string): string {
  const der = Buffer.concat([PKCS8_HEADER, Buffer.from(privateKey, 'base64')]);
  const key = createPublicKey(createPrivateKey({ key: der, format: 'der', type: 'pkcs8' }));
  return key.export({ format: 'der', type: 'spki' }).subarray(-32).toString('base64');
}
