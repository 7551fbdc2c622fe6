// Each case is a title, a config, and the rules that it breaks, with `!` before each that refuses it.
import { HOST_CASES } from './host-cases.js';
import { KUBERNETES_CASES } from './kubernetes-cases.js';
import { type Case, ENDPOINT, link, machine, type Row, set } from './rules-support.js';
import { VOLUME_CASES } from './volume-cases.js';

const interfaces = (...entries: object[]): object => set('machine.network.interfaces', entries);
const pods = (...ranges: string[]): object => set('cluster.network.podSubnets', ranges);
const services = (...ranges: string[]): object => set('cluster.network.serviceSubnets', ranges);
const filter = (...ranges: string[]): object => set('machine.kubelet.nodeIP.validSubnets', ranges);
const kubelet = (args: object): object => set('machine.kubelet.extraArgs', args);
const file = (op: string, path: string): object => ({ op, path, content: 'x' });
const files = (...entries: object[]): object => set('machine.files', entries);
const podSecurity = (configuration: object): object =>
  set('cluster.apiServer.admissionControl', [{ name: 'PodSecurity', configuration }]);
const worker = (...config: object[]): Case => ({ others: { w1: { config } } });
const onMachine = (...config: object[]): Case => ({ config, machine: machine(link('eth1')) });
const rendered = (...config: object[]): Case => ({ config, file: {} });
const open = (ports: unknown[], subnet = '192.0.2.0/24', protocol = 'tcp'): object => ({
  kind: 'NetworkRuleConfig',
  name: 'rule',
  portSelector: { ports, protocol },
  ingress: [{ subnet }],
});

const object = (kind: string): string => `apiVersion: v1\nkind: ${kind}\nmetadata: {name: a}\n`;
const DNS = set('machine.network.nameservers', ['192.0.2.53']);
const FIXED = { addresses: ['192.0.2.11/24'], routes: [{ network: '0.0.0.0/0', gateway: '192.0.2.1' }] };
const STATIC = [DNS, interfaces({ interface: 'eth0', ...FIXED })];
const VLAN = { kind: 'VLANConfig', name: 'eth0.7', vlanID: 7, parent: 'eth0' };
const NEW_NETWORK = { kind: 'KubeNetworkConfig', podSubnets: ['10.244.0.0/16'], serviceSubnets: ['10.96.0.0/12'] };
const BLOCK = { kind: 'NetworkDefaultActionConfig', ingress: 'block' };
const NO_FLANNEL = set('cluster.network.cni.name', 'none');
const NO_PROXY = set('cluster.proxy.disabled', true);
const NO_PRISM = set('machine.features.kubePrism.enabled', false);
const CILIUM = 'image: quay.io/cilium/cilium:v1\nhostPath: {path: /etc/cni/net.d}\n';
const DIALS = `${CILIUM}env:\n  - name: KUBERNETES_SERVICE_HOST\n    value: "localhost"\n  - name: KUBERNETES_SERVICE_PORT\n    value: "7445"\n`;
const MESH = { type: 'wireguard', interface: 'wg0', cidr: '10.210.0.0/16' } as NonNullable<Case['cluster']>['mesh'];
const WG = [
  { kind: 'WireguardConfig', name: 'wg0' },
  { kind: 'DHCPv4Config', name: 'eth0' },
];
const meshed = (...config: object[]): Case => ({
  config: [...config, ...WG],
  meshAddress: '10.210.0.1',
  cluster: { mesh: MESH },
});
const V6 = [pods('fd00:10::/56'), services('fd00:20::/112')];
const UPLINK = [
  { kind: 'LinkAliasConfig', name: 'firstboot-uplink', selector: { match: 'link.link_state' } },
  { kind: 'Layer2VIPConfig', name: '192.0.2.10', link: 'firstboot-uplink' },
];
const installing = (image: string, platform: string, secureBoot: boolean): Case => ({
  config: [set('machine.install.image', `${image}:v1.12.6`)],
  platform,
  machine: { ...machine(), secureBoot, installs: true },
});
const ROLE = 'node-role.kubernetes.io/db';
const OLD = 'https://old.example.com:6443';

