// Reads what the simulation needs from a machine config, in the v1alpha1 form and in the newer documents.
import { parseAllDocuments, visit } from 'yaml';
import { at, durationMs, fields, isFields, list, remembering, text, texts, type Fields } from './data.js';
import { bare } from './network.js';
import { fromBase64, YEAR_MS, type Pair } from './pki.js';

export interface WireguardPeer {
  publicKey: string;
  presharedKey: string;
  endpoint: string;
  persistentKeepaliveInterval: string;
  allowedIPs: string[];
}

export interface WireguardLink {
  name: string;
  privateKey: string;
  listenPort: number;
  mtu: number;
  addresses: string[];
  peers: WireguardPeer[];
}

export interface Config {
  text: string;
  documents: Fields[];
  main: Fields;
  type: string;
  controlPlane: boolean;
  token: string;
  ca: Pair;
  acceptedCAs: string[];
  certSANs: string[];
  hostname: string;
  clusterId: string;
  clusterName: string;
  endpoint: string;
  kubernetesCa: Pair;
  /** Every Kubernetes CA that it trusts, the issuing one included. */
  kubernetesCAs: string[];
  /** With its id, what ties it to one cluster whatever its CAs are. */
  clusterSecret: string;
  kubernetesSANs: string[];
  kubernetesVersion: string;
  kubeconfigLifetimeMs: number;
  install: { disk: string; selector?: Fields | string; unattended: boolean };
  flannel: boolean;
  noCni: boolean;
  kubeProxy: boolean;
  coreDns: boolean;
  discovery: boolean;
  kubespan: boolean;
  manifests: string[];
  /** With prefix lengths. */
  staticAddresses: string[];
  nameservers: string[];
  vips: string[];
  wireguard: WireguardLink[];
  etcdSubnets: string[];
  kubeletSubnets: string[];
}

const parsePart = remembering((part): Fields[] =>
  parseAllDocuments(part, { prettyErrors: false, uniqueKeys: false }).flatMap((document) => {
    if (document.errors[0]) throw new Error(`decode error: yaml: ${document.errors[0].message}`);
    // The parser's own check of this takes quadratic time.
    visit(document, {
      Map(_, { items }) {
        if (new Set(items.map(({ key }) => String(key))).size < items.length)
          throw new Error('decode error: yaml: mapping key already defined');
      },
    });
    const value: unknown = document.toJS();
    if (value !== null && !isFields(value)) throw new Error('decode error: expected a mapping');
    return value ? [value] : [];
  }),
);

/** The documents are shared between callers, so nobody may change them. */
export function parseDocuments(source: string): Fields[] {
  return source.split(/^(?=---\s*$)/m).flatMap(parsePart);
}

function wireguardLink(name: string, link: unknown, settings: unknown, addresses: string[]): WireguardLink {
  return {
    name,
    addresses,
    privateKey: text(settings, 'privateKey'),
    listenPort: Number(text(settings, 'listenPort')),
    mtu: Number(text(link, 'mtu')) || 1420,
    peers: list(settings, 'peers').map((peer) => ({
      publicKey: text(peer, 'publicKey'),
      presharedKey: text(peer, 'presharedKey'),
      endpoint: text(peer, 'endpoint'),
      persistentKeepaliveInterval: text(peer, 'persistentKeepaliveInterval') || '0s',
      allowedIPs: texts(peer, 'allowedIPs'),
    })),
  };
}

export function imageVersion(image: string): string {
  return /:(v\d+\.\d+\.[^@]+)/.exec(image)?.[1] ?? '';
}

