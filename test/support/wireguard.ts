import { newSeed, privateKeyFrom } from '../../src/adapters/wireguard.js';

export function newPrivateKey(): string {
  return privateKeyFrom(newSeed(), '');
}
