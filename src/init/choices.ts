// What init proposes from the machines' own reports.
import { addressSchema, addressWithin } from '../domain/address.js';
import { compareVersions, parseVersion, type Version } from '../domain/config/versions.js';
import { mayHoldData } from '../domain/preflight/disk-contents.js';
import { type Disk, isDrive } from '../domain/preflight/disks.js';
import { LEAST_DISK_BYTES } from '../domain/preflight/install-disk.js';
import { isInstalled, type Link, type BlankMachine } from '../domain/preflight/machine.js';

export const EXAMPLE_TALOS = 'v1.12.6';

/** By Talos's minor version: a released Kubernetes that it accepts. */
const KUBERNETES: Record<number, string> = { 9: 'v1.32.4', 10: 'v1.33.6', 11: 'v1.34.1', 12: 'v1.34.3', 13: 'v1.35.2' };
const NEWEST_KUBERNETES = 'v1.36.3';

export function kubernetesFor(talosVersion: string): string {
  return KUBERNETES[parseVersion(talosVersion)?.[1] ?? 0] ?? NEWEST_KUBERNETES;
}

/** Oldest first: a machine refuses a config that was made for a newer Talos than it runs. */
export function talosVersionsOf(machines: readonly BlankMachine[]): string[] {
  const order = (text: string): Version => parseVersion(text) ?? [0, 0, 0];
  return [...new Set(machines.flatMap((machine) => machine.talosVersion ?? []))].sort((a, b) =>
    compareVersions(order(a), order(b)),
  );
}

export interface DiskOffer {
  chosen: Disk | undefined;
  alternatives: Disk[];
  unfit: Disk[];
}

function isFit(disk: Disk): boolean {
  return !disk.cdrom && !disk.readonly && disk.transport !== 'usb' && disk.size >= LEAST_DISK_BYTES;
}

/** Empty before used, local before remote, solid state before spinning, then the smallest: large ones are for data. */
function byPreference(a: Disk, b: Disk): number {
  const used = ({ contents }: Disk): number => Number(contents !== undefined && mayHoldData(contents));
  const remote = (disk: Disk): number => Number(disk.transport === 'iscsi');
  const byName = a.dev_path.localeCompare(b.dev_path, 'en', { numeric: true });
  return (
    used(a) - used(b) ||
    remote(a) - remote(b) ||
    Number(a.rotational) - Number(b.rotational) ||
    a.size - b.size ||
    byName
  );
}

export function offerDisks(machine: BlankMachine): DiskOffer | undefined {
  if (isInstalled(machine)) return undefined;
  const real = machine.disks.filter((it) => isDrive(it) && /^\/dev\/[\w./:+@-]{1,200}$/.test(it.dev_path));
  const [chosen, ...alternatives] = real.filter(isFit).sort(byPreference);
  return { chosen, alternatives, unfit: real.filter((disk) => !isFit(disk)) };
}

/** Cheap boards ship with a blank UUID, or all with the same one, which then identifies nothing. */
export function ownUuid({ identity: { uuid } }: BlankMachine, all: readonly BlankMachine[]): string | undefined {
  const blank = /^([0-]+|[f-]+)$/.test(uuid ?? '0');
  return blank || all.filter((other) => other.identity.uuid === uuid).length > 1 ? undefined : uuid;
}

/** The link that the machine answered on comes first, then the other cabled ones. */
export function offerLinks({ links, at }: BlankMachine): Link[] {
  const rank = ({ addresses, carrier }: Link): number =>
    addresses.some((it) => addressWithin(it) === at) ? 0 : carrier ? 1 : 2;
  return links.filter(({ physical, mac }) => physical && mac).toSorted((a, b) => rank(a) - rank(b));
}

/** What a machine on metal has from its lease, and would lose with a static address. A cloud keeps giving its own. */
export function leasedResolvers({ platform = 'metal', resolvers }: BlankMachine): string[] {
  const isFallback = resolvers.join() === '1.1.1.1,8.8.8.8';
  return platform === 'metal' && !isFallback ? resolvers.filter((it) => addressSchema.safeParse(it).success) : [];
}

/** As with its resolvers. Without them Talos asks a public server, and the kubelet waits for ever if that is out of reach. */
export function leasedTimeServers({ platform = 'metal', timeServers = [] }: BlankMachine): string[] {
  return platform === 'metal' ? timeServers.filter((it) => addressSchema.safeParse(it).success) : [];
}
