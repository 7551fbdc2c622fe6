import type { Resource } from '../../adapters/talos/port.js';
import { textAt } from '../../domain/config/tree.js';
import { canonicalUuid, type Hardware } from '../../domain/identity.js';
import type { PlannedDisk } from '../../domain/plan.js';
import { diskSchema } from '../../domain/preflight/disks.js';
import { plannedDisk } from '../../domain/preflight/node-plan.js';
import { networkOf } from './network.js';

export const IDENTITY = ['systemInformation', 'links'] as const;
export const SYSTEM_DISK = ['disks', 'systemDisk'] as const;

export function hardwareOf({ systemInformation, links }: Record<(typeof IDENTITY)[number], Resource[]>): Hardware {
  // A link with a kind is virtual, and its address is random.
  const physical = networkOf({ links, addresses: [], addressSpecs: [], resolvers: [] }).links.filter(
    ({ kind }) => !kind,
  );
  const macs = physical.flatMap(({ permanentMac, mac }) => [permanentMac, mac]);
  return {
    uuid: canonicalUuid(textAt(systemInformation[0]?.spec, 'uuid') ?? ''),
    serial: textAt(systemInformation[0]?.spec, 'serialnumber')?.trim().slice(0, 100) || undefined,
    macs: [...new Set(macs.filter((mac) => mac !== undefined))].slice(0, 16),
  };
}

/** The disk that a configured node runs from. */
export function systemDiskOf(resources: Record<(typeof SYSTEM_DISK)[number], Resource[]>): PlannedDisk | undefined {
  const path = textAt(resources.systemDisk[0]?.spec, 'devPath');
  const disk = diskSchema.safeParse(resources.disks.find(({ spec }) => textAt(spec, 'dev_path') === path)?.spec).data;
  return disk && plannedDisk(disk);
}
