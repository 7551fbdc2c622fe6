// A cluster's secrets, as a control plane's config has them and as a bundle writes them.
import { Document, parseDocument } from 'yaml';
import { toBase64 } from '../../adapters/credentials/certificates.js';
import { hashOf } from '../../adapters/store/rotation.js';
import { type EncryptionKey, encryptionKeysOf, ROTATED } from '../../domain/config/encryption.js';
import { type SecretPlace, SECRETS } from '../../domain/config/secrets.js';
import { documentsOfKind, isMap, listAt, mainDocument, textAt } from '../../domain/config/tree.js';
import { type Part, SECRET_KINDS, SECRET_NAMES, type SecretName } from '../../domain/rotation/stages.js';
import { hasKind } from '../patches/node.js';

type BundlePath = keyof typeof SECRETS;

export interface ClusterKeys {
  /** A certificate or a key is base64 of PEM. */
  values: Record<BundlePath, string>;
  /** The first one encrypts. */
  encryption: EncryptionKey[];
}

const SECRETBOX = 'secrets.secretboxencryptionsecret';

export const BUNDLE_PATHS = {
  talosCa: ['certs.os.crt', 'certs.os.key'],
  talosToken: ['trustdinfo.token'],
  kubernetesCa: ['certs.k8s.crt', 'certs.k8s.key'],
  kubernetesToken: ['secrets.bootstraptoken'],
  aggregatorCa: ['certs.k8saggregator.crt', 'certs.k8saggregator.key'],
  serviceAccountKey: ['certs.k8sserviceaccount.key'],
  encryptionKey: [SECRETBOX],
} as const satisfies Record<SecretName, BundlePath[]>;

export function keysIn(documents: readonly unknown[]): ClusterKeys {
  const encryption = encryptionKeysOf(documents);
  const entries = Object.entries<SecretPlace>(SECRETS).map(([name, [[path = ''], kind = '', field = '']]) => {
    const text = textAt(documentsOfKind(documents, kind)[0], field) ?? textAt(mainDocument(documents), path) ?? '';
    return [name, text.includes('-----BEGIN') ? toBase64(text) : text];
  });
  const secretbox = encryption.find(({ provider }) => provider === 'secretbox')?.secret ?? '';
  return { values: { ...Object.fromEntries(entries), [SECRETBOX]: secretbox }, encryption };
}

/** One list for Secrets alone, of keys that are in the config, which is how talosctl writes it. */
function hasPlainEncryption(documents: readonly unknown[]): boolean {
  const [only, ...others] = listAt(documentsOfKind(documents, 'KubeEtcdEncryptionConfig')[0], 'config.resources');
  const providers = listAt(only, 'providers').filter(isMap).flatMap(Object.keys);
  return (
    others.length === 0 &&
    listAt(only, 'resources').join() === 'secrets' &&
    /^((secretbox|aescbc),)+(identity,)?$/.test(`${providers.join()},`)
  );
}

/** Only the documents of Talos 1.14 have room for two of these at once. */
export function replaceable(documents: readonly unknown[], only: Part | undefined): SecretName[] {
  const hasRoom: Partial<Record<SecretName, boolean>> = {
    aggregatorCa: hasKind(documents, 'KubeAggregatorCAConfig'),
    serviceAccountKey: hasKind(documents, 'KubeServiceAccountConfig'),
    encryptionKey: hasPlainEncryption(documents),
  };
  return SECRET_NAMES.filter(
    (name) => (hasRoom[name] ?? true) && (only ?? SECRET_KINDS[name].part) === SECRET_KINDS[name].part,
  );
}

/**
 * `needed` are the keys of Secrets at rest that kept backups were written with. A stored Secret names its key, so the
 * new one takes a name that none of them has had.
 */
export function renewed(
  old: ClusterKeys,
  fresh: ReadonlyMap<string, string>,
  replaces: readonly SecretName[],
  needed: (key: EncryptionKey) => boolean,
): ClusterKeys {
  const paths = replaces.flatMap((name) => BUNDLE_PATHS[name]);
  const values = { ...old.values, ...Object.fromEntries(paths.map((path) => [path, fresh.get(path)])) };
  if (!replaces.includes('encryptionKey')) return { ...old, values };
  const last = Math.max(0, ...old.encryption.map(({ name }) => Number(name.replace(ROTATED, '')) || 0));
  const key = { provider: 'secretbox', name: `${ROTATED}${last + 1}`, secret: values[SECRETBOX] };
  return { values, encryption: [key, ...old.encryption.filter(needed)] };
}

/** The stored bundle with these secrets replaced. Without one, it is made of the config's. */
export function bundleWith(
  stored: string | undefined,
  { values }: ClusterKeys,
  replaces: readonly SecretName[],
): string {
  const bundle = stored === undefined ? new Document({}) : parseDocument(stored);
  const paths: string[] = replaces.flatMap((name) => BUNDLE_PATHS[name]);
  for (const [path, value] of Object.entries(values))
    if (value !== '' && (stored === undefined || paths.includes(path))) bundle.setIn(path.split('.'), value);
  return bundle.toString({ lineWidth: 0, indent: 4 });
}

export function hashesOf({ values, encryption }: ClusterKeys): string[] {
  return [...Object.values(values), ...encryption.map(({ secret }) => secret)].filter(Boolean).map(hashOf);
}
