// The machines that a cluster.yaml describes, for a rehearsal.
import { resolve } from 'node:path';
import ipaddr from 'ipaddr.js';
import { errorCode } from '../adapters/error-code.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import type { ClusterFile } from '../cluster-file/read.js';
import type { FileNode } from '../cluster-file/schema.js';
import { readText } from '../cluster-file/text.js';
import { factsOf, type InstallTarget } from '../domain/config/facts.js';
import { networkOf } from '../domain/config/links.js';
import { textAt } from '../domain/config/tree.js';
import { parseSizeCondition } from '../domain/disk-size.js';
import { listOf, throwIfAny } from '../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';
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

/** The disk and the link that the file or the node's own config names. */
async function hardwareOf(
  { content, folder }: ClusterFile,
  node: FileNode,
): Promise<{ install: InstallTarget; link: string | undefined }> {
  if (node.config === undefined) {
    const { installDisk: path, installDiskSelector: selector } = declaredDisk(content, node);
    const install: InstallTarget = path
      ? { by: 'path', path }
      : selector
        ? { by: 'selector', selector }
        : { by: 'nothing' };
    return { install, link: node.interface };
  }
  const file = await readText(resolve(folder, node.config.replaceAll('\\', '/')), MAX_CONFIG_BYTES);
  const yaml = file.read ? parseSecretYaml(file.text) : undefined;
  const documents = yaml?.parsed ? yaml.documents : [];
  const names = networkOf(documents).links.flatMap((link) => [link, ...link.over].map(({ name }) => name));
  return { install: factsOf(documents).install, link: names.find((name) => /^(eth\d|en[opsx])\w*$/.test(name ?? '')) };
}

function diskOf(install: InstallTarget): DeclaredDisk {
  if (install.by === 'selector') return diskMeeting(install.selector);
  const named = install.by === 'expression' ? /\/dev\/[^"']+/.exec(install.expression)?.[0] : undefined;
  const disk = install.by === 'path' ? install.path : (named ?? '/dev/sda');
  return /^\/dev\/\w+$/.test(disk) ? { name: disk } : { name: 'sda', symlinks: [disk] };
}

/** Each node as a machine with the identity and the install disk that the file gives it. */
export async function declaredMachines(file: ClusterFile): Promise<Map<string, DeclaredMachine>> {
  requireLoopback(file);
  const machines = new Map<string, DeclaredMachine>();
  for (const node of file.content.nodes) {
    const { uuid, mac, serial } = node.identity ?? {};
    const { name: platform, secureBoot } = platformOf(file.content, node);
    const { install, link } = await hardwareOf(file, node);
    machines.set(node.name, {
      address: node.maintenanceAddress ?? node.address.address,
      disks: platform === 'container' ? [] : [diskOf(install)],
      link,
      platform,
      preinstalled: install.by === 'nothing' && node.configDigest === undefined,
      secureBoot,
      uuid,
      mac,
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