// prettier-ignore
export const CASES: Row[] = [
  ...KUBERNETES_CASES,
  ...HOST_CASES,
  ...VOLUME_CASES,
  ['a generated config', { file: {}, machine: machine(), others: { w1: {} } }, ''],
  ['the type init', [set('machine.type', 'init')], '!machine-type'],
  ['an etcd that is forced anew', [set('cluster.etcd.extraArgs', { 'force-new-cluster': 'true' })], '!second-etcd-cluster'],
  ['no cluster id', [set('cluster.id', '')], '!cluster-identity-missing'],
  ['another cluster id', worker(set('cluster.id', 'other')), '!other-secrets'],
  ['a control plane without its peer\'s encryption key', { others: { cp2: { config: [set('cluster.aescbcEncryptionSecret', 'a')] } } }, '!encryption-keys-differ'],
  ['control planes of one hostname', { others: { cp2: { config: [set('machine.network.hostname', 'CP1.b')] } } }, '!duplicate-hostname'],
  ['workers whose names differ after the dot', { others: { 'w1.a': {}, 'w1.b': { address: '192.0.2.22' } } }, '!duplicate-node-name'],
  ['those, registered by their whole names', { others: { 'w1.a': { config: [{ kind: 'KubeNodeConfig', registerWithFQDN: true }] }, 'w1.b': { address: '192.0.2.22' } } }, ''],
  ["a kubelet with another node's name", worker(kubelet({ 'hostname-override': 'cp1' })), '!duplicate-node-name'],
  ['a node at the VIP', [{ kind: 'Layer2VIPConfig', name: '192.0.2.11', link: 'eth0' }], '!address-is-vip'],

  ['a node in the service range', [services('192.0.2.0/25')], '!address-in-cluster-range'],
  ["a node in Talos's default pod range", { address: '10.244.3.4' }, '!address-in-cluster-range'],
  ["a node in Talos's default service range", { address: '10.100.0.4' }, '!address-in-cluster-range'],
  ['that node, with the range moved', { address: '10.100.0.4', config: [services('10.43.0.0/16')] }, ''],
  ['a node in the IPv6 pod range', { address: 'fd00:10::5', config: V6 }, '!address-in-cluster-range'],
  ["a node in a KubeNetworkConfig's range", [{ ...NEW_NETWORK, podSubnets: ['192.0.0.0/16'] }], '!address-in-cluster-range'],
  ['an endpoint in the service range', [set('cluster.controlPlane.endpoint', 'https://10.96.5.5:6443')], '!cluster-range-hides-network'],
  ['ranges that overlap', [pods('10.0.0.0/8')], 'cluster-ranges-overlap'],
  ['two IPv4 service ranges', [services('10.96.0.0/16', '10.97.0.0/16')], '!cluster-range-unusable'],
  ["a pod range below one node's block", [pods('10.244.0.0/25')], '!cluster-range-unusable'],
  ['a pod range with fewer blocks than nodes', { config: [pods('10.244.0.0/24')], others: { w1: {} } }, '!cluster-range-unusable'],
  ['that range, with smaller blocks', { config: [pods('10.244.0.0/24'), set('cluster.controllerManager.extraArgs', { 'node-cidr-mask-size': 26 })], others: { w1: {} } }, ''],
  ['an IPv6 pod range of too many blocks', [pods('10.244.0.0/16', 'fd00::/32'), services('10.96.0.0/12', 'fd01::/112')], '!cluster-range-unusable'],
  ['a large service range before 1.33', [services('10.0.0.0/9'), set('cluster.apiServer.image', 'a:v1.32.1'), set('machine.kubelet.image', 'k:v1.32.1')], '!cluster-range-unusable'],
  ['ranges in different orders', [pods('fd00::/56', '10.244.0.0/16'), services('10.96.0.0/12', 'fd01::/112')], 'cluster-range-families'],

  ['a filter of exclusions only', [filter('!10.0.0.0/8')], '!kubelet-no-address'],
  ['a filter that admits and then excludes', [...STATIC, filter('0.0.0.0/0', '!192.0.2.11')], '!kubelet-no-address'],
  ['a filter that excludes and then admits', [...STATIC, filter('!192.0.2.0/24', '0.0.0.0/0')], ''],
  ['a filter for another subnet, on DHCP', [filter('198.51.100.0/24')], 'kubelet-no-address'],
  ['that filter, on a machine with no such address', onMachine(filter('198.51.100.0/24')), '!kubelet-no-address'],
  ['that filter, on a machine with one', { config: [filter('198.51.100.0/24')], machine: machine(link('eth1', { addresses: ['198.51.100.4/24'] })) }, ''],
  ["a KubeNodeConfig's filter", [...STATIC, { kind: 'KubeNodeConfig', nodeIP: { validSubnets: ['10.1.0.0/16'] } }], '!kubelet-no-address'],
  ['an IPv6 node with IPv4 ranges', { address: '2001:db8::11', config: [DNS, interfaces({ interface: 'eth0', addresses: ['2001:db8::11/64'] })] }, '!kubelet-no-address'],
  ['an IPv6 node with IPv6 ranges', { address: '2001:db8::11', config: V6 }, ''],
  ['etcd advertised elsewhere', [...STATIC, set('cluster.etcd.advertisedSubnets', ['10.1.0.0/16'])], '!etcd-no-address'],
  ['etcd that listens where it is not advertised', [interfaces({ interface: 'eth1', addresses: ['10.1.0.2/24'] }), set('cluster.etcd', { advertisedSubnets: ['192.0.2.0/24'], listenSubnets: ['10.1.0.0/24'] })], '!etcd-no-address'],

  ['a dummy link', [{ kind: 'DummyLinkConfig', name: 'dummy0' }], '!default-dhcp-ended'],
  ['DHCP on a VLAN only', [VLAN, { kind: 'DHCPv4Config', name: 'eth0.7' }], '!default-dhcp-ended'],
  ['DHCPv6 only', [{ kind: 'DHCPv6Config', name: 'eth0' }], '!default-dhcp-ended'],
  ['a VLAN, and DHCP on its parent', [VLAN, { kind: 'DHCPv4Config', name: 'eth0' }], ''],
  ['DHCP on the wrong card', onMachine({ kind: 'DHCPv4Config', name: 'eth1' }), '!default-dhcp-ended'],
  ['DHCP on a bond of the right card', onMachine({ kind: 'BondConfig', name: 'bond0', links: ['enp0s18', 'eth1'] }, { kind: 'DHCPv4Config', name: 'bond0' }), ''],
  ['DHCP on an alias', onMachine({ kind: 'LinkAliasConfig', name: 'net%d' }, { kind: 'DHCPv4Config', name: 'net0' }), ''],
  ['a link document in a container', { config: [VLAN], platform: 'container' }, ''],
  ['an MTU and no DHCP', [interfaces({ interface: 'eth0', mtu: 9000 })], '!link-loses-address'],
  ['that, on the second card of a machine', onMachine(interfaces({ interface: 'eth1', mtu: 9000 })), ''],
  ['a VLAN whose parent has no DHCP', onMachine(interfaces({ interface: 'eth0', vlans: [{ vlanId: 7, dhcp: true }] })), '!link-loses-address'],
  ['the ignored card', onMachine(interfaces({ interface: 'eth0', ignore: true })), '!link-loses-address'],
  ['a second card for storage', [interfaces({ interface: 'eth1', addresses: ['10.1.0.2/24'] })], ''],
  ['a static address that is not the declared one', [interfaces({ interface: 'eth0', addresses: ['192.0.2.99/24'] })], '!link-loses-address'],
  ['the address on a missing link', onMachine(DNS, interfaces({ interface: 'ens3', ...FIXED })), '!link-not-on-machine'],
  ['a VIP on a missing link', onMachine({ kind: 'Layer2VIPConfig', name: '192.0.2.10', link: 'ens3' }), '!link-not-on-machine'],
  ['a spare link that is missing', onMachine(interfaces({ interface: 'eth7', dhcp: true })), 'link-not-on-machine'],
  ['a selector that matches nothing', onMachine(DNS, interfaces({ deviceSelector: { driver: 'igc' }, ...FIXED })), '!link-not-on-machine'],
  ['a selector with a wildcard', onMachine(DNS, interfaces({ deviceSelector: { hardwareAddr: '52:*:00' }, ...FIXED })), ''],
  ['a bond of missing ports', onMachine(DNS, interfaces({ interface: 'bond0', bond: { interfaces: ['a1', 'a2'] }, ...FIXED })), '!link-not-on-machine'],
  ['a bond with one port missing', onMachine(DNS, interfaces({ interface: 'bond0', bond: { interfaces: ['eth0', 'a2'] }, ...FIXED })), 'link-not-on-machine'],
  ['a VLAN on a missing parent', onMachine({ ...VLAN, parent: 'ens3', addresses: [{ address: '192.0.2.11/24' }], routes: [{ gateway: '192.0.2.1' }] }, DNS), '!link-not-on-machine'],
  ['names that the install changes', onMachine(DNS, interfaces({ interface: 'eth5', ...FIXED }), set('machine.install.extraKernelArgs', ['net.ifnames=0'])), ''],
  ['a MAC in capitals', [DNS, interfaces({ deviceSelector: { hardwareAddr: 'AA:BB:CC:00:00:01' }, ...FIXED })], '!selector-mac-spelling'],
  ['the address on every card', onMachine(DNS, interfaces({ deviceSelector: { physical: true }, ...FIXED })), '!address-on-wrong-link'],
  ['the address on a card with no cable', { config: [DNS, interfaces({ interface: 'eth1', ...FIXED })], machine: machine(link('eth1', { carrier: false })) }, '!address-on-wrong-link'],
  ['a VIP on the one cabled card', { config: UPLINK, machine: machine(link('eth1', { carrier: false })) }, ''],
  ['a VIP on whichever card is cabled, with two', onMachine(...UPLINK), '!link-unclear'],
  ["DHCP beside the platform's address", { config: [{ kind: 'DHCPv4Config', name: 'eth0' }], machine: { ...machine(), links: machine().links.map((it) => ({ ...it, staticByPlatform: true })) } }, 'dhcp-on-static-link'],
  ['the plain installer under SecureBoot', installing('ghcr.io/siderolabs/installer', 'metal', true), '!installer-not-secureboot'],
  ['the signed installer under SecureBoot', installing(`factory.talos.dev/installer-secureboot/${'a'.repeat(64)}`, 'metal', true), ''],
  ["an installer of one's own under SecureBoot", installing('example.com/talos', 'aws', true), ''],
  ['the metal installer in a cloud', installing(`factory.talos.dev/metal-installer/${'a'.repeat(64)}`, 'nocloud', false), '!installer-of-other-platform'],
  ['the address on a link that is down', [{ kind: 'LinkConfig', name: 'eth0', up: false, addresses: [{ address: '192.0.2.11/24' }] }], '!default-dhcp-ended !address-link-down'],

  ['a static address', STATIC, ''],
  ['that, with no nameservers', STATIC.slice(1), 'no-nameservers'],
  ['that, with a ResolverConfig', [...STATIC.slice(1), { kind: 'ResolverConfig', nameservers: [{ address: '192.0.2.53' }] }], ''],
  ['that, with no route', [DNS, interfaces({ interface: 'eth0', addresses: FIXED.addresses })], 'no-default-route'],
  ['that, with too long a prefix', [DNS, interfaces({ interface: 'eth0', ...FIXED, addresses: ['192.0.2.11/32'] })], '!gateway-unreachable'],
  ['that, with a VIP elsewhere', [...STATIC, { kind: 'Layer2VIPConfig', name: '198.51.100.1', link: 'eth0' }], '!vip-outside-subnet'],
  ["a worker with cp1's address", worker(interfaces({ interface: 'eth0', dhcp: true, addresses: FIXED.addresses })), '!duplicate-address'],
  ['an anycast address on each node', { config: [interfaces({ interface: 'lo', addresses: ['10.9.9.9/32'] })], ...worker(interfaces({ interface: 'lo', addresses: ['10.9.9.9/32'] })) }, ''],
  ['a firewall with no way in', [BLOCK], '!firewall-blocks-talos-api'],
  ['a firewall that forgets trustd', { config: [BLOCK, open([50000, 6443])], others: { w1: {} } }, '!firewall-blocks-cluster'],
  ['a firewall rule for another subnet', { config: [open(['2379-2380'], '10.0.0.0/8')], others: { cp2: {} } }, '!firewall-blocks-cluster'],
  ['a whole firewall', { config: [BLOCK, open(['50000-50001', 6443, '2379-2380', 10250]), open([4789], undefined, 'udp')], others: { cp2: {}, w1: {} } }, ''],

  ['a file created in /etc', [files(file('create', '/etc/motd'))], '!file-outside-var'],
  ['a file created in /variable', [files(file('create', '/variable/x'))], '!file-outside-var'],
  ['the files that Talos takes', [files(file('create', '/etc/cri/conf.d/20-customization.part'), file('create', '/etc/kubernetes/manifests/a.yaml'), file('overwrite', '/etc/nfsmount.conf'), file('create', '/var/a'), file('append', '/var/a'))], ''],
  ['a file with no op', [files({ path: '/var/a' })], '!file-operation'],
  ['a file overwritten in an empty /var', onMachine(files(file('overwrite', '/var/a'))), '!file-operation'],
  ['a disk mounted at /data', [set('machine.disks', [{ partitions: [{ mountpoint: '/data' }] }])], '!mount-outside-var'],
  ['a path for a manifest', [set('cluster.inlineManifests', [{ name: 'a', contents: './a.yaml' }])], '!inline-manifest-unreadable'],
  ["a chart's values for a manifest", [{ kind: 'KubeInlineManifestConfig', name: 'a', manifest: 'ipam: {}' }], '!inline-manifest-unreadable'],
  ['a manifest with empty documents', [set('cluster.inlineManifests', [{ name: 'a', contents: `---\n# a\n---\n${object('Namespace')}---\n` }])], ''],
  ["a bad effect in the kubelet's config", [set('machine.kubelet.extraConfig.registerWithTaints', [{ effect: 'Never' }])], '!kubelet-taint'],
  ['a role label for the kubelet', worker(kubelet({ 'node-labels': `a=b,${ROLE}=` })), '!kubelet-label'],
  ['that, as a list in a KubeletConfig', [{ kind: 'KubeletConfig', extraArgs: { 'node-labels': ['a=b', 'x.k8s.io/y=z'] } }], '!kubelet-label'],
  ['a label in quotes', worker(kubelet({ 'node-labels': 'a=""' })), '!kubelet-label'],
  ["a kubelet's own labels", worker(kubelet({ 'node-labels': 'node.kubernetes.io/pool=a,topology.kubernetes.io/zone=b,notk8s.io/c=' })), ''],
  ['a taint with a misspelt effect', worker(kubelet({ 'register-with-taints': 'a=b:noschedule' })), '!kubelet-taint'],
  ["a role in a worker's labels", worker(set('machine.nodeLabels', { [ROLE]: '' })), '!worker-label'],
  ["a role in a control plane's labels", [set('machine.nodeLabels', { [ROLE]: '' })], ''],
  ["a worker's taint", worker(set('machine.nodeTaints', { db: 'NoSchedule' })), 'worker-taint'],
  ['that, also at registration', worker(set('machine.nodeTaints', { db: 'NoSchedule' }), set('machine.kubelet.extraConfig.registerWithTaints', [{ key: 'db' }])), ''],
  ['a sysctl that the kubelet guards', [set('machine.sysctls', { 'vm.overcommit_memory': 2 })], '!kubelet-sysctl'],
  ['that sysctl, at its value', [{ kind: 'SysctlConfig', params: { 'vm.overcommit_memory': '1' } }], ''],
  ["an argument of Talos's own", [set('cluster.etcd.extraArgs', { 'listen-client-urls': 'x' })], '!reserved-argument'],
  ['that, in a document', [{ kind: 'KubeAPIServerConfig', extraArgs: { 'etcd-servers': 'x' } }], '!reserved-argument !document-missing'],
  ["that, in a worker's unused section", worker(set('cluster.apiServer.extraArgs', { 'etcd-servers': 'x' })), 'worker-ignores'],
  ['an argument with dashes', [kubelet({ '--max-pods': 200 })], '!malformed-argument'],
  ['an argument that is gone', [set('cluster.apiServer.extraArgs', { 'cloud-provider': 'external' })], '!removed-argument'],
  ['a namespace exempted twice', [podSecurity({ exemptions: { namespaces: ['kube-system', 'a', 'kube-system'] } })], '!pod-security-exemption'],
  ['a runtime class exempted twice, in a document', [{ kind: 'KubeAdmissionControlConfig', name: 'PodSecurity', configuration: { exemptions: { runtimeClasses: ['a', 'a'] } } }], '!pod-security-exemption'],
  ['a wildcard for namespaces', [podSecurity({ exemptions: { namespaces: ['team-*'] } })], '!pod-security-exemption'],
  ['a level that is none', [podSecurity({ defaults: { enforce: 'Privileged' } })], '!pod-security-default'],

  ['a patch with another disk', rendered(set('machine.install.disk', '/dev/sdb')), '!patch-overrides-disk'],
  ['a patch with a second hostname', rendered({ kind: 'HostnameConfig', hostname: 'cp1' }), '!patch-sets-hostname'],
  ['a patch with another hostname', rendered(set('machine.network.hostname', 'a')), 'hostname-differs'],
  ['a patch with another endpoint', rendered(set('cluster.controlPlane.endpoint', OLD)), '!patch-overrides-cluster'],
  ['a patch with another endpoint for a worker', { others: { w1: rendered(set('cluster.controlPlane.endpoint', OLD)) } }, '!patch-overrides-file'],
  ['a patch with the same endpoint', rendered(set('cluster.controlPlane.endpoint', `${ENDPOINT}/`)), ''],
  ['a patch with another name', rendered({ kind: 'KubeClusterConfig', clusterName: 'other' }), '!patch-overrides-cluster'],
  ['a patch with another kubelet', rendered(set('machine.kubelet.image', 'k:v1.33.0')), '!patch-overrides-file'],
  ['a patch with a mirror of the kubelet', rendered(set('machine.kubelet.image', 'mirror.example.com/k:v1.34.3-fat')), ''],
  ['a patch that drops the schematic', { file: { installer: 'abc123' } }, '!patch-overrides-file'],
  ['a patch that drops the VIP', { file: { vip: '192.0.2.10', namesLink: true } }, '!patch-overrides-file'],
  ['a patch that drops the nameservers', { file: { nameservers: ['192.0.2.53'] } }, '!patch-overrides-file'],
  ['a patch with an older installer', rendered(set('machine.install.image', 'i:v1.11.0')), 'installer-version'],
  ['a patch with another API port', rendered(set('cluster.controlPlane.localAPIServerPort', 443)), 'endpoint-port'],
  ['a gateway in another subnet', { file: { isGatewayOffLink: true } }, 'gateway-outside-subnet'],
  ['a static address on no named link', { config: STATIC, file: { isStatic: true } }, 'link-not-named'],
  ["patches beside another tool's config", { declared: { isOfBundle: true, hasSharedPatches: true, rendered: undefined } }, 'patches-ignored'],
  ['a variable', rendered(set('machine.certSANs', ['${SAN}'])), '!patch-template certificate-name'],
  ['a Go template', rendered(set('machine.nodeLabels', { a: '{{ .Data.zone }}' })), '!patch-template'],
  ['a reference for vals', rendered({ kind: 'RegistryAuthConfig', username: 'a', password: 'ref+vault://a/b' }), '!patch-template'],
  ["a script's own variables", rendered(files({ ...file('create', '/var/a'), content: '${HOME} {{ x }}' })), ''],

  ['a CNI that dials KubePrism', { config: [NO_FLANNEL, NO_PROXY], manifest: DIALS }, ''],
  ['that, with KubePrism off', { config: [NO_FLANNEL, NO_PRISM], manifest: DIALS }, '!kubeprism-off'],
  ['that, with KubePrism off on a worker', { config: [NO_FLANNEL], manifest: DIALS, ...worker(NO_PRISM) }, '!kubeprism-off'],
  ['that, with KubePrism on another port', { config: [NO_FLANNEL, { kind: 'KubePrismConfig', port: 7446 }], manifest: DIALS }, '!kubeprism-off'],
  ['that, inline', [NO_FLANNEL, NO_PRISM, set('cluster.inlineManifests', [{ contents: `${object('DaemonSet')}${DIALS}` }])], '!kubeprism-off'],
  ['that, from a ConfigMap', { config: [NO_PRISM], manifest: 'KUBERNETES_SERVICE_HOST: 127.0.0.1\nKUBERNETES_SERVICE_PORT: "7445"' }, '!kubeprism-off'],
  ['Flannel with no kube-proxy', [{ kind: 'KubeProxyConfig', enabled: false }], 'no-kube-proxy'],
  ['a CNI that does not replace kube-proxy', { config: [NO_FLANNEL, NO_PROXY], manifest: `${DIALS}kube-proxy-replacement: "false"` }, 'no-kube-proxy'],
  ['a CNI that needs the Service that it serves', { config: [NO_FLANNEL, NO_PROXY], manifest: CILIUM }, 'no-kube-proxy'],
  ['Flannel patched away', { config: [NO_FLANNEL], file: {}, cluster: { declaredCni: 'default' } }, 'no-cni'],
  ['no Flannel, as the file says', { config: [NO_FLANNEL], file: {}, cluster: { declaredCni: 'none' } }, ''],
  ['no Flannel, and only a namespace inline', { config: [NO_FLANNEL, set('cluster.inlineManifests', [{ contents: object('Namespace') }])], file: {}, cluster: { declaredCni: 'default' } }, 'no-cni'],
  ['no Flannel, and an installer inline', { config: [NO_FLANNEL, set('cluster.inlineManifests', [{ contents: object('Job') }])], file: {}, cluster: { declaredCni: 'default' } }, ''],
  ['a CNI from a URL beside the manifest', { config: [set('cluster.network.cni', { name: 'custom', urls: ['https://example.com/a'] })], manifest: CILIUM }, '!two-cnis'],
  ['no scheduler anywhere', [set('machine.controlPlane.scheduler.disabled', true)], 'component-off'],
  ['no scheduler on one of two', { config: [{ kind: 'KubeSchedulerConfig', enabled: false }], others: { cp2: {} } }, ''],
  ["Flannel beside Cilium's DaemonSet", { cluster: { cniDaemonSet: 'kube-system/cilium' } }, '!two-cnis'],
  ['Flannel under Multus', { cluster: { cniDaemonSet: 'kube-system/kube-multus-ds' } }, ''],
  ['Flannel on one control plane of two', { others: { cp2: { config: [NO_FLANNEL] } } }, '!two-cnis'],
  ['Flannel, which the other control plane does not run yet', { others: { cp2: { liveCnis: [] } } }, '!two-cnis'],
  ['Calico from a URL beside Cilium', { config: [NO_FLANNEL, set('cluster.extraManifests', ['https://example.com/calico.yaml'])], manifest: CILIUM }, '!two-cnis'],
  ['Flannel beside Cilium', { manifest: CILIUM }, '!two-cnis'],
  ['a CNI that loads modules', { config: [NO_FLANNEL], manifest: `${CILIUM}add:\n  - SYS_MODULE\n` }, 'cni-loads-modules'],
  ['two control planes', { cluster: { controlPlaneCount: 2 } }, 'even-control-planes'],
  ['a service range for the control planes alone', { config: [services('10.43.0.0/16')], others: { w1: {} } }, 'cluster-settings-differ'],
  ['a kubelet ahead of the API server', worker(set('machine.kubelet.image', 'k:v1.35.0')), 'kubelet-version-skew'],
  ['a new endpoint for a running cluster', { liveEndpoint: OLD }, '!endpoint-changed'],
  ['that, with an issuer of its own', { liveEndpoint: OLD, config: [set('cluster.apiServer.extraArgs', { 'service-account-issuer': OLD })] }, ''],
  ['that, half done', { liveEndpoint: OLD, others: { cp2: { liveEndpoint: ENDPOINT } } }, ''],
  ['that, on one of three', { liveEndpoint: OLD, others: { cp2: { liveEndpoint: ENDPOINT }, cp3: { liveEndpoint: OLD } } }, '!endpoint-changed'],

  ['a mesh', meshed(), ''],
  ['a mesh in the pod range', meshed(pods('10.210.0.0/17')), '!mesh-range-overlap'],
  ['a second wg0', meshed(interfaces({ interface: 'wg0' })), '!mesh-link-taken'],
  ['a filter that admits the mesh too', meshed({ kind: 'KubeNodeConfig', nodeIP: { validSubnets: ['0.0.0.0/0'] } }), '!mesh-address-filter'],
  ["the mesh's filters patched away", { ...meshed(), file: {} }, '!mesh-filter-removed'],
  ['KubeSpan patched away', { cluster: { mesh: { type: 'kubespan', clusterTraffic: false } } }, '!mesh-kubespan-off'],
];
