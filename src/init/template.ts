import { hostAndPort } from '../domain/address.js';
import { listOf } from '../domain/problems.js';
import { additionsOf, type BootedImage } from '../domain/preflight/booted-image.js';
import { describeContents, mayHoldData } from '../domain/preflight/disk-contents.js';
import { describeDisk, type Disk } from '../domain/preflight/disks.js';
import type { Link, BlankMachine } from '../domain/preflight/machine.js';
import type { Role } from '../domain/spec/fields.js';
import { isAtLeast } from '../domain/talos-range.js';
import { type DiskOffer, kubernetesFor } from './choices.js';
import { comment, oneLine, scalar } from './new-file.js';

export interface Seen extends Pick<BlankMachine, 'platform' | 'secureBoot' | 'image'> {
  /** Undefined where Talos is there already. */
  disks: DiskOffer | undefined;
  uuid: string | undefined;
  /** The one that has the address comes first. */
  links: Link[];
  resolvers: string[];
  timeServers: string[];
}

export interface NodeDraft {
  name: string;
  role: Role;
  address: string;
  /** Absent in the example, where no machine was asked. */
  seen?: Seen;
}

export interface Draft {
  cluster: string;
  talosVersion: string;
  nodes: NodeDraft[];
}

function about(disk: Disk): string {
  const summary = describeDisk(disk).slice(disk.dev_path.length + 2, -1);
  const serial = disk.serial && `serial ${disk.serial}`;
  const holds = disk.contents && mayHoldData(disk.contents) && `holds ${describeContents(disk.contents)}`;
  return [...[summary, disk.model, serial].map((part) => oneLine(part, 40)), holds].filter(Boolean).join(', ');
}

function diskLines({ chosen, alternatives, unfit }: DiskOffer): string[] {
  return [
    chosen
      ? `installDisk: ${scalar(chosen.dev_path)} # Erased: ${about(chosen)}`
      : '# No disk here is fit for Talos. To use a USB disk, set installDisk and allowDisk: [usb].',
    ...alternatives.map((disk) => `# installDisk: ${scalar(disk.dev_path)} # ${about(disk)}`),
    ...unfit.map((disk) => `# Passed over: ${disk.dev_path} (${about(disk)})`),
  ];
}

function installLines({ platform = 'metal', secureBoot, disks }: Seen): string[] {
  if (platform === 'container') return ['platform: container # Nothing is installed, and no disk is erased.'];
  return [
    ...(platform === 'metal' ? [] : [`platform: ${scalar(platform)}`]),
    ...(secureBoot ? ['secureBoot: true'] : []),
    ...(disks ? diskLines(disks) : ['preinstalled: true # Talos is on its disk already, and no disk is erased.']),
  ];
}

function schematicLines(image: BootedImage | undefined): string[] {
  if (!image?.schematic) return [];
  const additions = listOf(additionsOf(image));
  return [...comment(`As booted${additions && `, with ${additions}`}.`), `schematic: ${scalar(image.schematic)}`];
}

/** The image of all the machines, if they have booted the same. A container has no installer. */
function sharedImage(nodes: readonly NodeDraft[]): BootedImage | undefined {
  const images = nodes.flatMap(({ seen }) => (seen && seen.platform !== 'container' ? [seen.image] : []));
  return images.every(({ schematic }) => schematic === images[0]?.schematic) ? images[0] : undefined;
}

function identityLines({ uuid, links: [first, ...others] }: Seen): string[] {
  const mac = first?.mac;
  if (!uuid && !mac) return ['# It reports no UUID or MAC address of its own.'];
  return [
    'identity: # Only this machine gets the config.',
    ...(uuid ? [`  uuid: ${scalar(uuid)}`] : []),
    ...(mac
      ? [`  mac: ${scalar(mac)}${others.length > 0 ? ' # A VIP or static address goes on this link.' : ''}`]
      : []),
    ...others.map(
      (other) =>
        `  # mac: ${scalar(other.mac ?? '')} # ${oneLine(other.name, 20)}${other.carrier ? '' : ', not cabled'}`,
    ),
  ];
}

/** An item of a list of patches. */
function timePatch(servers: readonly string[]): string[] {
  return [
    '- apiVersion: v1alpha1',
    '  kind: TimeSyncConfig',
    '  ntp: # As DHCP gives them now. A static address comes with none.',
    `    servers: [${servers.map(scalar).join(', ')}]`,
  ];
}

