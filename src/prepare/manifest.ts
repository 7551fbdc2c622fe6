// Kubernetes manifests: what `helm install` would do beyond `helm template`, and which DaemonSet is the CNI.
import { isMap as isYamlMap, isNode, isScalar, isSeq, parseDocument, stringify, type YAMLMap } from 'yaml';
import { kubernetesDocuments, type ManifestObject } from '../adapters/kubernetes/manifest.js';
import { at, isMap, listAt, textAt } from '../domain/config/tree.js';

const BUILT_IN_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

const CLUSTER_SCOPED = `
  APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition DeviceClass FlowSchema GatewayClass
  IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace
  Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass
  ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
`
  .trim()
  .split(/\s+/);

function hooksOf(object: unknown): string[] {
  const annotations = at(object, 'metadata.annotations');
  const hooks = isMap(annotations) ? annotations['helm.sh/hook'] : undefined;
  return typeof hooks === 'string' ? hooks.split(',').map((hook) => hook.trim()) : [];
}

/** The `metadata` of a document's object, or of each object of a List, where it lacks the namespace that it needs. */
function unplaced(node: unknown, clusterScoped: ReadonlySet<string>): YAMLMap[] {
  if (!isYamlMap(node)) return [];
  const [kind, items, metadata] = [String(node.get('kind')), node.get('items'), node.get('metadata')];
  if (kind.endsWith('List') && isSeq(items)) return items.items.flatMap((item) => unplaced(item, clusterScoped));
  return isYamlMap(metadata) && !metadata.get('namespace') && !clusterScoped.has(kind) ? [metadata] : [];
}

/** An edit of the text, since writing YAML again would respell numbers such as a file mode of 0400. */
function withNamespace(text: string, metadata: YAMLMap, namespace: string): string {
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
    .map((text) => ({ text: text.endsWith('\n') ? text : `${text}\n`, documents: kubernetesDocuments(text) }))
    .filter(({ documents }) => typeof documents === 'string' || documents.some((document) => document !== null))
    .map(({ text, documents }) => ({ text, object: typeof documents === 'string' ? undefined : documents[0] }))
    .filter(({ object }) => hooksOf(object).length === 0 || hooksOf(object).some((hook) => hook.endsWith('-install')));
  const clusterScoped = new Set([
    ...CLUSTER_SCOPED,
    ...parts.flatMap(({ object }) =>
      textAt(object, 'spec.scope') === 'Cluster' ? (textAt(object, 'spec.names.kind') ?? []) : [],
    ),
  ]);
  const texts = parts.map(({ text }) =>
    // From the last to the first, so that an edit moves no place that is still to be edited.
    unplaced(parseDocument(text, { uniqueKeys: false, logLevel: 'silent' }).contents, clusterScoped).reduceRight(
      (edited, metadata) => withNamespace(edited, metadata, namespace),
      text,
    ),
  );
  const exists =
    BUILT_IN_NAMESPACES.includes(namespace) ||
    parts.some(({ object }) => textAt(object, 'kind') === 'Namespace' && textAt(object, 'metadata.name') === namespace);
  return [...(exists || texts.length === 0 ? [] : [namespaceObject(namespace)]), ...texts].join('---\n');
}

function installsCni({ body }: ManifestObject): boolean {
  const paths = listAt(body, 'spec.template.spec.volumes').map((volume) => textAt(volume, 'hostPath.path') ?? '');
  return paths.some((path) => /^\/(etc|opt)\/cni(\/|$)/.test(path));
}

/** As `<namespace>/<name>`. Of several, only those that write to the host's CNI folders, if any does. */
export function cniDaemonSets(objects: readonly ManifestObject[]): string[] {
  const all = objects.filter(({ kind }) => kind === 'DaemonSet');
  return (all.some(installsCni) ? all.filter(installsCni) : all).map(daemonSetName);
}

export function daemonSetName({ namespace = 'default', name }: ManifestObject): string {
  return `${namespace}/${name}`;
}
