import { parseDocuments, type Config } from '../config.js';
import { list, text, type Fields } from '../data.js';
import type { TalosVersion } from '../options.js';

const DEFAULT_TAGS: Record<TalosVersion, { coreDns: string; flannel: string }> = {
  '1.12': { coreDns: 'v1.13.2', flannel: 'v0.27.4' },
  '1.13': { coreDns: 'v1.14.6', flannel: '0.28.8' },
  '1.14': { coreDns: 'v1.14.6', flannel: '0.28.9' },
};

function workload(kind: string, name: string, image: string, app = name): Fields {
  const labels = { 'k8s-app': app };
  const template = { metadata: { labels }, spec: { containers: [{ name, image }] } };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace: 'kube-system', labels },
    spec: { ...(kind === 'Deployment' && { replicas: 2 }), selector: { matchLabels: labels }, template },
  };
}

function bootstrapToken(token: string): Fields {
  const [id = '', secret = ''] = token.split('.');
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'bootstrap.kubernetes.io/token',
    metadata: { name: `bootstrap-token-${id}`, namespace: 'kube-system' },
    data: { 'token-id': btoa(id), 'token-secret': btoa(secret) },
  };
}

function inlineManifests({ main, documents, manifests }: Config): [string, Fields[]][] {
  const named = [
    ...list(main, 'cluster.inlineManifests'),
    ...documents.filter((it) => it['kind'] === 'KubeInlineManifestConfig'),
  ];
  return manifests.flatMap((manifest, index): [string, Fields[]][] => {
    try {
      return [[`99-${text(named[index], 'name')}`, parseDocuments(manifest)]];
    } catch {
      // Talos accepts a config with a broken manifest, and only logs it.
      return [];
    }
  });
}

/** The specs of `Manifests.kubernetes.talos.dev`, by id. An image that the config leaves unset follows the release. */
export function manifestsOf(config: Config, version: TalosVersion): Record<string, Fields[]> {
  const image = (kind: string, path: string): string =>
    text(
      config.documents.find((it) => it['kind'] === kind),
      'image',
    ) || text(config.main, path);
  const tags = DEFAULT_TAGS[version];
  const proxy =
    image('KubeProxyConfig', 'cluster.proxy.image') || `registry.k8s.io/kube-proxy:${config.kubernetesVersion}`;
  const coreDns =
    image('KubeCoreDNSConfig', 'cluster.coreDNS.image') || `registry.k8s.io/coredns/coredns:${tags.coreDns}`;
  const flannel = `ghcr.io/siderolabs/flannel:${tags.flannel}`;
  return {
    '00-kubelet-bootstrapping-token': [bootstrapToken(text(config.main, 'cluster.token'))],
    ...(config.flannel && { '05-flannel': [workload('DaemonSet', 'kube-flannel', flannel, 'flannel')] }),
    ...(config.kubeProxy && { '10-kube-proxy': [workload('DaemonSet', 'kube-proxy', proxy)] }),
    ...(config.coreDns && { '11-core-dns': [workload('Deployment', 'coredns', coreDns, 'kube-dns')] }),
    ...Object.fromEntries(inlineManifests(config)),
  };
}
