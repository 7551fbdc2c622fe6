// Changes to a volume that exists. Talos finds a volume by its label and makes it only once: later it may grow it and
// change its keys as it opens it, and it ignores the rest or fails on it.
import { same } from '../config/diff.js';
import { valuesAt } from '../config/setting.js';
import { at, documentsOfKind, listAt, mainDocument, textAt } from '../config/tree.js';
import { nodeProblem, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';

type Documents = readonly unknown[];

/** A partition that the node has, with what is in it: `xfs`, `luks` and so on. */
export interface Partition {
  label: string;
  holds: string;
}

interface Volume {
  /** The label of its partition, or its place in `machine.disks`. */
  id: string;
  /** Whether a reset erases it. */
  system: boolean;
  type: string;
  disk: string;
  minSize: unknown;
  maxSize: unknown;
  grows: boolean;
  /** Undefined where Talos makes none that the config can choose. */
  filesystem: string | undefined;
  xfs: unknown;
  encryption: unknown;
  /** What Talos reads as it opens and mounts the volume. */
  atBoot: unknown[];
}

/** These are folders in EPHEMERAL, unless Talos 1.14 is asked to provision them. */
const FOLDERS = ['ETCD', 'CRI', 'KUBELET', 'LOG'];
const PREFIXES = { UserVolumeConfig: 'u-', RawVolumeConfig: 'r-', SwapVolumeConfig: 's-' };

function volumeOf(id: string, document: unknown, fields: Partial<Volume>): Volume {
  return {
    id,
    system: false,
    type: textAt(document, 'volumeType') ?? 'partition',
    disk: (textAt(document, 'provisioning.diskSelector.match') ?? 'system_disk').replace(/\s/g, ''),
    minSize: at(document, 'provisioning.minSize'),
    maxSize: at(document, 'provisioning.maxSize'),
    grows: (at(document, 'provisioning.grow') ?? id === 'EPHEMERAL') === true,
    filesystem: id.startsWith('u-') ? (textAt(document, 'filesystem.type') ?? 'xfs') : undefined,
    xfs: at(document, 'filesystem.xfs'),
    encryption: at(document, 'encryption'),
    atBoot: [at(document, 'filesystem.projectQuotaSupport') === true, fields.system && at(document, 'mount')],
    ...fields,
  };
}

function volumesOf(documents: Documents): Volume[] {
  const system = ['STATE', 'EPHEMERAL', ...FOLDERS].map((id) => {
    const document = documentsOfKind(documents, 'VolumeConfig').find((it) => at(it, 'name') === id);
    const isFolder = FOLDERS.includes(id) && Object.keys(at(document, 'provisioning') ?? {}).length === 0;
    const inV1alpha1 = at(mainDocument(documents), `machine.systemDiskEncryption.${id.toLowerCase()}`);
    const encryption = at(document, 'encryption') ?? inV1alpha1;
    return volumeOf(id, document, { system: true, type: isFolder ? 'directory' : 'partition', encryption });
  });
  const others = Object.entries(PREFIXES).flatMap(([kind, prefix]) =>
    documentsOfKind(documents, kind).map((it) => volumeOf(`${prefix}${textAt(it, 'name')}`, it, {})),
  );
  const numbered = valuesAt(documents, 'machine.disks').flatMap((disk) =>
    listAt(disk, 'partitions').map((it, index) =>
      volumeOf(`${textAt(disk, 'device')}-${index + 1}`, undefined, {
        type: 'numbered',
        maxSize: at(it, 'size') || undefined,
      }),
    ),
  );
  return [...system, ...others, ...numbered];
}

/** NaN for a size that depends on the disk's, such as `50%` or `-10GiB`. */
function bytesOf(size: unknown, unset: number): number {
  if (size === undefined || size === null) return unset;
  if (typeof size !== 'string') return Number(size);
  const [, amount, unit = '', binary] = /^([\d.]+) ?(?:([kmgtp])(i)?)?b?$/i.exec(size) ?? [];
  return Number(amount) * (binary ? 1024 : 1000) ** (unit ? 'kmgtp'.indexOf(unit.toLowerCase()) + 1 : 0);
}

function sameSize(a: unknown, b: unknown): boolean {
  return a === b || bytesOf(a, Infinity) === bytesOf(b, Infinity);
}

/** Whether Talos makes it larger at its next boot. */
function willGrow(before: Volume, after: Volume): boolean {
  if (!after.grows || after.type !== 'partition') return false;
  if (sameSize(before.maxSize, after.maxSize)) return !before.grows;
  return after.maxSize === undefined || bytesOf(after.maxSize, Infinity) > bytesOf(before.maxSize, Infinity);
}

function isResized(before: Volume, after: Volume): boolean {
  const leastIsMet =
    before.minSize === after.minSize ||
    bytesOf(after.minSize, 0) <= Math.max(bytesOf(before.minSize, 0), bytesOf(before.maxSize, 0) || 0);
  return !willGrow(before, after) && !(leastIsMet && sameSize(before.maxSize, after.maxSize));
}

const isEncrypted = ({ encryption }: Volume): boolean => textAt(encryption, 'provider') !== undefined;

function cipherOf({ encryption }: Volume): unknown[] {
  const cipher = textAt(encryption, 'cipher') ?? 'aes-xts-plain64';
  return [cipher, at(encryption, 'keySize') || 0, at(encryption, 'blockSize') || 0];
}

/** What decides whether each key opens its slot. A KMS may move, and a TPM's policy is kept in the slot. */
function keysOf({ encryption }: Volume): string[] {
  return listAt(encryption, 'keys').map((key) =>
    JSON.stringify([
      at(key, 'slot') ?? 0,
      ['static', 'nodeID', 'kms', 'tpm'].find((type) => at(key, type)),
      at(key, 'static.passphrase'),
      at(key, 'lockToState') === true,
    ]),
  );
}

/** Completes "would ...", with the volume as `it`. */
function formatFault(after: Volume, encrypted: boolean, filesystem: string | undefined): string | undefined {
  if (encrypted !== isEncrypted(after))
    return `turn its encryption ${encrypted ? 'off' : 'on'}, after which Talos fails on it at boot`;
  return filesystem === after.filesystem ? undefined : 'change its file system, after which Talos fails on it at boot';
}

function layoutFault(before: Volume, after: Volume, live: readonly Volume[]): string | undefined {
  if (before.disk !== after.disk) return 'select its disk in another way, and Talos moves no volume';
  if (isResized(before, after))
    return 'resize it, and Talos only grows a volume that has grow: true and a larger maxSize';
  // Talos makes the system's volumes first, so any other on their disk lies behind them.
  const behind = live.find((it) => !it.system && it.type === 'partition' && it.disk === before.disk);
  if (after.system && behind && !sameSize(before.maxSize, after.maxSize))
    return `grow it, but ${behind.id} lies behind it, and would have to be wiped as well`;
  const ciphers = isEncrypted(before) && isEncrypted(after) && !same(cipherOf(before), cipherOf(after));
  return ciphers || !same(before.xfs, after.xfs)
    ? 'change how it is formatted, and Talos formats a volume only once'
    : undefined;
}

function faultOf(after: Volume, live: readonly Volume[], found: Partition | undefined): string | undefined {
  const before = live.find(({ id }) => id === after.id);
  if (before && before.type !== after.type)
    return `turn it from a ${before.type} into a ${after.type}, and Talos moves no data`;
  if (after.type === 'directory') return undefined;
  // The disk knows better than the config, which may hold a change that Talos has not acted on. What is in a raw
  // volume is its user's business.
  const holds = after.id.startsWith('r-') ? undefined : found?.holds.replace('extfs', 'ext4');
  const format = holds
    ? formatFault(
        after,
        holds === 'luks',
        after.filesystem && (holds === 'luks' ? (before ?? after).filesystem : holds),
      )
    : before && formatFault(after, isEncrypted(before), before.filesystem);
  return format ?? (before && layoutFault(before, after, live));
}

function remakeAdvice({ name, address }: NodeRef, { id, system, type }: Volume): string {
  if (system) return `Take the change back, or erase the node and install it anew with: firstboot replace ${name}`;
  const wipe = `talosctl -n ${address} wipe disk <device>${type === 'disk' ? '' : ' --drop-partition'}`;
  return `Take the change back. To make ${id} anew and lose what it holds, which firstboot replace does not do: take it out of the config and run firstboot up; find its device with talosctl -n ${address} get discoveredvolumes; run ${wipe}; then declare it again.`;
}

/** `late` names the volumes whose change Talos carries out at its next boot. */
export function judgeVolumes(
  node: NodeRef,
  live: Documents,
  pinned: Documents,
  partitions: readonly Partition[] | undefined,
): { problems: Problem[]; late: string[] } {
  const had = volumesOf(live);
  // Every configured machine has STATE, so a list without it is not whole.
  const isListed = partitions?.some(({ label }) => label === 'STATE');
  const problems: Problem[] = [];
  const late: string[] = [];
  for (const after of volumesOf(pinned)) {
    const before = had.find(({ id }) => id === after.id);
    const found = partitions?.find(({ label }) => label === after.id);
    const wasNeverMade = isListed && !found && before?.type === 'partition';
    if (same(before, after) || wasNeverMade) continue;
    const refuse = (fault: string, next: string): number =>
      problems.push(nodeProblem('InvalidConfig', node, `has the volume ${after.id}. Its config would ${fault}`, next));
    const fault = faultOf(after, had, found);
    if (fault) refuse(fault, remakeAdvice(node, after));
    if (fault || !before || after.type === 'directory') continue;
    const rekeyed = isEncrypted(before) && isEncrypted(after) && !same(before.encryption, after.encryption);
    if (rekeyed && !keysOf(after).some((key) => keysOf(before).includes(key))) {
      const next =
        'Keep one key as it is, add the new one in another slot, and run: firstboot up. Then drop the old one.';
      refuse('keep none of the keys that open it, so that it stays locked after a boot', next);
    }
    if (rekeyed || willGrow(before, after) || !same(before.atBoot, after.atBoot)) late.push(`the volume ${after.id}`);
  }
  return { problems, late };
}
