import { z } from 'zod';
import type { InstallTarget } from '../config/facts.js';
import { textAt } from '../config/tree.js';
import { parseSizeCondition } from '../disk-size.js';
import { listOf } from '../problems.js';
import { describeSize, type DiskContents } from './disk-contents.js';

const text = z.coerce.string().default('');
const flag = z.boolean().default(false);

/** A disk as Talos reports it, under Talos's own field names, which selector expressions use. */
export const diskSchema = z.object({
  dev_path: z.string(),
  size: z.number(),
  readonly: flag,
  cdrom: flag,
  rotational: flag,
  model: text,
  serial: text,
  modalias: text,
  wwid: text,
  uuid: text,
  bus_path: text,
  sub_system: text,
  transport: text,
  symlinks: z
    .array(z.string())
    .nullish()
    .transform((links) => links ?? []),
});

export type Disk = z.output<typeof diskSchema> & { contents?: DiskContents };

/** Talos also lists images, memory, a pod's network volume, and each volume that LUKS or LVM has opened on another disk. */
export function isDrive({ dev_path }: Disk): boolean {
  return !/^\/dev\/(loop|z?ram|dm-|nbd|rbd)/.test(dev_path);
}

/** Evaluates a CEL selector. Undefined where it cannot be evaluated. */
export type ExpressionMatcher = (expression: string, disk: Disk, isSystemDisk?: boolean) => boolean | undefined;

/** Talos's globs know only `*`. */
export function globMatches(pattern: string, subject: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return pattern === subject;
  if (!subject.startsWith(first)) return false;
  let at = first.length;
  for (const part of rest) {
    const found = subject.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return subject.slice(at).endsWith(last);
}

function sizeMatches(condition: string, size: number): boolean | undefined {
  const limit = parseSizeCondition(condition);
  if (!limit) return undefined;
  const { operator, bytes } = limit;
  return (
    (operator.includes('=') && size === bytes) ||
    (operator.includes('>') && size > bytes) ||
    (operator.includes('<') && size < bytes)
  );
}

function selectorMatches(selector: Record<string, unknown>, disk: Disk): boolean | undefined {
  const types: Record<string, boolean> = {
    nvme: disk.transport === 'nvme',
    sd: disk.transport === 'mmc',
    hdd: disk.rotational,
    ssd: !disk.rotational,
  };
  const globbed: Record<string, string> = {
    uuid: disk.uuid,
    wwid: disk.wwid,
    model: disk.model,
    serial: disk.serial,
    modalias: disk.modalias,
    busPath: disk.bus_path,
  };
  const results = Object.keys(selector).map((field) => {
    const wanted = textAt(selector, field);
    if (wanted === undefined) return true;
    if (field === 'size') return sizeMatches(wanted, disk.size);
    if (field === 'type') return types[wanted];
    return globbed[field] === undefined ? undefined : globMatches(wanted, globbed[field]);
  });
  if (results.includes(undefined)) return undefined;
  // Talos adds these three to every selector.
  return results.every(Boolean) && disk.transport !== '' && !disk.readonly && !disk.cdrom;
}

export function describeDisk(disk: Disk): string {
  const traits = [disk.transport === 'usb' && 'usb', disk.cdrom && 'cdrom', disk.readonly && 'read-only'].filter(
    Boolean,
  );
  return `${disk.dev_path} (${[describeSize(disk.size), ...traits].join(', ')})`;
}

/** Undefined for a selector that cannot be evaluated. */
export function disksMatching(
  install: InstallTarget,
  disks: readonly Disk[],
  matchExpression: ExpressionMatcher,
): Disk[] | undefined {
  const verdicts = disks.map((disk) => {
    if (install.by === 'nothing') return false;
    if (install.by === 'path') return disk.dev_path === install.path || disk.symlinks.includes(install.path);
    return install.by === 'selector'
      ? selectorMatches(install.selector, disk)
      : matchExpression(install.expression, disk);
  });
  return verdicts.includes(undefined) ? undefined : disks.filter((_, index) => verdicts[index]);
}

export type DiskChoice = { found: true; disk: Disk } | { found: false; evidence: string; remedy: string };

/** The one disk that Talos will erase. `evidence` follows the node's name in a sentence. */
export function chooseInstallDisk(
  install: InstallTarget,
  disks: readonly Disk[],
  allowed: readonly ('usb' | 'readonly' | 'data')[],
  matchExpression: ExpressionMatcher,
): DiskChoice {
  const real = disks.filter(isDrive);
  const refuse = (what: string, remedy = 'Set its install disk'): DiskChoice => ({
    found: false,
    evidence: `${what}. It has ${listOf(real.map(describeDisk), 24) || 'no disk'}`,
    remedy,
  });
  if (install.by === 'nothing')
    return refuse('has a config that names no install disk, and Talos is not installed on it');
  const matches = disksMatching(install, disks, matchExpression);
  if (!matches) return refuse('has a disk selector that firstboot cannot evaluate', 'Simplify its selector');
  const [disk] = matches;
  if (!disk) {
    const shown = install.by === 'path' && /^\/dev\/[\w./:+@#-]{1,200}$/.test(install.path);
    return refuse(shown ? `has no ${install.path}` : 'has no disk that its config selects');
  }
  if (matches.length > 1) {
    return refuse(
      `has ${matches.length} disks that match its selector: ${listOf(matches.map((it) => it.dev_path))}`,
      'Narrow its selector',
    );
  }
  const kinds = [
    ...(disk.transport === 'usb' ? (['usb'] as const) : []),
    ...(disk.readonly || disk.cdrom ? (['readonly'] as const) : []),
  ];
  const kind = kinds.find((it) => !allowed.includes(it));
  if (!kind) return { found: true, disk };
  const what = kind === 'usb' ? 'a USB disk, which may be the boot stick' : 'read-only';
  return refuse(
    `would be installed on ${disk.dev_path}, ${kind === 'usb' ? '' : 'which is '}${what}`,
    `Set its install disk, or give it allowDisk: [${kind}]`,
  );
}
