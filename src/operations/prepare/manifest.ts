// Kubernetes manifests: what `helm install` would do beyond `helm template`, and which DaemonSet is the CNI.
import { isMap as isYamlMap, isNode, isScalar, parseDocument, stringify } from 'yaml';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { at, isMap, listAt, textAt } from '../../domain/config/tree.js';

const BUILT_IN_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

const CLUSTER_SCOPED = `
  APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition DeviceClass FlowSchema GatewayClass
  IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace
  Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass
  ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
`
  .trim()
  .split(/\s+/);

export function objectsIn(documents: readonly unknown[]): unknown[] {
  return documents.flatMap((document) => {
    const isList = textAt(document, 'kind')?.endsWith('List') && Array.isArray(at(document, 'items'));
    return isList ? objectsIn(listAt(document, 'items')) : [document];
  });
}

/** Completes "the manifest ...". */
export function manifestFault(objects: readonly unknown[]): string | undefined {
  if (objects.length === 0) return 'holds no Kubernetes object';
  const index = objects.findIndex((object) =>
    ['apiVersion', 'kind', 'metadata.name'].some((path) => !textAt(object, path)),
  );
  return index < 0 ? undefined : `has an object, number ${index + 1}, that lacks apiVersion, kind or metadata.name`;
}

function hooksOf(object: unknown): string[] {
  const annotations = at(object, 'metadata.annotations');
  const hooks = isMap(annotations) ? annotations['helm.sh/hook'] : undefined;
  return typeof hooks === 'string' ? hooks.split(',').map((hook) => hook.trim()) : [];
}

/** An edit of the text, since writing YAML again would respell numbers such as a file mode of 0400. */
function withNamespace(text: string, namespace: string): string {
  const metadata = parseDocument(text, { logLevel: 'silent' }).get('metadata', true);
  if (!isYamlMap(metadata)) return text;
  const empty = metadata.items.find(({ key }) => isScalar(key) && key.value === 'namespace');
  const { key, value } = empty ?? metadata.items[0] ?? {};
  if (!isNode(key) || !key.range) return text;
  const [start] = key.range;
  const entry = `namespace: "${namespace}"`;
  const end = isNode(value) && value.range ? value.range[1] : key.range[1];
  if (empty) return `${text.slice(0, start)}${entry} ${text.slice(end)}`;
  const separator = metadata.flow ? ', ' : `\n${' '.repeat(start - text.lastIndexOf('\n', start) - 1)}`;
  return `${text.slice(0, start)}${entry}${separator}${text.slice(start)}`;
}

/** A CNI's pods use the host's network, which Talos's default pod security refuses outside kube-system. */
function namespaceObject(name: string): string {
  const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' };
  return stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }, { version: '1.1' });
}

/**
 * The objects that an install creates, each in its namespace. Hooks for an install become plain objects. Other hooks
 * are left out: applied at the first boot, a pre-delete Job would uninstall the CNI.
 */
export function installable(rendered: string, namespace: string): string {
  const parts = rendered
    .split(/^---[ \t]*$\n?/m)
    .map((text) => ({ text: text.endsWith('\n') ? text : `${text}\n`, yaml: parseSecretYaml(text) }))
    .filter(({ yaml }) => !yaml.parsed || yaml.documents.length > 0)
    .map(({ text, yaml }) => ({ text, object: yaml.parsed ? yaml.documents[0] : undefined }))
    .filter(({ object }) => hooksOf(object).length === 0 || hooksOf(object).some((hook) => hook.endsWith('-install')));
  const clusterScoped = new Set([
    ...CLUSTER_SCOPED,
    ...parts.flatMap(({ object }) =>
      textAt(object, 'spec.scope') === 'Cluster' ? (textAt(object, 'spec.names.kind') ?? []) : [],
    ),
  ]);
  const texts = parts.map(({ text, object }) => {
    const placed = !object || textAt(object, 'metadata.namespace') || clusterScoped.has(textAt(object, 'kind') ?? '');
    return placed ? text : withNamespace(text, namespace);
  });
  const exists =
    BUILT_IN_NAMESPACES.includes(namespace) ||
    parts.some(({ object }) => textAt(object, 'kind') === 'Namespace' && textAt(object, 'metadata.name') === namespace);
  return [...(exists || texts.length === 0 ? [] : [namespaceObject(namespace)]), ...texts].join('---\n');
}

function installsCni(daemonSet: unknown): boolean {
  const paths = listAt(daemonSet, 'spec.template.spec.volumes').map((volume) => textAt(volume, 'hostPath.path') ?? '');
  return paths.some((path) => /^\/(etc|opt)\/cni(\/|$)/.test(path));
}

/** As `<namespace>/<name>`. Of several, only those that write to the host's CNI folders, if any does. */
export function cniDaemonSets(objects: readonly unknown[]): string[] {
  const all = objects.filter((object) => textAt(object, 'kind') === 'DaemonSet');
  return (all.some(installsCni) ? all.filter(installsCni) : all).map(
    (object) => `${textAt(object, 'metadata.namespace') ?? 'default'}/${textAt(object, 'metadata.name')}`,
  );
}
