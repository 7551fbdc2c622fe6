import { at, type Fields } from './data.js';
import { describeDisk, matchesExpression, prettySize, type Disk } from './disks.js';
import type { Machine } from './machine.js';
import type { DiskContents, DiskOptions, PartitionOptions } from './options.js';
import { wantedVolumes, type WantedVolume } from './user-volumes.js';

const MIB = 2 ** 20;
const BOOT: PartitionOptions[] = [
  { label: 'EFI', filesystem: 'vfat', size: 2101 * MIB },
  { label: 'META', filesystem: 'talosmeta', size: MIB },
];
const STATE: PartitionOptions = { label: 'STATE', filesystem: 'xfs', size: 100 * MIB };
const EPHEMERAL: PartitionOptions = { label: 'EPHEMERAL', filesystem: 'xfs' };
const EARLIER_TALOS = { image: BOOT, used: [...BOOT, STATE, EPHEMERAL] };

/** Talos 1.14 can give these a partition each. Otherwise they are directories on EPHEMERAL. */
export const NESTED_VOLUMES = ['ETCD', 'CRI', 'KUBELET', 'LOG'];

const WHOLE_DISK = ['EFI', 'STATE', 'EPHEMERAL', 'ETCD'];

/** Talos encrypts a system volume as it makes it. The probe then sees the LUKS header, and nothing behind it. */
function madeWith(documents: Fields[], partition: PartitionOptions): PartitionOptions {
  const { label = '' } = partition;
  const encrypts = (it: Fields): unknown =>
    it['kind'] === 'VolumeConfig' && it['name'] === label
      ? at(it, 'encryption.provider')
      : at(it, `machine.systemDiskEncryption.${label.toLowerCase()}.provider`);
  return documents.some(encrypts) ? { ...partition, filesystem: 'luks' } : partition;
}

function contentsOf({ talos, partitions = [], ...rest }: DiskContents): DiskContents {
  return { ...rest, partitions: [...(talos ? EARLIER_TALOS[talos] : []), ...partitions] };
}

function volumesOf(disk: Disk, { filesystem = '', label, partitions = [] }: DiskContents): [string, Fields][] {
  const id = disk.dev_path.replace('/dev/', '');
  const volume = (name: string, type: string, size: number, offset: number): Fields => ({
    dev_path: `/dev/${name}`,
    type,
    device_path: `/sys/class/block/${name}`,
    offset,
    size,
    pretty_size: prettySize(size),
    sector_size: 512,
    io_size: 512,
  });
  const whole = { ...volume(id, 'disk', disk.size, 0), name: partitions.length > 0 ? 'gpt' : filesystem, label };
  const rest = partitions.reduce((left, { size = 0 }) => left - size, disk.size - 2 * MIB);
  const share = Math.max(MIB, Math.floor(rest / partitions.filter(({ size }) => !size).length));
  let offset = MIB;
  const parts = partitions.map(({ size = share, ...partition }, index): [string, Fields] => {
    const name = `${id}${/\d$/.test(id) ? 'p' : ''}${index + 1}`;
    const spec = {
      ...volume(name, 'partition', size, offset),
      parent: id,
      parent_dev_path: disk.dev_path,
      name: partition.filesystem ?? '',
      label: partition.filesystem === 'talosmeta' ? undefined : partition.label,
      partition_label: partition.label,
      partition_index: index + 1,
    };
    offset += size;
    return [name, spec];
  });
  return [[id, whole], ...parts];
}

export interface UserVolume {
  label: string;
  disk: string;
  /** False for ever once STATE is wiped, if all its keys are locked to STATE. */
  readable: boolean;
}

/** What is on a machine's disks, and what the machine loses when a part of it is erased. */
export class Storage {
  private contents = new Map<Disk, DiskContents>();
  /** By the partition or the whole disk that each was made on. */
  private readonly made = new WeakMap<PartitionOptions | DiskContents, WantedVolume & { readable: boolean }>();

