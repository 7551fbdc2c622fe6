// The cluster's secrets in a machine config.
import { at, documentsOfKind, isMap, mainDocument } from './tree.js';

type Documents = readonly unknown[];

export const ENCRYPTION_KEYS = 'cluster.secretboxEncryptionSecret';

/** Each secret by its place in a bundle: where the v1alpha1 document has it, and which document does in the layout of 1.14. */
export const SECRETS = {
  'trustdinfo.token': [['machine.token']],
  'certs.os.crt': [['machine.ca.crt']],
  'certs.os.key': [['machine.ca.key']],
  'cluster.id': [['cluster.id'], 'DiscoveryIdentityConfig', 'clusterID'],
  'cluster.secret': [['cluster.secret'], 'DiscoveryIdentityConfig', 'clusterSecret'],
  'secrets.bootstraptoken': [['cluster.token']],
  'secrets.secretboxencryptionsecret': [
    [ENCRYPTION_KEYS, 'cluster.aescbcEncryptionSecret'],
    'KubeEtcdEncryptionConfig',
    'config',
  ],
  'certs.k8s.crt': [['cluster.ca.crt'], 'KubeAPIServerCAConfig', 'issuingCA.cert'],
  'certs.k8s.key': [['cluster.ca.key'], 'KubeAPIServerCAConfig', 'issuingCA.key'],
  'certs.k8saggregator.crt': [['cluster.aggregatorCA.crt'], 'KubeAggregatorCAConfig', 'issuingCA.cert'],
  'certs.k8saggregator.key': [['cluster.aggregatorCA.key'], 'KubeAggregatorCAConfig', 'issuingCA.key'],
  'certs.k8sserviceaccount.key': [['cluster.serviceAccount.key'], 'KubeServiceAccountConfig', 'issuer.privateKey'],
  'certs.etcd.crt': [['cluster.etcd.ca.crt']],
  'certs.etcd.key': [['cluster.etcd.ca.key']],
} satisfies Record<string, SecretPlace>;

export type SecretPlace = [paths: string[], kind?: string, inDocument?: string];

/** The same key is PEM in one layout and base64 of PEM in the other. */
export function bare(text: string): string {
  const compact = text.replace(/\s/g, '');
  return /^LS0t([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/.test(compact)
    ? bare(atob(compact))
    : compact;
}

/** A text, or each `secret` within an encryption config. */
function secretsIn(value: unknown): string[] {
  if (typeof value === 'string') return value === '' ? [] : [bare(value)];
  const inner = Array.isArray(value)
    ? value.map((item): [string, unknown] => ['', item])
    : isMap(value)
      ? Object.entries(value)
      : [];
  return inner.flatMap(([key, item]) => (typeof item === 'object' || key === 'secret' ? secretsIn(item) : []));
}

/** The secrets that a config holds, each under its first path in the v1alpha1 document. */
export function secretsOf(documents: Documents): Map<string, string[]> {
  return new Map(
    Object.values<SecretPlace>(SECRETS).map(([paths, kind = '', inDocument = '']) => {
      const values = [
        ...paths.map((path) => at(mainDocument(documents), path)),
        at(documentsOfKind(documents, kind)[0], inDocument),
      ];
      return [paths[0] ?? '', values.flatMap(secretsIn).toSorted()];
    }),
  );
}

export function changedSecrets(live: Documents, pinned: Documents): string[] {
  const after = secretsOf(pinned);
  return [...secretsOf(live)].flatMap(([path, held]) => (held.join() === after.get(path)?.join() ? [] : [path]));
}
