// Gives a control plane the cluster's encryption keys. talosctl leaves out the AES-CBC key of a cluster from before
// Talos 1.3, or files it under another provider, and the API server then cannot read the Secrets that its peers wrote.
import { isDeepStrictEqual } from 'node:util';
import { encryptionKeysOf, V1ALPHA1_KEYS } from '../domain/config/encryption.js';
import { documentsOfKind } from '../domain/config/tree.js';
import type { Bundle } from './bundle.js';
import { document, hasKind, settingsIn } from './patches/node.js';

type Documents = readonly unknown[];

const KIND = 'KubeEtcdEncryptionConfig';

/** The config whose keys a new control plane takes: a peer's, or else one that has those of the bundle. */
export function keySourceOf(peers: readonly Documents[], { values }: Bundle): Documents {
  const fields = V1ALPHA1_KEYS.map(({ field }) => [field, values.get(`secrets.${field.toLowerCase()}`)]);
  const withKeys = peers.find((peer) => encryptionKeysOf(peer).length > 0);
  return withKeys ?? peers[0] ?? [{ machine: {}, cluster: Object.fromEntries(fields) }];
}

function documentFor(source: Documents): object {
  const keys = encryptionKeysOf(source).map(({ provider, ...key }) => ({ [provider]: { keys: [key] } }));
  const built = document(KIND, {
    config: { resources: [{ resources: ['secrets'], providers: [...keys, { identity: {} }] }] },
  });
  return documentsOfKind(source, KIND)[0] ?? built;
}

/**
 * The patches that give `rendered` the keys of `source`. Where the user's own patches set a key they decide, and a rule
 * judges the result, as it does where the layout has no place for a key.
 */
export function encryptionPatches(
  rendered: Documents,
  source: Documents,
  { written, newLayout }: { written: Documents; newLayout: boolean },
): object[] {
  const [held, wanted] = [encryptionKeysOf(rendered), encryptionKeysOf(source)];
  if (wanted.length === 0 || isDeepStrictEqual(held, wanted) || hasKind(written, KIND)) return [];
  // A patch adds to the document's lists, so the document is replaced.
  if (newLayout)
    return [...(hasKind(rendered, KIND) ? [document(KIND, { $patch: 'delete' })] : []), documentFor(source)];
  return V1ALPHA1_KEYS.flatMap(({ field, provider, name }) => {
    const [has, needs] = [held, wanted].map((keys) => keys.find((it) => it.provider === provider && it.name === name));
    if (has?.secret === needs?.secret || settingsIn(written, `cluster.${field}`).length > 0) return [];
    return [{ cluster: { [field]: needs?.secret ?? { $patch: 'delete' } } }];
  });
}
