import { machine, type Row, set } from './rules-support.js';

const apiServer = (args: object, version = 'v1.34.3'): object =>
  set('cluster.apiServer', { extraArgs: args, image: `registry.k8s.io/kube-apiserver:${version}` });
const kubelet = (fields: object, version = 'v1.34.3'): object =>
  set('machine.kubelet', { ...fields, image: `ghcr.io/siderolabs/kubelet:${version}` });
const gates = (text: string, version?: string): object => apiServer({ 'feature-gates': text }, version);
const config = (extraConfig: object): object[] => [kubelet({ extraConfig })];
const pod = (fields: object): object => set('cluster.apiServer', fields);
const volume = (hostPath: string, mountPath = hostPath): object => pod({ extraVolumes: [{ hostPath, mountPath }] });
const etcd = (args: object): object[] => [set('cluster.etcd.extraArgs', args)];
const inline = (...contents: string[]): object =>
  set(
    'cluster.inlineManifests',
    contents.map((it, index) => ({ name: `m${index}`, contents: it })),
  );
const secret = (metadata: string): string => `apiVersion: v1\nkind: Secret\nmetadata: ${metadata}\n`;
const caFile = (permissions: number): object =>
  set('machine.files', [{ op: 'create', path: '/var/oidc/ca.crt', permissions, content: 'x' }]);
const OIDC = apiServer({ 'oidc-ca-file': '/etc/oidc/ca.crt' });
const ROTATES = kubelet({ extraArgs: { 'rotate-server-certificates': true } });
const CILIUM = 'image: quay.io/cilium/cilium:v1\nhostPath: {path: /etc/cni/net.d}\n';
const NO_FLANNEL = set('cluster.network.cni.name', 'none');
const INLINE_CNI = `apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: cilium, namespace: cilium}\n${CILIUM}`;
const MASQUERADES = `${CILIUM}kube-proxy-replacement: "true"\nenable-bpf-masquerade: "true"\n`;
const HOST_DNS = set('machine.features.hostDNS', { enabled: true, forwardKubeDNSToHost: true });
const AUTHORIZERS = ['Node', 'RBAC'].map((type) => ({ kind: 'KubeAuthorizerConfig', type }));
const [API_SERVER, AUTHENTICATION] = [{ kind: 'KubeAPIServerConfig' }, { kind: 'KubeAuthenticationConfig' }];
const USER_NAMESPACES = { featureGates: { UserNamespacesPodSecurityStandards: true } };

