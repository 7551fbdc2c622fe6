// The fields of a machine config whose values may be shown. Whatever is not listed is masked, so a field or a kind that
// a later Talos adds is safe until someone lists it.

export type Rule =
  /** A scalar, or a list of them. */
  | { is: 'public' }
  /** A list of `name=value`, of which only these names are shown with their value. */
  | { is: 'arguments'; names: ReadonlySet<string> }
  /** Talos's own field names, or a list of such maps. */
  | { is: 'fields'; fields: ReadonlyMap<string, Rule> }
  /** Keys that the user chooses, and that are no secret in this place. */
  | { is: 'keyed'; ruleOf: (key: string) => Rule }
  | { is: 'masked' };

export const MASKED: Rule = { is: 'masked' };
const PUBLIC: Rule = { is: 'public' };

const words = (text: string): string[] => text.split(/\s+/).filter(Boolean);

function fields(shown: string, nested: Record<string, Rule> = {}): Rule {
  const own = words(shown).map((name): [string, Rule] => [name, PUBLIC]);
  return { is: 'fields', fields: new Map([...own, ...Object.entries(nested)]) };
}

const keyed = (rule: Rule): Rule => ({ is: 'keyed', ruleOf: () => rule });

/** The rule with all that lies at or below these keys masked. */
export function maskedAt(rule: Rule, [key, ...rest]: readonly string[]): Rule {
  if (key === undefined) return MASKED;
  if (rule.is === 'keyed')
    return { is: 'keyed', ruleOf: (name) => (name === key ? maskedAt(rule.ruleOf(name), rest) : rule.ruleOf(name)) };
  if (rule.is !== 'fields') return MASKED;
  const inner = rule.fields.get(key);
  return inner ? { is: 'fields', fields: new Map(rule.fields).set(key, maskedAt(inner, rest)) } : rule;
}

const FLAG_NAMES = new Set(
  words(`allocate-node-cidrs anonymous-auth audit-log-maxage audit-log-maxbackup audit-log-maxsize authorization-mode
  bind-address cloud-provider default-not-ready-toleration-seconds default-unreachable-toleration-seconds
  disable-admission-plugins election-timeout enable-admission-plugins enable-aggregator-routing feature-gates
  heartbeat-interval listen-metrics-urls log-level max-pods metrics-bind-address node-cidr-mask-size node-labels
  oidc-groups-claim oidc-groups-prefix oidc-issuer-url oidc-username-claim oidc-username-prefix profiling proxy-mode
  quota-backend-bytes rotate-server-certificates runtime-config service-node-port-range terminated-pod-gc-threshold
  tls-min-version v`),
);
const KERNEL_ARGUMENTS = new Set(
  words(`amd_iommu apparmor console cpufreq.default_governor hugepages hugepagesz init_on_alloc init_on_free intel_iommu
  iommu mitigations net.ifnames panic pti security selinux talos.auditd.disabled talos.dashboard.disabled talos.platform`),
);

const flags: Rule = { is: 'keyed', ruleOf: (name) => (FLAG_NAMES.has(name) ? PUBLIC : MASKED) };
const labels = keyed(PUBLIC);
const annotations = keyed(MASKED);
const switched = fields('enabled');
const selector = fields('match');
const resources = fields('', { requests: fields('cpu memory'), limits: fields('cpu memory') });
const nodeIP = fields('validSubnets');
const hostDNS = fields('enabled forwardKubeDNSToHost resolveMemberNames');
const kubeletSettings = fields(
  `maxPods serverTLSBootstrap shutdownGracePeriod shutdownGracePeriodCriticalPods imageGCHighThresholdPercent
  imageGCLowThresholdPercent imageMaximumGCAge serializeImagePulls cpuManagerPolicy`,
  { featureGates: labels, systemReserved: labels, kubeReserved: labels, evictionHard: labels },
);
const component = (more = ''): Rule =>
  fields(`image enabled disabled ${more}`, {
    extraArgs: flags,
    resources,
    extraVolumes: fields('hostPath mountPath readonly'),
  });