  private described: DiskOptions[] = [];

  constructor(private readonly machine: Machine) {}

  /** The specs of `DiscoveredVolumes.block.talos.dev`, by id. */
  get discovered(): Record<string, Fields> {
    const all = [...this.contents, ...this.opened];
    return Object.fromEntries(all.flatMap(([disk, it]) => (it.unprobed ? [] : volumesOf(disk, it))));
  }

  /** A configured machine lists each encrypted partition once more, opened, as a disk of the device mapper. */
  get opened(): [Disk, DiskContents][] {
    const partitions = this.machine.config ? [...this.contents.values()].flatMap((it) => it.partitions ?? []) : [];
    return partitions
      .filter(({ filesystem }) => filesystem === 'luks')
      .map(({ label, size = 1024 * MIB }, index) => [
        { dev_path: `/dev/dm-${index}`, size, readonly: false, cdrom: false, bus_path: '/virtual' },
        { filesystem: 'xfs', label },
      ]);
  }

  /** The specs of `VolumeStatuses.block.talos.dev`, by id. A volume that does not mount is ready all the same. */
  get statuses(): Record<string, Fields> {
    const system = this.systemLabels.filter((label) => !BOOT.some((it) => it.label === label));
    const wanted = system.includes('EPHEMERAL') ? wantedVolumes(this.machine.config?.documents ?? []) : [];
    const there = new Set([...system, ...this.userVolumes.map(({ label }) => label)]);
    const failed = { phase: 'failed', errorMessage: 'no disks matched selector for volume' };
    const ids = [...system, ...wanted.map(({ label }) => label)];
    return Object.fromEntries(ids.map((id) => [id, there.has(id) ? { phase: 'ready' } : failed]));
  }

  get userVolumes(): UserVolume[] {
    return this.placed.map(({ disk, volume: { label, readable } }) => ({ label, disk, readable }));
  }

  /** The label that holds etcd's data. */
  get etcdLabel(): string {
    return this.systemLabels.includes('ETCD') ? 'ETCD' : 'EPHEMERAL';
  }

  get systemLabels(): string[] {
    return this.labelsOn(this.machine.stored.systemDisk);
  }

  /** Its partitions' labels, or the file system that fills it. */
  labelsOn(path: string | undefined): string[] {
    const { filesystem, partitions = [] } = this.on(path) ?? {};
    return filesystem ? [filesystem] : partitions.map(({ label = '' }) => label);
  }

  /** A disk that was there before, and is described without contents, keeps them. */
  attach(disks: DiskOptions[]): void {
    const { machine } = this;
    const before = [...this.contents];
    const system = this.on(machine.stored.systemDisk);
    this.described = disks;
    this.contents = new Map(
      [...disks, ...(machine.slots.drive ?? [])].map(({ holds, ...options }) => {
        const disk = describeDisk(options, machine.hardware.serial);
        const same = before.find(([old]) => ['serial', 'wwid', 'size'].every((key) => old[key] === disk[key]));
        return [disk, holds ? contentsOf(holds) : (same?.[1] ?? {})];
      }),
    );
    machine.disks = [...this.contents.keys()];
    if (system && ![...this.contents.values()].includes(system)) this.lose(WHOLE_DISK);
    this.findSystemDisk();
  }

  ejectMedium(): void {
    this.machine.slots.order = undefined;
    this.attach(this.described.map(({ holds: _first, ...disk }) => disk));
  }

  /** Without a config there is no STATE yet, as on a disk image. */
  install(path: string, config?: { documents: Fields[] }): void {
    this.replace(path, { partitions: [...BOOT, ...(config ? [madeWith(config.documents, STATE)] : [])] });
    this.findSystemDisk();
  }