/** Empty unless all the machines have the same. */
function sharedTimeServers(nodes: readonly NodeDraft[]): string[] {
  const [first = [], ...others] = nodes.map(({ seen }) => seen?.timeServers ?? []);
  return others.every((it) => it.join() === first.join()) ? first : [];
}

function patchLines({ talosVersion, nodes }: Draft): string[] {
  const time = sharedTimeServers(nodes);
  const all = time.length > 0 ? ['patches:', '  all:', ...timePatch(time).map((line) => `    ${line}`)] : [];
  const scheduling = [...(time.length > 0 ? [] : ['patches:']), '  controlplane:', ...schedulingPatch(talosVersion)];
  return [...all, ...scheduling.map((line) => (nodes.some(({ role }) => role === 'worker') ? `# ${line}` : line))];
}

function nodeLines(
  { name, role, address, seen }: NodeDraft,
  shared: BootedImage | undefined,
  ownTime: boolean,
): string[] {
  const details = seen
    ? [
        ...installLines(seen),
        ...(shared ? [] : schematicLines(seen.image)),
        ...(seen.links[0]?.staticByPlatform
          ? ['dhcp: false # Its address is from the platform or the kernel arguments.']
          : []),
        ...identityLines(seen),
        ...(ownTime && seen.timeServers.length > 0
          ? ['patches:', ...timePatch(seen.timeServers).map((line) => `  ${line}`)]
          : []),
      ]
    : [`installDisk: /dev/sda # Erased. List the disks with: talosctl get disks --insecure --nodes ${address}`];
  return [
    `  - name: ${name}`,
    ...[`role: ${role}`, `address: ${scalar(address)}`, ...details].map((line) => `    ${line}`),
  ];
}

/** Lets pods run on the control planes. */
function schedulingPatch(talosVersion: string): string[] {
  if (!isAtLeast(talosVersion, 14)) return ['    - cluster:', '        allowSchedulingOnControlPlanes: true'];
  return [
    '    - apiVersion: v1alpha1',
    '      kind: KubeNodeConfig',
    '      taints: # Without them, pods run on the control planes.',
    '        $patch: delete',
  ];
}

function nameserverLines(nodes: readonly NodeDraft[]): string[] {
  const lists = nodes.map(({ seen }) => seen?.resolvers.map(scalar).join(', ') ?? '');
  const [list] = lists.filter(Boolean);
  if (!list) return [];
  return lists.every((it) => it === list)
    ? ['# The resolvers that the machines have now. A static address comes with none.', `nameservers: [${list}]`, '']
    : [
        '# A static address comes with no resolver. Not all machines have the same now; one has:',
        `# nameservers: [${list}]`,
        '',
      ];
}

export function clusterText({ cluster, talosVersion, nodes }: Draft): string {
  const [first] = nodes;
  const shared = sharedImage(nodes);
  return [
    ...comment(
      first?.seen
        ? 'The machines as they reported themselves. Check each role and disk, then run: firstboot up'
        : 'An example. Put in your own addresses, versions and disks, then run: firstboot up',
    ),
    `cluster: ${scalar(cluster)}`,
    '',
    '# The Kubernetes API. A VIP or a load balancer here keeps it reachable while a control plane is down.',
    `endpoint: ${scalar(`https://${hostAndPort(first?.address ?? '', 6443)}`)}`,
    '# vip: <a free address in the subnet of the control planes>',
    '',
    `talosVersion: ${scalar(talosVersion)}`,
    `kubernetesVersion: ${kubernetesFor(talosVersion)}`,
    ...(shared?.schematic
      ? schematicLines(shared)
      : ['# schematic: <an Image Factory id, for extensions, kernel arguments or an overlay>']),
    '',
    ...nameserverLines(nodes),
    '# Values for ${{ vars.name }} in a patch or a field. A secret is ${{ env.NAME }}, or comes from varsFiles.',
    'vars: {}',
    '',
    '# Talos merge patches, inline or files, under all, controlplane or worker.',
    ...patchLines({ cluster, talosVersion, nodes }),
    '',
    '# A name becomes the hostname. An address must stay the same: reserve it in DHCP, or make it static by',
    '# giving it a prefix length and adding gateway.',
    'nodes:',
    ...nodes.flatMap((node) => nodeLines(node, shared, sharedTimeServers(nodes).length === 0)),
    '',
  ].join('\n');
}