// prettier-ignore
export const KUBERNETES_CASES: Row[] = [
  ['a gate in its last version', [gates('UserNamespacesPodSecurityStandards=true'), kubelet({ extraConfig: USER_NAMESPACES })], ''],
  ['that gate a version later', [gates('ImageVolume=true, UserNamespacesPodSecurityStandards=true', 'v1.35.2')], '!feature-gate'],
  ["that gate in a later kubelet's config", [apiServer({}, 'v1.35.2'), kubelet({ extraConfig: USER_NAMESPACES }, 'v1.35.2')], '!feature-gate'],
  ['that gate in an older kubelet, beside a later API server', [apiServer({}, 'v1.35.2'), kubelet({ extraConfig: USER_NAMESPACES })], ''],
  ["a removed gate in a worker's settings for the API server", { others: { w1: { config: [gates('AppArmor=true')] } }, config: [gates('NodeSwap=true')] }, ''],
  ['a removed gate of a kube-proxy that is off', [set('cluster.proxy', { disabled: true, extraArgs: { 'feature-gates': 'AppArmor=true' } })], 'no-kube-proxy'],
  ['a locked gate at its value', [gates('SidecarContainers=true')], ''],
  ['a locked gate at the other', [gates('SidecarContainers=false')], '!feature-gate'],
  ['a gate that is locked to false', [gates('WatchFromStorageWithoutResourceVersion=true')], '!feature-gate'],
  ['a gate with no value', [gates('ImageVolume')], '!feature-gate'],
  ['a removed admission plugin', [apiServer({ 'enable-admission-plugins': 'AlwaysPullImages,PodSecurityPolicy' })], '!removed-argument'],
  ['a kubelet flag that goes in 1.35', [apiServer({}, 'v1.35.2'), kubelet({ extraArgs: { 'pod-infra-container-image': 'pause' } }, 'v1.35.2')], '!removed-argument'],
  ["that flag, where Talos's default kubelet is 1.35", [set('machine.kubelet', { image: '', extraArgs: { 'pod-infra-container-image': 'pause' } })], '!removed-argument'],
  ['a misspelt flag', [kubelet({ extraArgs: { 'rotate-server-certificate': true } })], '!unknown-argument'],
  ["a field of the kubelet's config as a flag", [kubelet({ extraArgs: { maxPods: 200 } })], '!unknown-argument'],
  ['a flag with underscores, and one of a later Kubernetes', [apiServer({ audit_log_maxage: 3, 'some-later-flag': 1 })], ''],
  ['a misspelt gate', [gates('UserNamespaceSupport=true')], '!unknown-argument'],
  ['a gate that is like none', [gates('Teleportation=true')], 'unknown-argument'],
  ['tls-min-version before Talos 1.14', [apiServer({ 'tls-min-version': 'VersionTLS13' })], ''],
  ['tls-min-version with its installer', [apiServer({ 'tls-min-version': 'VersionTLS13' }), set('machine.install.image', 'installer:v1.14.0')], '!reserved-argument'],

  ["a kubelet's usual settings", config({ maxPods: 250, imageMaximumGCAge: '168h', serializeImagePulls: false, systemReserved: { cpu: '1' }, shutdownGracePeriod: '1m30s', crashLoopBackOff: { maxContainerRestartPeriod: '60s' } }), ''],
  ['a field that the kubelet does not have', config({ 'max-pods': 250 }), '!kubelet-config'],
  ['a field that a later Talos may have', [...config({ later: 1 }), set('machine.install.image', 'installer:v1.15.0')], 'kubelet-config'],
  ['a number in quotes', [{ kind: 'KubeletConfig', config: { maxPods: '250' } }], '!kubelet-config'],
  ['a duration in days', config({ imageMaximumGCAge: '7d' }), '!kubelet-config'],
  ['a reserved CPU as a number', config({ systemReserved: { cpu: 1 } }), '!kubelet-config'],
  ['no shutdown period, but for critical pods', config({ shutdownGracePeriod: '0s' }), '!kubelet-config-conflict'],
  ['no shutdown period at all', config({ shutdownGracePeriod: '0s', shutdownGracePeriodCriticalPods: '0s' }), ''],
  ["shutdown periods by priority beside Talos's", config({ shutdownGracePeriodByPodPriority: [{ priority: 0 }] }), '!kubelet-config-conflict'],
  ['a high threshold below the default low one', config({ imageGCHighThresholdPercent: 70 }), '!kubelet-config-conflict'],
  ['that threshold, with the low one as a flag', [kubelet({ extraConfig: { imageGCHighThresholdPercent: 70 }, extraArgs: { 'image-gc-low-threshold': 50 } })], ''],
  ['soft eviction with no grace period', config({ evictionSoft: { 'memory.available': '1Gi' } }), '!kubelet-config-conflict'],
  ['unlimited swap', config({ memorySwap: { swapBehavior: 'UnlimitedSwap' } }), '!kubelet-config-conflict'],
  ['a mount under /var', [kubelet({ extraMounts: [{ source: '/var/lib/longhorn' }, { source: '/sys/fs/bpf' }] })], ''],
  ['a mount on the read-only root', [kubelet({ extraMounts: [{ source: '/mnt/data' }] })], '!kubelet-mount'],
  ['a mount of a file', [caFile(0o644), kubelet({ extraMounts: [{ source: '/var/oidc/ca.crt' }] })], '!kubelet-mount'],
  ['serving certificates with no approver', [ROTATES], 'serving-certificates-unapproved'],
  ["the same by the kubelet's config", config({ serverTLSBootstrap: true }), 'serving-certificates-unapproved'],
  ['that, where another tool installs the CNI', [ROTATES, NO_FLANNEL], ''],
  ['an approver by URL', [ROTATES, set('cluster.extraManifests', ['https://example.com/kubelet-serving-cert-approver/install.yaml'])], ''],
  ["an approver on the control plane, for a worker's kubelet", { config: [inline(secret('{name: kubelet-csr-approver}'))], others: { w1: { config: [ROTATES] } } }, ''],

  ['a volume whose name is too long', [volume(`/var/${'a'.repeat(60)}`)], '!control-plane-volume'],
  ['a volume in capitals', [volume('/var/OIDC')], '!control-plane-volume'],
  ['a file in no volume', [OIDC, caFile(0o644)], '!argument-file-unreadable'],
  ['a file in a volume', [OIDC, caFile(0o644), volume('/var/oidc/', '/etc/oidc')], ''],
  ['that file, with the permissions 0644', [OIDC, caFile(644), volume('/var/oidc', '/etc/oidc')], ''],
  ['a file for root alone', [OIDC, caFile(0o600), volume('/var/oidc/ca.crt', '/etc/oidc/ca.crt')], '!argument-file-unreadable'],
  ['usual resources', [pod({ resources: { requests: { cpu: 0.5, memory: '1Gi' }, limits: { cpu: '500m', memory: '2G' } } })], ''],
  ['memory in GB', [pod({ resources: { requests: { memory: '2GB' } } })], '!control-plane-resources'],
  ["a limit below Talos's request", [{ kind: 'KubeControllerManagerConfig', resources: { limits: { memory: '128Mi' } } }], '!control-plane-resources'],
  ['an audit policy', [pod({ auditPolicy: { kind: 'Policy', rules: [{ level: 'None', resources: [{ group: '', resources: ['events'] }] }] } })], ''],
  ['an audit rule with a field that is none', [pod({ auditPolicy: { rules: [{ level: 'None', user: ['a'] }] } })], '!audit-policy'],
  ['an audit level in lower case', [{ kind: 'KubeAuditPolicyConfig', configuration: { rules: [{ level: 'metadata' }] } }], '!audit-policy'],
  ['two ways to authenticate', [apiServer({ 'authentication-config': '/var/a/a.yaml', 'oidc-issuer-url': 'https://example.com' }), volume('/var/a')], '!authentication-twice'],
  ["etcd's usual arguments", etcd({ 'listen-metrics-urls': 'http://0.0.0.0:2381', 'election-timeout': 5000, 'heartbeat-interval': '500', 'quota-backend-bytes': 8589934592 }), ''],
  ['an experimental argument', etcd({ 'experimental-initial-corrupt-check': true }), ''],
  ['that, with Talos 1.14', [...etcd({ 'experimental-initial-corrupt-check': true }), set('machine.install.image', 'installer:v1.14.0')], '!etcd-argument'],
  ['a quota with a unit', etcd({ 'quota-backend-bytes': '8GB' }), '!etcd-argument'],
  ['a slow heartbeat with the default election', etcd({ 'heartbeat-interval': 500 }), '!etcd-argument'],
  ['metrics at no URL', etcd({ 'listen-metrics-urls': '0.0.0.0:2381' }), '!etcd-argument'],
  ["the API server's documents", [API_SERVER, AUTHENTICATION, ...AUTHORIZERS], ''],
  ['those without authentication', [API_SERVER, ...AUTHORIZERS], '!document-missing'],
  ['those without RBAC', [API_SERVER, AUTHENTICATION, ...AUTHORIZERS.slice(0, 1)], '!document-missing'],
  ["the cluster's document beside the old service account", [{ kind: 'KubeClusterConfig' }, set('cluster.serviceAccount.key', 'a')], '!document-missing'],
  ['a pod in a folder that is not read', [kubelet({ disableManifestsDirectory: true }), set('machine.files', [{ op: 'create', path: '/etc/kubernetes/manifests/a.yaml' }])], '!static-pod'],
  ['a static pod', [set('machine.pods', [{ kind: 'Pod', metadata: { name: 'a' }, spec: { containers: [{}] } }])], ''],
  ['a DaemonSet as a static pod', [set('machine.pods', [{ kind: 'DaemonSet', metadata: { name: 'a' }, spec: {} }])], '!static-pod'],

  ['an empty inline manifest', [inline('')], '!inline-manifest-unreadable'],
  ['an object with no name', [inline(secret('{generateName: a-}'))], '!inline-manifest-object'],
  ['a list, which needs none', [inline('apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {name: a}}]')], ''],
  ['a label as key=value', [inline(secret('\n  name: a\n  labels:\n    a=b'))], '!inline-manifest-object'],
  ['a label that is not text', [inline(secret('{name: a, labels: {a: true}}'))], '!inline-manifest-object'],
  ['an API version that is gone', [inline('{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}')], '!inline-manifest-object'],
  ["a service account of Talos's without that access", [inline('{apiVersion: talos.dev/v1alpha1, kind: ServiceAccount, metadata: {name: a}}')], '!inline-manifest-object'],
  ['a namespace that nothing makes', { config: [inline(secret('{name: a, namespace: flux}'))], machine: machine() }, 'inline-manifest-namespace'],
  ['a namespace that another manifest makes', [inline(secret('{name: a, namespace: flux}'), '{apiVersion: v1, kind: Namespace, metadata: {name: flux}}')], ''],
  ['a first CNI in a namespace that nothing makes', { config: [NO_FLANNEL, inline(INLINE_CNI)], machine: machine() }, '!inline-manifest-namespace'],
  ['a manifest by its path', [set('cluster.extraManifests', ['./approver.yaml'])], '!manifest-url'],
  ['a manifest by its web page', [{ kind: 'KubeExternalManifestConfig', url: 'https://github.com/a/b/blob/main/c.yaml' }], '!manifest-url'],
  ['a manifest on a worker alone', { others: { w1: { config: [inline(secret('{name: a}'))] } } }, 'worker-ignores'],
  ['a manifest on all nodes', { config: [inline(secret('{name: a}'))], others: { w1: { config: [inline(secret('{name: a}'))] } } }, ''],
  ["Cilium's masquerading with DNS through the host", { config: [NO_FLANNEL, HOST_DNS], manifest: MASQUERADES }, 'cni-bypasses-host-dns'],
  ["that, with the host's routing", { config: [NO_FLANNEL, HOST_DNS], manifest: `${MASQUERADES}enable-host-legacy-routing: "true"` }, ''],
];
