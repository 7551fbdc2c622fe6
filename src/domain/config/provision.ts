// Which volumes Talos will fail to make on a machine's disks. Where the room on a disk is not known exactly, it is
// taken to be the most that it can be.
import type { Disk, ExpressionMatcher } from '../preflight/disks.js';
import { bytesTaken, type VolumeSettings } from './volumes.js';

export interface Storage {
  disks: readonly Disk[];
  /** The one that Talos is on, or is installed on. */
  systemDisk: string;
  /** Whether the install erases that disk first. */
  erased: boolean;
  matches: ExpressionMatcher;
}

export interface Unmade {
  volume: VolumeSettings;
  /** `not-empty` and `several` are of a volume that takes a whole disk. */
  why: 'no-disk' | 'no-room' | 'not-empty' | 'several';
  /** Those that its selector matches. */
  disks: Disk[];
  /** The most room that any of them has left. */
  room: number;
  /** The volumes that have taken room on them before its turn. */
  before: VolumeSettings[];
}

/** The boot partitions, META and STATE. */
const INSTALL_BYTES = 2200 * 2 ** 20;

export function unmadeVolumes(volumes: readonly VolumeSettings[], storage: Storage): Unmade[] {
  const { systemDisk, erased, matches } = storage;
  // An opened encrypted volume is listed as a disk.
  const disks = storage.disks.filter(({ dev_path: path }) => !path.startsWith('/dev/dm-'));
  const isErased = (disk: Disk): boolean => erased && disk.dev_path === systemDisk;
  const held = (disk: Disk): NonNullable<Disk['contents']>['volumes'] =>
    isErased(disk) ? [] : (disk.contents?.volumes ?? []);
  const room = new Map(
    disks.map((disk) => [
      disk,
      held(disk).reduce((left, { sizeBytes }) => left - sizeBytes, disk.size - (isErased(disk) ? INSTALL_BYTES : 0)),
    ]),
  );
  const roomOn = (disk: Disk): number => Math.max(0, room.get(disk) ?? 0);
  const made = new Map<VolumeSettings, Disk>();
  // Talos finds a partition by its label, on any disk. A disk's list may leave some out.
  const mayExist = ({ label, system }: VolumeSettings): boolean =>
    disks.some(
      (disk) => held(disk).some((it) => it.label === label) || (!system && !isErased(disk) && disk.contents?.more),
    );

  return volumes.flatMap((volume): Unmade[] => {
    if (!volume.wholeDisk && mayExist(volume)) return [];
    const verdicts = disks.map((disk) => matches(volume.selector, disk, disk.dev_path === systemDisk));
    if (verdicts.includes(undefined)) return [];
    const matched = disks.filter((disk, index) => verdicts[index] && (volume.wholeDisk || !disk.readonly));
    const before = [...made].filter(([, disk]) => matched.includes(disk)).map(([it]) => it);
    const unmade = (why: Unmade['why']): Unmade[] => [
      { volume, why, disks: matched, room: Math.max(0, ...matched.map(roomOn)), before },
    ];
    const [first] = matched;
    if (!first) return unmade('no-disk');
    if (volume.wholeDisk) {
      if (matched.length > 1) return unmade('several');
      if (first.dev_path === systemDisk || before.length > 0 || held(first).length > 1) return unmade('not-empty');
    }
    const disk = volume.wholeDisk ? first : matched.find((it) => roomOn(it) >= volume.minBytes);
    if (!disk) return unmade('no-room');
    room.set(disk, roomOn(disk) - bytesTaken(volume, roomOn(disk)));
    made.set(volume, disk);
    return [];
  });
}
