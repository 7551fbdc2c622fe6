// The machines that a cluster.yaml describes, for a rehearsal.
import ipaddr from 'ipaddr.js';
import { errorCode } from '../adapters/error-code.js';
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { type FileNode, isRendered } from '../cluster-file/schema.js';
import { factsOf, type InstallTarget } from '../domain/config/facts.js';
import { holdsAddress, isAlias, type LinkSettings, networkOf } from '../domain/config/links.js';
import { documentsOfKind, textAt } from '../domain/config/tree.js';
import { parseSizeCondition } from '../domain/disk-size.js';
import { listOf, throwIfAny } from '../domain/problems.js';
import { readWithoutSecrets } from '../prepare/node-inputs.js';
import { writtenFor } from '../prepare/patches.js';
import { UsageError } from './session/call.js';

interface DeclaredDisk {
  name: string;
  size?: number;
  model?: string;
  serial?: string;
  wwid?: string;
  busPath?: string;
  rotational?: boolean;
  transport?: string;
  symlinks?: string[];
}

export interface DeclaredMachine {
  /** Where it is in maintenance mode. */
  address: string;
  disks: DeclaredDisk[];
  link?: string;
  otherLinks: { name: string; mac?: string }[];
  platform: string;
  preinstalled: boolean;
  secureBoot: boolean;
  uuid?: string;
  mac?: string;
  serial?: string;
}

function isLoopback(address: string): boolean {
  return ipaddr.isValid(address) && ipaddr.parse(address).range() === 'loopback';
}

/** A rehearsal's `up` dials every address in the file, and a real machine could answer at any other. */
function requireLoopback(file: ClusterFile): void {
  const { content } = file;
  const endpoint = content.endpoint && new URL(content.endpoint).hostname.replace(/^\[|\]$/g, '');
  const addresses: [PropertyKey[], string | undefined][] = [
    [['endpoint'], endpoint],
    [['vip'], content.vip],
    ...content.nodes.flatMap((node, index): [PropertyKey[], string | undefined][] => [
      [['nodes', index, 'address'], node.address.address],
      [['nodes', index, 'maintenanceAddress'], node.maintenanceAddress],
    ]),
  ];
  const next =
    'Only loopback addresses are simulated. Rehearse with a copy of the file, in a folder and under a name of its own, that has addresses such as 127.0.10.11.';
  const outside = addresses.filter(([, address]) => address !== undefined && !isLoopback(address));
  throwIfAny(outside.map(([path]) => ({ ...file.problemAt({ path, message: 'is not a loopback address' }), next })));
}

function sizeMeeting(condition: string | undefined): number | undefined {
  const { operator = '', bytes } = parseSizeCondition(condition ?? '') ?? {};
  return bytes ? Math.round(bytes * ({ '>': 1.1, '<': 0.9 }[operator] ?? 1)) : undefined;
}

function diskMeeting(selector: unknown): DeclaredDisk {
  const type = textAt(selector, 'type');
  const literals = ['model', 'serial', 'wwid', 'busPath', 'uuid', 'modalias'].flatMap((field) => {
    const pattern = textAt(selector, field);
    return pattern === undefined ? [] : [[field, pattern.replaceAll('*', '0')]];
  });
  return {
    name: type === 'nvme' ? 'nvme0n1' : type === 'sd' ? 'mmcblk0' : 'sda',
    size: sizeMeeting(textAt(selector, 'size')),
    rotational: type === 'hdd',
    ...(type === 'sd' && { transport: 'mmc' }),
    ...(Object.fromEntries(literals) as Partial<DeclaredDisk>),
  };
}

function installOf({ content }: ClusterFile, node: FileNode, written: readonly unknown[]): InstallTarget {
  const { installDisk: path, installDiskSelector: selector } = declaredDisk(content, node);
  if (isRendered(node) && (path ?? selector))
    return path ? { by: 'path', path } : { by: 'selector', selector: { ...selector } };
  const named = written.map((it) => factsOf([it]).install).filter(({ by }) => by !== 'nothing');
  // Talos takes a selector before a path.
  const found = named.findLast(({ by }) => by !== 'path') ?? named.at(-1);
  return found && !(isRendered(node) && platformOf(content, node).installed) ? found : { by: 'nothing' };
}

