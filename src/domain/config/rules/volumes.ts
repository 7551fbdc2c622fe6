// Volumes against the disks of the machine. The boot waits for a system volume for ever. It goes on without any other,
// and pods then find no storage.
import { describeSize } from '../../preflight/disk-contents.js';
import { describeDisk, type Disk, isDrive } from '../../preflight/disks.js';
import { listOf } from '../../problems.js';
import { type Unmade, unmadeVolumes } from '../provision.js';
import type { VolumeKeys, VolumeSettings } from '../volumes.js';
import { installerOf } from './platform.js';
import { type Fault, PATH, rule, type RuleNode, shown, talosMinorOf, when } from './rule.js';

const titleOf = ({ label }: Pick<VolumeSettings, 'label'>): string =>
  shown(label, /^([A-Z]+|[urs]-[a-z0-9-]{1,34})$/, 'one');
const placeOf = ({ field, value }: VolumeSettings | VolumeKeys): Pick<Fault, 'field' | 'value'> => ({ field, value });
const outcomeOf = ({ system }: VolumeSettings): string =>
  system ? 'so its boot never ends' : 'so Talos does not make it';

function describeDisks(disks: readonly Disk[] = []): string {
  return listOf(disks.filter(isDrive).map(describeDisk), 24);
}

function unmadeOn({ machine, settings }: RuleNode, ...whys: Unmade['why'][]): Unmade[] {
  // An array or a logical volume is a disk that the machine does not have yet.
  if (!machine?.storage || settings.madeDisks.length > 0) return [];
  return unmadeVolumes(settings.volumes, machine.storage).filter(({ why }) => whys.includes(why));
}

const noDisk = rule('volume-no-disk', 'confirm', (node) => {
  const disks = node.machine?.storage?.disks;
  const has = `The machine has ${describeDisks(disks)}`;
  const numbered = node.settings.diskDevices.flatMap((device) =>
    when(disks && !disks.some(({ dev_path: path, symlinks }) => [path, ...symlinks].includes(device.value)), {
      what: `partitions ${shown(device.value, PATH, 'a disk')}, which is not there, so its boot never ends. ${has}`,
      remedy: 'Name one of those, or move the entry to the patches of the nodes that have the disk',
      ...device,
    }),
  );
  const selected = unmadeOn(node, 'no-disk').map(({ volume }) => ({
    what: `has a volume, ${titleOf(volume)}, whose selector matches no disk, ${outcomeOf(volume)}. ${has}`,
    remedy: 'Correct the selector, or move the volume to the patches of the nodes that have the disk',
    ...placeOf(volume),
    // Talos makes it once such a disk is plugged in.
    unsure: !volume.system,
  }));
  const inContainer = node.settings.volumes.flatMap((volume) =>
    when(node.platform === 'container' && !volume.system, {
      what: `has a volume, ${titleOf(volume)}, on a disk, and a container has none`,
      remedy: 'Give it volumeType: directory',
      ...placeOf(volume),
      unsure: true,
    }),
  );
  return [...numbered, ...selected, ...inContainer];
});

const LEAVE_ROOM = 'Give EPHEMERAL a maxSize in a VolumeConfig, or select another disk';

/** What the config alone tells. A node that was installed with a smaller EPHEMERAL has room all the same. */
function crowdedOut({ settings: { volumes }, platform }: RuleNode): Fault[] {
  const onSystemDisk = volumes.filter(({ selector }) => selector === 'system_disk');
  const fills = onSystemDisk.some(({ label, maxSize }) => label === 'EPHEMERAL' && maxSize === undefined);
  return (fills && platform !== 'container' ? onSystemDisk.filter(({ system }) => !system) : []).map((volume) => ({
    what: `puts the volume ${titleOf(volume)} on the system disk, which EPHEMERAL fills first, ${outcomeOf(volume)}`,
    remedy: LEAVE_ROOM,
    ...placeOf(volume),
    unsure: true,
  }));
}

