// What the rules read of a config. This file knows where each layout keeps a setting, so that no rule has to.
import { type Decrypted, decryptedValues } from '../diff/decrypted.js';
import { controlPlanePodsOf, type PodSettings } from './control-plane.js';
import { type EncryptionKey, encryptionKeysOf } from './encryption.js';
import { type NetworkSettings, networkOf } from './links.js';
import { type ManifestFacts, manifestFactsOf, type ManifestObjects, objectsIn } from './manifest.js';
import { hasCertificate, type Registries, registriesOf } from './registries.js';
import { type Entry, entriesAt, type Setting, settingsAt, treesAt, valuesAt } from './setting.js';
import { at, listAt, textAt } from './tree.js';
import { type VolumeKeys, volumeKeysOf, type VolumeSettings, volumesOf } from './volumes.js';

const ARGUMENTS = {
  kubelet: ['machine.kubelet.extraArgs', 'KubeletConfig.extraArgs'],
  'kube-apiserver': ['cluster.apiServer.extraArgs', 'KubeAPIServerConfig.extraArgs'],
  'kube-controller-manager': ['cluster.controllerManager.extraArgs', 'KubeControllerManagerConfig.extraArgs'],
  'kube-scheduler': ['cluster.scheduler.extraArgs', 'KubeSchedulerConfig.extraArgs'],
  'kube-proxy': ['cluster.proxy.extraArgs', 'KubeProxyConfig.extraArgs'],
  etcd: ['cluster.etcd.extraArgs'],
};

export type Component = keyof typeof ARGUMENTS;

const FEATURE_GATES: [Component, ...fields: string[]][] = [
  ['kubelet', 'machine.kubelet.extraConfig.featureGates', 'KubeletConfig.config.featureGates'],
  ['kube-proxy', 'KubeProxyConfig.config.featureGates'],
];

const LISTS = {
  endpoint: ['KubeClusterConfig.endpoint', 'cluster.controlPlane.endpoint'],
  clusterName: ['KubeClusterConfig.clusterName', 'cluster.clusterName'],
  hostname: ['HostnameConfig.hostname', 'machine.network.hostname'],
  registerWithFqdn: ['KubeNodeConfig.registerWithFQDN', 'machine.kubelet.registerWithFQDN'],
  apiPort: ['KubeAPIServerConfig.apiPort', 'cluster.controlPlane.localAPIServerPort'],
  acceptedIssuers: ['KubeServiceAccountConfig.issuer.issuerURL', 'KubeServiceAccountConfig.accepted.issuers'],
  dnsDomain: ['KubeNetworkConfig.dnsDomain', 'cluster.network.dnsDomain'],
  clusterDns: ['KubeletConfig.clusterDNS', 'machine.kubelet.clusterDNS'],
  nodeMask4: ['KubeNetworkConfig.nodeCIDRMaskSizeIPv4'],
  nodeMask6: ['KubeNetworkConfig.nodeCIDRMaskSizeIPv6'],
  kubeletSubnets: ['KubeNodeConfig.nodeIP.validSubnets', 'machine.kubelet.nodeIP.validSubnets'],
  etcdAdvertised: ['cluster.etcd.advertisedSubnets', 'cluster.etcd.subnet'],
  etcdImage: ['cluster.etcd.image'],
  etcdListen: ['cluster.etcd.listenSubnets'],
  nameservers: ['ResolverConfig.nameservers.address', 'machine.network.nameservers'],
  installImage: ['UnattendedInstallConfig.installer.image', 'machine.install.image'],
  kernelArguments: ['machine.install.extraKernelArgs'],
  kubeSpan: ['KubeSpanConfig.enabled', 'machine.network.kubespan.enabled'],
  bgp: ['BGPInstanceConfig.name'],
  registeredTaints: [
    'KubeletConfig.config.registerWithTaints.key',
    'machine.kubelet.extraConfig.registerWithTaints.key',
  ],
  manifestUrls: ['KubeExternalManifestConfig.url', 'cluster.extraManifests', 'cluster.network.cni.urls'],
  registeredEffects: [
    'KubeletConfig.config.registerWithTaints.effect',
    'machine.kubelet.extraConfig.registerWithTaints.effect',
  ],
  diskMounts: ['machine.disks.partitions.mountpoint'],
  diskDevices: ['machine.disks.device'],
  madeDisks: ['RAIDArrayConfig.name', 'LVMLogicalVolumeConfig.name'],
  firewallDefault: ['NetworkDefaultActionConfig.ingress'],
  flannelBackend: ['KubeFlannelCNIConfig.backendType'],
  flannelPort: ['KubeFlannelCNIConfig.backendPort'],
  cloudManifestUrls: ['cluster.externalCloudProvider.manifests'],
  manifestNames: ['KubeInlineManifestConfig.name', 'cluster.inlineManifests.name'],
  kubeletMounts: ['machine.kubelet.extraMounts.source'],
  certificateNames: ['machine.certSANs', 'KubeAPIServerConfig.certExtraSANs', 'cluster.apiServer.certSANs'],
  timeServers: ['TimeSyncConfig.ntp.servers', 'TimeSyncConfig.ptp.devices', 'machine.time.servers'],
  authorizers: ['KubeAuthorizerConfig.type'],
  ethernetLinks: ['EthernetConfig.name'],
  modules: ['KernelModuleConfig.name', 'machine.kernel.modules.name'],
  extensionServices: ['ExtensionServiceConfig.name'],
  installExtensions: ['machine.install.extensions.image'],
};

