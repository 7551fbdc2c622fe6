import { type Case, link, machine, type Row, set } from './rules-support.js';

const mirror = (url: string, fields = {}, more = {}): object => ({
  kind: 'RegistryMirrorConfig',
  name: 'docker.io',
  endpoints: [{ url, ...fields }],
  ...more,
});
const oldMirror = (name: string, url: string): object =>
  set('machine.registries.mirrors', { [name]: { endpoints: [url] } });
const tls = (name: string): object => ({ kind: 'RegistryTLSConfig', name, insecureSkipVerify: true });
const login = (name: string, fields: object = { username: 'a' }): object => ({
  kind: 'RegistryAuthConfig',
  name,
  ...fields,
});
const oldCa = (ca: string): object[] => [set('machine.registries.config', { 'r.example.com': { tls: { ca } } })];
const roots = (certificates: string): object[] => [{ kind: 'TrustedRootsConfig', name: 'own', certificates }];
const PEM = '-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n';

const fixed = (name: string, routes: object[] = [{ gateway: '192.0.2.1' }]): object[] => [
  set('machine.network.nameservers', ['192.0.2.53']),
  { kind: 'LinkConfig', name, addresses: [{ address: '192.0.2.11/24' }], routes },
];
const leased = (server: string, ...config: object[]): Case => ({
  config,
  machine: { ...machine(), timeServers: [server] },
});
const ntp = (...servers: string[]): object => ({ kind: 'TimeSyncConfig', ntp: { servers } });
const alias = (match: string, name = 'net0'): object => ({ kind: 'LinkAliasConfig', name, selector: { match } });
const twoCards = (...config: object[]): Case => ({ config, machine: machine(link('eth1')) });

const open = (ports: unknown[], protocol = 'tcp', subnet = '192.0.2.0/24'): object => ({
  kind: 'NetworkRuleConfig',
  name: 'rule',
  portSelector: { ports, protocol },
  ingress: [{ subnet }],
});
const BLOCKING = [
  { kind: 'NetworkDefaultActionConfig', ingress: 'block' },
  open([6443, 10250, '50000-50001', '2379-2380']),
];
const TUNNEL = 'image: quay.io/cilium/cilium:v1\nhostPath: {path: /etc/cni/net.d}\nrouting-mode: "tunnel"\n';
const cilium = (manifest: string, ...rules: object[]): Case => ({
  config: [set('cluster.network.cni.name', 'none'), ...BLOCKING, ...rules],
  manifest,
  others: { w1: {} },
});
const cri = (table: string): object[] => [
  set('machine.files', [
    { op: 'create', path: '/etc/cri/conf.d/20-customization.part', content: `[plugins.${table}]\n` },
  ]),
];
const proxied = (exempt: string): Case => ({
  others: { w1: { config: [set('machine.env', { HTTPS_PROXY: 'http://proxy.example.com', no_proxy: exempt })] } },
});
const ZFS = set('machine.kernel.modules', [{ name: 'zfs' }]);
const ARGUMENTS = [set('machine.install.extraKernelArgs', ['intel_iommu=on'])];

