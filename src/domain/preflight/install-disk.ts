// Which disk Talos will live on, and whether that is the disk that the user has named and seen.
import type { InstallTarget } from '../config/facts.js';
import { nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { SpecNode } from '../spec/schema.js';
import { describeContents, type DiskContents, holdsNodeData, mayHoldData } from './disk-contents.js';
import {
  chooseInstallDisk,
  describeDisk,
  type Disk,
  type DiskChoice,
  disksMatching,
  type ExpressionMatcher,
} from './disks.js';

/** Talos installs on a smaller one, and then fails its health check of disk sizes for ever. */
export const LEAST_DISK_BYTES = 6 * 2 ** 30;

/** What a disk is known by. Linux hands out paths anew at each boot. */
export type DiskIdentity = NonNullable<NonNullable<SpecNode['approved']>['disk']>;

export function diskIdentityOf(disk: DiskIdentity | undefined): DiskIdentity | undefined {
  return disk && { serial: disk.serial, wwid: disk.wwid, sizeBytes: disk.sizeBytes };
}

function describeIdentity({ serial, wwid, sizeBytes }: DiskIdentity): string {
  return [serial ? `serial ${serial}` : 'no serial', wwid && `WWID ${wwid}`, `${sizeBytes} bytes`]
    .filter(Boolean)
    .join(', ');
}

/** Talos installs nothing while any disk has its META partition, whichever disk the config names. */
function keepSystemDisk(
  node: SpecNode,
  install: InstallTarget,
  { disks, systemDisk }: { disks: readonly Disk[]; systemDisk: string },
  matcher: ExpressionMatcher,
): DiskChoice {
  const system = disks.find((disk) => disk.dev_path === systemDisk);
  const named = disksMatching(install, disks, matcher) ?? [];
  const [other] = named;
  if (system && other && !named.includes(system)) {
    return {
      found: false,
      evidence: `already has Talos on ${describeDisk(system)} and would stay there, although its config names ${describeDisk(other)}`,
      remedy: `Unplug or wipe ${systemDisk} and boot the ISO. Or, to keep Talos there, make that its install disk`,
    };
  }
  return chooseInstallDisk({ by: 'path', path: systemDisk }, disks, node.allowDisk ?? [], matcher);
}

export function chooseDiskFor(
  node: SpecNode,
  install: InstallTarget,
  { disks, systemDisk }: { disks: readonly Disk[]; systemDisk: string | undefined },
  matcher: ExpressionMatcher,
): DiskChoice {
  const choice = systemDisk
    ? keepSystemDisk(node, install, { disks, systemDisk }, matcher)
    : chooseInstallDisk(install, disks, node.allowDisk ?? [], matcher);
  if (!choice.found || choice.disk.size >= LEAST_DISK_BYTES) return choice;
  return {
    found: false,
    evidence: `would have Talos on ${describeDisk(choice.disk)}, which is smaller than the 6 GiB that Talos needs`,
    remedy: 'Enlarge that disk or set another install disk',
  };
}

/**
 * Talos erases nothing on a disk that it is on already: user volumes stay as they are, but the new node takes over
 * whatever an earlier one has left.
 */
export function dataProblems(
  node: Pick<SpecNode, 'name' | 'address' | 'allowDisk'>,
  disk: Disk,
  fate: 'erased' | 'kept',
  erasesTalosData = false,
): Problem[] {
  const { contents } = disk;
  if (!contents || !mayHoldData(contents) || node.allowDisk?.includes('data')) return [];
  const ofTalos = contents.holds === 'talos-data';
  if (ofTalos && (erasesTalosData || (fate === 'kept' && !holdsNodeData(contents)))) return [];
  const evidence = `would ${fate === 'erased' ? 'erase' : 'start with what is on'} ${describeDisk(disk)}, which holds ${describeContents(contents)}`;
  const ways = [
    ofTalos &&
      `If it is a member that has lost its config, reinstall it with: firstboot replace ${shellWord(node.name)}.`,
    fate === 'erased'
      ? `Set another install disk, or to erase this one, give ${node.name} "allowDisk: [data]".`
      : `Otherwise wipe that disk, or to let the new node take it over, give ${node.name} "allowDisk: [data]".`,
    'Then start again.',
  ];
  return [nodeProblem('DiskHoldsData', node, evidence, ways.filter(Boolean).join(' '))];
}

function isShownDisk(shown: DiskIdentity, disk: Disk): boolean {
  return shown.serial === disk.serial && (shown.wwid ?? disk.wwid) === disk.wwid && shown.sizeBytes === disk.size;
}

/** `disk` is the one that Talos will be on. A container has none. */
export function approvalProblems(node: SpecNode, disk: Disk | undefined, fate: 'erased' | 'kept'): Problem[] {
  if (!node.approved) return [];
  const { erase, configure, disk: shown } = node.approved;
  const refuse = (evidence: string): Problem[] => [
    nodeProblem('InstallDiskProblem', node, evidence, 'Look at a new plan with: firstboot up'),
  ];
  if (fate === 'kept' && !configure && !erase)
    return refuse('would be given its first config, which the approved plan does not show');
  if (!disk) return [];
  // A disk with neither serial nor WWID has only its path and size to be known by.
  const moved =
    erase !== null && shown !== undefined && Boolean(shown.serial || shown.wwid) && isShownDisk(shown, disk);
  if (fate === 'erased' && erase !== disk.dev_path && !moved)
    return refuse(`would have ${disk.dev_path} erased, but the approved plan erases ${erase ?? 'no disk'} there`);
  if (!shown || isShownDisk(shown, disk)) return [];
  const found = describeIdentity({ ...disk, sizeBytes: disk.size });
  return refuse(`has another disk at ${disk.dev_path} (${found}) than the plan showed (${describeIdentity(shown)})`);
}

export interface PlannedDisk {
  path: string;
  sizeBytes: number;
  model: string;
  serial: string;
  transport: string;
  wwid?: string;
  contents?: DiskContents | undefined;
}
