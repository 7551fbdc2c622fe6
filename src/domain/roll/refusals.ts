import { encryptionKeysOf, keysLacking, keyTitle } from '../config/encryption.js';
import { factsOf } from '../config/facts.js';
import { at, documentsOfKind, isMap, mainDocument } from '../config/tree.js';
import { compareVersions, parseVersion } from '../config/versions.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';

type Documents = readonly unknown[];

export const ENCRYPTION_KEYS = 'cluster.secretboxEncryptionSecret';

/** Each secret by its place in the v1alpha1 document, with the document that holds it in the layout of Talos 1.14. */
const SECRETS: [paths: string[], kind?: string, inDocument?: string][] = [
  [['machine.token']],
  [['machine.ca.crt']],
  [['machine.ca.key']],
  [['cluster.id'], 'DiscoveryIdentityConfig', 'clusterID'],
  [['cluster.secret'], 'DiscoveryIdentityConfig', 'clusterSecret'],
  [['cluster.token']],
  [[ENCRYPTION_KEYS, 'cluster.aescbcEncryptionSecret'], 'KubeEtcdEncryptionConfig', 'config'],
  [['cluster.ca.crt'], 'KubeAPIServerCAConfig', 'issuingCA.cert'],
  [['cluster.ca.key'], 'KubeAPIServerCAConfig', 'issuingCA.key'],
  [['cluster.aggregatorCA.crt'], 'KubeAggregatorCAConfig', 'issuingCA.cert'],
  [['cluster.aggregatorCA.key'], 'KubeAggregatorCAConfig', 'issuingCA.key'],
  [['cluster.serviceAccount.key'], 'KubeServiceAccountConfig', 'issuer.privateKey'],
  [['cluster.etcd.ca.crt']],
  [['cluster.etcd.ca.key']],
];

/** The same key is PEM in one layout and base64 of PEM in the other. */
function bare(text: string): string {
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
    SECRETS.map(([paths, kind = '', inDocument = '']) => {
      const values = [
        ...paths.map((path) => at(mainDocument(documents), path)),
        at(documentsOfKind(documents, kind)[0], inDocument),
      ];
      return [paths[0] ?? '', values.flatMap(secretsIn).toSorted()];
    }),
  );
}

function changedSecrets(live: Documents, pinned: Documents): string[] {
  const after = secretsOf(pinned);
  return [...secretsOf(live)].flatMap(([path, held]) => (held.join() === after.get(path)?.join() ? [] : [path]));
}

function downgrades(
  live: Record<string, string>,
  pinned: Record<string, string>,
  earlier: Record<string, string>,
): string[] {
  return Object.entries(pinned).flatMap(([component, tag]) => {
    const [from, to] = [parseVersion(earlier[component] ?? live[component]), parseVersion(tag)];
    return from && to && compareVersions(to, from) < 0 ? [`${component} from ${live[component]} to ${tag}`] : [];
  });
}

/** The changes that a roll never makes, in any mode: each would cut the node off from its cluster, or corrupt it. */
export function refusalsOf(
  node: NodeRef,
  live: Documents,
  pinned: Documents,
  versionsBefore: Record<string, string> = {},
): Problem[] {
  const [before, after] = [factsOf(live), factsOf(pinned)];
  const refusal = (evidence: string, next: string): Problem => nodeProblem('InvalidConfig', node, evidence, next);
  const roleOf = (type: string | undefined): string =>
    type === 'controlplane' || type === 'init' ? 'control plane' : 'worker';
  if (roleOf(before.type) !== roleOf(after.type)) {
    const next =
      'Put its role back. To change a role, take the node out of the file, run firstboot remove, and declare it again.';
    return [
      refusal(
        `is a ${roleOf(before.type)}, and its pinned config would change its role to ${roleOf(after.type)}`,
        next,
      ),
    ];
  }
  const problems: Problem[] = [];
  const secrets = changedSecrets(live, pinned);
  if (secrets.length > 0) {
    const next =
      "Render its config from the running cluster's secrets (firstboot prepare). To replace a CA, use: talosctl rotate-ca";
    problems.push(refusal(`has a pinned config that would change the cluster's secrets (${listOf(secrets)})`, next));
  }
  const renamed = secrets.includes(ENCRYPTION_KEYS)
    ? []
    : keysLacking(encryptionKeysOf(pinned), encryptionKeysOf(live));
  if (renamed.length > 0) {
    const evidence =
      `has a pinned config that would put the encryption key ${listOf(renamed.map(keyTitle))} under another ` +
      'provider or name, so that its API server could not read the Secrets that exist';
    problems.push(refusal(evidence, "Keep the key's provider and name in its config, then run: firstboot up"));
  }
  const older = downgrades(before.kubernetesVersions, after.kubernetesVersions, versionsBefore);
  if (older.length > 0) {
    const next = 'Set kubernetesVersion to the version that the cluster runs, then run: firstboot up';
    problems.push(refusal(`has a pinned config that would downgrade Kubernetes: ${listOf(older)}`, next));
  }
  return problems;
}
