// The manifests that Talos applies. It reports a bad one only in its log, and some stop it from applying the rest.
import { cnisOf } from '../cnis.js';
import type { ManifestObject } from '../manifest.js';
import type { Setting } from '../setting.js';
import { controlPlanesOf, type Fault, rule, type Rule, type RuleNode, shown, when } from './rule.js';

const NAME = /^[a-z][a-z0-9-]{0,39}$/;
const titleOf = ({ value }: Setting): string => shown(value, NAME, 'one');
const placeOf = ({ field, value }: Setting): Setting => ({ field, value });

const unreadable = rule('inline-manifest-unreadable', 'confirm', ({ settings }) =>
  settings.manifestObjects.flatMap((manifest) =>
    when(manifest.objects === 'unreadable', {
      what: `has an inline manifest, ${titleOf(manifest)}, that is not YAML with a kind in each document, so Talos does not apply it`,
      remedy: 'Put the Kubernetes objects themselves there, not a path or a URL',
      ...placeOf(manifest),
    }),
  ),
);

function objectsOf({ settings }: RuleNode): { manifest: Setting; object: ManifestObject }[] {
  return settings.manifestObjects.flatMap((manifest) =>
    typeof manifest.objects === 'string' ? [] : manifest.objects.map((object) => ({ manifest, object })),
  );
}

/** No Kubernetes from 1.30 on serves these. */
const GONE_APIS =
  /^(extensions|apps|policy|batch|autoscaling|(apiextensions|apiregistration|rbac\.authorization|discovery|node|events)\.k8s\.io)\/v[12]beta[12]$/;

function objectFault(
  { apiVersion, hasName, hasTextValues }: ManifestObject,
  node: RuleNode,
): [string, string] | undefined {
  if (!hasName) return ['has no metadata.name. Talos stops at it, and applies nothing that follows', 'Give it a name'];
  if (!apiVersion) return ['has no apiVersion', 'Add one'];
  if (GONE_APIS.test(apiVersion))
    return [`is of ${apiVersion}, which Kubernetes no longer serves`, 'Use a current version'];
  if (apiVersion.startsWith('talos.dev/') && !node.settings.hasTalosApiAccess)
    return [
      'is of talos.dev, which exists only with access to the Talos API from Kubernetes',
      'Turn that access on for the control planes',
    ];
  return hasTextValues
    ? undefined
    : ['has labels or annotations that are not a map of text', 'Write each as key: "value", in quotes'];
}

const badObject = rule('inline-manifest-object', 'confirm', (node) =>
  objectsOf(node).flatMap(({ manifest, object }) => {
    const fault = objectFault(object, node);
    if (!fault) return [];
    const kind = shown(object.kind, /^[A-Z][A-Za-z]{1,40}$/, 'object');
    const what = `has an inline manifest, ${titleOf(manifest)}, whose ${kind} is never created: it ${fault[0]}`;
    return [{ what, remedy: fault[1], ...placeOf(manifest) }];
  }),
);

const NAMESPACED =
  /^(Secret|ConfigMap|Service(Account)?|Deployment|(Daemon|Stateful)Set|(Cron)?Job|Pod|Role(Binding)?)$/;
const BUILT_IN = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

const noNamespace = rule('inline-manifest-namespace', 'confirm', (node, { nodes, cniManifest }) => {
  const { manifestObjects, manifestUrls, cloudManifestUrls } = node.settings;
  // What firstboot has not read may make any namespace.
  const unread = manifestObjects.some(({ objects }) => objects === 'unread-with-namespaces');
  if (unread || manifestUrls.length + cloudManifestUrls.length > 0 || cniManifest?.makesNamespaces) return [];
  const objects = objectsOf(node);
  const made = new Set([...BUILT_IN, ...objects.flatMap(({ object }) => object.makesNamespace ?? [])]);
  return objects.flatMap(({ manifest, object: { kind, namespace } }): Fault[] => {
    if (namespace === undefined || made.has(namespace) || !NAMESPACED.test(kind)) return [];
    made.add(namespace);
    return [
      {
        what: `has an inline manifest, ${titleOf(manifest)}, for the namespace ${shown(namespace, NAME, 'of its own')}, which no manifest makes. Until that exists, Talos applies nothing that follows`,
        remedy: 'Add the Namespace to the manifest',
        ...placeOf(manifest),
        // Another tool can make it, once the cluster has a CNI that does not wait behind this manifest.
        unsure:
          !node.machine?.isNew ||
          nodes.some(({ liveEndpoint }) => liveEndpoint) ||
          node.settings.flannel.value ||
          cnisOf(node.settings).length === 0,
      },
    ];
  });
});

const badUrl = rule('manifest-url', 'confirm', ({ role, settings }) =>
  (role === 'controlplane' ? [...settings.manifestUrls, ...settings.cloudManifestUrls] : []).flatMap((url) => [
    ...when(!/^(https?::)?https?:\/\//i.test(url.value), {
      what: 'names a manifest by something other than an http or https URL, which Talos cannot download',
      remedy: 'Give the URL, or put the manifest inline',
      ...url,
    }),
    ...when(/^https:\/\/(github\.com\/[^/]+\/[^/]+|gitlab\.com\/.+\/-)\/(blob|tree)\/[^?]*$/.test(url.value), {
      what: 'names a manifest by the web page that shows it, which is not YAML',
      remedy: 'Give the URL of the raw file',
      ...url,
    }),
  ]),
);

function clusterWide({ settings }: RuleNode): Setting[] {
  const ofPods = settings.arguments.flatMap(({ component, entries }) => (component === 'kubelet' ? [] : entries));
  return [...settings.manifestNames, ...settings.manifestUrls, ...ofPods];
}

const onlyOnWorkers: Rule = {
  name: 'worker-ignores',
  level: 'warn',
  check(cluster) {
    const controlPlanes = controlPlanesOf(cluster);
    const applied = new Set(controlPlanes.flatMap(clusterWide).map(({ value }) => value));
    return (node) =>
      (controlPlanes.length > 0 && node.role === 'worker' ? clusterWide(node) : []).flatMap((setting) =>
        when(!applied.has(setting.value), {
          what: "has a manifest or a component's argument that no control plane has, and a worker ignores it",
          remedy: "Move it to the control planes' patches",
          ...placeOf(setting),
        }),
      );
  },
};

export const MANIFEST_RULES = [unreadable, badObject, noNamespace, badUrl, onlyOnWorkers];