/** Maps that Talos passes on unread. */
const TREES = {
  kubeletConfig: ['KubeletConfig.config', 'machine.kubelet.extraConfig'],
  auditPolicy: ['KubeAuditPolicyConfig.configuration', 'cluster.apiServer.auditPolicy'],
  staticPods: ['KubeStaticPodConfig.pod', 'machine.pods'],
};

/** containerd 2 has moved these tables out of its old plugin, and converts them only in a file of version 2. */
function hasOldCriTable(toml: string): boolean {
  const table = /^[ \t]*\[plugins\.["']io\.containerd\.grpc\.v1\.cri["']\.(containerd|registry|cni)\b/m;
  return table.test(toml) && !/^[ \t]*version *= *2\b/m.test(toml);
}

const INLINE_MANIFESTS = [
  ['KubeInlineManifestConfig', 'manifest'],
  ['cluster.inlineManifests', 'contents'],
] as const;

const SWITCHES: [Component, field: string, off: boolean][] = [
  ['kube-scheduler', 'KubeSchedulerConfig.enabled', false],
  ['kube-scheduler', 'machine.controlPlane.scheduler.disabled', true],
  ['kube-controller-manager', 'KubeControllerManagerConfig.enabled', false],
  ['kube-controller-manager', 'machine.controlPlane.controllerManager.disabled', true],
];

export interface FirewallRule {
  name: string | undefined;
  protocol: string | undefined;
  /** Single ports, or ranges such as 2379-2380. */
  ports: string[];
  sources: { subnet: string; except: string | undefined }[];
}

/** It leaves out PEM keys and the contents of files, so that it can be kept for a thousand nodes. It holds secrets. */
export interface ConfigSettings
  extends Record<keyof typeof LISTS, Setting[]>, Record<keyof typeof TREES, Setting<unknown>[]> {
  network: NetworkSettings;
  podSubnets: Setting[];
  serviceSubnets: Setting[];
  arguments: { component: Component; entries: Entry[] }[];
  /** Those in a component's config file. */
  featureGates: { component: Component; entries: Entry[] }[];
  labels: Entry[];
  taints: Entry[];
  sysctls: Entry[];
  sysfs: Entry[];
  files: { path: string; op: string; permissions: number | undefined }[];
  pods: PodSettings[];
  registries: Registries;
  volumes: VolumeSettings[];
  volumeKeys: VolumeKeys[];
  /** The names of the TrustedRootsConfig documents that hold no certificate. */
  unreadableRoots: Setting[];
  /** Where the config has settings that only containerd 1 reads. */
  oldCriSettings: Setting[];
  /** Whether the kubelet and etcd wait for the clock, however long it takes. */
  waitsForTime: boolean;
  forwardsDnsToHost: Setting<boolean> | undefined;
  hasTalosApiAccess: boolean;
  podSecurity: Setting<unknown>[];
  firewall: FirewallRule[];
  /** The port, or undefined where KubePrism is off. */
  kubePrism: Setting<number | undefined>;
  kubeProxy: Setting<boolean>;
  flannel: Setting<boolean>;
  inlineManifests: ManifestFacts[];
  /** A control plane's inline manifests, by their names. */
  manifestObjects: (Setting & { objects: ManifestObjects })[];
  /** The field that turns each off, where one does. */
  componentsOff: Setting<Component>[];
  /** Of the documents that it has. */
  kinds: string[];
  hasV1alpha1ServiceAccount: boolean;
  /** Whether the kubelet runs the pods in /etc/kubernetes/manifests. */
  readsManifestFolder: boolean;
  /** The variables for a proxy. */
  proxy: Entry[];
  encryptionKeys: EncryptionKey[];
  /** The values that sops decrypted, which no message shows. */
  decrypted: string[];
}

export function flannelOf(documents: readonly unknown[]): Setting<boolean> {
  const has = (kind: string): boolean => valuesAt(documents, kind).length > 0;
  if (has('KubeNetworkConfig')) return { field: 'KubeFlannelCNIConfig', value: has('KubeFlannelCNIConfig') };
  const field = 'cluster.network.cni.name';
  return { field, value: (valuesAt(documents, field)[0] ?? 'flannel') === 'flannel' };
}

export function settingsOf(documents: readonly unknown[], decrypted: Decrypted = []): ConfigSettings {
  const values = (...fields: string[]): unknown[] => fields.flatMap((field) => valuesAt(documents, field));
  const has = (field: string): boolean => values(field).length > 0;
  // From 1.14 a part is on where its document is there.
  const newLayout = has('KubeNetworkConfig');
  const subnets = (kind: string, byDefault: string): Setting[] => {
    const field = `${newLayout ? 'KubeNetworkConfig' : 'cluster.network'}.${kind}Subnets`;
    return has(field) ? settingsAt(documents, field) : [{ field, value: byDefault }];
  };
  const prism = has('KubePrismConfig') || (newLayout && !has('machine.features.kubePrism'));
  const prismField = prism ? 'KubePrismConfig' : 'machine.features.kubePrism';
  const prismOn = prism ? has(prismField) : values(`${prismField}.enabled`)[0] === true;
  const lists = Object.entries(LISTS).map(([name, fields]) => [name, settingsAt(documents, ...fields)]);
  const trees = Object.entries(TREES).map(([name, fields]) => [name, treesAt(documents, ...fields)]);
  const named = (field: string, name: string, text: string, holds: (text: string) => boolean): Setting[] =>
    values(field)
      .filter((it) => holds(textAt(it, text) ?? ''))
      .map((it) => ({ field: `${field}.${name}`, value: textAt(it, name) ?? '' }));
  const [bootTimeout] = settingsAt(documents, 'TimeSyncConfig.bootTimeout', 'machine.time.bootTimeout');
  const [forwards] = treesAt(
    documents,
    'ResolverConfig.hostDNS.forwardKubeDNSToHost',
    'machine.features.hostDNS.forwardKubeDNSToHost',
  );
  return {
    ...(Object.fromEntries(lists) as Record<keyof typeof LISTS, Setting[]>),
    ...(Object.fromEntries(trees) as Record<keyof typeof TREES, Setting<unknown>[]>),
    network: networkOf(documents),
    podSubnets: subnets('pod', '10.244.0.0/16'),
    serviceSubnets: subnets('service', '10.96.0.0/12'),
    arguments: Object.entries(ARGUMENTS).map(([component, fields]) => ({
      component: component as Component,
      entries: entriesAt(documents, ...fields),
    })),
    featureGates: FEATURE_GATES.map(([component, ...fields]) => ({
      component,
      entries: entriesAt(documents, ...fields),
    })),
    labels: entriesAt(documents, 'KubeNodeConfig.labels', 'machine.nodeLabels'),
    taints: entriesAt(documents, 'machine.nodeTaints'),
    sysctls: entriesAt(documents, 'SysctlConfig.params', 'machine.sysctls'),
    sysfs: entriesAt(documents, 'SysfsConfig.params', 'machine.sysfs'),
    files: values('machine.files').map((file) => ({
      path: textAt(file, 'path') ?? '',
      op: textAt(file, 'op') ?? '',
      permissions: Number(at(file, 'permissions')) || undefined,
    })),
    pods: controlPlanePodsOf(documents),
    registries: registriesOf(documents),
    volumes: volumesOf(documents),
    volumeKeys: volumeKeysOf(documents),
    unreadableRoots: named('TrustedRootsConfig', 'name', 'certificates', (text) => !hasCertificate(text)),
    oldCriSettings: [
      ...named('CRICustomizationConfig', 'name', 'content', hasOldCriTable),
      ...named('machine.files', 'path', 'content', hasOldCriTable),
    ],
    waitsForTime:
      values('TimeSyncConfig.enabled')[0] !== false &&
      values('machine.time.disabled')[0] !== true &&
      !/[1-9]/.test(bootTimeout?.value ?? ''),
    forwardsDnsToHost: forwards && { field: forwards.field, value: forwards.value === true },
    hasTalosApiAccess:
      has('KubeTalosAPIAccessConfig') || values('machine.features.kubernetesTalosAPIAccess.enabled')[0] === true,
    podSecurity: ['KubeAdmissionControlConfig', 'cluster.apiServer.admissionControl'].flatMap((field) =>
      values(field)
        .filter((plugin) => at(plugin, 'name') === 'PodSecurity')
        .map((plugin) => ({ field: `${field}.configuration`, value: at(plugin, 'configuration') })),
    ),
    firewall: values('NetworkRuleConfig').map((rule) => ({
      name: textAt(rule, 'name'),
      protocol: textAt(rule, 'portSelector.protocol'),
      ports: listAt(rule, 'portSelector.ports').map(String),
      sources: listAt(rule, 'ingress').map((it) => ({
        subnet: textAt(it, 'subnet') ?? '',
        except: textAt(it, 'except'),
      })),
    })),
    kubePrism: { field: prismField, value: prismOn ? Number(values(`${prismField}.port`)[0]) || 7445 : undefined },
    kubeProxy: has('KubeProxyConfig')
      ? { field: 'KubeProxyConfig.enabled', value: values('KubeProxyConfig.enabled')[0] !== false }
      : { field: 'cluster.proxy.disabled', value: values('cluster.proxy.disabled')[0] !== true },
    flannel: flannelOf(documents),
    inlineManifests: settingsAt(documents, ...INLINE_MANIFESTS.map((parts) => parts.join('.'))).map(({ value }) =>
      manifestFactsOf(value),
    ),
    manifestObjects: (values('machine.type')[0] === 'controlplane' ? INLINE_MANIFESTS : []).flatMap(([field, key]) =>
      values(field).map((manifest) => ({
        field: `${field}.name`,
        value: textAt(manifest, 'name') ?? '',
        objects: objectsIn(textAt(manifest, key) ?? ''),
      })),
    ),
    componentsOff: SWITCHES.filter(([, field, off]) => values(field)[0] === off).map(([value, field]) => ({
      field,
      value,
    })),
    kinds: [...new Set(documents.flatMap((it) => textAt(it, 'kind') ?? []))],
    hasV1alpha1ServiceAccount: has('cluster.serviceAccount'),
    readsManifestFolder: !has('KubeletConfig') && values('machine.kubelet.disableManifestsDirectory')[0] !== true,
    proxy: entriesAt(documents, 'EnvironmentConfig.variables', 'machine.env').filter(({ value }) =>
      /_proxy$/i.test(value),
    ),
    encryptionKeys: encryptionKeysOf(documents),
    decrypted: decryptedValues(documents, decrypted).filter((value) => value.length < 1000),
  };
}

export function argumentOf(settings: ConfigSettings, component: Component, name: string): Entry | undefined {
  return settings.arguments.find((it) => it.component === component)?.entries.find(({ value }) => value === name);
}
