// What the rules need to know of a Kubernetes manifest. It is searched as text, since it may be megabytes long and is
// in the config of every control plane.
import { isMap, parseAllDocuments } from 'yaml';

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
    loadsModules: isPrimaryCni && /[-[,] {0,8}["']?SYS_MODULE\b/.test(text),
  };
}

/** A longer manifest comes from a program, and parsing it for each control plane would slow every plan. */
const LONGEST_BY_HAND = 32 * 1024;

/** Whether Talos would fail to read the text as Kubernetes objects. */
export function isUnreadable(text: string): boolean {
  if (text.length > LONGEST_BY_HAND) return false;
  return parseAllDocuments(text, { uniqueKeys: false, logLevel: 'silent' }).some((document) => {
    const { contents, errors } = document;
    // Go's parser takes some indentation that the standard does not.
    if (errors.length > 0) return errors.some(({ code }) => ['TAB_AS_INDENT', 'BLOCK_AS_IMPLICIT_KEY'].includes(code));
    return isMap(contents)
      ? contents.items.length > 0 && !contents.has('kind')
      : contents !== null && contents.toJSON() !== null;
  });
}
