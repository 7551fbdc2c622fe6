// What a machine's resources say, as typed values.
import { digestOf } from '../adapters/digest.js';
import type { Reading, Resource } from '../adapters/talos/port.js';
import { configOf, RUNNING_IMAGE, runningImageOf } from '../adapters/talos/running.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { addressWithin } from '../domain/address.js';
import { at, listAt, textAt } from '../domain/config/tree.js';
import { canonicalMac, canonicalUuid, type Hardware } from '../domain/identity.js';
import type { Convergence } from '../domain/machine.js';
import { type BootedImage, otherAdditionsOf } from '../domain/preflight/booted-image.js';
import { contentsOf, discoveredVolumeSchema } from '../domain/preflight/disk-contents.js';
import { type Disk, diskSchema } from '../domain/preflight/disks.js';
import type { Link, MachineNetwork } from '../domain/preflight/machine.js';
import { PLAIN_SCHEMATIC } from '../domain/upgrade/installer.js';

const STAGES = [
  'booting',
  'installing',
  'maintenance',
  'running',
  'rebooting',
  'shutting down',
  'resetting',
  'upgrading',
];

export function stageOf(machineStatus: Resource[]): string {
  return STAGES.find((stage) => stage === textAt(machineStatus[0]?.spec, 'stage')) ?? 'unknown';
}

export function versionOf(version: Resource[]): string | undefined {
  return /^v?\d+\.\d+\.\d+[\w.-]{0,30}$/.exec(textAt(version[0]?.spec, 'version') ?? '')?.[0];
}

export function platformNameOf(platform: Resource[]): string | undefined {
  return /^[\w-]{1,30}$/.exec(textAt(platform[0]?.spec, 'platform') ?? '')?.[0];
}

export function configDigestOf(config: Resource[]): string | undefined {
  const text = configOf(config);
  return text === undefined ? undefined : digestOf(text);
}

export function etcdMemberIdOf(etcdMember: Resource[]): string | undefined {
  return etcdMember[0] && (textAt(etcdMember[0].spec, 'memberID') ?? '').padStart(16, '0');
}

/** A list that cannot be read leaves the contents of every disk unknown. */
export function disksOf({ disks, volumes }: Record<'disks' | 'volumes', Resource[]>): Disk[] | undefined {
  const discovered = discoveredVolumeSchema.array().safeParse(volumes.map(({ spec }) => spec)).data ?? [];
  const parsed = diskSchema.array().safeParse(disks.map(({ spec }) => spec)).data;
  return parsed?.map((disk) => ({ ...disk, contents: contentsOf(disk.dev_path, discovered) }));
}

export function hasEtcdPartition(volumes: Resource[]): boolean {
  return volumes.some(({ spec }) => textAt(spec, 'partition_label') === 'ETCD');
}

export const IDENTITY = ['systemInformation', 'links'] as const;

export function hardwareOf({ systemInformation, links }: Record<(typeof IDENTITY)[number], Resource[]>): Hardware {
  // A link with a kind is virtual, and its address is random.
  const physical = networkOf({ links, addresses: [], addressSpecs: [], resolvers: [], timeServers: [] }).links.filter(
    ({ kind }) => !kind,
  );
  const macs = physical.flatMap(({ permanentMac, mac }) => [permanentMac, mac]);
  return {
    uuid: canonicalUuid(textAt(systemInformation[0]?.spec, 'uuid') ?? ''),
    serial: textAt(systemInformation[0]?.spec, 'serialnumber')?.trim().slice(0, 100) || undefined,
    macs: [...new Set(macs.filter((mac) => mac !== undefined))].slice(0, 16),
  };
}

export const NETWORK = ['links', 'addresses', 'addressSpecs', 'resolvers', 'timeServers'] as const;

function macAt(spec: unknown, field: string): string | undefined {
  const mac = canonicalMac(textAt(spec, field) ?? '');
  return mac === '00:00:00:00:00:00' ? undefined : mac;
}

type NetworkResources = Record<(typeof NETWORK)[number], Resource[]>;