const kubespan = fields('enabled advertiseKubernetesNetworks allowDownPeerBypass harvestExtraEndpoints mtu', {
  filters: fields('endpoints excludeAdvertisedNetworks'),
});
const peers = fields('publicKey endpoint persistentKeepaliveInterval allowedIPs');
const deviceSelector = fields('busPath hardwareAddr permanentAddr pciID driver physical');
const addressing = { routes: fields('network gateway source metric mtu'), vip: fields('ip') };
const encryption = fields('provider cipher keySize blockSize', { keys: fields('slot lockToState') });

const MACHINE = fields('type certSANs', {
  install: fields('disk image wipe legacyBIOSSupport grubUseUKICmdline', {
    diskSelector: fields('size name model serial modalias uuid wwid type busPath'),
    extraKernelArgs: { is: 'arguments', names: KERNEL_ARGUMENTS },
  }),
  kubelet: fields(
    `image clusterDNS registerWithFQDN skipNodeRegistration defaultRuntimeSeccompProfileEnabled
    disableManifestsDirectory`,
    { nodeIP, extraArgs: flags, extraConfig: kubeletSettings, extraMounts: fields('destination type source') },
  ),
  network: fields('hostname nameservers searchDomains disableSearchDomain', {
    kubespan,
    extraHostEntries: fields('ip aliases'),
    interfaces: fields('interface addresses mtu dhcp ignore dummy', {
      ...addressing,
      deviceSelector,
      vlans: fields('vlanId addresses dhcp mtu', addressing),
      bond: fields('interfaces mode lacpRate xmitHashPolicy miimon', { deviceSelectors: deviceSelector }),
      bridge: fields('interfaces', { stp: switched }),
      wireguard: fields('listenPort firewallMark', { peers }),
    }),
  }),
  features: fields('rbac stableHostname apidCheckExtKeyUsage diskQuotaSupport nodeAddressSortAlgorithm', {
    hostDNS,
    kubePrism: fields('enabled port'),
    kubernetesTalosAPIAccess: fields('enabled allowedRoles allowedKubernetesNamespaces'),
  }),
  registries: fields('', {
    mirrors: keyed(fields('endpoints overridePath skipFallback')),
    config: keyed(fields('', { tls: fields('insecureSkipVerify') })),
  }),
  systemDiskEncryption: fields('', { state: encryption, ephemeral: encryption }),
  disks: fields('device', { partitions: fields('size mountpoint') }),
  files: fields('path op permissions'),
  time: fields('disabled servers bootTimeout'),
  kernel: fields('', { modules: fields('name') }),
  logging: fields('', { destinations: fields('endpoint format') }),
  sysctls: labels,
  sysfs: labels,
  nodeLabels: labels,
  nodeTaints: labels,
  nodeAnnotations: annotations,
});

const CLUSTER = fields('clusterName allowSchedulingOnControlPlanes allowSchedulingOnMasters extraManifests', {
  controlPlane: fields('endpoint localAPIServerPort'),
  network: fields('dnsDomain podSubnets serviceSubnets', { cni: fields('name urls') }),
  apiServer: component('certSANs disablePodSecurityPolicy'),
  controllerManager: component(),
  scheduler: component(),
  proxy: component('mode'),
  etcd: component('advertisedSubnets listenSubnets'),
  coreDNS: component(),
  discovery: fields('enabled', {
    registries: fields('', { kubernetes: fields('disabled'), service: fields('disabled endpoint') }),
  }),
  externalCloudProvider: fields('enabled manifests'),
  inlineManifests: fields('name'),
  adminKubeconfig: fields('certLifetime'),
});

export const V1ALPHA1: Rule = fields('version debug persist', { machine: MACHINE, cluster: CLUSTER });

const link = (more = '', nested: Record<string, Rule> = {}): Rule =>
  fields(`up mtu multicast hardwareAddr ${more}`, {
    addresses: fields('address routePriority'),
    routes: fields('destination gateway source metric mtu table'),
    ...nested,
  });