  /** A boot with a config makes the volumes that are missing, and mounts the others as they are. */
  provision(): void {
    const { config, stored, version } = this.machine;
    const own = (config?.documents ?? [])
      .filter((document) => version === '1.14' && document['kind'] === 'VolumeConfig' && at(document, 'provisioning'))
      .map((document) => ({ label: String(document['name']), filesystem: 'xfs' }))
      .filter(({ label }) => NESTED_VOLUMES.includes(label));
    const labels = this.systemLabels;
    const missing = [STATE, ...own, EPHEMERAL].filter(({ label = '' }) => !labels.includes(label));
    this.on(stored.systemDisk)?.partitions?.push(...missing.map((it) => madeWith(config?.documents ?? [], it)));
    this.provisionUserVolumes();
  }

  /** Each goes on the first matching disk that has a partition table or nothing. Without one, it waits. */
  provisionUserVolumes(): void {
    const { config, stored } = this.machine;
    if (!this.systemLabels.includes('EPHEMERAL')) return;
    for (const wanted of wantedVolumes(config?.documents ?? [])) {
      const { label, selector, wholeDisk, filesystem } = wanted;
      const all = [...this.contents];
      const exists = ([, it]: [Disk, DiskContents]): boolean =>
        this.made.get(it)?.label === label || (it.partitions ?? []).some((partition) => partition.label === label);
      if (all.some(exists)) continue;
      const [, target] =
        all.find(([disk, it]) => {
          const taken = it.filesystem || it.unprobed || (wholeDisk && it.partitions?.length);
          return !taken && !disk.readonly && matchesExpression(disk, selector, disk.dev_path === stored.systemDisk);
        }) ?? [];
      if (!target) continue;
      const place = wholeDisk ? Object.assign(target, { filesystem }) : { label, filesystem };
      if (!wholeDisk) (target.partitions ??= []).push(place);
      this.made.set(place, { ...wanted, readable: true });
    }
  }

  /** As a reset by label does, which takes the partitions out of the table too. */
  eraseLabels(labels: string[]): void {
    this.lose(labels);
    const system = this.on(this.machine.stored.systemDisk);
    if (system?.partitions) system.partitions = system.partitions.filter(({ label = '' }) => !labels.includes(label));
    this.findSystemDisk();
  }

  eraseDisk(path: string | undefined): void {
    if (path === this.machine.stored.systemDisk) this.lose(WHOLE_DISK);
    this.replace(path, {});
    this.findSystemDisk();
  }

  private get placed(): { disk: string; volume: WantedVolume & { readable: boolean } }[] {
    return [...this.contents].flatMap(([{ dev_path: disk }, it]) =>
      [it, ...(it.partitions ?? [])].flatMap((place) => this.made.get(place) ?? []).map((volume) => ({ disk, volume })),
    );
  }

  private lose(labels: string[]): void {
    const { etcd, slots, stored } = this.machine;
    if (labels.includes('STATE')) delete stored.config;
    if (labels.includes('STATE')) for (const { volume } of this.placed) volume.readable &&= !volume.lockedToState;
    if (labels.includes(this.etcdLabel)) etcd.erase();
    if (labels.includes('EPHEMERAL')) etcd.upload = undefined;
    if (labels.includes('EPHEMERAL')) slots.pulled.clear();
    if (labels.includes('EPHEMERAL')) delete this.machine.faults.corruptVar;
    if (labels.includes('EFI')) slots.erase();
  }

  /** Talos counts itself installed on the first disk that has a META partition, whichever medium it booted from. */
  private findSystemDisk(): void {
    const { disks, stored } = this.machine;
    const paths = disks.map((disk) => disk.dev_path).sort();
    const found = paths.find((path) => this.labelsOn(path).includes('META'));
    if (found) stored.systemDisk = found;
    else delete stored.systemDisk;
  }

  private on(path: string | undefined): DiskContents | undefined {
    return [...this.contents].find(([disk]) => disk.dev_path === path)?.[1];
  }

  private replace(path: string | undefined, contents: DiskContents): void {
    for (const disk of this.contents.keys()) if (disk.dev_path === path) this.contents.set(disk, contents);
  }
}