/** The cards that the file, the patches or the node's own config name. The first has the node's address. */
function cardsOf(node: FileNode, written: readonly unknown[]): { name: string; mac: string | undefined }[] {
  const network = networkOf(written);
  const created = new Set(network.links.flatMap(({ name, creates }) => (creates && name) || []));
  const rank = (link: LinkSettings): number => (holdsAddress(link, node.address.address) ? 0 : link.dhcp4 ? 1 : 2);
  const refs = network.links
    .toSorted((a, b) => rank(a) - rank(b))
    .flatMap((link) => [...(link.creates ? [] : [link]), ...link.over]);
  const aliases = documentsOfKind(written, 'LinkAliasConfig');
  const cards = refs.flatMap(({ name, selector }): { name?: string; mac?: string }[] => {
    const match = textAt(
      aliases.find((it) => textAt(it, 'name') === name),
      'selector.match',
    );
    const pattern = textAt(selector, 'hardwareAddr') ?? textAt(selector, 'permanentAddr') ?? match;
    const mac = /([\da-f]{2}:){5}[\da-f]{2}/i.exec(pattern ?? '')?.[0].toLowerCase();
    if (mac) return [{ mac }];
    return name && name !== 'lo' && !created.has(name) && !isAlias(network, { field: '', name }) ? [{ name }] : [];
  });
  const all = [...(node.interface ? [{ name: node.interface }] : []), ...cards];
  const distinct = [...new Map(all.map((it) => [it.name ?? it.mac, it])).values()];
  const free = distinct.map((_, index) => `eth${index}`).filter((name) => !distinct.some((it) => it.name === name));
  return distinct.map((it) => ({ name: it.name ?? free.shift() ?? '', mac: 'mac' in it ? it.mac : undefined }));
}

/** The usual conditions of a selector in CEL. */
function selectorIn(expression: string): object {
  const texts = [...expression.matchAll(/disk\.(\w+) *== *["']([^"']+)|glob\(["']([^"']+)["'], *disk\.(\w+)/g)];
  const fields = new Map(texts.map((it) => [it[1] ?? it[4], it[2] ?? it[3]]));
  const [, operator, amount, unit = ''] = /disk\.size *([<>]=?|==) *(\d+)u?(?: *\* *(\w+))?/.exec(expression) ?? [];
  const type =
    { nvme: 'nvme', mmc: 'sd' }[fields.get('transport') ?? ''] ??
    (/(?<!!)disk\.rotational/.test(expression) ? 'hdd' : undefined);
  return {
    ...Object.fromEntries(fields),
    busPath: fields.get('bus_path'),
    size: operator && `${operator} ${amount}${unit}`,
    type,
  };
}

function diskOf(install: InstallTarget): DeclaredDisk {
  if (install.by === 'selector') return diskMeeting(install.selector);
  const named = install.by === 'expression' ? /\/dev\/[^"']+/.exec(install.expression)?.[0] : undefined;
  if (install.by === 'expression' && !named) return diskMeeting(selectorIn(install.expression));
  const disk = install.by === 'path' ? install.path : (named ?? '/dev/sda');
  return /^\/dev\/\w+$/.test(disk) ? { name: disk } : { name: 'sda', symlinks: [disk] };
}

/** Each node as a machine with the identity and the install disk that the file gives it. */
export async function declaredMachines(file: ClusterFile): Promise<Map<string, DeclaredMachine>> {
  requireLoopback(file);
  const machines = new Map<string, DeclaredMachine>();
  const inputs = new Map((await readWithoutSecrets(file)).nodes.map((it) => [it.node, writtenFor(it)]));
  for (const node of file.content.nodes) {
    const { uuid, mac, serial } = node.identity ?? {};
    const { name: platform, secureBoot } = platformOf(file.content, node);
    const written = inputs.get(node) ?? [];
    const install = installOf(file, node, written);
    const [card, ...otherLinks] = cardsOf(node, written);
    machines.set(node.name, {
      address: node.maintenanceAddress ?? node.address.address,
      disks: platform === 'container' ? [] : [diskOf(install)],
      link: card?.name,
      otherLinks,
      platform,
      preinstalled: install.by === 'nothing' && node.configDigest === undefined,
      secureBoot,
      uuid,
      mac: mac ?? card?.mac,
      serial,
    });
  }
  return machines;
}

/** Says what to do where the machines cannot listen. Any other error is returned as it is. */
export function listenRefusal(error: unknown, addresses: readonly string[]): unknown {
  const code = errorCode(error);
  if (code === 'EADDRINUSE') {
    return new UsageError(
      `Something already listens on port 50000 at one of ${listOf(addresses)}.`,
      'If it is another firstboot simulate, use that one or stop it. Otherwise choose other addresses.',
    );
  }
  if (code !== 'EADDRNOTAVAIL') return error;
  return new UsageError(
    'This system does not have the loopback addresses that the simulated machines need.',
    `On macOS, add them with: for a in ${addresses.join(' ')}; do sudo ifconfig lo0 alias $a up; done`,
  );
}
