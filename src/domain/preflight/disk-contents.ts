import { z } from 'zod';

/** A partition, or a file system that fills its disk. */
export interface DiskVolume {
  label: string;
  /** Empty where Talos recognises none. */
  filesystem: string;
  sizeBytes: number;
}

export interface DiskContents {
  /**
   * `talos`: an install without EPHEMERAL, such as a disk image or what a reset by label leaves. `talos-data`: an
   * install with EPHEMERAL or further volumes, which may hold etcd's data. `data`: anything else. `unknown`: the
   * machine has not probed the disk.
   */
  holds: 'nothing' | 'talos' | 'talos-data' | 'data' | 'unknown';
  /** The first few, and any with a node's or a user's own data, in the order of the partition table. */
  volumes: DiskVolume[];
  /** How many are left out of `volumes`. */
  more?: number;
}

const MOST_VOLUMES = 8;
const WITHOUT_DATA = ['EFI', 'BIOS', 'BOOT', 'META', 'STATE'];
/** What a node writes as it runs, and a reset erases. User volumes outlive a reset. */
const NODE_DATA = ['EPHEMERAL', 'ETCD', 'CRI', 'KUBELET', 'LOG'];

export function isUserVolume(label: string): boolean {
  return /^[ur]-/.test(label);
}

/** Whoever last wrote the disk chose its labels, and they reach terminals and history. */
const word = z.coerce
  .string()
  .default('')
  .transform((text) => text.slice(0, 36).replace(/[^\w .:+-]/g, '?'));

/** A `DiscoveredVolume`, under Talos's own field names. */
export const discoveredVolumeSchema = z.object({
  dev_path: z.string(),
  parent_dev_path: z.string().optional(),
  size: z.number(),
  name: word,
  label: word,
  partition_label: word,
  partition_index: z.number().default(0),
});

export type DiscoveredVolume = z.output<typeof discoveredVolumeSchema>;

function holdsOf(partitions: readonly DiscoveredVolume[]): DiskContents['holds'] {
  const labels = partitions.map((partition) => partition.partition_label);
  if (!labels.includes('META') && !labels.includes('EPHEMERAL')) return 'data';
  return labels.every((label) => WITHOUT_DATA.includes(label)) ? 'talos' : 'talos-data';
}

export function contentsOf(path: string, discovered: readonly DiscoveredVolume[]): DiskContents {
  const whole = discovered.find((volume) => volume.dev_path === path);
  const partitions = discovered
    .filter((volume) => volume.parent_dev_path === path)
    .sort((a, b) => a.partition_index - b.partition_index);
  const filled = whole && whole.name !== '' && whole.name !== 'gpt' ? [whole] : [];
  const all = partitions.length > 0 ? partitions : filled;
  if (all.length === 0) return { holds: whole ? 'nothing' : 'unknown', volumes: [] };
  const listed = all.filter(
    ({ partition_label: label }, index) => index < MOST_VOLUMES || NODE_DATA.includes(label) || isUserVolume(label),
  );
  return {
    holds: holdsOf(partitions),
    volumes: listed.map((it) => ({ label: it.partition_label || it.label, filesystem: it.name, sizeBytes: it.size })),
    ...(all.length > listed.length && { more: all.length - listed.length }),
  };
}

export function holdsNodeData({ volumes }: DiskContents): boolean {
  return volumes.some(({ label }) => NODE_DATA.includes(label));
}

/** A disk that could not be read may hold anything. */
export function mayHoldData({ holds }: DiskContents): boolean {
  return holds !== 'nothing' && holds !== 'talos';
}

export function describeSize(bytes: number): string {
  if (bytes > 0 && bytes < 500_000) return `${Math.ceil(bytes / 1e3)} kB`;
  return bytes >= 1e9 ? `${Math.round(bytes / 1e9)} GB` : `${Math.round(bytes / 1e6)} MB`;
}

/** Completes "the disk holds ...". */
export function describeContents({ holds, volumes, more }: DiskContents): string {
  if (holds === 'nothing') return 'no partition or file system that Talos recognises';
  if (holds === 'unknown') return 'contents that Talos has not been able to read';
  const listed = volumes.map(({ label, filesystem, sizeBytes }) =>
    [label, filesystem, describeSize(sizeBytes)].filter(Boolean).join(' '),
  );
  const what = { talos: 'Talos without data', 'talos-data': 'an earlier Talos with its data', data: 'data' }[holds];
  return `${what} (${[...listed, ...(more ? [`${more} more`] : [])].join(', ')})`;
}
