import { describe, expect, test } from '@jest/globals';
import { type ChangeInput, judgeChange, type Judgement } from '../../../src/domain/roll/change.js';

const node = { name: 'cp1', address: '192.0.2.1', mode: 'auto' } as const;
type Config = { machine?: object; cluster?: object } | { kind: string };

function documentsOf(parts: Config[]): unknown[] {
  const { machine = {}, cluster = {} } = Object.assign({}, ...parts.filter((it) => !('kind' in it)));
  return [{ machine: { type: 'controlplane', ...machine }, cluster }, ...parts.filter((it) => 'kind' in it)];
}

function judge(live: Config[], pinned: Config[], more: Partial<ChangeInput> = {}): Judgement {
  const configs = { live: documentsOf(live), pinned: documentsOf(pinned) };
  return judgeChange({ node, ...configs, talosVersion: 'v1.13.9', onMesh: false, ...more });
}

/** The effect, or what the refusal says. */
function verdictOf(...args: Parameters<typeof judge>): string {
  const { effect, problems } = judge(...args);
  return problems.map(({ message, next }) => `${message} ${next}`).join() || effect;
}

type Row = [title: string, live: Config[], pinned: Config[], verdict: RegExp, more?: Partial<ChangeInput>];
function check(rows: Row[]): void {
  for (const [title, live, pinned, verdict, more] of rows)
    test(`${title}`, () => expect(verdictOf(live, pinned, more)).toMatch(verdict));
}

const [LIVE, TRY, REBOOT] = [/^live$/, /^try$/, /^reboot$/];
const doc = (kind: string, name: string, fields: object = {}): Config => ({ kind, name, ...fields }) as Config;