export function parseConfig(source: string): Config {
  const documents = parseDocuments(source);
  if (documents.length === 0) throw new Error('config not found');
  const main = documents.find((document) => !document['kind']) ?? {};
  const all = (kind: string): Fields[] => documents.filter((document) => document['kind'] === kind);
  const one = (kind: string): Fields | undefined => all(kind)[0];
  const addressesOf = (link: Fields): string[] => list(link, 'addresses').map((entry) => text(entry, 'address'));
  const pair = (from: unknown, crt: string): Pair => {
    const decode = (value: string): string => (value.includes('-----') ? value : fromBase64(value));
    return { crt: decode(text(from, crt)), key: decode(text(from, 'key')) };
  };
  const interfaces = list(main, 'machine.network.interfaces');
  const wired = interfaces.filter((link) => !at(link, 'wireguard'));
  const staticAddresses = [
    ...wired.flatMap((link) => texts(link, 'addresses')),
    ...['LinkConfig', 'BondConfig', 'BridgeConfig', 'VLANConfig'].flatMap(all).flatMap(addressesOf),
  ];
  const type = text(main, 'machine.type');
  const unattended = one('UnattendedInstallConfig');
  const selector = at(unattended, 'provisioning.diskSelector.match') ?? at(main, 'machine.install.diskSelector');
  const cni = one('KubeNetworkConfig') ? 'none' : text(main, 'cluster.network.cni.name') || 'flannel';
  const flannel = cni === 'flannel' || !!one('KubeFlannelCNIConfig');
  const kubeletImage = text(one('KubeletConfig'), 'image') || text(main, 'machine.kubelet.image');
  const issuingCa = at(one('KubeAPIServerCAConfig'), 'issuingCA');
  const kubernetesCa = issuingCa ? pair(issuingCa, 'cert') : pair(fields(main, 'cluster.ca'), 'crt');
  const validSubnets = [
    ...texts(main, 'machine.kubelet.nodeIP.validSubnets'),
    ...texts(one('KubeNodeConfig'), 'nodeIP.validSubnets'),
  ];
  const services = [
    ...texts(main, 'cluster.network.serviceSubnets'),
    ...texts(one('KubeNetworkConfig'), 'serviceSubnets'),
  ];
  return {
    text: source,
    documents,
    main,
    type,
    controlPlane: type === 'controlplane' || type === 'init',
    token: text(main, 'machine.token'),
    ca: pair(fields(main, 'machine.ca'), 'crt'),
    acceptedCAs: list(main, 'machine.acceptedCAs').map((ca) => pair(ca, 'crt').crt),
    certSANs: texts(main, 'machine.certSANs').map(bare),
    hostname: text(one('HostnameConfig'), 'hostname') || text(main, 'machine.network.hostname'),
    clusterId: text(one('DiscoveryIdentityConfig'), 'clusterID') || text(main, 'cluster.id'),
    clusterName: text(one('KubeClusterConfig'), 'clusterName') || text(main, 'cluster.clusterName'),
    endpoint: text(one('KubeClusterConfig'), 'endpoint') || text(main, 'cluster.controlPlane.endpoint'),
    kubernetesCa,
    kubernetesCAs: [
      kubernetesCa.crt,
      ...list(main, 'cluster.acceptedCAs').map((ca) => pair(ca, 'crt').crt),
      ...texts(one('KubeAPIServerCAConfig'), 'acceptedCAs'),
    ].filter(Boolean),
    clusterSecret: text(one('DiscoveryIdentityConfig'), 'clusterSecret') || text(main, 'cluster.secret'),
    kubernetesSANs: [
      ...texts(main, 'cluster.apiServer.certSANs'),
      ...texts(one('KubeAPIServerConfig'), 'certExtraSANs'),
    ],
    kubernetesVersion: imageVersion(kubeletImage) || 'v1.35.2',
    kubeconfigLifetimeMs: durationMs(text(main, 'cluster.adminKubeconfig.certLifetime')) || YEAR_MS,
    install: {
      disk: text(main, 'machine.install.disk'),
      unattended: !!unattended,
      ...(typeof selector === 'string' || isFields(selector) ? { selector } : {}),
    },
    flannel,
    noCni: cni === 'none' && !flannel,
    kubeProxy: at(main, 'cluster.proxy.disabled') !== true && at(one('KubeProxyConfig'), 'enabled') !== false,
    coreDns: at(main, 'cluster.coreDNS.disabled') !== true && at(one('KubeCoreDNSConfig'), 'enabled') !== false,
    discovery:
      !!one('DiscoveryServiceConfig') ||
      (at(main, 'cluster.discovery.enabled') === true &&
        at(main, 'cluster.discovery.registries.service.disabled') !== true),
    kubespan: at(main, 'machine.network.kubespan.enabled') === true || at(one('KubeSpanConfig'), 'enabled') === true,
    manifests: [
      ...list(main, 'cluster.inlineManifests').map((manifest) => text(manifest, 'contents')),
      ...all('KubeInlineManifestConfig').map((manifest) => text(manifest, 'manifest')),
    ],
    staticAddresses,
    nameservers: [
      ...texts(main, 'machine.network.nameservers'),
      ...list(one('ResolverConfig'), 'nameservers').map((server) => text(server, 'address')),
    ],
    vips: [...interfaces.map((link) => text(link, 'vip.ip')), ...all('Layer2VIPConfig').map((vip) => text(vip, 'name'))]
      .filter(Boolean)
      .map(bare),
    wireguard: [
      ...interfaces
        .filter((link) => at(link, 'wireguard'))
        .map((link) => wireguardLink(text(link, 'interface'), link, at(link, 'wireguard'), texts(link, 'addresses'))),
      ...all('WireguardConfig').map((link) => wireguardLink(text(link, 'name'), link, link, addressesOf(link))),
    ],
    etcdSubnets: texts(main, 'cluster.etcd.advertisedSubnets'),
    // Without a filter, the kubelet takes only the families of the service ranges.
    kubeletSubnets:
      validSubnets.length > 0
        ? validSubnets
        : (services.length > 0 ? services : ['10.96.0.0/12']).map((range) =>
            range.includes(':') ? '::/0' : '0.0.0.0/0',
          ),
  };
}

export function endpointOf(config: Config): { host: string; port: number } {
  const url = new URL(config.endpoint);
  return { host: url.hostname === 'localhost' ? '127.0.0.1' : bare(url.hostname), port: Number(url.port || 443) };
}
