// The keys with which an API server encrypts Secrets in etcd. A stored Secret names its key by provider and name, so
// the same key under another provider or name does not open it.
import { at, documentsOfKind, isMap, listAt, mainDocument, textAt } from './tree.js';

export interface EncryptionKey {
  provider: string;
  name: string;
  secret: string;
}

/** What Talos makes of the fields of the v1alpha1 document, in its order. */
export const V1ALPHA1_KEYS = [
  { field: 'secretboxEncryptionSecret', provider: 'secretbox', name: 'key2' },
  { field: 'aescbcEncryptionSecret', provider: 'aescbc', name: 'key1' },
];

/** In either layout. The first one encrypts, and each of them decrypts. */
export function encryptionKeysOf(documents: readonly unknown[]): EncryptionKey[] {
  const [document] = documentsOfKind(documents, 'KubeEtcdEncryptionConfig');
  if (document === undefined) {
    return V1ALPHA1_KEYS.flatMap(({ field, provider, name }) => {
      const secret = textAt(at(mainDocument(documents), 'cluster'), field);
      return secret ? [{ provider, name, secret: secret.trim() }] : [];
    });
  }
  return listAt(document, 'config.resources')
    .flatMap((resource) => listAt(resource, 'providers').filter(isMap).flatMap(Object.entries))
    .flatMap(([provider, settings]) =>
      listAt(settings, 'keys').map((key) => ({
        provider,
        name: textAt(key, 'name') ?? '',
        secret: textAt(key, 'secret')?.trim() ?? '',
      })),
    );
}

/** The keys of `needed` that `held` does not have under the same provider and name. */
export function keysLacking(held: readonly EncryptionKey[], needed: readonly EncryptionKey[]): EncryptionKey[] {
  return needed.filter(
    ({ provider, name, secret }) =>
      !held.some((it) => it.provider === provider && it.name === name && it.secret === secret),
  );
}

/** Such as `aescbc/key1`. A name of another form may be a pasted secret. */
export function keyTitle({ provider, name }: EncryptionKey): string {
  return [provider, name].map((part) => (/^[a-z]{1,12}\d{0,3}$/.test(part) ? part : '…')).join('/');
}

/** Begins the name of a key that `rotate` has made, and has written every Secret with. */
export const ROTATED = 'rotated';

/** The keys that Secrets may be under, in a snapshot of a cluster with this config. */
export function keysInUse(documents: readonly unknown[]): EncryptionKey[] {
  const keys = encryptionKeysOf(documents);
  return keys[0]?.name.startsWith(ROTATED) ? keys.slice(0, 1) : keys;
}