// prettier-ignore
describe('a volume that exists', () => {
  const [nodeId, phrase] = [{ slot: 0, nodeID: {} }, { slot: 1, static: { passphrase: 'a' } }];
  const luks = (...keys: object[]) => ({ provider: 'luks2', keys });
  const old = (volume: string, ...keys: object[]) => ({ machine: { systemDiskEncryption: { [volume]: luks(...keys) } } });
  const system = (fields: object, name = 'EPHEMERAL') => doc('VolumeConfig', name, fields);
  const user = (provisioning: object = {}, fields: object = {}, kind = 'UserVolumeConfig') =>
    doc(kind, 'data', { provisioning: { diskSelector: { match: 'system_disk' }, maxSize: '10GiB', ...provisioning }, ...fields });
  const capped = (maxSize: string) => system({ provisioning: { maxSize } });
  const disk = (size: string) => ({ machine: { disks: [{ device: '/dev/sdb', partitions: [{ size, mountpoint: '/var/a' }] }] } });
  const having = (label: string, holds: string) => ({ partitions: [{ label: 'STATE', holds: 'xfs' }, { label, holds }] });
  const encryption = luks(nodeId);
  check([
    ['is not encrypted by v1alpha1', [], [old('ephemeral', nodeId)], /EPHEMERAL.*encryption on.*firstboot replace cp1/],
    ['is not encrypted by a document', [], [system({ encryption }, 'STATE')], /STATE.*encryption on.*firstboot replace cp1/],
    ['is not decrypted, even at a later boot', [old('state', nodeId)], [], /encryption off/, { node: { ...node, mode: 'staged' } }],
    ['may move to the other spelling', [old('ephemeral', nodeId)], [system({ encryption })], REBOOT],
    ['gains a key at a boot', [system({ encryption })], [system({ encryption: luks(nodeId, phrase) })], REBOOT],
    ['drops a key at a boot', [user({}, { encryption: luks(nodeId, phrase) })], [user({}, { encryption: luks(phrase) })], REBOOT],
    ['keeps one key', [old('state', nodeId)], [old('state', phrase)], /keep none of the keys.*another slot/],
    ['does not lock its only key to STATE', [system({ encryption })], [system({ encryption: luks({ ...nodeId, lockToState: true }) })], /keep none/],
    ['keeps its cipher', [system({ encryption })], [system({ encryption: { ...encryption, keySize: 256 } })], /formats a volume only once/],
    ['is not capped', [], [capped('40GiB')], /resize it.*firstboot replace cp1/],
    ['does not shrink', [capped('40GiB')], [capped('40GB')], /resize it/],
    ['may have its size spelled anew', [capped('1GiB')], [capped('1024 MiB')], LIVE],
    ['grows at a boot', [capped('40GiB')], [capped('1TB')], REBOOT],
    ['does not grow into its neighbour', [capped('40GiB'), user()], [capped('1TB'), user()], /u-data lies behind it/],
    ['grows only when told to', [user()], [user({ maxSize: '20GiB' })], /resize it.*wipe disk <device> --drop-partition/],
    ['grows when told to', [user()], [user({ maxSize: '20GiB', grow: true })], REBOOT],
    ['does not move', [user()], [user({ diskSelector: { match: '!system_disk' } })], /moves no volume/],
    ['keeps its file system', [user()], [user({}, { filesystem: { type: 'ext4' } })], /file system/],
    ['is refused if raw', [user({}, {}, 'RawVolumeConfig')], [user({}, { encryption }, 'RawVolumeConfig')], /r-data.*encryption on/],
    ['is refused if swap', [user({}, {}, 'SwapVolumeConfig')], [user({ maxSize: '1GiB' }, {}, 'SwapVolumeConfig')], /s-data.*resize/],
    ['is refused in machine.disks', [disk('1GB')], [disk('2GB')], /sdb-1.*resize/],
    ['stays a folder', [], [system({ provisioning: { maxSize: '8GiB' } }, 'ETCD')], /directory into a partition.*replace cp1/],
    ['may be dropped', [user()], [], LIVE],
    ['is not one that is new', [], [user({}, { encryption })], LIVE],
    ['is not one that Talos never made', [user({ minSize: '9TB' })], [user({ maxSize: '1GB' })], LIVE, having('EPHEMERAL', 'xfs')],
    ['is found on the disk when it is declared again', [], [user({}, { encryption })], /encryption on/, having('u-data', 'xfs')],
    ['may go back to what the disk holds', [system({ encryption })], [], LIVE, having('EPHEMERAL', 'xfs')],
    ["is not a container's", [], [capped('40GiB')], LIVE, { platform: 'container' }],
  ]);
});

// prettier-ignore
describe('a change to the network', () => {
  const mtu = { machine: { network: { interfaces: [{ interface: 'eth0', dhcp: true, mtu: 9000 }] } } };
  const tunnel = (fields: object, address = '10.9.0.1/24') => doc('WireguardConfig', 'wg0', { privateKey: 'a', addresses: [{ address }], ...fields });
  const peers = [{ publicKey: `${'B'.repeat(43)}=` }];
  check([
    ['is tried in v1alpha1', [], [mtu], TRY],
    ['is tried in a document', [doc('LinkConfig', 'eth0')], [doc('LinkConfig', 'eth0', { mtu: 9000 })], TRY],
    ['is tried when a firewall rule goes', [doc('NetworkRuleConfig', 'apid')], [], TRY],
    ["is tried for a link's sysctl", [], [{ machine: { sysctls: { 'net.ipv4.conf.all.rp_filter': '1' } } }], TRY],
    ['is not tried for another sysctl', [], [{ machine: { sysctls: { 'net.core.somaxconn': '1' } } }], LIVE],
    ['is not tried for a hostname or resolvers', [], [{ machine: { network: { hostname: 'a', nameservers: ['192.0.2.53'] } } }, doc('ResolverConfig', '')], LIVE],
    ['is not tried for a mesh peer', [tunnel({})], [tunnel({ peers })], LIVE, { onMesh: true }],
    ['is tried for a peer of the tunnel that the node is reached by', [tunnel({ peers }, '192.0.2.1/24')], [tunnel({}, '192.0.2.1/24')], TRY],
    ['is not tried with a new mesh key', [tunnel({})], [tunnel({ privateKey: 'b', mtu: 1300 })], LIVE, { onMesh: true }],
    ['is held beside a change that needs a reboot', [], [mtu, doc('EnvironmentConfig', 'a')], /network.*needs a reboot \(EnvironmentConfig\/a\).*Make two edits/],
    ['goes with such a change in the mode reboot', [], [mtu, doc('EnvironmentConfig', 'a')], REBOOT, { node: { ...node, mode: 'reboot' } }],
    ['is not tried in the mode no-reboot', [], [mtu], LIVE, { node: { ...node, mode: 'no-reboot' } }],
  ]);
});