// prettier-ignore
export const HOST_CASES: Row[] = [
  ["a static address that loses DHCP's time server", leased('192.0.2.123', ...fixed('eth0')), '!no-time-server'],
  ['that, with the server named', leased('192.0.2.123', ...fixed('eth0'), ntp('192.0.2.123')), ''],
  ['that, with no wait for the clock', leased('192.0.2.123', ...fixed('eth0'), set('machine.time.bootTimeout', '2m0s')), ''],
  ['that, where DHCP names no time server', leased('time.cloudflare.com', ...fixed('eth0')), ''],
  ["that, with a cloud's time server", { ...leased('169.254.169.123', ...fixed('eth0')), platform: 'aws' }, ''],
  ['a lease that goes on', leased('192.0.2.123'), ''],
  ['a time server beyond every route', [...fixed('eth0', []), ntp('198.51.100.1')], '!time-server-unreachable no-default-route'],
  ['a time server in the subnet', [...fixed('eth0', []), ntp('198.51.100.1', '192.0.2.1')], 'no-default-route'],
  ['time servers of each form', [ntp('a.example.com', '192.0.2.1', '2001:db8::1', '/dev/ptp0')], ''],
  ['two time servers in one entry', [ntp('192.0.2.1, 192.0.2.2')], '!time-server-name'],

  ['an alias of one card', twoCards(alias('mac(link.permanent_addr) == "52:54:00:00:00:00"'), ...fixed('net0')), ''],
  ['an alias of no card', twoCards(alias('glob("00:1b:*", mac(link.permanent_addr))'), ...fixed('net0')), '!link-alias-unmatched'],
  ['an alias of two cards', twoCards(alias("link.driver == 'virtio_net'"), ...fixed('net0')), '!link-alias-unmatched'],
  ['a numbered alias of two cards', twoCards(alias('true', 'net%d'), ...fixed('net0')), ''],
  ['an alias by a MAC address in capitals', [alias('mac(link.hardware_addr) == "52:54:00:AA:00:00"'), ...fixed('net0')], '!link-alias-unmatched'],
  ['an alias of no card that nothing needs', twoCards(alias('link.driver == "igc"')), 'link-alias-unmatched'],
  ['an alias that is not simple', twoCards(alias('link.driver == "igc" || link.mtu > 0'), ...fixed('net0')), ''],

  ["a firewall with no rule for Flannel's tunnel", { config: BLOCKING, others: { w1: {} } }, '!firewall-blocks-cluster'],
  ['one with that rule', { config: [...BLOCKING, open([4789], 'udp')], others: { w1: {} } }, ''],
  ["Flannel's port for Cilium's tunnel", cilium(TUNNEL, open([4789], 'udp')), '!firewall-blocks-cluster'],
  ["Cilium's own", cilium(TUNNEL, open([8472], 'udp')), ''],
  ['Cilium with no tunnel', cilium(TUNNEL.replace('"tunnel"', '"native"')), ''],
  ['a rule over all ports, where the default is to accept', [open(['1-65535'], 'udp')], '!firewall-drops-replies'],
  ['a rule over the node ports', [open(['30000-32767', 50000])], ''],

  ['a proxy for the control planes too', proxied('localhost,.example.com'), 'proxy-for-cluster'],
  ['a proxy with their subnet exempt', proxied('localhost, 192.0.2.0/24'), ''],
  ['a proxy with their address exempt', proxied('192.0.2.11'), ''],
  ["a card's settings under a name that it does not have", twoCards({ kind: 'EthernetConfig', name: 'eno1' }), 'link-not-on-machine'],
  ['usual sysctls', [set('machine.sysctls', { 'net.core.rmem_max': 1, 'net/ipv6/conf/eth0.7/disable_ipv6': 1 }), set('machine.sysfs', { 'devices.system.cpu.cpu0.cpufreq.scaling_governor': 'a' })], ''],
  ['a sysctl by its whole path', [set('machine.sysctls', { '/proc/sys/vm/swappiness': 1 })], 'kernel-parameter-name'],
  ["an extension's module with the plain installer", [ZFS], 'extension-missing'],
  ['that module with a schematic', [ZFS, set('machine.install.image', `factory.talos.dev/installer/${'a'.repeat(64)}:v1.12.6`)], ''],
  ['extensions under machine.install', [set('machine.install.extensions', [{ image: 'a' }])], 'extension-missing'],
  ['kernel arguments on UEFI', { config: ARGUMENTS, machine: { ...machine(), installs: true, bootedWithUki: true } }, 'kernel-arguments-ignored'],
  ['kernel arguments on GRUB', { config: ARGUMENTS, machine: { ...machine(), installs: true, bootedWithUki: false } }, ''],
  ["containerd 1's table", cri('"io.containerd.grpc.v1.cri".containerd'), 'cri-customization-ignored'],
  ["containerd 2's", cri('"io.containerd.cri.v1.images"'), ''],

  ['a mirror with its TLS settings and login', [mirror('https://r.example.com:5000/v2/hub', { overridePath: true }), tls('r.example.com:5000'), login('r.example.com:5000'), login('docker.io')], ''],
  ['a mirror with no scheme', [oldMirror('docker.io', 'r.example.com/hub')], '!registry-endpoint'],
  ['a mirror over HTTP with TLS settings', [mirror('http://r.example.com'), tls('r.example.com')], '!registry-endpoint'],
  ['overridePath with no /v2', [mirror('https://r.example.com/hub', { overridePath: true })], 'registry-endpoint'],
  ['/v2 with no overridePath', [mirror('https://r.example.com/v2/hub')], 'registry-endpoint'],
  ['a mirror of all registries', [oldMirror('*', 'https://r.example.com/v2/')], ''],
  ['a mirror of a path', [oldMirror('ghcr.io/siderolabs', 'https://r.example.com')], 'registry-unmatched'],
  ["a login without the mirror's port", [mirror('https://r.example.com:5000'), login('r.example.com')], 'registry-unmatched'],
  ['TLS settings under the name of what is mirrored', [mirror('https://r.example.com', {}, { skipFallback: true }), tls('docker.io')], 'registry-unmatched'],
  ['TLS settings for all registries', [tls('*')], '!registry-tls-wildcard'],
  ['a login in base64', [login('r.example.com', { auth: btoa('a:b') })], ''],
  ['a login that is only a password', [login('r.example.com', { password: 'b' })], '!registry-login'],
  ['a login that is not in base64', [login('r.example.com', { auth: 'a:b' })], '!registry-login'],
  ['trusted roots', roots(`# own\n${PEM}`), ''],
  ['trusted roots in base64', roots(btoa(PEM)), '!certificate-unreadable'],
  ['trusted roots folded into one line', roots(PEM.replaceAll('\n', ' ')), '!certificate-unreadable'],
  ["a registry's CA in base64", oldCa(btoa(PEM)), ''],
  ['that, twice', oldCa(btoa(btoa(PEM))), '!certificate-unreadable'],
  ["a certificate's names", [set('machine.certSANs', ['*.example.com', '192.0.2.10', '2001:db8::1', '::1'])], ''],
  ['a name with a port', [set('cluster.apiServer.certSANs', ['k8s.example.com:6443'])], 'certificate-name'],
];
