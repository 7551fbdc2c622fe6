import type { Config } from './config.js';
import { text, type Fields } from './data.js';
import { sha256 } from './digest.js';
import type { DiskOptions } from './options.js';

/** The spec of a `Disks.block.talos.dev` resource. */
export type Disk = Fields & { dev_path: string; size: number; readonly: boolean; cdrom: boolean; symlinks?: string[] };

export function prettySize(bytes: number): string {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const amount = bytes / 1000 ** power;
  return `${amount.toFixed(amount < 10 && power > 0 ? 1 : 0)} ${['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}`;
}

/** Its serial and WWID follow from the machine and its name, unless they are given. An empty one is not reported. */
export function describeDisk(options: Omit<DiskOptions, 'holds'>, machineSerial: string): Disk {
  const { name, size = 100 * 2 ** 30, cdrom = false, readonly = cdrom, busPath, rotational, ...rest } = options;
  const id = name.replace('/dev/', '');
  const transport = id.startsWith('vd') ? 'virtio' : id.startsWith('nvme') ? 'nvme' : 'sata';
  const seed = sha256(`${machineSerial} ${id}`);
  const own = { serial: `D${seed.slice(0, 9).toUpperCase()}`, wwid: `naa.5${seed.slice(9, 24)}` };
  return {
    dev_path: `/dev/${id}`,
    size,
    pretty_size: prettySize(size),
    io_size: 512,
    sector_size: 512,
    readonly,
    cdrom,
    ...(id.startsWith('loop') ? {} : { model: 'Simulated disk', transport, ...own }),
    ...(busPath ? { bus_path: busPath } : {}),
    ...(rotational ? { rotational } : {}),
    sub_system: '/sys/class/block',
    ...Object.fromEntries(Object.entries(rest).map(([key, value]) => [key, value === '' ? undefined : value])),
  };
}

function glob(pattern: string, value: string): boolean {
  const parts = pattern.split('*').map((part) => part.replace(/[^\w]/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`).test(value);
}

function bytesOf(size: string): number {
  const [, amount, prefix = '', binary] = /^([\d.]+)u?\s*\*?\s*([kmgtp]?)(i?)b?$/i.exec(size.trim()) ?? [];
  return Number(amount) * (binary ? 1024 : 1000) ** (prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0);
}

function compare(left: number, operator: string, right: number): boolean {
  if (operator === '!=') return left !== right;
  return left === right ? operator.includes('=') : operator.startsWith(left < right ? '<' : '>');
}

function matchesField(disk: Disk, key: string, wanted: string): boolean {
  if (key === 'size') {
    const [, operator, size = ''] = /^\s*([<>=]*)(.*)$/.exec(wanted) ?? [];
    return compare(disk.size, operator || '==', bytesOf(size));
  }
  if (key !== 'type') return glob(wanted, text(disk, key === 'busPath' ? 'bus_path' : key));
  if (wanted === 'nvme' || wanted === 'sd') return disk['transport'] === (wanted === 'sd' ? 'mmc' : 'nvme');
  return (disk['rotational'] === true) === (wanted === 'hdd');
}

function matchesTerm(disk: Disk, term: string, isSystemDisk: boolean): boolean {
  if (term.startsWith('!')) return !matchesTerm(disk, term.slice(1), isSystemDisk);
  if (term === 'system_disk') return isSystemDisk;
  if (term === 'true' || term === 'false') return term === 'true';
  let found = /^disk\.(\w+)$/.exec(term);
  if (found) return disk[found[1] ?? ''] === true;
  if ((found = /^disk\.size\s*([<>=!]+)(.+)$/.exec(term)))
    return compare(disk.size, found[1] ?? '', bytesOf(found[2] ?? ''));
  if ((found = /^disk\.(\w+)\s*([=!])=\s*["'](.*)["']$/.exec(term))) {
    return (text(disk, found[1] ?? '') === found[3]) === (found[2] === '=');
  }
  if ((found = /^glob\(["'](.*)["'],\s*disk\.(\w+)\)$/.exec(term)))
    return glob(found[1] ?? '', text(disk, found[2] ?? ''));
  if ((found = /^["'](.*)["'] in disk\.symlinks$/.exec(term))) return disk.symlinks?.includes(found[1] ?? '') ?? false;
  throw new Error(`the simulator cannot evaluate the disk expression ${term}`);
}

export function matchesExpression(disk: Disk, expression: string, isSystemDisk = false): boolean {
  return expression
    .split('||')
    .some((terms) => terms.split('&&').every((term) => matchesTerm(disk, term.trim(), isSystemDisk)));
}

/** The disk that an install erases. A selector wins over a path, and takes the first of several matches. */
export function installDisk(disks: Disk[], { disk: path, selector }: Config['install']): Disk | undefined {
  if (selector === undefined) return disks.find((disk) => disk.dev_path === path || disk.symlinks?.includes(path));
  return disks
    .toSorted((a, b) => (a.dev_path < b.dev_path ? -1 : 1))
    .find((disk) =>
      typeof selector === 'string'
        ? matchesExpression(disk, selector)
        : !!disk['transport'] &&
          !disk.readonly &&
          !disk.cdrom &&
          Object.keys(selector).every((key) => matchesField(disk, key, text(selector, key))),
    );
}
