// The installer image, and the disk that it erases.
import { PUBLIC_FACTORY } from '../../adapters/image-factory.js';
import { declaredDisk, platformOf } from '../../cluster-file/platform.js';
import type { ClusterContent, FileNode } from '../../cluster-file/schema.js';
import { parseSizeCondition } from '../../domain/disk-size.js';
import { installerName, NO_INSTALL_DISK, validationModeOf } from '../../domain/platform.js';
import { isAtLeast } from '../../domain/talos-range.js';
import { PLAIN_SCHEMATIC } from '../../domain/upgrade/installer.js';
import { document, hasKind, type PatchedNode, settingsIn } from './node.js';

const DISK_TYPES = {
  nvme: 'disk.transport == "nvme"',
  sd: 'disk.transport == "mmc"',
  hdd: 'disk.rotational',
  ssd: '!disk.rotational',
};

export function installImage(
  { content, node }: Pick<PatchedNode, 'content' | 'node'>,
  { installImage: image, schematic }: ClusterContent | FileNode,
): string {
  if (image) return /[:@][^/]*$/.test(image) ? image : `${image}:${content.talosVersion}`;
  const { name, secureBoot } = platformOf(content, node);
  const installer = installerName(name, secureBoot);
  // Only the plain metal installer is published outside the Image Factory, and only before 1.14.
  const published =
    installer === 'metal-installer' && !schematic && !content.imageFactory && !isAtLeast(content.talosVersion, 14);
  const repository = published
    ? 'ghcr.io/siderolabs/installer'
    : `${new URL(content.imageFactory ?? PUBLIC_FACTORY).host}/${installer}/${schematic ?? PLAIN_SCHEMATIC}`;
  return `${repository}:${content.talosVersion}`;
}

/** The declared disk as 1.14's layout selects it. It matches the same disks as v1alpha1's fields do. */
export function diskExpression({
  installDisk,
  installDiskSelector,
}: ReturnType<typeof declaredDisk>): string | undefined {
  const path = JSON.stringify(installDisk);
  if (installDisk) return /^\/dev\/\w+$/.test(installDisk) ? `disk.dev_path == ${path}` : `${path} in disk.symlinks`;
  if (!installDiskSelector) return undefined;
  const { size, type, ...patterns } = installDiskSelector;
  const limit = parseSizeCondition(size ?? '');
  return [
    ...(limit ? [`disk.size ${limit.operator} ${BigInt(limit.bytes)}u`] : []),
    ...Object.entries(patterns).map(
      ([field, pattern]) => `glob(${JSON.stringify(pattern)}, disk.${field === 'busPath' ? 'bus_path' : field})`,
    ),
    ...(type ? [DISK_TYPES[type]] : []),
    'disk.transport != ""',
    '!disk.readonly',
    '!disk.cdrom',
  ].join(' && ');
}

/** An UnattendedInstallConfig needs a disk, so a node that has none names its installer in v1alpha1. */
function unattendedMatch({ content, node, rendering }: PatchedNode): string | undefined {
  return rendering.newLayout ? diskExpression(declaredDisk(content, node)) : undefined;
}

/** A patch may be what names the disk. */
function isUnattended(it: PatchedNode): boolean {
  return (
    unattendedMatch(it) !== undefined || (it.rendering.newLayout && hasKind(it.written, 'UnattendedInstallConfig'))
  );
}

export function needsDiskNamed(content: ClusterContent, node: FileNode): boolean {
  const { name, installed } = platformOf(content, node);
  return installed && validationModeOf(name) === 'metal';
}

/** A node that has run without one gets it with its next installer, so that a newer firstboot alone changes no node. */
function placeholderDisk(it: PatchedNode, clusterImage: string): string | undefined {
  const { disklessWith } = it.rendering;
  const named = [ownImage(it), settingsIn(it.written, 'machine.install.image').at(-1)].filter(Boolean);
  const unchanged = disklessWith === null || (named.length > 0 ? named : [clusterImage]).includes(disklessWith);
  const selects = settingsIn(it.written, 'machine.install.diskSelector').length > 0;
  return needsDiskNamed(it.content, it.node) && !unchanged && !selects ? NO_INSTALL_DISK : undefined;
}

function ownImage(it: PatchedNode): string | undefined {
  return (it.node.installImage ?? it.node.schematic) && installImage(it, it.node);
}

/** The cluster's installer, which a patch may replace. */
export function defaultInstall(it: PatchedNode): object {
  const image = installImage(it, it.content);
  return isUnattended(it)
    ? document('UnattendedInstallConfig', { installer: { image }, provisioning: { wipe: false } })
    : { machine: { install: { image, disk: placeholderDisk(it, image) } } };
}

export function ownInstall(it: PatchedNode): object {
  const { content, node } = it;
  const image = ownImage(it);
  const match = unattendedMatch(it);
  if (isUnattended(it))
    return document('UnattendedInstallConfig', {
      installer: image && { image },
      provisioning: match && { diskSelector: { match } },
    });
  const { installDisk: disk, installDiskSelector: diskSelector } = declaredDisk(content, node);
  return { machine: { install: { disk, diskSelector, image } } };
}