const volume = fields('volumeType', {
  provisioning: fields('grow minSize maxSize', { diskSelector: selector }),
  filesystem: fields('type projectQuotaSupport'),
  encryption,
});
const dhcp = fields('routeMetric ignoreHostname ignoreRoutes clientIdentifier');
const onlyItsName = fields('');

/** By kind. The name of a document of these kinds is shown too. */
export const DOCUMENTS: ReadonlyMap<string, Rule> = new Map(
  Object.entries({
    BondConfig: link('links bondMode miimon updelay downdelay xmitHashPolicy lacpRate'),
    BridgeConfig: link('links', { stp: switched }),
    DHCPv4Config: dhcp,
    DHCPv6Config: dhcp,
    DummyLinkConfig: link(),
    EtcFileConfig: fields('mode'),
    ExtensionServiceConfig: fields('', { configFiles: fields('mountPath') }),
    HCloudVIPConfig: fields('link'),
    HostnameConfig: fields('auto hostname'),
    KernelModuleConfig: onlyItsName,
    KubeAdmissionControlConfig: onlyItsName,
    KubeAPIServerConfig: component('apiPort certExtraSANs'),
    KubeClusterConfig: fields('clusterName endpoint'),
    KubeControllerManagerConfig: component(),
    KubeCoreDNSConfig: component(),
    KubeExternalManifestConfig: fields('url'),
    KubeFlannelCNIConfig: fields('backendType backendPort backendMTU kubeNetworkPoliciesEnabled', { resources }),
    KubeInlineManifestConfig: onlyItsName,
    KubeletConfig: fields('image clusterDNS defaultRuntimeSeccompProfileEnabled', {
      extraArgs: flags,
      config: kubeletSettings,
    }),
    KubeNetworkConfig: fields('dnsDomain podSubnets serviceSubnets nodeCIDRMaskSizeIPv4 nodeCIDRMaskSizeIPv6'),
    KubeNodeConfig: fields('skipNodeRegistration registerWithFQDN', { nodeIP, labels, annotations, taints: labels }),
    KubePrismConfig: fields('port tlsServerName'),
    KubeProxyConfig: component('mode'),
    KubeSchedulerConfig: component(),
    KubeSpanConfig: kubespan,
    KubeStaticPodConfig: onlyItsName,
    KubeTalosAPIAccessConfig: fields('allowedRoles allowedKubernetesNamespaces'),
    Layer2VIPConfig: fields('link'),
    LinkAliasConfig: fields('', { selector }),
    LinkConfig: link(),
    NetworkDefaultActionConfig: fields('ingress'),
    NetworkRuleConfig: fields('', { portSelector: fields('ports protocol'), ingress: fields('subnet except') }),
    RawVolumeConfig: volume,
    RegistryAuthConfig: onlyItsName,
    RegistryMirrorConfig: fields('skipFallback', { endpoints: fields('url overridePath') }),
    RegistryTLSConfig: fields('insecureSkipVerify'),
    ResolverConfig: fields('', {
      nameservers: fields('address protocol tlsServerName'),
      searchDomains: fields('domains disableDefault'),
      hostDNS,
    }),
    StaticHostConfig: fields('hostnames'),
    SwapVolumeConfig: volume,
    SysctlConfig: fields('', { params: labels }),
    SysfsConfig: fields('', { params: labels }),
    TimeSyncConfig: fields('enabled bootTimeout', { ntp: fields('servers useNTS'), ptp: fields('devices') }),
    TrustedRootsConfig: onlyItsName,
    UnattendedInstallConfig: fields('reboot', {
      installer: fields('image'),
      provisioning: fields('wipe', { diskSelector: selector }),
    }),
    UserVolumeConfig: volume,
    VLANConfig: link('vlanID vlanMode parent'),
    VolumeConfig: volume,
    WatchdogTimerConfig: fields('device timeout'),
    WireguardConfig: link('listenPort firewallMark', { peers }),
  }),
);