function linkOf({ id, spec }: Resource, { addresses, addressSpecs }: NetworkResources): Link {
  return {
    name: id,
    altNames: [at(spec, 'alias'), ...listAt(spec, 'altNames')].filter((it) => typeof it === 'string' && it).map(String),
    mac: macAt(spec, 'hardwareAddr'),
    permanentMac: macAt(spec, 'permanentAddr'),
    physical: textAt(spec, 'type') === 'ether' && !textAt(spec, 'kind'),
    kind: textAt(spec, 'kind'),
    carrier: at(spec, 'linkState') === true,
    driver: textAt(spec, 'driver'),
    busPath: textAt(spec, 'busPath'),
    staticByPlatform: addressSpecs.some(
      (it) =>
        textAt(it.spec, 'linkName') === id &&
        ['platform', 'cmdline'].includes(textAt(it.spec, 'layer') ?? '') &&
        !textAt(it.spec, 'address')?.includes(':'),
    ),
    addresses: addresses
      .filter((it) => textAt(it.spec, 'linkName') === id && textAt(it.spec, 'scope') === 'global')
      .flatMap((it) => textAt(it.spec, 'address') ?? []),
  };
}

export function networkOf(resources: NetworkResources): MachineNetwork {
  const links = resources.links.map((link) => linkOf(link, resources));
  return {
    links,
    addresses: links.flatMap((link) => link.addresses),
    resolvers: listAt(resources.resolvers[0]?.spec, 'dnsServers').flatMap((it) => addressWithin(String(it)) ?? []),
    timeServers: listAt(resources.timeServers[0]?.spec, 'timeServers').flatMap(
      (it) => /^[\w.:/-]{1,100}$/.exec(String(it))?.[0] ?? [],
    ),
  };
}

export const CONVERGENCE = ['machineStatus', 'activeConfig', 'cri', 'unattendedInstall'] as const;

/**
 * Whether a node of ours has finished taking its config. The digest alone is not enough: from Talos 1.13 it matches
 * while the node is still installing, and on 1.14 the stage does not show the install.
 */
export function convergenceOf(resources: Reading<(typeof CONVERGENCE)[number]>['resources'], pin: string): Convergence {
  const waiting = (phase: string, reason: string): Convergence => ({ state: 'waiting', phase, reason });
  const digest = configDigestOf(resources.activeConfig);
  if (digest === undefined) return waiting('booting', 'it to report its config');
  if (digest !== pin) return { state: 'differs', digest };

  const [install] = resources.unattendedInstall;
  const installPhase = install ? textAt(install.spec, 'phase') : 'installed';
  if (installPhase === 'failed') return { state: 'install-failed' };
  if (installPhase === 'waiting-for-reboot') return waiting('installing', 'the reboot that ends its install');
  if (installPhase === 'installing') return waiting('installing', 'its install to finish');
  if (installPhase !== 'installed')
    return waiting('installing', 'its install to begin, which needs a disk that matches its selector');

  const stage = stageOf(resources.machineStatus);
  if (stage === 'installing') return waiting('installing', 'its install to finish');
  if (stage !== 'booting' && stage !== 'running') return waiting('booting', `it to leave the stage "${stage}"`);
  const cri = resources.cri[0]?.spec;
  return at(cri, 'running') === true && at(cri, 'healthy') === true
    ? { state: 'converged' }
    : waiting('booting', 'its container runtime to be healthy');
}

/** The Image Factory puts the schematic's whole text into the extension that has its id. */
export function bootedImageOf(resources: Reading<(typeof RUNNING_IMAGE)[number]>['resources']): BootedImage {
  const running = runningImageOf(resources);
  const extensions = running?.extensions.map(({ name }) => name) ?? [];
  const schematic = /^[0-9a-f]{64}$/.exec(running?.schematic ?? '')?.[0];
  if (!schematic || schematic === PLAIN_SCHEMATIC) {
    const unread = !running && resources.extensions.length > 0;
    return { schematic: undefined, extensions, otherAdditions: unread ? ['extensions that it does not name'] : [] };
  }
  const layer = resources.extensions.find(({ spec }) => textAt(spec, 'metadata.name') === 'schematic');
  const text = parseSecretYaml(textAt(layer?.spec, 'metadata.extraInfo') ?? '');
  return { schematic, extensions, otherAdditions: otherAdditionsOf(text.parsed ? text.documents[0] : undefined) };
}