const noRoom = rule('volume-no-room', 'confirm', (node) => {
  const { machine } = node;
  // In a plan, a node without a machine is one that keeps its config.
  if (!machine?.storage) return node.declared ? crowdedOut(node) : [];
  return unmadeOn(node, 'no-room').map(({ volume, disks, room, before }) => {
    const after = before.length > 0 ? ` after ${listOf(before.map(titleOf))}` : '';
    const greedy = before.find(({ maxSize }) => maxSize === undefined);
    return {
      what: `has a volume, ${titleOf(volume)}, that needs ${describeSize(volume.minBytes)}, and ${describeSize(room)} is left on ${describeDisks(disks)}${after}, ${outcomeOf(volume)}`,
      remedy: greedy
        ? `Give ${titleOf(greedy)} a maxSize, or select another disk`
        : 'Make it smaller, wipe what is on that disk, or select another',
      ...placeOf(volume),
      // Room that a first boot gives away is had back only by erasing the node. Any other can be made later.
      unsure: !volume.system && !(machine.isNew && before.length > 0),
    };
  });
});

/** The newest minor version of Talos that is known to look for such a volume without `system_disk`. */
const LACKS_SYSTEM_DISK = 14;

const wholeDisk = rule('volume-whole-disk', 'warn', (node) => [
  ...node.settings.volumes.flatMap((volume) =>
    when(
      volume.wholeDisk && /\bsystem_disk\b/.test(volume.selector) && (talosMinorOf(node) ?? 0) <= LACKS_SYSTEM_DISK,
      {
        what: `selects a whole disk for the volume ${titleOf(volume)} by system_disk, which Talos cannot evaluate for that type, so it does not make it`,
        remedy: 'Select the disk by its serial, WWID, model or size',
        ...placeOf(volume),
      },
    ),
  ),
  ...unmadeOn(node, 'several', 'not-empty').map(({ volume, why, disks }) => ({
    what: `gives the volume ${titleOf(volume)} a whole disk, and selects ${listOf(disks.map(describeDisk))}, ${why === 'several' ? 'which is more than one' : 'which has partitions'}, ${outcomeOf(volume)}`,
    remedy: 'Select exactly one disk, which is empty',
    ...placeOf(volume),
  })),
]);

/** Talos refuses to derive a key from no UUID, or from one of which more than half is one character. */
function isPoor(uuid: string | undefined): boolean {
  return uuid === undefined || uuid.split('').some((digit) => uuid.split(digit).length - 1 > uuid.length / 2);
}

function keyFault({ type, needsSecureBoot }: VolumeKeys['keys'][number], node: RuleNode): [string, string] | undefined {
  const { machine } = node;
  if (type === 'nodeID' && isPoor(machine?.uuid))
    return [
      "the machine's UUID, which is missing or too regular, so Talos makes no key of it",
      'Give the machine a real UUID, or use another kind of key',
    ];
  if (type !== 'tpm' || !machine?.isNew) return undefined;
  if (needsSecureBoot && machine.secureBoot === false)
    return [
      'the TPM once SecureBoot is on, and it is off',
      'Turn SecureBoot on in the firmware, or use another kind of key',
    ];
  // A TPM key is sealed to a signature that only the SecureBoot images have.
  return machine.installs && installerOf(node)?.endsWith('-installer')
    ? ['the TPM, which needs an installer with SecureBoot', 'Set secureBoot: true, or use another kind of key']
    : undefined;
}

const unusableKey = rule('volume-key-unusable', 'confirm', (node) =>
  (node.machine?.storage ? node.settings.volumeKeys : []).flatMap((volume) => {
    const faults = volume.keys.map((key) => keyFault(key, node));
    return faults
      .filter((it) => it !== undefined)
      .map(([what, remedy]) => ({
        what: `encrypts the volume ${titleOf(volume)} with a key from ${what}`,
        remedy,
        ...placeOf(volume),
        // One key that works opens the volume.
        unsure: faults.includes(undefined),
      }));
  }),
);

export const VOLUME_RULES = [noDisk, noRoom, wholeDisk, unusableKey];
