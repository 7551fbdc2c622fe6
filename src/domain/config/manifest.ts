// What the rules need to know of a Kubernetes manifest. It is searched as text, since it may be megabytes long and is
// in the config of every control plane.
import { parseAllDocuments } from 'yaml';
import { at, isMap, listAt, textAt } from './tree.js';

export interface ManifestFacts {
  /** The port at which its pods expect the Kubernetes API on their own node. */
  localApiPort: number | undefined;
  /** Whether its pods are told where the API is, and so do not need the `kubernetes` Service. */
  namesApiServer: boolean;
  /** Cilium's setting. Undefined where the manifest has none. */
  replacesKubeProxy: boolean | undefined;
  /** A CNI that gives pods their addresses, as against one that adds to another, as Multus does. */
  isPrimaryCni: boolean;
  /** Which such CNI it is, where that is a known one. */
  cni: string | undefined;
  /** Whether Cilium asks for the capability to load kernel modules. */
  loadsModules: boolean;
  /** Whether it has a workload, which may be a CNI or install one. */
  runsPods: boolean;
  /** Whether it has something that approves the kubelets' serving certificates. */
  approves: boolean;
  makesNamespaces: boolean;
  /** The UDP port of Cilium's tunnel between the nodes, where it has one. */
  tunnelPort: number | undefined;
  /** Whether Cilium routes past the host's network stack, where Talos serves its DNS to pods. */
  bypassesHost: boolean;
}

/** A variable's value, in a container's `env` or as a key of a ConfigMap. */
function valueOf(text: string, name: string): string | undefined {
  const gap = `["']?[\\s,]{0,80}`;
  return new RegExp(`${name}(?:${gap}["']?value)?["']?: {0,8}["']?([\\w.:-]{1,253})`).exec(text)?.[1];
}

/** Canal has Flannel's image beside Calico's, so the order counts. */
const CNIS = ['Cilium', 'Calico', 'Antrea', 'kube-ovn', 'kube-router', 'Flannel'];

/** The CNI that an image, a URL or a DaemonSet is named after. */
export function cniNamedIn(text: string): string | undefined {
  return CNIS.find((name) => text.toLowerCase().includes(name.toLowerCase()));
}

function cniOf(text: string): string | undefined {
  const images = text.match(/image"?: .{0,200}/g)?.join() ?? '';
  if (images.includes('tigera/operator')) return 'Calico';
  return /\/(etc|opt)\/cni\b/.test(text) ? cniNamedIn(images) : undefined;
}

/** Of a manifest's text or its URL. An approver's role names the signer. */
export function approvesServingCertificates(text: string): boolean {
  return /(cert|csr)-approver|kubernetes\.io\/kubelet-serving|talos-cloud-controller-manager/.test(text);
}

const NAMESPACE = /kind["']?: {0,8}["']?Namespace\b/;

function tunnelPortOf(text: string): number | undefined {
  if (valueOf(text, 'routing-mode') !== 'tunnel') return undefined;
  return Number(valueOf(text, 'tunnel-port')) || (valueOf(text, 'tunnel-protocol') === 'geneve' ? 6081 : 8472);
}

export function manifestFactsOf(text: string): ManifestFacts {
  const host = valueOf(text, 'KUBERNETES_SERVICE_HOST');
  const urls = valueOf(text, 'k8s-api-server(?:-urls)?');
  const port = ['localhost', '127.0.0.1', '::1'].includes(host ?? '')
    ? valueOf(text, 'KUBERNETES_SERVICE_PORT')
    : /https:\/\/(?:localhost|127\.0\.0\.1):(7445)\b/.exec(text)?.[1];
  const replacement = valueOf(text, 'kube-proxy-replacement');
  const isPrimaryCni = /\/(etc|opt)\/cni\b/.test(text) && /image"?: .{0,200}(cilium|calico\/node|antrea)/.test(text);
  return {
    localApiPort: Number(port) || undefined,
    namesApiServer: text.includes('KUBERNETES_SERVICE_HOST') || urls !== undefined || port !== undefined,
    replacesKubeProxy: replacement === undefined ? undefined : !['false', 'disabled'].includes(replacement),
    isPrimaryCni,
    cni: cniOf(text),
    runsPods: /kind["']?: {0,8}["']?(DaemonSet|Deployment|StatefulSet|Job|Pod)\b/.test(text),
    approves: approvesServingCertificates(text),
    makesNamespaces: NAMESPACE.test(text),
    tunnelPort: isPrimaryCni ? tunnelPortOf(text) : undefined,
    bypassesHost:
      isPrimaryCni &&
      replacement === 'true' &&
      valueOf(text, 'enable-bpf-masquerade') === 'true' &&
      valueOf(text, 'enable-host-legacy-routing') !== 'true',
    loadsModules: isPrimaryCni && /[-[,] {0,8}["']?SYS_MODULE\b/.test(text),
  };
}

/** A longer manifest comes from a program, and parsing it for each control plane would slow every plan. */
const LONGEST_BY_HAND = 32 * 1024;

/** It holds nothing of an object's data. */
export interface ManifestObject {
  kind: string;
  apiVersion: string | undefined;
  hasName: boolean;
  namespace: string | undefined;
  makesNamespace: string | undefined;
  /** Whether its labels and annotations are maps of text. */
  hasTextValues: boolean;
}

/** `unreadable`: Talos fails to read it as Kubernetes objects. */
export type ManifestObjects = ManifestObject[] | 'unreadable' | 'unread' | 'unread-with-namespaces';

function objectOf(object: unknown): ManifestObject {
  const [kind = '', name] = [textAt(object, 'kind'), textAt(object, 'metadata.name')];
  const isText = (map: unknown): boolean =>
    isMap(map) && Object.values(map).every((it) => it === null || typeof it === 'string');
  return {
    kind,
    apiVersion: textAt(object, 'apiVersion'),
    hasName: name !== undefined,
    namespace: textAt(object, 'metadata.namespace'),
    makesNamespace: kind === 'Namespace' ? name : undefined,
    hasTextValues: ['labels', 'annotations'].every((key) => isText(at(object, `metadata.${key}`) ?? {})),
  };
}

export function objectsIn(text: string): ManifestObjects {
  const unparsed = NAMESPACE.test(text) ? 'unread-with-namespaces' : 'unread';
  if (text.length > LONGEST_BY_HAND) return unparsed;
  const documents = [...parseAllDocuments(text, { uniqueKeys: false, merge: true, logLevel: 'silent' })];
  const errors = documents.flatMap((document) => document.errors);
  // Talos takes an empty one for a URL.
  if (text === '' || errors.some(({ code }) => ['TAB_AS_INDENT', 'BLOCK_AS_IMPLICIT_KEY'].includes(code)))
    return 'unreadable';
  // Go's parser takes some indentation that the standard does not.
  if (errors.length > 0) return unparsed;
  try {
    const values = documents
      .map((document): unknown => document.toJS())
      .filter((it) => it !== null && !(isMap(it) && Object.keys(it).length === 0));
    if (values.some((it) => textAt(it, 'kind') === undefined)) return 'unreadable';
    return values.flatMap((it) => (Array.isArray(at(it, 'items')) ? listAt(it, 'items') : [it])).map(objectOf);
  } catch {
    // An alias that has no anchor, or too many of them.
    return unparsed;
  }
}
