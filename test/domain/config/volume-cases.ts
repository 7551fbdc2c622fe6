import { matchDiskExpression } from '../../../src/adapters/talos/disk-expression.js';
import type { Observed } from '../../../src/domain/config/rules/rule.js';
import { type Disk, diskSchema } from '../../../src/domain/preflight/disks.js';
import { type Case, machine, type Row, set } from './rules-support.js';

/** `partitions` are sizes in GB by label. */
export function disk(name: string, gigabytes: number, partitions: Record<string, number> = {}, fields = {}): Disk {
  const volumes = Object.entries(partitions).map(([label, size]) => ({
    label,
    filesystem: 'xfs',
    sizeBytes: size * 1e9,
  }));
  return {
    ...diskSchema.parse({ dev_path: `/dev/${name}`, size: gigabytes * 1e9, transport: 'sata', ...fields }),
    contents: { holds: volumes.length > 0 ? 'data' : 'nothing', volumes },
  };
}

/** Talos is installed on /dev/sda. */
export function onDisks(disks: Disk[], config: object[], fields: Partial<Observed> = {}): Case {
  const erased = fields.isNew ?? true;
  const storage = { disks, systemDisk: '/dev/sda', erased, matches: matchDiskExpression };
  return { config, machine: { ...machine(), installs: erased, storage, ...fields } };
}

export function volume(name: string, match: string, sizes: object = { minSize: '10GB' }, fields = {}): object {
  const kind = name === name.toUpperCase() ? 'VolumeConfig' : 'UserVolumeConfig';
  return { kind, name, provisioning: { diskSelector: { match }, ...sizes }, ...fields };
}

const whole = (match: string): object => volume('data', match, {}, { volumeType: 'disk' });
const ephemeral = (maxSize: string): object => volume('EPHEMERAL', 'system_disk', { maxSize });
const encrypted = (...keys: object[]): object[] => [set('machine.systemDiskEncryption.state.keys', keys)];
const ONE = [disk('loop0', 1, {}, { readonly: true }), disk('sda', 100)];
const TWO = [...ONE, disk('sdb', 500)];
const DATA = volume('data', 'system_disk');
const RUNNING = { isNew: false };
const SIGNED = set('machine.install.image', `factory.talos.dev/metal-installer-secureboot/${'a'.repeat(64)}:v1.12.6`);

// prettier-ignore
export const VOLUME_CASES: Row[] = [
  ['no volume but EPHEMERAL', onDisks(ONE, []), ''],
  ['EPHEMERAL on a disk that is not there', onDisks(TWO, [volume('EPHEMERAL', "disk.dev_path == '/dev/vdc'")]), '!volume-no-disk'],
  ['EPHEMERAL on the second disk', onDisks(TWO, [volume('EPHEMERAL', '!system_disk && disk.size > 200u * GB'), DATA]), ''],
  ['EPHEMERAL that the node has already', onDisks([disk('sda', 100, { EPHEMERAL: 97 })], [volume('EPHEMERAL', '!system_disk')], RUNNING), ''],
  ['EPHEMERAL that is larger than its disk', onDisks(ONE, [volume('EPHEMERAL', 'system_disk', { minSize: '99GB' })]), '!volume-no-room'],
  ['EPHEMERAL on a full disk', onDisks([...ONE, disk('sdb', 500, { old: 500 })], [volume('EPHEMERAL', '!system_disk')]), '!volume-no-room'],
  ['a selector that cannot be evaluated', onDisks(ONE, [volume('EPHEMERAL', 'disk.later == 1')]), ''],
  ['a user volume with only a read-only disk to go on', onDisks(ONE, [volume('data', '!system_disk')]), 'volume-no-disk'],
  ['a user volume on an array that Talos makes', onDisks(TWO, [volume('data', 'disk.dev_path == "/dev/md0"'), { kind: 'RAIDArrayConfig', name: 'a' }]), ''],
  ['a user volume in a container', { config: [DATA], platform: 'container' }, 'volume-no-disk'],
  ['machine.disks with a device that is not there', onDisks(TWO, [set('machine.disks', [{ device: '/dev/sdc' }])]), '!volume-no-disk'],
  ['machine.disks by a link', onDisks([...ONE, disk('sdb', 9, {}, { symlinks: ['/dev/disk/by-id/a'] })], [set('machine.disks', [{ device: '/dev/disk/by-id/a' }])]), ''],
  ['a user volume behind an EPHEMERAL with no limit', onDisks(ONE, [DATA]), '!volume-no-room'],
  ['that, from the file alone', { config: [DATA], file: {} }, 'volume-no-room'],
  ['that, on a running node', onDisks([disk('sda', 100, { EPHEMERAL: 99 })], [DATA], RUNNING), 'volume-no-room'],
  ['that, where the volume exists', onDisks([disk('sda', 100, { EPHEMERAL: 49, 'u-data': 50 })], [DATA], RUNNING), ''],
  ['that, where an earlier volume is erased by the install', onDisks([disk('sda', 100, { 'u-data': 50 })], [DATA]), '!volume-no-room'],
  ['a user volume behind a limited EPHEMERAL', onDisks(ONE, [ephemeral('50GiB'), DATA]), ''],
  ['one behind a share of the disk', onDisks(ONE, [ephemeral('80%'), DATA]), ''],
  ['one behind an EPHEMERAL that leaves too little', onDisks(ONE, [ephemeral('-5GB'), DATA]), '!volume-no-room'],
  ['two volumes with no limit on one disk', onDisks(TWO, [volume('a', '!system_disk'), volume('b', '!system_disk')]), '!volume-no-room'],
  ['the same with a limit on the second', onDisks(TWO, [volume('a', '!system_disk'), volume('b', '!system_disk', { maxSize: '1GB' })]), ''],
  ['a volume on the first disk that has room', onDisks(TWO, [volume('data', 'disk.transport == "sata"')]), ''],
  ['a whole disk', onDisks(TWO, [whole('disk.size > 200u * GB')]), ''],
  ['a whole disk of two', onDisks(TWO, [whole('disk.size > 50u * GB')]), 'volume-whole-disk'],
  ['a whole disk with partitions', onDisks([...ONE, disk('sdb', 500, { a: 1, b: 1 })], [whole('disk.size > 200u * GB')]), 'volume-whole-disk'],
  ['a whole disk by system_disk', [whole('!system_disk')], 'volume-whole-disk'],
  ['a TPM key with the plain installer', onDisks(ONE, encrypted({ tpm: {} })), '!volume-key-unusable'],
  ['that, beside a key that works', onDisks(ONE, encrypted({ tpm: {} }, { static: {} })), 'volume-key-unusable'],
  ["a TPM key with SecureBoot's installer", onDisks(ONE, [SIGNED, ...encrypted({ tpm: {} })], { secureBoot: false }), ''],
  ['one that asks for SecureBoot, which is off', onDisks(ONE, [SIGNED, ...encrypted({ tpm: { checkSecurebootStatusOnEnroll: true } })], { secureBoot: false }), '!volume-key-unusable'],
  ['a key from a UUID of zeros', onDisks(ONE, encrypted({ nodeID: {} }), { uuid: '00000000-0000-0000-0000-d05099a1b2c3' }), '!volume-key-unusable'],
  ['a key from no UUID', onDisks(ONE, encrypted({ nodeID: {} })), '!volume-key-unusable'],
  ['a key from a real UUID', onDisks(ONE, encrypted({ nodeID: {} }), { uuid: '4c4c4544-0042-3510-8052-b4c04f4e4d32' }), ''],
];
