// The volumes that a config has Talos make, and the order in which it makes them.
import { parseSizeCondition } from '../disk-size.js';
import { type Setting, treesAt } from './setting.js';
import { at, documentsOfKind, listAt, textAt } from './tree.js';

export const GIB = 2 ** 30;

/** `value` is its name in its document. */
export interface VolumeSettings extends Setting {
  /** Of its partition, such as EPHEMERAL or u-data. */
  label: string;
  /** Whether the boot waits for it. */
  system: boolean;
  wholeDisk: boolean;
  selector: string;
  minBytes: number;
  /** Such as 10GiB, 50% or -10GiB. Without one it takes all the room there is. */
  maxSize: string | undefined;
  grows: boolean;
}

/** The keys of one encrypted volume. */
export interface VolumeKeys extends Pick<Setting, 'field'> {
  value: string | undefined;
  label: string;
  keys: { type: string | undefined; needsSecureBoot: boolean }[];
}

const PREFIXES = { VolumeConfig: '', UserVolumeConfig: 'u-', RawVolumeConfig: 'r-', SwapVolumeConfig: 's-' };

const bytesOf = (size: string | undefined): number | undefined => parseSizeCondition(size ?? '')?.bytes;

function volumeOf(kind: string, label: string, document: unknown): VolumeSettings {
  const system = kind === 'VolumeConfig';
  return {
    field: `${kind}.name`,
    value: textAt(document, 'name') ?? label,
    label,
    system,
    wholeDisk: at(document, 'volumeType') === 'disk',
    selector: textAt(document, 'provisioning.diskSelector.match')?.trim() ?? 'system_disk',
    minBytes: bytesOf(textAt(document, 'provisioning.minSize')) ?? (system ? 2 * GIB : 100 * 2 ** 20),
    maxSize: textAt(document, 'provisioning.maxSize'),
    grows: (at(document, 'provisioning.grow') ?? label === 'EPHEMERAL') === true,
  };
}

function declaredIn(documents: readonly unknown[]): [kind: string, label: string, document: unknown][] {
  return Object.entries(PREFIXES).flatMap(([kind, prefix]) =>
    documentsOfKind(documents, kind).map((it): [string, string, unknown] => [
      kind,
      `${prefix}${textAt(it, 'name')}`,
      it,
    ]),
  );
}

/** The system's come first. Within each group those that grow come last, and a smaller one before a larger. */
export function volumesOf(documents: readonly unknown[]): VolumeSettings[] {
  const declared = declaredIn(documents)
    // The image cache is made only where it is switched on, and nothing waits for it.
    .filter(([, label, it]) => label !== 'IMAGECACHE' && Object.keys(at(it, 'provisioning') ?? {}).length > 0)
    .map((it) => volumeOf(...it));
  if (!declared.some(({ label }) => label === 'EPHEMERAL')) declared.push(volumeOf('VolumeConfig', 'EPHEMERAL', {}));
  const size = ({ maxSize }: VolumeSettings): number => bytesOf(maxSize?.replace(/^-/, '')) ?? Number.MAX_VALUE;
  return declared.toSorted(
    (a, b) =>
      Number(b.system) - Number(a.system) ||
      Number(a.grows || a.wholeDisk) - Number(b.grows || b.wholeDisk) ||
      size(a) - size(b) ||
      (a.label < b.label ? -1 : 1),
  );
}

/** How much of the room that a disk has left the volume takes. */
export function bytesTaken({ maxSize = '100%' }: VolumeSettings, room: number): number {
  const text = maxSize.replace(/^-/, '');
  const bytes = text.endsWith('%') ? (room * parseFloat(text)) / 100 : bytesOf(text) || room;
  return Math.max(0, Math.min(room, text === maxSize ? bytes : room - bytes));
}

export function volumeKeysOf(documents: readonly unknown[]): VolumeKeys[] {
  const inV1alpha1 = ['state', 'ephemeral'].flatMap((name) =>
    treesAt(documents, `machine.systemDiskEncryption.${name}`).map(({ field, value: encryption }) => ({
      field,
      value: undefined,
      label: name.toUpperCase(),
      encryption,
    })),
  );
  const inDocuments = declaredIn(documents).map(([kind, label, it]) => ({
    field: `${kind}.name`,
    value: textAt(it, 'name'),
    label,
    encryption: at(it, 'encryption'),
  }));
  return [...inV1alpha1, ...inDocuments].flatMap(({ encryption, ...place }) => {
    const keys = listAt(encryption, 'keys').map((key) => ({
      type: ['static', 'nodeID', 'kms', 'tpm'].find((type) => at(key, type)),
      needsSecureBoot: at(key, 'tpm.checkSecurebootStatusOnEnroll') === true,
    }));
    return keys.length > 0 ? [{ ...place, keys }] : [];
  });
}
