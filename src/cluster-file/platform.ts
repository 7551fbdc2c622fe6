// A node's own platform and install settings, over those at the top of the file.
import { type Platform, type ValidationMode, validationModeOf } from '../domain/platform.js';
import type { ClusterContent, FileNode } from './schema.js';

export interface NodePlatform {
  name: Platform;
  secureBoot: boolean;
  /** Talos is there already, so that no disk is named or erased. */
  installed: boolean;
  mode: ValidationMode;
}

export function platformOf(content: ClusterContent, node: FileNode): NodePlatform {
  const name = node.platform ?? content.platform ?? 'metal';
  const ownDisk = (node.installDisk ?? node.installDiskSelector) !== undefined;
  const installed = name === 'container' || (node.preinstalled ?? (!ownDisk && content.preinstalled === true));
  const secureBoot = node.secureBoot ?? content.secureBoot ?? false;
  return { name, secureBoot, installed, mode: validationModeOf(name, installed) };
}

export function declaredDisk(
  content: ClusterContent,
  node: FileNode,
): Pick<FileNode, 'installDisk' | 'installDiskSelector'> {
  if (platformOf(content, node).installed) return {};
  return (node.installDisk ?? node.installDiskSelector) ? node : content;
}