// prettier-ignore
describe('what Talos reads at boot', () => {
  const modules = (...list: object[]) => ({ machine: { kernel: { modules: list } } });
  const [plain, tuned] = [{ name: 'kvm' }, { name: 'kvm', parameters: ['nested=1'] }];
  const registry = (fields: object) => ({ machine: { registries: { config: { 'r.example': fields } } } });
  const login = doc('RegistryAuthConfig', 'r.example', { password: 'a' });
  const newer = { talosVersion: 'v1.14.0' };
  check([
    ["is a module's parameter", [modules(plain)], [modules(tuned)], REBOOT],
    ['is that of a module that may be loaded', [], [doc('KernelModuleConfig', 'kvm', tuned)], REBOOT, newer],
    ['is the end of a module', [modules(plain)], [], REBOOT],
    ['is not a new module', [], [modules(plain)], LIVE],
    ['is not a module in the other layout', [modules(tuned)], [doc('KernelModuleConfig', 'kvm', tuned)], LIVE, newer],
    ['is a login in v1alpha1', [], [registry({ auth: { password: 'a' } })], REBOOT],
    ['is a login in a document', [], [login], REBOOT],
    ['is not a login in the other layout', [registry({ auth: { password: 'a' } })], [login], LIVE],
    ['is not a login from Talos 1.14', [], [login], LIVE, newer],
    ["is not a registry's TLS", [], [registry({ tls: { ca: 'a' } })], LIVE],
    ['is where an existing volume is', [doc('ExistingVolumeConfig', 'a', { discovery: 'a' })], [doc('ExistingVolumeConfig', 'a', { discovery: 'b' })], REBOOT],
    ['is named in a mode that cannot reboot', [], [login], /needs a reboot \(a registry login\)/, { node: { ...node, mode: 'no-reboot' } }],
  ]);
});

// prettier-ignore
describe('a running cluster', () => {
  const cni = (name: string, more: object = {}) => ({ cluster: { network: { cni: { name } }, ...more } });
  const inline = (image: string) => ({ inlineManifests: [{ contents: `image: ${image}\npath: /etc/cni` }] });
  const [network, flannel] = [{ kind: 'KubeNetworkConfig' }, { kind: 'KubeFlannelCNIConfig' }];
  check([
    ['does not gain Flannel', [cni('none')], [], /install Flannel.*cni: none/],
    ['does not gain Flannel in the layout of 1.14', [network], [network, flannel], /install Flannel/],
    ['keeps Flannel from one layout to the other', [], [network, flannel], LIVE],
    ['does not gain an inline CNI', [], [cni('flannel', inline('cilium/cilium'))], /install Cilium/],
    ['does not gain a CNI from a URL', [], [cni('flannel', { extraManifests: ['https://example.com/calico.yaml'] })], /install Calico/],
    ['does not lose sight of Flannel', [], [cni('none')], /leaves kube-system\/kube-flannel running/],
    ['may upgrade its inline CNI', [cni('none', inline('cilium:1'))], [cni('none', inline('cilium:2'))], LIVE],
    ['may hand its inline CNI over', [cni('none', inline('cilium:1'))], [cni('none')], LIVE],
    ['may migrate on purpose', [], [cni('none')], LIVE, { acknowledged: ['two-cnis'] }],
  ]);
});
